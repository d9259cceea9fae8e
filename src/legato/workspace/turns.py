"""File operations on one folder take turns, in the order in which they were asked for."""

from __future__ import annotations

import asyncio
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from legato._tasks import wait_until_done

T = TypeVar("T")

# One worker for each folder, shared by all workspaces and event loops. A worker ends once no call holds it.
_workers: weakref.WeakValueDictionary[Path, ThreadPoolExecutor] = weakref.WeakValueDictionary()
_workers_lock = threading.Lock()


async def in_turn(folder: Path, operation: Callable[[], T]) -> T:
    """Run a blocking operation after those already waiting. If cancelled, the operation runs whole or not at all."""
    with _workers_lock:
        worker = _workers.setdefault(folder, ThreadPoolExecutor(1, "legato-workspace"))
    job = worker.submit(operation)
    outcome = asyncio.wrap_future(job)
    try:
        await asyncio.wait([outcome])
    except asyncio.CancelledError:
        job.cancel()
        await wait_until_done(outcome)
        raise
    return outcome.result()


async def wait_for_turn(folder: Path) -> None:
    """Wait for the operations already asked for. Long work calls this first, and then runs without holding a turn."""
    await in_turn(folder, lambda: None)
