"""Files that a request names by path and hash, so that the database does not hold their bytes."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from legato.errors import MessageError
from legato.messages import File, Message


class FileReference(NamedTuple):
    """A part that is stored without its data."""

    message_index: int
    part_index: int
    path: str
    sha256: str


def detach_files(messages: Sequence[Message], paths: Sequence[Path]) -> tuple[list[Message], list[FileReference]]:
    """The messages without the data that these files have. Data that a guard changed is not the file's, and stays."""
    paths_by_hash = {_hash(_read(path)): str(path.absolute()) for path in paths}
    detached = list(messages)
    references = []
    for message_index, message in enumerate(messages):
        for part_index, part in enumerate(message.parts):
            if not isinstance(part, File) or not part.data:
                continue
            digest = _hash(base64.b64decode(part.data))
            if digest in paths_by_hash:
                references.append(FileReference(message_index, part_index, paths_by_hash[digest], digest))
                detached[message_index] = _with_data(detached[message_index], part_index, None)
    return detached, references


def attach_files(messages: Sequence[Message], references: Sequence[FileReference]) -> list[Message]:
    """The messages with their data again."""
    attached = list(messages)
    for reference in references:
        content = _read(Path(reference.path))
        if _hash(content) != reference.sha256:
            raise MessageError(f"{reference.path} has changed since the run was started.")
        message = attached[reference.message_index]
        data = base64.b64encode(content).decode()
        attached[reference.message_index] = _with_data(message, reference.part_index, data)
    return attached


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise MessageError(f"Cannot read {path}: {error.strerror}.") from None


def _with_data(message: Message, part_index: int, data: str | None) -> Message:
    parts = list(message.parts)
    parts[part_index] = replace(parts[part_index], data=data)
    return message.with_parts(parts)
