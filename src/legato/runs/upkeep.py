"""Keeping the store true where no leg does: after a crash, beside a thread that has moved on, and as time passes."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from legato._forks import reset_in_child
from legato._json import decode_as
from legato._tasks import log
from legato.errors import ConfigError, LegatoError, StoreError
from legato.loop.config.request import Admission
from legato.runs.adapters.contract import Adapter, Stored
from legato.runs.store import batches, erasing, inbox, lifecycle, presence, rows, waits
from legato.runs.store.rows import RunRow
from legato.storage import Database, Transaction, copies
from legato.storage.copies import Deletion

T = TypeVar("T")


class Store:
    """The database of runs, the agents and workflows that this process has for them, and how long runs are kept."""

    def __init__(self, database: Database, keep: float) -> None:
        self.database = database
        self.keep = keep
        self.adapters: dict[tuple[str, str], Adapter] = {}
        """By kind and name."""
        self.on_sweep: Callable[[], Awaitable[None]] | None = None
        """Further upkeep, which is due more often than the store's own."""
        self.hosts: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Any] = weakref.WeakKeyDictionary()
        """See `host_of`."""
        reset_in_child(self._forget_hosts)
        copies.holders.add(self)

    def _forget_hosts(self) -> None:
        self.hosts = weakref.WeakKeyDictionary()

    def has_adapter(self, run: RunRow) -> bool:
        """Whether this process has the run's agent or workflow. A plain one cannot stand for a durable one."""
        adapter = self.adapters.get((run.kind, run.name))
        return adapter is not None and adapter.is_durable == run.is_durable

    def adapter_of(self, run: RunRow) -> Adapter:
        """Raises `ConfigError` if this process does not have the run's agent or workflow."""
        if self.has_adapter(run):
            return self.adapters[run.kind, run.name]
        kind = f"durable {run.kind}" if run.is_durable else run.kind
        raise ConfigError(f"The run {run.id!r} needs the {kind} {run.name!r}. Give that {run.kind} to Runs.")

    async def change(self, run: RunRow, work: Callable[[Transaction], T]) -> T:
        """Write, under the lock of a run."""
        return await self.database.write(work, lock=run.lock)

    async def stored(self, run: RunRow, *, through_leg: int | None = None) -> Stored:
        """What an adapter needs in order to read a run, or to go on with it."""
        return await self.database.read(partial(read_stored, run=run, through_leg=through_leg))

    async def settled(self, run: RunRow | None) -> RunRow | None:
        """A run as its reader should see it: gone if its time is up, and not running if it has lost its process."""
        if run and run.is_abandoned:
            run = await self.change(run, partial(lifecycle.settle_if_abandoned, key=run.key, keep=self.keep))
        if run and run.is_untidy:
            await self.tidy(run)
        if run and run.has_expired:
            await self.database.write(erasing.delete_expired)
            return await self.database.read(partial(rows.by_key, key=run.key))
        return run

    async def tidy(self, run: RunRow, adapter: Adapter | None = None) -> None:
        """Bring the thread and the run log up to date with a run that ended early.

        Any process may end a run, but one without the run's agent or workflow leaves this to others.
        """
        if adapter is None and not self.has_adapter(run):
            return
        adapter = adapter or self.adapter_of(run)

        def read(db: Transaction) -> tuple[Stored, list[str], list[str]]:
            return read_stored(db, run, through_leg=0), inbox.accepted(db, run.key), waits.call_ids(db, run.key)

        stored, sent, call_ids = await self.database.read(read)
        try:
            if run.thread is not None:
                await adapter.tidy(stored, [decode_as(Admission, body) for body in sent], call_ids)
        except StoreError as error:
            log.warning("The thread of the run %s will be brought up to date later: %s", run.id, error)
            return
        except LegatoError as error:  # Trying again would not help.
            log.warning("The thread of the run %s refused what the run had left: %s", run.id, type(error).__name__)
        is_first = await self.change(run, partial(lifecycle.mark_tidy, key=run.key))
        if is_first and run.status == "stopped":
            await adapter.report(stored)

    async def follow_thread(self, adapter: Adapter, waiting: Sequence[RunRow]) -> None:
        """Withdraw the waits whose calls a thread no longer has, as after a new message. A run without waits stops.

        Another agent may have another memory, so `adapter` stands in only for an agent that this process lacks.
        """
        for run in waiting:
            is_others = run.name != adapter.name and self.has_adapter(run)
            await self._follow_thread(self.adapter_of(run) if is_others else adapter, run)

    async def _follow_thread(self, adapter: Adapter, run: RunRow) -> None:
        call_ids = await adapter.waiting_in_thread(run) or ()
        keep_only = partial(lifecycle.keep_only_waits, key=run.key, call_ids=call_ids, keep=self.keep)
        stopped = await self.change(run, keep_only)
        if stopped and run.name == adapter.name:
            await self.tidy(stopped, adapter)  # Later, this could withdraw a call that another run has paused anew.
        elif stopped:
            await adapter.report(await self.stored(stopped))  # Tidying, which reports it too, may come much later.

    async def delete_copies(self, source: Database, deletion: Deletion) -> None:
        """See `copies.Holder`."""
        is_for_these_runs = any(adapter.keeps_threads_in(source) for adapter in self.adapters.values())
        if is_for_these_runs and not source.is_same_as(self.database):
            await self.database.write(partial(erasing.delete_copies, deletion=deletion), lock=deletion.resource)
            await erasing.delete_spare_checkpoints(self.database)

    async def sweep(self) -> None:
        """Settle the runs that nobody has read, and delete those whose time is up."""

        def find_work(db: Transaction) -> tuple[list[RunRow], bool]:
            abandoned = rows.select(db, presence.is_abandoned(db))
            return [*rows.select(db, "r.is_untidy = 1 ORDER BY r.seq"), *abandoned], erasing.has_expired_runs(db)

        unsettled, has_expired_runs = await self.database.read(find_work)
        for run in unsettled:
            await self.settled(run)
        while has_expired_runs:
            await self.database.write(erasing.delete_expired)
            has_expired_runs = await self.database.read(erasing.has_expired_runs)


def read_stored(db: Transaction, run: RunRow, through_leg: int | None = None) -> Stored:
    """See `Store.stored`."""
    records: Sequence[str] = ()
    if run.kind == "workflow":
        records = batches.records(db, run.key, through_leg=run.leg if through_leg is None else through_leg)
    return Stored(run, rows.texts(db, run.key), records)
