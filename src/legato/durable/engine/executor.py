"""`DbosExecutor`: how `Runs` begins the legs of durable runs."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import cast

from legato._tasks import log, uninterrupted
from legato.durable.adapters.contract import DurableAdapter, DurableCall
from legato.durable.engine import claims
from legato.durable.engine.engine import Engine, engine_for
from legato.durable.engine.jobs import Assignment
from legato.durable.engine.upkeep import WORKER, collect
from legato.durable.tables.client import Client
from legato.errors import LimitError, StoreError
from legato.runs.adapters.contract import Adapter, Call, Checked, Extras, Stored
from legato.runs.executor import Handle, same_run, store_answers, store_run
from legato.runs.host.execution import Terms
from legato.runs.host.places import Place
from legato.runs.store import presence, rows
from legato.runs.store.lifecycle import Begun
from legato.runs.store.rows import RunRow
from legato.runs.upkeep import Store
from legato.storage import Database, DatabaseUrl, Transaction

_CHECK_SECONDS = 2.0


class DbosExecutor:
    """See `DurableExecutor`. With `has_callers`, a call with the id of a run that has failed goes on with that run."""

    def __init__(self, url: DatabaseUrl, *, has_callers: bool = False) -> None:
        self.url = url
        self._has_callers = has_callers
        self._unfit: set[str] = set()  # the keys of the runs that this process's code has failed to fit

    @property
    def engine(self) -> Engine:
        """This process's engine."""
        return engine_for(self.url)

    @property
    def database(self) -> Database:
        """See `DurableExecutor`."""
        return self.engine.store.database

    async def open(self) -> None:
        """See `DurableExecutor`."""
        await self.engine.open()

    async def flush(self, key: str) -> bool:
        """See `DurableExecutor`."""
        return await self.engine.flush(key)

    async def start(self, store: Store, call: Call, terms: Terms) -> Handle:
        """See `Executor`."""
        assert isinstance(call, DurableCall)
        adapter = cast(DurableAdapter, call.adapter)
        existing = await store.database.read(partial(rows.by_id, run_id=call.run_id))
        space = adapter.name if adapter.kind == "workflow" else ""
        for run in existing:
            if run.space == space and run.status != "reserved":
                return await self.go_on(store, same_run(run, call), adapter, call.extras, terms)

        texts = await call.admit()
        wanted = call.new_row(None if terms.is_for_workers else await self.engine.host_id())

        async def store_and_begin() -> Handle:
            with terms.places.taken() as place:
                run = (await store_run(store, wanted, texts, terms)).run
                if run.key == wanted.key:
                    return await self._begin(Handle(run, 1, 0), Assignment(adapter, terms, call.extras), place)
            return await self.go_on(store, same_run(run, call), adapter, call.extras, terms)

        return await uninterrupted(store_and_begin())

    async def answer(
        self, store: Store, stored: Stored, adapter: Adapter, checked: Checked, by: str | None, terms: Terms
    ) -> Handle:
        """See `Executor`."""
        adapter = cast(DurableAdapter, adapter)
        checked = await adapter.admit_answers(stored, checked)
        host = None if terms.is_for_workers else await self.engine.host_id()
        assignment = Assignment(adapter, terms, checked.extras)

        async def store_and_begin() -> tuple[Begun, Handle]:
            with terms.places.taken() as place:
                begun = await store_answers(store, stored.run, checked, terms, by=by, host=host)
                run = begun.run
                if begun.answers:
                    return begun, await self._begin(Handle(run, run.leg, run.events), assignment, place)
            handle = Handle(run, run.leg + 1, run.events)
            return begun, handle if terms.is_for_workers else self._attended(handle, assignment, has_job=False)

        begun, handle = await uninterrupted(store_and_begin())
        if begun.answers and not terms.is_for_workers:
            await self._watch(run=handle.run, assignment=assignment, future=assignment.accepted)
        return handle

    async def go_on(self, store: Store, run: RunRow, adapter: Adapter, extras: Extras, terms: Terms) -> Handle:
        """See `DurableExecutor`."""
        adapter = cast(DurableAdapter, adapter)
        if run.is_retryable and self._has_callers:
            reopened = await store.change(run, partial(claims.reopen, key=run.key))
            run = reopened or run
            is_without_job = True
        else:
            is_without_job = run.problem is not None
        handle = Handle(run, leg_number=1, after=0, is_repeat=True)
        if terms.is_for_workers:
            take = partial(claims.take, key=run.key, host=None, keep=store.keep)
            if is_without_job and (taken := await store.change(run, take)):
                await self.engine.call(Client.enqueue, taken)
            return handle
        if not run.is_active and not claims.is_free(run):
            return handle
        await self.engine.host_id()
        return self._attended(handle, Assignment(adapter, terms.for_later_legs(), extras), has_job=False)

    async def _begin(self, handle: Handle, assignment: Assignment, place: Place) -> Handle:
        if handle.run.host is None:
            await self.engine.call(Client.enqueue, handle.run)
            return handle
        assignment.place, place.is_kept = place, True
        return self._attended(handle, assignment, has_job=True)

    def _attended(self, handle: Handle, assignment: Assignment, *, has_job: bool) -> Handle:
        done = self.engine.attend(handle.run, assignment, has_job=has_job, has_caller=self._has_callers)
        return handle._replace(settled=partial(self._watch, handle.run, assignment, done))

    async def _watch(self, run: RunRow, assignment: Assignment, future: Future[None]) -> None:
        """Wait for the engine. It waits without end to store a step. That loses nothing, but a caller must know."""
        done = asyncio.Event()
        loop = asyncio.get_running_loop()
        future.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(done.set))
        while not future.done():
            try:
                async with asyncio.timeout(_CHECK_SECONDS):
                    await done.wait()
            except TimeoutError:
                await self._raise_if_stalled(run, assignment)
        future.result()

    async def _raise_if_stalled(self, run: RunRow, assignment: Assignment) -> None:
        if assignment.log and isinstance(assignment.log.failure, StoreError):  # The database may not store even that.
            raise assignment.log.failure
        since = assignment.log.writing_since if assignment.log else None
        if since is None:
            await self.database.read(partial(rows.by_key, key=run.key))
        elif time.monotonic() - since > Client.timeout:
            raise StoreError(
                f"The database {self.url!r} did not store a checkpoint within {Client.timeout:g} s. "
                "The run goes on when it does. Call again to wait for the run."
            )

    async def take_over(self, store: Store, extras_for: Callable[[RunRow], Awaitable[Extras]], terms: Terms) -> None:
        """See `DurableExecutor`."""
        await self.open()
        if await store.database.read(_has_runs_elsewhere):
            await self.engine.host_id()  # Its upkeep notices the processes that have died.
        for run in await store.database.read(claims.left_by_callers):
            if not store.has_adapter(run) or run.key in self._unfit:
                continue
            assignment = Assignment(cast(DurableAdapter, store.adapter_of(run)), terms, await extras_for(run))
            take = partial(claims.take, key=run.key, host=await self.engine.host_id(), keep=store.keep)
            try:
                with terms.places.taken() as place:
                    if taken := await store.change(run, take):
                        log.info("Going on with the run %s", run.id)
                        assignment.place, place.is_kept = place, True
                        done = self.engine.attend(taken, assignment, has_job=True, has_caller=False)
                        done.add_done_callback(partial(self._note_fit, run.key))
            except LimitError:
                return

    def _note_fit(self, key: str, done: Future[None]) -> None:
        if done.exception() and not isinstance(done.exception(), StoreError):
            self._unfit.add(key)

    async def hand_on(self, store: Store, grace: float | None) -> None:
        """See `DurableExecutor`."""
        adapters = list(store.adapters.values())
        await self.engine.hand_on(lambda assignment: assignment.adapter in adapters, grace)

    async def collect(self) -> None:
        """See `DurableExecutor`."""
        await collect(await self.engine.call(lambda client: client), self.database)

    async def has_workers(self) -> bool:
        """Whether any worker is alive."""
        hosts = await self.database.read(presence.durable_hosts)
        return any(host.startswith(WORKER) and not is_silent for host, is_silent in hosts.items())


def _has_runs_elsewhere(db: Transaction) -> bool:
    return bool(rows.select(db, "r.host IS NOT NULL AND r.is_durable = 1 LIMIT 1"))
