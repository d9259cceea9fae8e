"""Keeping long scans off the event loop, without making short scans pay for a thread."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar

from legato._tasks import in_thread

T = TypeVar("T")

SHORT_TEXT = 4096
"""The number of characters that may be scanned on the event loop in one go."""
_COST_OF_A_STRING = 16  # in characters, so that very many tiny strings count as a long text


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


async def run_scan(scan: Callable[[Pace], T]) -> T:
    """Run a scan on the event loop, and if it turns out to be long, again in a thread."""
    with suppress(_Interrupted):
        return scan(_LoopPace())
    return await run_long_scan(scan)


async def run_long_scan(scan: Callable[[Pace], T]) -> T:
    """Run a scan in a thread. If the caller is cancelled, the scan ends at its next slice."""
    pace = _ThreadPace()
    try:
        return await in_thread(scan, pace)
    finally:
        pace.is_abandoned = True
