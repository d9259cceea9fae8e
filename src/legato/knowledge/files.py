"""The files that are given to `Knowledge`: those on the disk, and those given as bytes with a name."""

from __future__ import annotations

import stat
from pathlib import Path
from typing import NamedTuple

from legato.errors import DocumentError
from legato.knowledge.reading.kinds import UNKNOWN_KIND, extension_of


class File(NamedTuple):
    """A file of a known kind, which is not too large."""

    name: str
    """What messages call the file."""
    extension: str
    data: bytes


def from_bytes(name: str, data: bytes, max_bytes: int) -> File:
    """Raises `DocumentError`. The name is never used as a path."""
    extension = _extension(name)
    check_size(name, len(data), max_bytes)
    return File(name, extension, data)


def from_disk(path: Path, max_bytes: int) -> File:
    """Raises `DocumentError`. This blocks."""
    name = str(path)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise DocumentError(f"{path} is not a regular file. For a folder, use sync.")
        extension = _extension(name)
        check_size(name, status.st_size, max_bytes)
        return File(name, extension, path.read_bytes())
    except OSError as error:
        raise DocumentError(f"{path} cannot be read: {error.strerror}.") from error


def check_size(name: str, size: int, max_bytes: int) -> None:
    """Raises `DocumentError` for a file or a text that is too large."""
    if size > max_bytes:
        raise DocumentError(f"{name} is too large: it has {size:,} bytes, and max_bytes is {max_bytes:,}.")


def _extension(name: str) -> str:
    if extension := extension_of(name):
        return extension
    raise DocumentError(f"{name} {UNKNOWN_KIND}")
