"""`Host`: the legs of one event loop, and the one transaction that serves all of them twenty times a second."""

from __future__ import annotations

import asyncio
import contextvars
import weakref
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from legato._tasks import log
from legato.errors import StoreError
from legato.messages.parts import new_id
from legato.runs.host.heartbeat import Heartbeat
from legato.runs.host.leg import Leg
from legato.runs.store import inbox, lifecycle, rows, signals
from legato.runs.store.lifecycle import Progress
from legato.runs.store.rows import RunRow
from legato.runs.store.signals import Signal
from legato.runs.upkeep import Store
from legato.storage import Transaction

TICK_SECONDS = 0.05
_SWEEP_SECONDS = 10.0
_TAKEOVER_SECONDS = 1.0


class _News(NamedTuple):
    """What a tick learns from the store."""

    lost: list[str]
    """The keys of the runs that this host no longer has."""
    signals: list[Signal]
    messages: dict[str, str | None]
    followed: dict[str, RunRow]


class _Follower(NamedTuple):
    """Someone who waits for a run to differ from what they have seen."""

    has_changed: Callable[[RunRow], bool]
    future: asyncio.Future[RunRow | None]


class Host:
    """Each tick stores the legs' new events, reads the signals to them, and looks at the runs that are followed."""

    def __init__(self, store: Store, id: str | None = None, silence: float | None = None) -> None:
        self.id = id or new_id()
        self.store = store
        self.legs: dict[str, Leg] = {}
        """By the key of their run."""
        self.tasks: set[asyncio.Task[None]] = set()
        """A task for each leg."""
        self._loop = weakref.ref(asyncio.get_running_loop())
        self._followers: dict[str, list[_Follower]] = defaultdict(list)
        self._flushes: list[asyncio.Event] = []
        self._reliances = 0
        self._heartbeat = Heartbeat(store.database, self.id, self._needs_heartbeat, silence)
        self._ticker = _Timer(self._tick)
        self._sweeper = _Timer(self._sweep)
        self._sweeper.schedule(0.0 if store.on_sweep else self._sweep_interval)

    def add(self, leg: Leg, work: Awaitable[None]) -> asyncio.Task[None]:
        """Execute a leg."""
        self.legs[leg.run.key] = leg
        task = asyncio.ensure_future(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        self._heartbeat.start()
        self.schedule_tick()
        return task

    def remove(self, leg: Leg, run: RunRow | None) -> None:
        """A leg is over, and has left its run like this."""
        if self.legs.get(leg.run.key) is leg:
            del self.legs[leg.run.key]
        self._tell_followers(leg.run.key, run)

    def schedule_tick(self) -> None:
        """Make sure that a tick is coming."""
        self._ticker.schedule(TICK_SECONDS)

    def hurry(self) -> None:
        """Have the next tick as soon as possible."""
        self._ticker.bring_forward()

    async def flush(self, key: str) -> bool:
        """Wait for a tick that stores what this run's leg has so far. Gives False if there is nothing to store."""
        leg = self.legs.get(key)
        if leg is None or not leg.recorder.has_news or leg.recorder.opening is None:
            return False
        flushed = asyncio.Event()
        self._flushes.append(flushed)
        self.hurry()
        await flushed.wait()
        return True

    async def next_change(self, run: RunRow, *, of_status_only: bool = False) -> RunRow | None:
        """Wait until the run has another status or more batches, or has lost its process. None means it is gone."""

        def has_changed(now: RunRow) -> bool:
            has_more = not of_status_only and now.batches > run.batches
            return has_more or now.is_abandoned or (now.status, now.leg) != (run.status, run.leg)

        follower = _Follower(has_changed, asyncio.get_running_loop().create_future())
        self._followers[run.key].append(follower)
        self.schedule_tick()
        try:
            return await follower.future
        finally:
            self._followers[run.key].remove(follower)
            if not self._followers[run.key]:
                del self._followers[run.key]

    @contextmanager
    def being_relied_on(self) -> Iterator[None]:
        """A block in which others have to know that this host is alive, even while it has no leg."""
        self._reliances += 1
        self._heartbeat.start()
        try:
            yield
        finally:
            self._reliances -= 1

    async def drain(self, grace: float | None) -> None:
        """Give the legs `grace` seconds, and interrupt those that are left."""
        with suppress(TimeoutError):
            async with asyncio.timeout(grace):
                while self.tasks:
                    await asyncio.wait(self.tasks)
        while self.tasks:
            for leg in self.legs.values():
                leg.interrupt()
            await asyncio.wait(self.tasks)

    async def aclose(self) -> None:
        """End the ticks and the sweeps, until the host is used again."""
        await self._ticker.cancel()
        await self._sweeper.cancel()

    def _needs_heartbeat(self) -> bool:
        loop = self._loop()
        return bool(loop and not loop.is_closed() and (self.legs or self._reliances))

    async def _tick(self) -> None:
        legs, followed = list(self.legs.values()), list(self._followers)
        flushes, self._flushes = self._flushes, []
        if not legs and not followed and not flushes:
            return
        try:
            await self._exchange(legs, followed)
        except StoreError as error:
            log.warning("The runs' events could not be stored or read, and will be tried again: %s", error)
            self._fail_followers(error)
        finally:
            for flushed in flushes:
                flushed.set()
            self.schedule_tick()

    async def _exchange(self, legs: Sequence[Leg], followed: Sequence[str]) -> None:
        writing = [leg for leg in legs if leg.recorder.has_news and leg.recorder.outcome is None]
        progress = [leg.recorder.progress() for leg in writing]
        seen_tickets = {ticket for leg in legs for ticket in leg.seen_tickets}
        work = partial(self._transact, progress=progress, followed=followed, seen_tickets=seen_tickets)
        database = self.store.database
        news = await (database.write(work, lock=self.id, synced=False) if progress else database.read(work))

        for leg, stored in zip(writing, progress, strict=True):
            leg.recorder.confirm(stored)
            if leg.run.key in news.lost:
                leg.lose()
        by_run: dict[str, list[Signal]] = defaultdict(list)
        for signal in news.signals:
            by_run[signal.run].append(signal)
        for leg in legs:
            leg.hear(by_run.get(leg.run.key, ()), news.messages)
        for key in followed:
            self._tell_followers(key, news.followed.get(key))

    def _transact(
        self, db: Transaction, progress: Sequence[Progress], followed: Sequence[str], seen_tickets: Collection[str]
    ) -> _News:
        lost = [each.run.key for each in progress if not lifecycle.store_progress(db, each)]
        found = signals.for_host(db, self.id) if self.legs else []
        tickets = [signal.id for signal in found if signal.kind == "message" and signal.id not in seen_tickets]
        messages = {ticket: inbox.body_of(db, ticket) for ticket in tickets}
        return _News(lost, found, messages, {run.key: run for run in rows.by_keys(db, followed)})

    def _tell_followers(self, key: str, run: RunRow | None) -> None:
        for has_changed, future in self._followers.get(key, ()):
            if not future.done() and (run is None or has_changed(run)):
                future.set_result(run)

    def _fail_followers(self, error: StoreError) -> None:
        for followers in self._followers.values():
            for _, future in followers:
                if not future.done():
                    future.set_exception(error)

    async def _sweep(self) -> None:
        try:
            await self.store.sweep()
            if self.store.on_sweep:
                await self.store.on_sweep()
        except StoreError as error:
            log.debug("The runs could not be swept: %s", error)
        finally:
            self._sweeper.schedule(self._sweep_interval)

    @property
    def _sweep_interval(self) -> float:
        return min(self.store.keep, _TAKEOVER_SECONDS if self.store.on_sweep else _SWEEP_SECONDS)


def host_of(store: Store) -> Host:
    """The store's host on the current event loop."""
    loop = asyncio.get_running_loop()
    if loop not in store.hosts:
        for closed in [other for other in list(store.hosts) if other.is_closed()]:
            store.hosts.pop(closed, None)
        store.hosts[loop] = Host(store)
    host: Host = store.hosts[loop]
    return host


async def close_host(store: Store) -> None:
    """End the store's host on the current event loop, if it has one."""
    if host := store.hosts.pop(asyncio.get_running_loop(), None):
        await host.aclose()


class _Timer:
    """Awaits a host's method some time later, one call at a time. It has no task meanwhile, and keeps no host alive."""

    def __init__(self, method: Callable[[], Awaitable[None]]) -> None:
        self._method = weakref.WeakMethod(method)
        self._handle: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None
        self._next_delay: float | None = None

    def schedule(self, seconds: float) -> None:
        if self._task:
            self._next_delay = seconds if self._next_delay is None else min(seconds, self._next_delay)
        elif self._handle is None:
            # The work is no part of the run, or the request, that happens to schedule it.
            self._handle = asyncio.get_running_loop().call_later(seconds, self._fire, context=contextvars.Context())

    def bring_forward(self) -> None:
        if self._handle:
            self._handle.cancel()
            self._handle = None
        self.schedule(0)

    async def cancel(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])
        if self._handle:
            self._handle.cancel()
            self._handle = None

    def _fire(self) -> None:
        self._handle = None
        if method := self._method():
            self._task = asyncio.ensure_future(method())
            self._task.add_done_callback(self._on_done)

    def _on_done(self, task: asyncio.Task[None]) -> None:
        self._task = None
        delay, self._next_delay = self._next_delay, None
        if task.cancelled():
            return
        if error := task.exception():
            log.error("The host of runs failed", exc_info=error)
        if delay is not None:
            self.schedule(delay)
