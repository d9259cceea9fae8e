"""The threads of one database. Nothing else runs on them, so a tool that blocks cannot starve the database."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_IDLE_SECONDS = 10


class Job(Generic[T]):
    """One call of a function on a worker's thread, for which one task waits.

    A job wakes its task directly. An executor's future and `asyncio.wait` would cost more than a short transaction.
    """

    _value: T

    def __init__(self, function: Callable[[], T], lane: Hashable | None) -> None:
        self.lane = lane
        self.has_started = False
        self.is_done = False
        self._function = function
        self._is_withdrawn = False
        self._error: BaseException | None = None
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None

    async def wait(self, seconds: float) -> None:
        """Wait until the job is done, or for `seconds`. A cancellation of the wait leaves the job alone."""
        if self.is_done:
            return
        self._waiter = self._loop.create_future()
        timer = self._loop.call_later(seconds, self._wake)
        try:
            await self._waiter
        finally:
            timer.cancel()

    def result(self) -> T:
        """What the function returned or raised, once the job is done."""
        if self._error is not None:
            raise self._error
        return self._value

    def withdraw(self) -> None:
        """If the function has not started, it never will."""
        self._is_withdrawn = True

    def run(self) -> None:
        """Call the function. This is for the worker."""
        if self._is_withdrawn:
            return
        self.has_started = True
        try:
            self._value = self._function()
        except BaseException as error:
            self._error = error

    def report(self) -> None:
        """Tell the event loop that the job has run. This is for the worker."""
        with suppress(RuntimeError):  # The loop has closed, so nobody waits.
            self._loop.call_soon_threadsafe(self._finish)

    def _finish(self) -> None:
        self.is_done = True
        self._wake()

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)


class Workers:
    """At most `size` threads, which start when needed and end when idle.

    Jobs of the same lane run one at a time, in order. A job that waits for its lane holds no thread, so a long queue
    in one lane does not hold up the other lanes. Jobs whose lane is None do not take turns.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._ready: SimpleQueue[Job[Any]] = SimpleQueue()
        self._waiting: dict[Hashable, deque[Job[Any]]] = {}  # has a key for each lane that is in use
        self._active_jobs = 0  # ready or running
        self._threads = 0

    def add(self, job: Job[Any]) -> None:
        """Run the job when a thread and its lane are free."""
        with self._lock:
            if job.lane in self._waiting:
                self._waiting[job.lane].append(job)
                return
            if self._threads <= self._active_jobs and self._threads < self._size:
                threading.Thread(target=self._work, name="legato-storage", daemon=True).start()
                self._threads += 1
            if job.lane is not None:
                self._waiting[job.lane] = deque()
            self._active_jobs += 1
            self._ready.put(job)

    def _work(self) -> None:
        while self._run_next_job():
            pass

    def _run_next_job(self) -> bool:
        """Returns False when this thread is no longer needed."""
        try:
            job = self._ready.get(timeout=_IDLE_SECONDS)
        except Empty:
            return not self._retire()
        job.run()
        self._finish(job.lane)
        job.report()  # Last, so that the event loop does not wake while this thread still needs the GIL.
        return True

    def _retire(self) -> bool:
        with self._lock:
            if self._threads <= self._active_jobs:
                return False
            self._threads -= 1
            return True

    def _finish(self, lane: Hashable | None) -> None:
        with self._lock:
            if self._waiting.get(lane):
                self._ready.put(self._waiting[lane].popleft())
            else:
                self._waiting.pop(lane, None)
                self._active_jobs -= 1
