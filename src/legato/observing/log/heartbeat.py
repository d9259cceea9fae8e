"""Keeping the runs that are under way in the log, so that a crash cannot make them vanish."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from legato.observing.log.status import HEARTBEAT_SECONDS
from legato.observing.log.writing import Beat, Entry, RunEntry

_TICK_SECONDS = 0.1
_SHORT_RUN_SECONDS = 0.2  # A run that ends sooner is written only once.
_REWRITES_IN_AN_AGE = 10  # The older a run is, the larger its record, and the less often it is written anew.


class RunUnderWay(Protocol):
    """What the heartbeat needs of a run."""

    key: str
    changes: int
    """Counts up whenever an operation of the run starts or ends."""

    def entry(self) -> RunEntry:
        """The run's record as it stands."""


@dataclass(slots=True)
class _Watch:
    """Times are those of `time.monotonic`."""

    started_at: float
    due_at: float
    rewrite_at: float = 0
    written_changes: int | None = None


class Heartbeat:
    """Writes each run that lasts, and then shows every few seconds that the run's process lives.

    It has a thread of its own, so a blocked event loop does not make a run look dead. The thread is a daemon, so a run
    that never ends does not keep its program from exiting.
    """

    def __init__(self, add: Callable[[Entry], None]) -> None:
        self._add = add
        self._lock = threading.Lock()
        self._watches: dict[RunUnderWay, _Watch] = {}
        self._has_thread = False

    def watch(self, run: RunUnderWay) -> None:
        """Take on a run that begins."""
        now = time.monotonic()
        with self._lock:
            self._watches[run] = _Watch(started_at=now, due_at=now + _SHORT_RUN_SECONDS)
            if not self._has_thread:
                with suppress(RuntimeError):  # Python is shutting down. The run is still written when it ends.
                    threading.Thread(target=self._work, name="legato-runlog-heartbeat", daemon=True).start()
                    self._has_thread = True

    def release(self, run: RunUnderWay) -> None:
        """Let go of a run that has ended. Nothing more is queued for it once this returns."""
        with self._lock:
            self._watches.pop(run, None)

    def write_new_runs(self) -> None:
        """Queue at once the runs that have not been written yet."""
        for run, watch in self._watches.copy().items():
            if watch.written_changes is None:
                self._report(run, watch)

    def rewrite(self, key: str) -> None:
        """The record with this key was lost on its way, so the next beat has to be the whole record."""
        for run, watch in self._watches.copy().items():
            if run.key == key:
                watch.written_changes = None

    def _work(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                if not self._watches:
                    self._has_thread = False
                    return
            now = time.monotonic()
            for run, watch in self._watches.copy().items():
                if watch.due_at <= now:
                    self._report(run, watch)

    def _report(self, run: RunUnderWay, watch: _Watch) -> None:
        now = time.monotonic()
        watch.due_at = now + HEARTBEAT_SECONDS
        changes = run.changes
        entry: Entry = Beat(run.key)
        if watch.written_changes is None or (changes != watch.written_changes and watch.rewrite_at <= now):
            # The run goes on meanwhile, and may change what is read. The next beat tries again.
            with suppress(Exception):
                entry = run.entry()
                watch.written_changes = changes
                watch.rewrite_at = now + (now - watch.started_at) / _REWRITES_IN_AN_AGE
        with self._lock, suppress(RuntimeError):  # Python is shutting down, and starts no thread for the writer.
            if run in self._watches:
                self._add(entry)
