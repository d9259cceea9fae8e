"""Keeping long scans off the event loop, without making short scans pay for a thread."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from legato._tasks import in_thread

T = TypeVar("T")

SHORT_TEXT = 4096
"""The number of characters that may be scanned on the event loop in one go."""
_COST_OF_A_STRING = 16  # in characters, so that very many tiny strings count as a long text
_PACKAGE_PREFIX = f"{__package__}."


class Pace(Protocol):
    """Is told of the work that a scan is about to do, and may end the scan by raising."""

    def advance(self, characters: int) -> None:
        """Announce a string, or a slice, of this length."""


class _Interrupted(Exception):
    """Ends a scan whose result will not be used."""


class _LoopPace:
    """Ends a scan that turns out to be too long for the event loop."""

    def __init__(self) -> None:
        self._characters = 0

    def advance(self, characters: int) -> None:
        self._characters += characters + _COST_OF_A_STRING
        if self._characters > SHORT_TEXT:
            raise _Interrupted


class _ThreadPace:
    """Lets the event loop run between slices, and ends the scan once nobody waits for it."""

    def __init__(self) -> None:
        self.is_abandoned = False
        self._characters = 0

    def advance(self, characters: int) -> None:
        if self.is_abandoned:
            raise _Interrupted
        self._characters += characters + _COST_OF_A_STRING
        if self._characters > SHORT_TEXT:
            self._characters = 0
            time.sleep(0)  # hands over the GIL


def is_built_in(guard: object, method: str) -> bool:
    """Whether the guard's method is Legato's own, and not one that the user has put in its place."""
    function = getattr(guard, method)
    if hasattr(function, "__wrapped__"):  # `functools.wraps` gives the user's function the original's module
        return False
    module = getattr(function, "__module__", None) or ""
    return module.startswith(_PACKAGE_PREFIX)


def is_called_by_run(guard: object, method: str, context: object) -> bool:
    """Whether the run called this method itself, with none of the user's code in between, and so will await it."""
    return is_built_in(guard, method) and getattr(context, "processor", None) is guard


def run_scan(scan: Callable[[Pace], T], *, in_thread_if_long: bool) -> T | Awaitable[T]:
    """The result of a scan at once; or, for a long scan that may go to a thread, an awaitable of the result."""
    if not in_thread_if_long:
        return scan(_ThreadPace())
    try:
        return scan(_LoopPace())
    except _Interrupted:
        return _run_scan_in_thread(scan)


async def _run_scan_in_thread(scan: Callable[[Pace], T]) -> T:
    """Run a scan in a thread. If the caller is cancelled, the scan ends at its next slice."""
    pace = _ThreadPace()
    try:
        return await in_thread(scan, pace)
    finally:
        pace.is_abandoned = True
