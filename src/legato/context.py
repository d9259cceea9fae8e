"""What a caller hands to a run besides its messages: a request context and an abort signal."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from legato._checks import check_number
from legato.errors import AbortError

_TIMED_OUT = "its time limit passed"

run_began_at: ContextVar[float | None] = ContextVar("legato_run_began_at", default=None)
"""When the run that this code is part of began. A store refuses its writes for an owner who was forgotten since."""


class RequestContext(dict[str, Any]):
    """Values for one request's tools, processors and callables. Never stored, never sent to a model."""

    def __repr__(self) -> str:
        return f"RequestContext(keys={list(self)})"  # The values are often credentials.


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
        if self._deadline is None:
            return None
        return max(0.0, self._deadline - time.monotonic())

    @property
    def aborted(self) -> bool:
        """Whether the signal has fired."""
        if self._deadline is not None and time.monotonic() >= self._deadline:
            self.abort(_TIMED_OUT)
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
            self._reason = reason
            self._fired = True
            for listener in self._listeners:
                listener()

    def raise_if_aborted(self) -> None:
        """Raise `AbortError` if the signal has fired. A long sync tool should call this as it works."""
        if self.aborted:
            # Not chained: an error that is being handled may hold text that a guard would remove.
            raise AbortError(self._reason) from None

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """A block of async code that the signal interrupts at any `await`. The block then raises `AbortError`."""
        loop = asyncio.get_running_loop()
        task = asyncio.current_task()
        assert task
        cancellations_before = task.cancelling()
        is_inside = True
        was_interrupted = False

        def interrupt() -> None:
            nonlocal was_interrupted
            if is_inside:
                was_interrupted = True
                task.cancel()

        def notify_loop() -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(interrupt)

        with self._lock:
            self._listeners.add(notify_loop)
        remaining = self.remaining
        timer = None if remaining is None else loop.call_later(remaining, self.abort, _TIMED_OUT)
        try:
            self.raise_if_aborted()
            yield
        except asyncio.CancelledError:
            cancelled_by_another = task.cancelling() > cancellations_before + 1
            if not was_interrupted or cancelled_by_another:
                raise
            raise AbortError(self.reason) from None
        finally:
            is_inside = False
            with self._lock:
                self._listeners.discard(notify_loop)
            if timer:
                timer.cancel()
            if was_interrupted:
                task.uncancel()


class FollowingSignal(AbortSignal):
    """A run's own signal. It follows the caller's signal, but never fires that signal, which other runs may share."""

    def __init__(self, callers: AbortSignal | None) -> None:
        super().__init__()
        self._callers = callers

    @property
    def remaining(self) -> float | None:
        return self._callers.remaining if self._callers else None

    @property
    def aborted(self) -> bool:
        if self._callers and self._callers.aborted:
            self.abort(self._callers.reason)
        return super().aborted

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        with self._callers.interrupting() if self._callers else nullcontext(), super().interrupting():
            yield
