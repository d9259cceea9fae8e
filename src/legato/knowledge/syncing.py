"""Making the stored documents agree with a folder. Each file is its own transaction, so a sync can stop anywhere."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from legato._tasks import for_each, in_thread, maybe_await
from legato.errors import DocumentError, ModelError
from legato.knowledge import documents, files
from legato.knowledge.documents import Details, Listed
from legato.knowledge.folders import Folder, file_of, find_documents
from legato.knowledge.indexing import Indexer
from legato.knowledge.reading.kinds import extension_of
from legato.knowledge.reading.processes import CORES
from legato.knowledge.results import Outcome, SyncProgress, SyncReport

log = logging.getLogger("legato")

_STORED_AT_ONCE = 2  # One file is written while another is embedded.
_FILES_AT_ONCE = CORES + _STORED_AT_ONCE
_IGNORED_PREFIXES = (".", "~$")  # hidden files, and the lock files of Word


@dataclass
class _Listing:
    """A folder's contents, as paths within the folder."""

    root: Path
    files: list[Path] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)
    """What could not be looked into, with the reason."""

    def may_have(self, file: Path) -> bool:
        """Whether the file lies at or under a path that could not be looked into."""
        return any(file.is_relative_to(path) for path in self.unreadable)


def _list_folder(folder: Path) -> _Listing:
    listing = _Listing(Path(os.path.realpath(folder)))
    try:
        _list_into(listing, Path())
    except OSError as error:
        raise DocumentError(f"The folder {folder} cannot be read, so nothing was changed: {error.strerror}.") from error
    return listing


