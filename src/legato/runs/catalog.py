"""Finding runs and waits. Durable runs are in their engine's database, which may be another than the plain runs'."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import cast

from msgspec.structs import replace

from legato.errors import ConfigError, RunNotFoundError
from legato.runs.executor import DurableExecutor
from legato.runs.host.host import host_of
from legato.runs.info import RunInfo, RunKind, RunStatus, Wait
from legato.runs.store import rows, waits
from legato.runs.store.lifecycle import MAX_QUEUED_IN_A_THREAD
from legato.runs.store.rows import Filter, RunRow
from legato.runs.store.waits import WaitFilter
from legato.runs.upkeep import Store
from legato.storage import Transaction


class Catalog:
    """Reads the runs of one or two stores as if they were in one."""

    def __init__(self, store: Store) -> None:
        self.store = self.durable_store = store
        self._durable: DurableExecutor | None = None

    def _use_executor(self, executor: DurableExecutor) -> Store:
        """Look for durable runs in this executor's database. Gives their store."""
        if not executor.database.is_same_as(self.store.database):
            self.durable_store = Store(executor.database, self.store.keep)
        self._durable = executor
        return self.durable_store

    @property
    def stores(self) -> list[Store]:
        """Each store once."""
        return [self.store] if self.durable_store is self.store else [self.store, self.durable_store]

    def store_of(self, run: RunRow) -> Store:
        """The store that has this run."""
        return self.durable_store if run.is_durable else self.store

    async def open(self) -> None:
        """Make the stores ready, and start their upkeep on this event loop."""
        if self._durable:
            await self._durable.open()
        self.start_upkeep()

    def start_upkeep(self) -> None:
        """From now on, this event loop settles the runs that have lost their process, and deletes old runs."""
        for store in self.stores:
            host_of(store)

    @property
    def is_used_here(self) -> bool:
        """Whether this event loop has used the stores."""
        return asyncio.get_running_loop() in self.store.hosts

    async def _settled(self, read: Callable[[Transaction], list[RunRow]]) -> list[RunRow]:
        await self.open()
        found = []
        for store in self.stores:
            for row in await store.database.read(read):
                if self.store_of(row) is store and (run := await store.settled(row)):
                    found.append(run)
        return found

    async def find(self, run_id: str, *, name: str | None = None, kind: RunKind | None = None) -> RunRow | None:
        """The run with this id. Raises `ConfigError` if several have it."""
        found = await self._settled(partial(rows.by_id, run_id=run_id))
        found = [run for run in found if name in (None, run.name) and kind in (None, run.kind)]
        if len(found) > 1:
            names = ", ".join(sorted(repr(run.name) for run in found))
            raise ConfigError(f"{names} each have a run {run_id!r}. Say which one is meant, with name=.")
        return await self._up_to_date(found[0]) if found else None

    async def _up_to_date(self, run: RunRow) -> RunRow:
        """A reader in the run's own process may have seen events that are not stored yet. It must not find less."""
        host = self._durable if run.is_durable and self._durable else host_of(self.store)
        return await self.refreshed(run) if await host.flush(run.key) else run

    async def refreshed(self, run: RunRow) -> RunRow:
        """The run as it stands now."""
        store = self.store_of(run)
        current = await store.settled(await store.database.read(partial(rows.by_key, key=run.key)))
        if current is None:
            raise RunNotFoundError(f"The run {run.id!r} has been deleted.")
        return current

    async def in_thread(self, thread: str, resource: str) -> list[RunRow]:
        """A thread's runs that have not ended, in their order."""
        found = await self._settled(partial(rows.open_in_thread, thread=thread, resource=resource))
        return [run for run in found if run.ended_at is None]

    async def changed_in_thread(self, thread: str, resource: str, since: float) -> list[RunRow]:
        """A thread's runs whose status has changed since this time, oldest first."""
        wanted = Filter(thread=thread, resource=resource, changed_since=since)
        found = await self._settled(partial(rows.matching, wanted=wanted, limit=MAX_QUEUED_IN_A_THREAD))
        return sorted(found, key=lambda run: run.created_at)

    async def select(self, wanted: Filter, *, limit: int, offset: int = 0) -> list[RunRow]:
        """The runs that match, newest first."""
        await self.open()
        found: list[RunRow] = []
        for store in self.stores:
            await store.sweep()
            read = partial(rows.matching, wanted=self._within(store, wanted), limit=offset + limit)
            found += await store.database.read(read)
        found.sort(key=lambda run: (run.created_at, run.key), reverse=True)
        return found[offset : offset + limit]

    async def count(self, wanted: Filter) -> int:
        """How many runs match."""
        counts = [
            await store.database.read(partial(rows.count, wanted=self._within(store, wanted))) for store in self.stores
        ]
        return sum(counts)

    def _within(self, store: Store, wanted: Filter) -> Filter:
        return wanted if self.durable_store is self.store else replace(wanted, is_durable=store is self.durable_store)

    async def describe(self, found: Sequence[RunRow]) -> list[RunInfo]:
        """These runs, with their waits."""
        may_have_waits = [run for run in found if run.leg > 1 or run.kind == "workflow" or run.status == "waiting"]
        by_run: dict[str, list[Wait]] = {}
        for store in self.stores:
            if keys := [run.key for run in may_have_waits if self.store_of(run) is store]:
                by_run |= await store.database.read(partial(waits.of_runs, keys=keys))
        return [_info_of(run, by_run.get(run.key, [])) for run in found]

    async def waits(self, wanted: WaitFilter, *, limit: int) -> list[Wait]:
        """The waits that match: open ones oldest first, and decided ones newest first."""
        await self.open()
        read = partial(waits.matching, wanted=wanted, limit=limit)
        found = [wait for store in self.stores for wait in await store.database.read(read)]
        found.sort(key=lambda wait: wait.answered_at or wait.created_at, reverse=wanted.is_decided)
        return found[:limit]

    async def is_queued_by_staff(self, run: RunRow) -> bool:
        """Whether staff have answered the run, and it has yet to get its turn."""
        return await self.store_of(run).database.read(partial(waits.is_queued_by_staff, run=run))

    async def find_wait(self, wait_id: str) -> tuple[Wait, RunRow] | None:
        """The open wait with this id, and its run."""

        def read(db: Transaction) -> tuple[Wait, RunRow] | None:
            found = waits.by_id(db, wait_id)
            run = rows.by_key(db, found[1]) if found else None
            return (found[0], run) if found and run else None

        await self.open()
        for store in self.stores:
            if found := await store.database.read(read):
                return found
        return None


def _info_of(run: RunRow, all_waits: Sequence[Wait]) -> RunInfo:
    return RunInfo(
        id=run.id,
        name=run.name,
        kind=run.kind,
        status=cast(RunStatus, run.status),
        thread=run.thread,
        resource=run.resource,
        tenant=run.tenant,
        waits=[wait for wait in all_waits if wait.decision is None],
        answered=[wait for wait in all_waits if wait.decision is not None],
        created_at=datetime.fromtimestamp(run.created_at, UTC),
        updated_at=datetime.fromtimestamp(run.updated_at, UTC),
        ended_at=None if run.ended_at is None else datetime.fromtimestamp(run.ended_at, UTC),
        problem=run.problem,
    )
