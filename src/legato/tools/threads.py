"""The threads that run tools' own code. They are a pool apart, so that stuck tools cannot starve a store."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from legato._forks import at_fork
from legato._tasks import in_thread_pool
from legato.errors import ToolError

T = TypeVar("T")

MAX_ABANDONED_CALLS = 64

# A tool's name and its function's name. A program may build the same tool anew for every run.
_ToolKey = tuple[str, str]
# For each tool, the calls that a timeout or an abort gave up, and whose threads still run.
_abandoned: dict[_ToolKey, set[object]] = {}
_lock = threading.Lock()


def in_tool_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Run blocking code of a tool, or of a value that a tool returned."""
    return in_thread_pool("legato-tool", work)


async def run_sync_call(tool_name: str, function_name: str, work: Callable[[], T]) -> T:
    """Run one call of a sync tool. Raises `ToolError` at once if too many of the tool's calls are stuck."""
    key = (tool_name, function_name)
    if len(_abandoned.get(key, ())) >= MAX_ABANDONED_CALLS:
        raise ToolError(
            f"The tool {tool_name!r} was not run: {MAX_ABANDONED_CALLS} of its earlier calls were given up, "
            "and are still running."
        )
    call = _Call(key, work)
    try:
        return await in_tool_thread(call.run)
    except asyncio.CancelledError:
        call.abandon()
        raise


class _Call(Generic[T]):
    """A call that counts as abandoned from `abandon` until its thread is done."""

    def __init__(self, key: _ToolKey, work: Callable[[], T]) -> None:
        self._key = key
        self._work = work
        self._is_running = False

    def run(self) -> T:
        self._is_running = True
        try:
            return self._work()
        finally:
            with _lock:
                self._is_running = False
                calls = _abandoned.get(self._key, set())
                calls.discard(self)
                if not calls:
                    _abandoned.pop(self._key, None)

    def abandon(self) -> None:
        with _lock:
            if self._is_running:
                _abandoned.setdefault(self._key, set()).add(self)


def _forget_calls() -> None:
    global _lock
    _lock = threading.Lock()
    _abandoned.clear()


at_fork(after_in_child=_forget_calls)