def _list_into(listing: _Listing, subfolder: Path) -> None:
    with os.scandir(listing.root / subfolder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(_IGNORED_PREFIXES):
            continue
        path = subfolder / entry.name
        try:
            if entry.is_dir(follow_symlinks=False):
                _list_into(listing, path)
            elif entry.is_dir():
                listing.unreadable[path] = "is a link to a folder, which sync does not follow"
            elif not Path(os.path.realpath(entry)).is_relative_to(listing.root):
                listing.unreadable[path] = "is a link that leads out of the folder"
            else:
                listing.files.append(path)
        except OSError as error:
            listing.unreadable[path] = f"cannot be read: {error.strerror}"


class FolderSync:
    """One call of `sync`."""

    def __init__(
        self,
        indexer: Indexer,
        folder: Folder,
        *,
        owner: str,
        metadata: dict[str, Any],
        on_progress: Callable[[SyncProgress], object] | None,
        allow_empty: bool,
    ) -> None:
        self._indexer = indexer
        self._folder = folder
        self._owner = owner
        self._metadata = metadata
        self._on_progress = on_progress
        self._allow_empty = allow_empty
        self._storing = asyncio.Semaphore(_STORED_AT_ONCE)
        self._report = SyncReport()
        self._done = 0
        self._earlier_ids: set[str] = set()

    async def run(self) -> SyncReport:
        """Add what is new or changed, and then remove what is gone."""
        report = self._report
        folder = self._folder
        listing = await in_thread(_list_folder, folder.path)
        listed = await self._take_documents(listing)
        # A stored document keeps its id, however the folder's path is spelled this time. Only a name changes ids.
        stored = {
            file_of(document): document
            for document in listed
            if folder.name is None or document.details.id == folder.id_for(file_of(document))
        }

        for path, reason in listing.unreadable.items():
            self._skip(folder.id_for(path), f"{folder.path / path} {reason}.")
        await for_each(listing.files, lambda file: self._sync_file(file, stored.get(file), listing), _FILES_AT_ONCE)

        present = set(listing.files)
        synced_ids = {*report.added, *report.updated, *report.unchanged}
        for document in listed:
            file = file_of(document)
            is_gone = file not in present and not listing.may_have(file)
            has_other_id = self._id_of(file, stored.get(file)) in synced_ids  # Two folders became one, or it was named.
            if document.details.id not in synced_ids and (is_gone or has_other_id):
                await self._remove(document)
        try:
            await self._indexer.vectorizer.catch_up(self._owner)
        except ModelError as error:
            log.warning("Some passages have no vectors yet, and are found by their words alone: %s", error)
        for ids in (report.added, report.updated, report.unchanged, report.removed):
            ids.sort()
        return report

    async def _take_documents(self, listing: _Listing) -> list[Listed]:
        """The folder's documents. Those that came from another place are first noted as coming from here."""
        database = self._indexer.database
        everything = await database.read(partial(documents.list_documents, owner=self._owner), long=True)
        self._earlier_ids = {document.details.id for document in everything}
        found = await in_thread(find_documents, self._folder, listing.files, everything)
        if not self._allow_empty:
            self._refuse_to_empty(listing, found.own + found.inherited)
        here = str(self._folder.path.absolute())
        if found.inherited:
            move = partial(documents.move_synced, owner=self._owner, moved=found.inherited, folder=here)
            await database.write(move, lock=self._owner, long=True)
        return [document._replace(folder=here) for document in found.inherited] + found.own

    def _refuse_to_empty(self, listing: _Listing, held: list[Listed]) -> None:
        """A disk or a share that is not mounted looks like an empty folder."""
        if any(map(extension_of, listing.files)):
            return
        if lost := sum(not listing.may_have(file_of(document)) for document in held):
            raise DocumentError(
                f"The folder {self._folder.path} has no documents, as if it was not mounted, so nothing was changed. "
                f"To remove the {lost:,} that came from there, pass allow_empty=True, or --allow-empty."
            )

    async def _remove(self, document: Listed) -> None:
        assert document.folder is not None
        remove = partial(documents.remove_synced, owner=self._owner, id=document.details.id, folder=document.folder)
        await self._indexer.database.write(remove, lock=self._owner, long=True)
        self._report.removed.append(document.details.id)

    def _id_of(self, file: Path, stored: Listed | None) -> str:
        return self._folder.id_for(file) if stored is None else stored.details.id

    async def _sync_file(self, file: Path, stored: Listed | None, listing: _Listing) -> None:
        id = self._id_of(file, stored)
        outcome: Outcome
        try:
            is_changed = await self._add_if_changed(file, id, stored)
        except DocumentError as error:
            outcome = "skipped"
            self._skip(id, str(error))
        else:
            outcome = self._record(id, is_new=id not in self._earlier_ids, is_changed=is_changed)
        self._done += 1
        if self._on_progress is not None:
            progress = SyncProgress(document=id, outcome=outcome, done=self._done, total=len(listing.files))
            await maybe_await(self._on_progress(progress))

    async def _add_if_changed(self, path: Path, id: str, stored: Listed | None) -> bool:
        indexer = self._indexer
        file = await in_thread(files.from_disk, self._folder.path / path, indexer.settings.max_bytes)
        details = Details(id=id, metadata=self._metadata, file=path.as_posix())
        if stored is not None and await indexer.is_current(stored, file, details):
            self._note_warnings(stored.details)
            return False
        folder = str(self._folder.path.absolute()) if stored is None else stored.folder
        draft = await indexer.read_file(file, owner=self._owner, details=details, folder=folder)
        async with self._storing:
            await indexer.store(draft)
        self._note_warnings(draft.entry.details)
        return True

    def _note_warnings(self, details: Details) -> None:
        if details.warnings:
            self._report.warnings[details.id] = list(details.warnings)

    def _record(self, id: str, *, is_new: bool, is_changed: bool) -> Outcome:
        if is_new:
            self._report.added.append(id)
            return "added"
        if is_changed:
            self._report.updated.append(id)
            return "updated"
        self._report.unchanged.append(id)
        return "unchanged"

    def _skip(self, id: str, reason: str) -> None:
        self._report.skipped[id] = reason
        log.warning("Skipped: %s", reason)
