"""How many runs the server takes: in all, and from each resource."""

from __future__ import annotations

import math
import os
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from starlette.exceptions import HTTPException

DEFAULT_SEND_TIMEOUT = 60.0
_MINUTE = 60.0


class Refusal(NamedTuple):
    """Why a run cannot start now, and after how many seconds to ask again."""

    reason: str
    retry_after: int = 1


class ResourceQuotas:
    """Counts the runs of each resource. Several worker processes may share one, each calling from its own thread."""

    def __init__(self, at_once: int | None, per_minute: int | None) -> None:
        self._at_once = at_once
        self._per_minute = per_minute
        self._lock = threading.Lock()
        self._running: dict[str, list[int]] = {}  # For each run of a resource, the id of the process that has it.
        self._starts: OrderedDict[str, deque[float]] = OrderedDict()  # The resource that started a run last is last.

    def acquire(self, resource: str, process_id: int) -> Refusal | None:
        """Count a new run, or say why the resource may not start one. A refused run is not counted."""
        now = time.monotonic()
        with self._lock:
            refusal = self._check_at_once(resource) or self._check_rate(resource, now)
            if refusal:
                return refusal
            self._running.setdefault(resource, []).append(process_id)
            if self._per_minute:
                self._starts.setdefault(resource, deque(maxlen=self._per_minute)).append(now)
                self._starts.move_to_end(resource)
                self._forget_idle_resources(now)
        return None

    def release(self, resource: str, process_id: int) -> None:
        """Note that a run has ended."""
        with self._lock:
            processes = self._running.get(resource, [])
            if process_id in processes:
                processes.remove(process_id)
            if not processes:
                self._running.pop(resource, None)

    def keep_only(self, process_ids: set[int]) -> None:
        """Forget the runs of every other process. A worker that was killed cannot release its own runs."""
        with self._lock:
            for resource, processes in list(self._running.items()):
                processes[:] = [each for each in processes if each in process_ids]
                if not processes:
                    del self._running[resource]

    def _check_at_once(self, resource: str) -> Refusal | None:
        if self._at_once and len(self._running.get(resource, ())) >= self._at_once:
            return Refusal(f"This resource is at its limit of {self._at_once} runs at once.")
        return None

    def _check_rate(self, resource: str, now: float) -> Refusal | None:
        starts = self._starts.get(resource)
        if starts is None or len(starts) != self._per_minute:
            return None
        wait = starts[0] + _MINUTE - now
        if wait <= 0:
            return None
        return Refusal(f"This resource is at its limit of {self._per_minute} runs a minute.", math.ceil(wait))

    def _forget_idle_resources(self, now: float) -> None:
        while True:
            resource, starts = next(iter(self._starts.items()))
            if now - starts[-1] < _MINUTE:
                return
            del self._starts[resource]


@dataclass
class Limits:
    """The limits on one application's runs. `max_runs` is for this process."""

    max_runs: int | None = None
    quotas: ResourceQuotas | None = None
    send_timeout: float = DEFAULT_SEND_TIMEOUT
    running: int = 0

    @contextmanager
    def slot(self, resource: str | None) -> Iterator[None]:
        """Hold this for the length of a run. Raises a 429 if there is no room for the run."""
        if self.max_runs is not None and self.running >= self.max_runs:
            raise _too_many(Refusal(f"The server is at its limit of {self.max_runs} runs."))
        with self._quota(resource):
            self.running += 1
            try:
                yield
            finally:
                self.running -= 1

    @contextmanager
    def _quota(self, resource: str | None) -> Iterator[None]:
        if self.quotas is None or resource is None:
            yield
            return
        refusal = self.quotas.acquire(resource, os.getpid())
        if refusal:
            raise _too_many(refusal)
        try:
            yield
        finally:
            self.quotas.release(resource, os.getpid())


def _too_many(refusal: Refusal) -> HTTPException:
    return HTTPException(429, refusal.reason, {"retry-after": str(refusal.retry_after)})
