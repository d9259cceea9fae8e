"""Events on their way from the loop that executes jobs to the loop of a caller who streams."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

EventT = TypeVar("EventT")


class Relay(Generic[EventT]):
    """A sink that any thread may use. It never makes the run wait, because a durable run outlives its reader."""

    def __init__(self, deliver: Callable[[EventT], object]) -> None:
        self._deliver = deliver
        self._loop = asyncio.get_running_loop()
        self._is_open = True

    def put(self, event: EventT) -> bool:
        """Pass the event to the reader's loop."""
        if self._is_open:
            with suppress(RuntimeError):  # The reader's loop has been closed.
                self._loop.call_soon_threadsafe(self._deliver_if_open, event)
        return False

    async def wait_for_room(self) -> None:
        """There is always room."""

    def close(self) -> None:
        """Drop the events that are still to come."""
        self._is_open = False

    def _deliver_if_open(self, event: EventT) -> None:
        if self._is_open:
            self._deliver(event)
