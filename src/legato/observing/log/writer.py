"""Writing in batches, on a thread of the log's own, so that no run waits for the database."""

from __future__ import annotations

import asyncio
import threading
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial

from legato._forks import reset_in_child
from legato._tasks import log
from legato.errors import StoreError
from legato.observing.log.heartbeat import Heartbeat
from legato.observing.log.schema import RUN_LOG
from legato.observing.log.writing import Batch, Beat, Entry, RunEntry
from legato.storage import Database, owners
from legato.storage.migrations import upgrade

_GATHER_SECONDS = 0.2
_BATCH_SIZE = 500
_MAX_WAITING_CHARACTERS = 256 * 2**20
_SCORER_WAIT_SECONDS = 30

_writers: weakref.WeakSet[Writer] = weakref.WeakSet()


async def flush_all_logs() -> None:
    """Wait for every run log of this process. A process that a signal ends does not wait for their threads."""
    await asyncio.gather(*(writer.flush() for writer in list(_writers)))


class Writer:
    """A queue of entries, and the thread that empties it.

    The thread exists only while entries wait, and it is not a daemon. Python therefore finishes the writes before a
    program exits, whichever threads and event loops the runs used.
    """

    def __init__(self, database: Database, max_waiting: int) -> None:
        self._database = database
        self._max_waiting = max_waiting
        self._start_afresh()
        _writers.add(self)
        reset_in_child(self._start_afresh)  # What waited at the fork is the parent's to write.

    def _start_afresh(self) -> None:
        self.dropped = 0
        self.heartbeat = Heartbeat(self.add)
        self._lock = threading.Lock()
        self._hurry = threading.Event()
        self._queue: deque[Entry | Future[None]] = deque()  # A future marks the place that a flush waits for.
        self._waiting_characters = 0
        self._has_thread = False
        self._overflow = 0  # entries that found the queue full since the last batch
        self._scorers: set[Future[None]] = set()

    def add(self, entry: Entry) -> None:
        """Queue an entry, or drop it if the queue is full. This never waits for the database."""
        with self._lock:
            has_room = len(self._queue) < self._max_waiting and self._waiting_characters < _MAX_WAITING_CHARACTERS
            if has_room:
                self._ensure_thread()
                self._queue.append(entry)
                self._waiting_characters += _size_of(entry)
                if len(self._queue) >= min(_BATCH_SIZE, self._max_waiting // 2):
                    self._hurry.set()
                return
            if self._is_lost_for_good(entry):
                self.dropped += 1
                self._overflow += 1

    def _is_lost_for_good(self, entry: Entry) -> bool:
        """Call this for an entry that is not written. A run that is under way is written again, so nothing is lost."""
        if isinstance(entry, RunEntry) and entry.summary.finish_reason == "running":
            self.heartbeat.rewrite(entry.summary.key)
            return False
        return not isinstance(entry, Beat)

    def _drop_entries(self, entries: Sequence[Entry], error: Exception) -> None:
        if count := sum(map(self._is_lost_for_good, entries)):
            self.drop(count, error)

    def _report_overflow(self) -> None:
        with self._lock:
            count, self._overflow = self._overflow, 0
        if count:
            log.error(
                "The run log dropped %d of its records and scores (%d so far): its queue is full.", count, self.dropped
            )

    def drop(self, count: int, error: Exception) -> None:
        """Count and report lost entries. Only a database's error is quoted: others may hold secrets."""
        with self._lock:
            self.dropped += count
        cause = error if isinstance(error, StoreError) else type(error).__name__
        log.error("The run log dropped %d of its records and scores (%d so far): %s", count, self.dropped, cause)

    @contextmanager
    def expecting_score(self) -> Iterator[None]:
        """A block in which a scorer works. `wait_for_scorers` waits for its end."""
        ended = _new_marker()
        self._scorers.add(ended)
        try:
            yield
        finally:
            self._scorers.discard(ended)
            ended.set_result(None)

    async def wait_for_scorers(self) -> None:
        """Wait, for a limited time, for the scorers of the runs that have ended."""
        await asyncio.sleep(0)  # Lets the scorers of a run that has just ended begin.
        if scorers := [asyncio.wrap_future(ended) for ended in self._scorers.copy()]:
            await asyncio.wait(scorers, timeout=_SCORER_WAIT_SECONDS)

    async def flush(self) -> None:
        """Wait until every entry that is queued now has been written or dropped."""
        self.heartbeat.write_new_runs()
        reached = _new_marker()
        with self._lock:
            if not self._has_thread:
                return
            self._queue.append(reached)
            self._hurry.set()
        await asyncio.wrap_future(reached)

    def _ensure_thread(self) -> None:
        if not self._has_thread:
            threading.Thread(target=self._work, name="legato-runlog", daemon=False).start()
            self._has_thread = True

    def _work(self) -> None:
        try:
            runner = asyncio.Runner()
            runner.get_loop()
        except OSError as error:  # The process has no file descriptors left.
            with self._lock:
                self._has_thread = False
            self._give_up(error)
            return
        with runner:
            runner.run(self._empty_queue())

    def _give_up(self, error: Exception) -> None:
        """Drop everything that waits."""
        entries, markers = self._take(len(self._queue))
        self._drop_entries(entries, error)
        for marker in markers:
            marker.set_result(None)

    async def _empty_queue(self) -> None:
        while True:
            self._hurry.wait(_GATHER_SECONDS)  # Blocking is harmless, since nothing else uses this event loop.
            await self._write_next()
            with self._lock:
                if not self._queue:
                    self._has_thread = False
                    return

    async def _write_next(self) -> None:
        entries, markers = self._take(_BATCH_SIZE)
        await self._write_or_drop(entries)
        self._report_overflow()
        for marker in markers:
            marker.set_result(None)

    async def _write_or_drop(self, entries: Sequence[Entry]) -> None:
        """An entry that cannot be stored is dropped alone. The others are dropped only if the database has failed."""
        batch = Batch()
        batched = []
        for entry in entries:
            try:
                batch.add(entry)
                batched.append(entry)
            except Exception as error:
                self._drop_entries([entry], error)
        if not batched:
            return
        try:
            await self._write(batch)
        except Exception as error:
            if len(batched) > 1 and await self._can_write():
                middle = len(batched) // 2
                await self._write_or_drop(batched[:middle])
                await self._write_or_drop(batched[middle:])
                return
            self._drop_entries(batched, error)
            is_ending = not threading.main_thread().is_alive()
            if is_ending and len(batched) > 1:  # The program should not wait for the database once for each batch.
                self._give_up(error)

    async def _can_write(self) -> bool:
        try:
            await self._write(Batch())
        except Exception:
            return False
        return True

    async def _write(self, batch: Batch) -> None:
        try:
            await self._database.write(batch.write)
        except RuntimeError:
            if threading.main_thread().is_alive():
                raise
            # Python 3.12.0 to 3.12.2 start no thread once the main thread has ended, so this thread does the work.
            for component in (RUN_LOG, owners.OWNERS):
                self._database.transact(partial(upgrade, component=component, url=self._database.url), "migrations")
            self._database.transact(batch.write, RUN_LOG.name)

    def _take(self, limit: int) -> tuple[list[Entry], list[Future[None]]]:
        entries: list[Entry] = []
        markers: list[Future[None]] = []
        with self._lock:
            while self._queue and len(entries) < limit:
                item = self._queue.popleft()
                if isinstance(item, Future):
                    markers.append(item)
                else:
                    entries.append(item)
                    self._waiting_characters -= _size_of(item)
            if not self._queue:
                self._hurry.clear()
        return entries, markers


def _size_of(entry: Entry) -> int:
    return len(entry.details) if isinstance(entry, RunEntry) else 0


def _new_marker() -> Future[None]:
    """A future that a waiter's cancellation does not cancel."""
    marker: Future[None] = Future()
    marker.set_running_or_notify_cancel()
    return marker
