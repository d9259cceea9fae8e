"""The turns that are under way in this process.

A user who stops a reply and at once sends the next message starts a run while the stopped run is still saving. The new
run waits for that save, so that it sees the stopped turn and is stored after it.
"""

from __future__ import annotations

import asyncio
import threading
from concurrent.futures import Future

from legato._forks import reset_in_child
from legato.context import AbortSignal

_LONGEST_WAIT_SECONDS = 5.0


class LiveTurn:
    """One run on one thread. It has to be made in the run's task."""

    def __init__(self, thread: str, abort_signal: AbortSignal | None, *, is_first: bool) -> None:
        self.thread = thread
        self.is_first = is_first
        """Whether the thread had no other live turn when this turn began."""
        self._abort_signal = abort_signal
        self._task = asyncio.current_task()
        self._cancellations_at_start = self._cancellations()
        self.ended: Future[None] = Future()  # not asyncio's, because the next run may be on another event loop
        self.ended.set_running_or_notify_cancel()  # so that no waiter can cancel it

    @property
    def is_stopping(self) -> bool:
        """Whether the run was aborted or cancelled."""
        is_aborted = self._abort_signal is not None and self._abort_signal.aborted
        return is_aborted or self._cancellations() > self._cancellations_at_start

    def _cancellations(self) -> int:
        return 0 if self._task is None else self._task.cancelling()


class LiveTurns:
    """The live turns of each thread, in the order in which they began."""

    def __init__(self) -> None:
        self._reset()
        reset_in_child(self._reset)  # The parent's runs never end in a forked child.

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._by_thread: dict[str, list[LiveTurn]] = {}

    def begin(self, thread: str, abort_signal: AbortSignal | None) -> LiveTurn:
        """Register the current task's run."""
        with self._lock:
            turns = self._by_thread.setdefault(thread, [])
            turn = LiveTurn(thread, abort_signal, is_first=not turns)
            turns.append(turn)
        return turn

    def end(self, turn: LiveTurn) -> None:
        """The run will store nothing more. Calling this again does nothing."""
        with self._lock:
            turns = self._by_thread.get(turn.thread, [])
            if turn not in turns:
                return
            turns.remove(turn)
            if not turns:
                del self._by_thread[turn.thread]
        turn.ended.set_result(None)

    async def wait_for_stopped(self, turn: LiveTurn) -> None:
        """Wait until the stopped runs that began before this run, on its thread, have ended."""
        if turn.is_first:
            return
        with self._lock:
            turns = self._by_thread.get(turn.thread, [])
            earlier = turns[: turns.index(turn)] if turn in turns else []
        endings = [asyncio.wrap_future(other.ended) for other in earlier if other.is_stopping]
        if not endings:
            return
        try:
            await asyncio.wait(endings, timeout=_LONGEST_WAIT_SECONDS)
        finally:
            for ending in endings:
                ending.cancel()
