"""How long one operation may wait for the database, over all of its attempts."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable

from legato.context import AbortSignal

GRACE_SECONDS = 2.0
"""How much longer a write waits for a stalled database once its caller was aborted or cancelled."""


class Deadline:
    """A time limit that an abort or a cancellation shortens.

    A write does not stop at once, because what a stopped run has finished should still be stored. The cancellation
    is kept in `cancellation`, to be raised when the write is over.
    """

    def __init__(self, seconds: float, *, abort_signal: AbortSignal | None, defers_cancellation: bool) -> None:
        self._clock = asyncio.get_running_loop().time
        self._end = self._clock() + seconds
        self._abort_signal = abort_signal
        self._defers_cancellation = defers_cancellation
        self._grace_end: float | None = None
        self.cancellation: asyncio.CancelledError | None = None

    @property
    def has_passed(self) -> bool:
        """Whether the full time is up."""
        return self._clock() >= self._end

    def grace_has_passed(self) -> bool:
        """Whether the caller has stopped, and the grace is up. The grace starts when this first sees the stop."""
        is_aborted = self._abort_signal is not None and self._abort_signal.aborted
        if not is_aborted and self.cancellation is None:
            return False
        if self._grace_end is None:
            self._grace_end = self._clock() + GRACE_SECONDS
        return self._clock() >= self._grace_end

    def renew_grace(self) -> None:
        """Start the grace again."""
        self._grace_end = None

    async def wait(self, waiting: Awaitable[None]) -> None:
        """Await `waiting`. For a write, a cancellation ends only this wait."""
        try:
            await waiting
        except asyncio.CancelledError as cancellation:
            if not self._defers_cancellation:
                raise
            self.cancellation = cancellation
