"""The threads of one database. Nothing else runs on them, so a tool that blocks cannot starve the database."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Executor, Future
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")

_IDLE_SECONDS = 10


class Job(NamedTuple):
    """A function to run, and the future for its outcome."""

    function: Callable[[], Any]
    future: Future[Any]
    lane: Hashable | None

    def run(self) -> None:
        """Run the function, unless the future was cancelled."""
        if not self.future.set_running_or_notify_cancel():
            return
        try:
            result = self.function()
        except BaseException as error:
            self.future.set_exception(error)
        else:
            self.future.set_result(result)


class Workers:
    """At most `size` threads, which start when needed and end when idle.

    Jobs of the same lane run one at a time, in order. A job that waits for its lane holds no thread, so a long queue
    in one lane does not hold up the other lanes.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._ready: SimpleQueue[Job] = SimpleQueue()
        self._waiting: dict[Hashable, deque[Job]] = {}  # has a key for each lane that is in use
        self._active_jobs = 0  # ready or running
        self._threads = 0

    def add(self, job: Job) -> None:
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


class Lane(Executor):
    """One lane of `Workers`, in the form that an event loop takes. With the name None, jobs do not take turns."""

    def __init__(self, workers: Workers, name: Hashable | None) -> None:
        self._workers = workers
        self._name = name

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        self._workers.add(Job(partial(function, *args, **kwargs), future, self._name))
        return future
