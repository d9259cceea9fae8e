"""Time limits on waits for a provider, with one timer for all the requests of an event loop.

aiohttp's own limit sets a new timer for every piece of data that arrives. For a stream whose deltas come one by one,
that costs more than reading the deltas.
"""

from __future__ import annotations

import asyncio
import contextvars
import math

_LEAST_SECONDS_BETWEEN_CHECKS = 0.05  # A check looks at every wait, so many waits that end together share one.


class Watchdog:
    """Interrupts the waits of one event loop that have lasted too long."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._deadlines: dict[WaitLimit, float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._next_check = math.inf

    def watch(self, wait: WaitLimit, seconds: float) -> None:
        """Interrupt the wait after `seconds`, unless it is forgotten first."""
        deadline = self._loop.time() + seconds
        self._deadlines[wait] = deadline
        if deadline < self._next_check:
            self._check_at(deadline)

    def forget(self, wait: WaitLimit) -> None:
        """Stop watching a wait. The timer stays, for the next wait."""
        self._deadlines.pop(wait, None)

    def _check_at(self, when: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._next_check = when
        # The check comes one turn of the loop later, so that a wait whose data has just arrived can end first.
        # The empty context keeps the timer from holding on to the run that happened to set it.
        self._timer = self._loop.call_at(when, self._loop.call_soon, self._check, context=contextvars.Context())

    def _check(self) -> None:
        now = self._loop.time()
        overdue = [wait for wait, deadline in self._deadlines.items() if deadline <= now]
        for wait in overdue:
            self.forget(wait)
            wait.interrupt()
        self._next_check = math.inf
        if self._deadlines:
            self._check_at(max(min(self._deadlines.values()), now + _LEAST_SECONDS_BETWEEN_CHECKS))


class WaitLimit:
    """A `with` block that raises `TimeoutError` if it lasts longer than `seconds`. It can be entered again."""

    def __init__(self, watchdog: Watchdog, seconds: float) -> None:
        self._watchdog = watchdog
        self._seconds = seconds
        self._was_interrupted = False

    def __enter__(self) -> None:
        task = asyncio.current_task()
        assert task
        self._task = task
        self._cancellations_before = task.cancelling()
        self._watchdog.watch(self, self._seconds)

    def __exit__(self, error_type: object, *_: object) -> None:
        self._watchdog.forget(self)
        if not self._was_interrupted:
            return
        self._was_interrupted = False
        cancelled_by_another = self._task.uncancel() > self._cancellations_before
        if error_type is asyncio.CancelledError and not cancelled_by_another:
            raise TimeoutError

    def interrupt(self) -> None:
        """End the block at its current `await`."""
        self._was_interrupted = True
        self._task.cancel()
