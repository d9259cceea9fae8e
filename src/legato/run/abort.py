"""Turning an abort signal into a cancellation of the run, and that into `AbortError`."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from legato.context import AbortSignal
from legato.errors import AbortError
from legato.run.state import Run


def stopped_by_signal(run: Run) -> AbstractContextManager[None]:
    """A block that the caller's signal interrupts at any await. A child run is also cancelled with its parent."""
    return _watching(run.plan.signal) if run.plan.signal else nullcontext()


@contextmanager
def _watching(signal: AbortSignal) -> Iterator[None]:
    """Cancel the current task when `signal` fires, and raise `AbortError` in place of that cancellation."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    cancels_before, inside, fired = task.cancelling(), True, False

    def interrupt() -> None:
        nonlocal fired
        if inside:
            fired = True
            task.cancel()

    def notify() -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(interrupt)

    signal._listen(notify)
    timer = None if signal.remaining is None else loop.call_later(signal.remaining, signal._expire)
    try:
        signal.raise_if_aborted()
        yield
    except asyncio.CancelledError:
        if not fired or task.cancelling() > cancels_before + 1:  # someone else's cancellation always goes on
            raise
        raise AbortError(signal.reason) from None
    finally:
        inside = False
        signal._unlisten(notify)
        if timer:
            timer.cancel()
        if fired:
            task.uncancel()
