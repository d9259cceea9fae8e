"""What durable agents and workflows have in common towards their callers: one life cycle, that of `Runs`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from legato._checks import check_number, check_type
from legato.durable.adapters.contract import DurableAdapter
from legato.durable.engine.engine import parse_durable_url
from legato.durable.engine.executor import DbosExecutor
from legato.errors import OptionError, RunNotFoundError
from legato.loop.contracts.memory import parse_owner
from legato.runs.executor import Handle
from legato.runs.journal import Ending, Outcome
from legato.runs.service import Service
from legato.runs.store import erasing, waits
from legato.runs.store.rows import Filter, RunRow


@dataclass(frozen=True, slots=True)
class RunSummary:
    """A durable run, as `runs()` lists it."""

    run_id: str
    status: str
    """What `status(run_id)` gives."""
    resource: str | None
    """Whom the run acts for."""
    created_at: datetime
    updated_at: datetime
    """When the status last changed."""
    problem: str | None = None
    """Why the run stays `queued`, or still waits after an answer, if something is wrong."""


class DurableRuns:
    """The runs of one agent or workflow. `word_for` gives a run's status in the words of its class."""

    def __init__(self, adapter: DurableAdapter, url: object, word_for: Callable[[RunRow], str]) -> None:
        self.adapter = adapter
        self.executor = DbosExecutor(parse_durable_url(url), has_callers=True)
        self.service = Service(self.executor.database, takes_over=False)
        self.service.add(adapter, self.executor)
        self._word_for = word_for

    async def find(self, run_id: str) -> RunRow | None:
        """The run with this id. Agents share their ids, so it may be another agent's."""
        check_type("run_id", run_id, str, "a string")
        name = self.adapter.name if self.adapter.kind == "workflow" else None
        run = await self.service.find(run_id, name=name, kind=self.adapter.kind)
        return run if run and run.is_durable and run.status != "reserved" else None

    async def known(self, run_id: str) -> RunRow:
        """A run that has to exist."""
        run = await self.find(run_id)
        if run is None:
            raise RunNotFoundError(f"There is no run {run_id!r} in this database.")
        return run

    async def given_answers(self, run: RunRow, call_ids: Sequence[str] | None = None) -> dict[str, Any]:
        """See `waits.given_answers`."""
        return await self.service.store.database.read(partial(waits.given_answers, key=run.key, call_ids=call_ids))

    async def outcome(self, handle: Handle) -> tuple[Ending, Outcome]:
        """See a run through to its end, or to its next pause."""
        if handle.settled:
            await handle.settled()
        return await self.service.outcome(await self.service.refreshed(handle.run))

    async def wait(self, run_id: str, timeout: float | None) -> Any:
        """Wait for a run, wherever it executes. Gives its result, or raises its error."""
        check_number("timeout", timeout or 0, 0)
        run = await self.known(run_id)
        try:
            async with asyncio.timeout(timeout if run.is_active else None):
                _, outcome = await self.service.outcome(run)
        except TimeoutError:
            raise TimeoutError(f"The run {run_id!r} has not ended yet.") from None
        return outcome.unwrap()

    async def delete(self, run_id: str) -> None:
        """Delete a run, if there is one."""
        if run := await self.find(run_id):
            await self.service.delete(run)

    def summary_of(self, run: RunRow) -> RunSummary:
        """What a list shows of a run."""
        created_at, updated_at = (datetime.fromtimestamp(time, UTC) for time in (run.created_at, run.updated_at))
        return RunSummary(run.id, self._word_for(run), run.resource, created_at, updated_at, run.problem)

    async def select(self, resource: str | None, limit: int, **filters: Any) -> list[RunRow]:
        """The runs that match, newest first. `filters` are fields of `Filter`."""
        check_number("limit", limit, 1, whole=True)
        adapter, resource = self.adapter, parse_owner("resource", resource)
        wanted = Filter(name=adapter.name, kind=adapter.kind, resource=resource, is_durable=True, **filters)
        return await self.service.select(wanted, limit=limit)

    async def purge(self, older_than: timedelta) -> int:
        """Delete the runs that ended longer ago than that. Gives how many."""
        check_type("older_than", older_than, timedelta, "a datetime.timedelta")
        before = time.time() - older_than.total_seconds()
        delete = partial(erasing.delete_ended, name=self.adapter.name, kind=self.adapter.kind, before=before)
        await self.service.open()
        total = 0
        while count := await self.service.store.database.write(delete):
            total += count
        await self.executor.collect()
        return total


def parse_status(status: str | None, known: Collection[str]) -> str | None:
    """The status by which `runs()` filters."""
    if status is None:
        return None
    check_type("status", status, str, "a string")
    wanted = status.strip().lower().replace("canceled", "cancelled")
    if wanted not in known:
        raise OptionError(f"status must be one of {', '.join(known)}, not {status!r}.")
    return wanted
