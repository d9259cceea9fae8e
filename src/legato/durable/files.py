"""Files that a request names by path and hash, so that the database does not hold their bytes."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from legato.errors import MessageError
from legato.messages import File, Message

Reference = tuple[int, int, str, str]


def _digest(data: str) -> str:
    return hashlib.sha256(base64.b64decode(data)).hexdigest()


def _read(path: Path | str) -> str:
    try:
        return base64.b64encode(Path(path).read_bytes()).decode()
    except OSError as error:
        raise MessageError(f"Cannot read {path}: {error.strerror}.") from None


def _with_data(messages: list[Message], index: int, position: int, data: str | None) -> None:
    parts = list(messages[index].parts)
    parts[position] = replace(parts[position], data=data)
    messages[index] = messages[index].with_parts(parts)


def detach(messages: Sequence[Message], paths: Sequence[Path]) -> tuple[list[Message], list[Reference]]:
    """The messages without the data that these files have. What a guard changed is no longer the file's, and stays."""
    by_digest = {_digest(_read(path)): str(path.absolute()) for path in paths}
    lighter, references = list(messages), []
    for index, message in enumerate(messages if paths else ()):
        for position, part in enumerate(message.parts):
            if isinstance(part, File) and part.data and (digest := _digest(part.data)) in by_digest:
                references.append((index, position, by_digest[digest], digest))
                _with_data(lighter, index, position, None)
    return lighter, references


def attach(messages: Sequence[Message], references: Sequence[Reference]) -> list[Message]:
    """The messages with their data again."""
    whole = list(messages)
    for index, position, path, digest in references:
        if _digest(data := _read(path)) != digest:
            raise MessageError(f"{path} has changed since the run was started.")
        _with_data(whole, index, position, data)
    return whole
