"""A job's checkpoints. Each has a key, so a replay does not depend on the order in which parallel work ended."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple, NoReturn

from legato._tasks import uninterrupted
from legato.errors import LegatoError

STEP_NAME = "checkpoints"

WriteStep = Callable[[dict[str, Any]], Awaitable[int]]
"""Stores some checkpoints as one step, all or nothing, and gives the step's number. Raises a `LegatoError`."""


class StoredStep(NamedTuple):
    """One write. The output of a step named `STEP_NAME` is a dict of checkpoints by key."""

    number: int
    name: str
    output: dict[str, Any] | None
    """None if the write failed."""


class CheckpointLog:
    """JSON data by key. Checkpoints that arrive during a write are stored together in the next write."""

    def __init__(self, steps: Iterable[StoredStep], write: WriteStep) -> None:
        self.entries: dict[str, Any] = {}
        self.failure: LegatoError | None = None
        """Once this is set, nothing more is stored. The error then ends the job, even if a tool catches it."""
        self.writing_since: float | None = None
        """When the write under way began, by `time.monotonic`."""
        self._step_numbers: dict[str, int] = {}
        self._write = write
        self._unwritten: dict[str, Any] = {}
        self._writing = asyncio.Lock()
        for step in steps:
            if step.name == STEP_NAME and step.output:
                self.remember(step.output, step.number)

    def remember(self, checkpoints: dict[str, Any], step_number: int) -> None:
        """Take in checkpoints that are stored already."""
        self.entries.update(checkpoints)
        self._step_numbers.update(dict.fromkeys(checkpoints, step_number))

    def step_number(self, key: str) -> int:
        """The step that holds this checkpoint."""
        return self._step_numbers[key]

    async def put(self, key: str, data: Any) -> None:
        """Store a checkpoint. A cancellation waits for the write, so that finished work is not lost."""
        self._unwritten[key] = data
        await uninterrupted(self._flush())

    def raise_if_failed(self) -> None:
        """Call this before work that has to be stored."""
        if self.failure:
            raise self.failure

    def fail(self, error: LegatoError) -> NoReturn:
        """Stop storing, and raise the error."""
        self.failure = error
        raise error

    async def _flush(self) -> None:
        async with self._writing:
            self.raise_if_failed()
            checkpoints, self._unwritten = self._unwritten, {}
            if not checkpoints:
                return
            self.writing_since = time.monotonic()
            try:
                self.remember(checkpoints, await self._write(checkpoints))
            except LegatoError as error:
                self.fail(error)
            finally:
                self.writing_since = None
