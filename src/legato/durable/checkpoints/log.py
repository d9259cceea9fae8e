"""A leg's checkpoints. Each has a key, so a replay does not depend on the order in which parallel work ended."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NoReturn, TypeVar

import msgspec

from legato._tasks import uninterrupted
from legato.errors import LegatoError, StoreError
from legato.models.prices import Charge

T = TypeVar("T")

Write = Callable[[dict[str, Any]], Awaitable[None]]
"""Stores some checkpoints, all or nothing. Raises a `LegatoError`."""


def parse_record(kind: type[T], data: object) -> T:
    """Stored data as its type."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError:
        raise StoreError("A stored run cannot be read: it is damaged, or from a newer Legato.") from None


class CheckpointLog:
    """JSON data by key. Checkpoints that arrive during a write are stored together in the next write."""

    def __init__(self, write: Write) -> None:
        self.entries: dict[str, Any] = {}
        self.failure: LegatoError | None = None
        """Once this is set, no checkpoint is taken. The error then ends the job, even if a tool catches it."""
        self.writing_since: float | None = None
        """When the write under way began, by `time.monotonic`."""
        self.has_own_steps = False
        """Whether the job has stored anything itself, in this process or before a crash."""
        self.replayed_charges: list[Charge] = []
        """The requests that have been counted from checkpoints."""
        self.is_at_crash = False
        """Whether a process died after the latest checkpoint. Work that begins now was probably under way then."""
        self._places: dict[str, int] = {}
        self._counter = itertools.count(1)
        self._write = write
        self._write_failure: LegatoError | None = None
        self._unwritten: dict[str, Any] = {}
        self._writing = asyncio.Lock()

    def remember(self, checkpoints: Mapping[str, Any]) -> None:
        """Take in checkpoints that are stored already. None takes an earlier checkpoint back."""
        for key, data in checkpoints.items():
            if data is None:
                self.entries.pop(key, None)
            else:
                self.entries[key] = data
                self._places[key] = next(self._counter)

    def place_of(self, key: str) -> int:
        """Where a checkpoint stands in the order of storing, from 1. 0 means that there is none."""
        return self._places[key] if key in self.entries else 0

    async def put(self, key: str, data: Any) -> None:
        """Store a checkpoint. A cancellation waits for the write, so that finished work is not lost."""
        await self.put_many({key: data})

    async def put_many(self, checkpoints: Mapping[str, Any]) -> None:
        """Store several checkpoints, all or nothing."""
        self.raise_if_failed()
        self.is_at_crash = False
        self._unwritten.update(checkpoints)
        await uninterrupted(self._flush())

    def raise_if_failed(self) -> None:
        """Call this before work that has to be stored."""
        if self.failure:
            raise self.failure

    def fail(self, error: LegatoError) -> NoReturn:
        """Take no more checkpoints, and raise the error."""
        self.failure = self.failure or error
        raise error

    async def _flush(self) -> None:
        async with self._writing:
            if self._write_failure:
                raise self._write_failure
            checkpoints, self._unwritten = self._unwritten, {}
            if not checkpoints:
                return
            self.writing_since = time.monotonic()
            try:
                await self._write(checkpoints)
                self.remember(checkpoints)
            except LegatoError as error:
                self._write_failure = error
                self.fail(error)
            finally:
                self.writing_since = None
