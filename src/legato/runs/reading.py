"""Reading a run's journal: from this process's memory while it has the leg, and otherwise from the store."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, cast

from legato._json import decode_as, loads
from legato.errors import AbortError, ConfigError, RunInterruptedError, RunNotFoundError
from legato.loop.contracts.events import RunFinish
from legato.runs.adapters.agents import has_object, untyped_outcome
from legato.runs.adapters.events import load_event, load_events
from legato.runs.adapters.workflows import WorkflowAdapter, workflow_outcome
from legato.runs.host.host import TICK_SECONDS, Host
from legato.runs.host.leg import Leg
from legato.runs.journal import MAX_EVENT_DEPTH, Batch, Ending, Opening, Outcome, Page
from legato.runs.store import batches, rows, waits
from legato.runs.store.rows import RunRow
from legato.runs.upkeep import Store
from legato.storage import Transaction
from legato.workflows import WorkflowResult
from legato.workflows.events import WorkflowFinished

_TICKS_TO_CATCH_UP = 20


class Reader:
    """Follows a run until it ends or waits, from the event after `after`. It skips the legs before `from_leg`."""

    def __init__(self, host: Host, run: RunRow, *, after: int = 0, from_leg: int = 1, leg: Leg | None = None) -> None:
        self.run = run
        """The run as it was last read."""
        self._host = host
        self._position = after
        self._batch = 0
        self._opened_leg = from_leg - 1
        self._ended_leg = from_leg - 1
        self._leg = leg

    async def pages(self) -> AsyncIterator[Page]:
        """Every leg's last page has an outcome, unless the leg was interrupted."""
        while True:
            leg = self._leg or self._host.legs.get(self.run.key)
            if leg and (page := await self._page_from_memory(leg)):
                yield self._noted(page)
                continue
            self._leg = None
            run, found = await self._host.store.database.read(self._read)
            if run is None:
                return
            self.run = run
            for batch in found:
                self._batch = batch.number
                if batch.leg > self._ended_leg:
                    yield self._noted(await self._page_of(batch))
            if found:
                continue
            if run.is_abandoned:
                await self._host.store.settled(run)
            elif not run.is_active:
                return
            elif not self._can_read_from_memory(self._host.legs.get(run.key)):
                await self._host.next_change(run)

    def _can_read_from_memory(self, leg: Leg | None) -> bool:
        return leg is not None and leg.run.leg > self._ended_leg and self._position + 1 >= leg.recorder.first

    async def _page_from_memory(self, leg: Leg) -> Page | None:
        if not self._can_read_from_memory(leg):
            return None
        return await leg.recorder.page_after(self._position, needs_opening=leg.run.leg > self._opened_leg)

    def _read(self, db: Transaction) -> tuple[RunRow | None, list[Batch]]:
        key = self.run.key
        return rows.by_key(db, key), batches.following(db, key, event=self._position, batch=self._batch)

    async def _page_of(self, batch: Batch) -> Page:
        times, stored = loads(batch.events, MAX_EVENT_DEPTH)
        events = [load_event(event) for event in stored]
        ending = outcome = None
        if batch.ending:
            ending = decode_as(Ending, batch.ending)
            outcome = await outcome_of_leg(self._host.store, self.run, batch.leg, ending)
            if ending.error is None:
                events.append((RunFinish if self.run.kind == "agent" else WorkflowFinished)(outcome.result))
                times.append(times[-1] if times else self.run.updated_at)
        is_first = batch.leg > self._opened_leg
        opening = decode_as(Opening, batch.opening) if batch.opening and is_first else None
        seen = max(self._position + 1 - batch.first, 0)
        return Page(batch.leg, batch.first + seen, events[seen:], times[seen:], opening, ending, outcome)

    def _noted(self, page: Page) -> Page:
        self._position = max(self._position, page.first + len(page.events) - 1)
        self._opened_leg = page.leg
        if page.outcome:
            self._ended_leg = page.leg
            self._leg = None
        return page


async def stored_events(store: Store, run: RunRow) -> list[Any]:
    """The events that the journal has now, without those that end a leg."""

    def read(db: Transaction) -> list[str]:
        return [text for leg in range(1, run.leg + 1) for text in batches.events_of_leg(db, run.key, leg)]

    return load_events(await store.database.read(read))


async def check_cursor(store: Store, run: RunRow, after: int) -> None:
    """Refuse a cursor past the journal's end. A reader in the run's own process can be a moment ahead of the store."""
    current: RunRow | None = run
    for _ in range(_TICKS_TO_CATCH_UP):
        if current is None or after <= current.events or current.status == "interrupted":
            return
        if not current.is_active:
            break
        await asyncio.sleep(TICK_SECONDS)
        current = await store.database.read(partial(rows.by_key, key=run.key))
    if current and after > current.events:
        raise ConfigError(f"after={after} is past the end: the run {run.id!r} has {current.events} events so far.")


async def outcome_of_leg(store: Store, run: RunRow, leg: int, ending: Ending) -> Outcome:
    """What a leg that has ended gave or raised."""
    if run.kind == "agent" and not (store.has_adapter(run) and has_object(ending)):
        return untyped_outcome(ending)
    stored = await store.stored(run, through_leg=leg)
    if store.has_adapter(run):
        return await store.adapter_of(run).outcome(stored, ending)
    return await workflow_outcome(None, stored, ending)


async def standing_of_workflow(store: Store, run: RunRow) -> WorkflowResult[Any]:
    """A workflow's run as it stands, without waiting. A suspension that has been answered counts as running."""
    if not run.is_active and run.status != "interrupted" and not run.is_retryable:
        result: WorkflowResult[Any] | None = (await outcome_of_run(store, run))[1].result
        if result:
            return result
    adapter = cast(WorkflowAdapter, store.adapter_of(run))
    answered = await store.database.read(partial(waits.given_answers, key=run.key))
    outcome = await workflow_outcome(adapter.graph, await store.stored(run), Ending("running"), answered)
    return cast("WorkflowResult[Any]", outcome.result)


async def outcome_of_run(store: Store, run: RunRow) -> tuple[Ending, Outcome]:
    """How a run stands that has ended or waits. A run that was ended from outside has no ending of its own."""
    last = await store.database.read(partial(batches.last_ending, run=run.key))
    ending = decode_as(Ending, last.ending) if last and last.ending else None
    if last and ending and ending.status == run.status:
        return ending, await outcome_of_leg(store, run, last.leg, ending)
    if run.status == "interrupted":
        return Ending("interrupted"), Outcome(None, RunInterruptedError())
    if run.status != "stopped":
        raise RunNotFoundError(f"The result of the run {run.id!r} is no longer kept.")
    stopped = Ending("stopped")
    if run.kind == "workflow":
        return stopped, await outcome_of_leg(store, run, run.leg, stopped)
    error = AbortError("it was stopped")
    error.result = untyped_outcome(ending).result if ending else None
    return stopped, Outcome(error.result, error)
