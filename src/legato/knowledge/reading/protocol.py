"""What a program and its reading process say to each other."""

from __future__ import annotations

from typing import IO, TypeVar

import msgspec

from legato.knowledge.content import Content

T = TypeVar("T")
_LENGTH_BYTES = 8


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """The options of `Knowledge` that bear on reading."""

    passage_size: int
    max_bytes: int
    read_timeout: float
    read_memory: int
    ocr_pages: int


class Request(msgspec.Struct, frozen=True):
    """A file to read."""

    extension: str
    data: bytes
    settings: Settings


class Read(msgspec.Struct, frozen=True, tag=True):
    """The file was read. Each warning is the rest of a sentence that starts with the file's name."""

    content: Content
    warnings: list[str]
    has_unread_scans: bool


class Refused(msgspec.Struct, frozen=True, tag=True):
    """The file cannot be read. The reason is the rest of a sentence that starts with the file's name."""

    reason: str


class MissingModule(msgspec.Struct, frozen=True, tag=True):
    """The reader's library is not installed."""

    name: str | None


class Reply(msgspec.Struct, frozen=True):
    """The answer to a request."""

    outcome: Read | Refused | MissingModule


def send(pipe: IO[bytes], message: Request | Reply) -> None:
    """Write a message, after its length."""
    data = msgspec.msgpack.encode(message)
    pipe.write(len(data).to_bytes(_LENGTH_BYTES))
    pipe.write(data)
    pipe.flush()


def receive(pipe: IO[bytes], kind: type[T]) -> T:
    """Read a message. Raises `EOFError` if the other process has gone."""
    length = int.from_bytes(pipe.read(_LENGTH_BYTES))
    data = pipe.read(length)
    if not data or len(data) < length:
        raise EOFError
    return msgspec.msgpack.decode(data, type=kind)
