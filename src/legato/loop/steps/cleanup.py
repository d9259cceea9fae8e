"""What tools leave running until their run ends, such as a workspace's commands."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Any

from legato._tasks import run_to_completion
from legato.loop.state import Run

Cleanup = Callable[[], Coroutine[Any, Any, None]]

_cleanups: dict[Run, list[Cleanup]] = {}


def at_end(run: Run, cleanup: Cleanup) -> None:
    """Call `cleanup` when the run ends or pauses, in whatever way. It has to be safe to repeat."""
    _cleanups.setdefault(run, []).append(cleanup)


async def clean_up(run: Run) -> None:
    """Call the run's cleanups. A cancellation waits for them, and a failure is a warning."""
    cleanups = _cleanups.pop(run, None)
    if not cleanups:
        return

    async def call_all() -> None:
        for cleanup in cleanups:
            try:
                await cleanup()
            except Exception as error:
                run.exits.log_exception("Ending what a tool left running", error)
                run.warn(f"What a tool left running could not be ended: {type(error).__name__}.", logged=False)

    await run_to_completion(call_all)
