"""Which stored documents are a folder's, when folders move, hold one another, or have the same name."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from legato.errors import DocumentError
from legato.knowledge.documents import Listed

log = logging.getLogger("legato")


@dataclass(frozen=True)
class Folder:
    """The folder that is being synced."""

    path: Path
    """The path as the caller gave it."""
    name: Path | None
    """What the caller calls the folder, wherever it is."""

    def id_for(self, file: Path) -> str:
        """The id that a new file gets."""
        return ((self.name or self.path) / file).as_posix()


@dataclass(frozen=True)
class FolderDocuments:
    """The stored documents that a sync answers for."""

    own: list[Listed]
    """Those that were synced from the place where the folder is now."""
    inherited: list[Listed]
    """Those that were synced from another place, each with its file's path within this folder."""


def file_of(document: Listed) -> Path:
    """The path of a synced document within its folder."""
    return Path(document.details.file or "")


def find_documents(folder: Folder, files: Sequence[Path], stored: Iterable[Listed]) -> FolderDocuments:
    """Raises `DocumentError` if the files would replace the documents of another folder that exists. This blocks."""
    root = Path(os.path.realpath(folder.path))
    by_place = _by_place(stored)
    own = by_place.pop(root, [])
    known_files = set() if folder.name else {file_of(document) for document in own}
    files_by_id = {folder.id_for(file): file for file in files if file not in known_files}

    inherited = []
    for place, documents in by_place.items():
        clashes = [document for document in documents if document.details.id in files_by_id]
        has_same_name = any(document.details.id == folder.id_for(file_of(document)) for document in documents)
        if has_same_name and (folder.name or (clashes and _is_gone(place))):
            inherited += documents
            continue
        for document in clashes:
            file = files_by_id[document.details.id]
            is_same_file = place / file_of(document) == root / file  # One of the folders holds the other.
            if not is_same_file and not _is_gone(place):
                raise _id_is_taken(folder, document, place)
            inherited.append(document._replace(details=replace(document.details, file=file.as_posix())))
        if not clashes and place.name == root.name and _is_gone(place):
            log.warning(
                "The documents from %s stay, though that folder is gone. If it has moved to %s, delete them, "
                "and give sync a name, which lets a folder move.",
                place,
                root,
            )
    return FolderDocuments(own, inherited)


def _by_place(stored: Iterable[Listed]) -> dict[Path, list[Listed]]:
    """The synced documents, by where their folder's path leads now. A link may have led elsewhere at the time."""
    by_folder: dict[str, list[Listed]] = {}
    for document in stored:
        if document.folder is not None:
            by_folder.setdefault(document.folder, []).append(document)
    by_place: dict[Path, list[Listed]] = {}
    for folder in sorted(by_folder):
        by_place.setdefault(Path(os.path.realpath(folder)), []).extend(by_folder[folder])
    return by_place


def _is_gone(place: Path) -> bool:
    """A folder that may not be looked at is not gone."""
    try:
        place.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _id_is_taken(folder: Folder, document: Listed, place: Path) -> DocumentError:
    name = (folder.name or folder.path).as_posix()
    return DocumentError(
        f"{folder.path.absolute()} was not synced, and nothing was changed: the id {document.details.id!r} belongs to "
        f"a file from {place}, which still exists. If this folder replaces that folder, pass name={name!r} "
        "(--name on the command line). To keep both folders, pass another name."
    )
