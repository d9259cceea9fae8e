"""What a caller hands to a run besides its messages: a request context and an abort signal."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from legato._checks import check_number
from legato.errors import AbortError

_TIMED_OUT = "its time limit passed"


class RequestContext(dict[str, Any]):
    """Values for one request's tools, processors and callables. Never stored, never sent to a model."""

    def __repr__(self) -> str:
        return f"RequestContext(keys={list(self)})"  # the values are often credentials


class AbortSignal:
    """Stops the runs that it was given to. Safe to use from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: set[Callable[[], object]] = set()
        self._fired = False
        self._reason: object = None
        self._deadline: float | None = None

    @classmethod
    def timeout(cls, seconds: float) -> AbortSignal:
        """A signal that aborts by itself, `seconds` from now."""
        check_number("seconds", seconds, 0)
        signal = cls()
        signal._deadline = time.monotonic() + seconds
        return signal

    @property
    def remaining(self) -> float | None:
        """Seconds until the time limit, or None if there is none."""
        return None if self._deadline is None else max(0.0, self._deadline - time.monotonic())

    @property
    def aborted(self) -> bool:
        """Whether the signal has fired."""
        if self._deadline is not None and time.monotonic() >= self._deadline:
            self._expire()
        return self._fired

    @property
    def reason(self) -> object:
        """What was passed to `abort`."""
        return self._reason if self.aborted else None

    def abort(self, reason: object = None) -> None:
        """Fire the signal. Only the first call counts."""
        with self._lock:
            if self._fired:
                return
            self._reason, self._fired = reason, True
            for listener in self._listeners:
                listener()

    def raise_if_aborted(self) -> None:
        """Raise `AbortError` if the signal has fired. A long sync tool should call this as it works."""
        if self.aborted:
            raise AbortError(self._reason) from None  # an error being handled may hold what a guard would remove

    def _expire(self) -> None:
        self.abort(_TIMED_OUT)

    def _listen(self, listener: Callable[[], object]) -> None:
        with self._lock:
            self._listeners.add(listener)

    def _unlisten(self, listener: Callable[[], object]) -> None:
        with self._lock:
            self._listeners.discard(listener)
