"""How checkpoints become steps of DBOS.

DBOS replays steps by their order, but a run's parallel work ends in any order. So the run executes in a task of its
own, and the DBOS workflow only stores the batches of keyed checkpoints that this task hands it.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from dbos import DBOS
from dbos import error as dbos_error

from legato._json import dumps_ascii
from legato.durable.adapters.contract import LetGo
from legato.durable.checkpoints.log import CheckpointLog
from legato.durable.tables.connections import DATABASE_ERRORS, store_error
from legato.durable.tables.serializing import parse_json
from legato.errors import LegatoError
from legato.storage import DatabaseUrl

STEP_NAME = "checkpoints"
# For a job that has been deleted, DBOS raises a bare `AssertionError`.
_FENCED = (dbos_error.DBOSWorkflowCancelledError, dbos_error.DBOSWorkflowConflictIDError, AssertionError)


class Feed:
    """Feeds one job's steps."""

    def __init__(self, url: DatabaseUrl, on_stored: Callable[[], object]) -> None:
        self.log = CheckpointLog(self._write)
        self._url = url
        self._on_stored = on_stored
        self._task: asyncio.Future[Any] | None = None
        self._batch: tuple[dict[str, Any], asyncio.Future[None]] | None = None
        self._news = asyncio.Event()
        self._is_step_replayed = False
        """Whether DBOS has given the latest step's result from its tables, without calling the step."""

    async def run(self, begin: Callable[[], asyncio.Future[Any]]) -> None:
        """Call this in the DBOS workflow. It replays the job's stored steps into the log, and then calls `begin`."""

        async def next_batch() -> str | None:
            self._is_step_replayed = False
            if self._task is None:
                self._task = begin()
                self._task.add_done_callback(lambda _: self._news.set())
            return dumps_ascii(self._batch[0]) if await self._has_batch() and self._batch else None

        try:
            while self._task is None or await self._has_batch():
                self._is_step_replayed = True
                text = await DBOS.run_step_async({"name": STEP_NAME}, next_batch)
                self.log.has_own_steps = self.log.has_own_steps or bool(text)
                if self._task is None:
                    self.log.remember(parse_json(text) if text else {})
                elif self._is_step_replayed:
                    # Another process has taken the job over, and has stored this step. DBOS refuses the writes of a
                    # former owner, but still replays steps to it. The batch is not stored, so no tool may start on it.
                    await self._break_off(LetGo())
                elif text:
                    self._settle(None)
                    self._on_stored()
        except _FENCED:
            await self._break_off(LetGo())
        except DATABASE_ERRORS as error:
            await self._break_off(store_error(self._url, error))

    async def _has_batch(self) -> bool:
        assert self._task
        while self._batch is None and not self._task.done():
            self._news.clear()
            await self._news.wait()
        return self._batch is not None

    async def _write(self, checkpoints: dict[str, Any]) -> None:
        stored = asyncio.get_running_loop().create_future()
        self._batch = (checkpoints, stored)
        self._news.set()
        await stored

    def _settle(self, error: LegatoError | None) -> None:
        assert self._batch
        stored, self._batch = self._batch[1], None
        if error:
            stored.set_exception(error)
        else:
            stored.set_result(None)

    async def _break_off(self, error: LegatoError) -> None:
        """DBOS takes no more steps, so the task gets the error at its next checkpoint."""
        if self._task is None:
            raise error
        while await self._has_batch():
            self._settle(error)
