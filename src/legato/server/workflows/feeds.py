"""The events of recent runs, for clients that observe a run which another request started."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator

from legato.workflows.events import WorkflowEvent

_KEPT_FEEDS = 100

TimedEvent = tuple[WorkflowEvent, float]


class Feed:
    """The events of one start or resume."""

    def __init__(self) -> None:
        self.is_open = True
        self._events: list[TimedEvent] = []
        self._changed = asyncio.Event()

    def add(self, event: WorkflowEvent) -> None:
        """Keep an event, and wake the observers."""
        self._events.append((event, time.time()))
        self._changed.set()

    def close(self) -> None:
        """No more events will come."""
        self.is_open = False
        self._changed.set()

    async def batches(self) -> AsyncIterator[list[TimedEvent]]:
        """Every event from the first, as many at a time as there are."""
        position = 0
        while self.is_open or position < len(self._events):
            if position == len(self._events):
                self._changed.clear()
                await self._changed.wait()
                continue
            batch = self._events[position:]
            position += len(batch)
            yield batch


class Feeds:
    """The latest feed of each run. Beyond a limit, the oldest closed feeds are dropped."""

    def __init__(self) -> None:
        self._by_run: dict[str, Feed] = {}

    def open(self, run_id: str) -> Feed:
        """Begin a new feed for a run."""
        self.drop(run_id)
        closed = [other for other, feed in self._by_run.items() if not feed.is_open]
        for other in closed[:-_KEPT_FEEDS]:
            self.drop(other)
        feed = self._by_run[run_id] = Feed()
        return feed

    def get(self, run_id: str) -> Feed | None:
        """A run's latest feed, if this process has it."""
        return self._by_run.get(run_id)

    def drop(self, run_id: str) -> None:
        """Forget a run's feed."""
        self._by_run.pop(run_id, None)
