"""The events of recent runs, for clients that observe a run which another request started."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator

from legato.workflows.events import WorkflowEvent, WorkflowFinished, WorkflowStarted

_KEPT_FEEDS = 100

TimedEvent = tuple[WorkflowEvent, float]


class Feed:
    """The events of a start or a resume, and of the requests that join it while it is under way.

    Each request begins and finishes, but observers get only the first beginning and the last finish.
    """

    def __init__(self) -> None:
        self.is_open = True
        self._writers = 1
        self._events: list[TimedEvent] = []
        self._finish: TimedEvent | None = None
        self._changed = asyncio.Event()

    def join(self) -> None:
        """One more request adds events."""
        self._writers += 1

    def add(self, event: WorkflowEvent) -> None:
        """Keep an event, and wake the observers."""
        if isinstance(event, WorkflowFinished):
            self._finish = (event, time.time())
        elif not (isinstance(event, WorkflowStarted) and self._events):
            self._events.append((event, time.time()))
            self._changed.set()

    def leave(self) -> None:
        """A request has no more events. The feed closes when its last request leaves."""
        self._writers -= 1
        if self._writers:
            return
        if self._finish:
            self._events.append(self._finish)
        self.close()

    def close(self) -> None:
        """Observers wait for no more events."""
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
        self._is_closed = False

    def open(self, run_id: str) -> Feed:
        """Join the run's open feed, or else begin a new feed. The caller must `leave` the feed."""
        feed = self.get(run_id)
        if feed and feed.is_open:
            feed.join()
            return feed
        self.drop(run_id)
        closed = [other for other, feed in self._by_run.items() if not feed.is_open]
        for other in closed[:-_KEPT_FEEDS]:
            self.drop(other)
        feed = self._by_run[run_id] = Feed()
        if self._is_closed:
            feed.close()
        return feed

    def close(self) -> None:
        """Let no observer wait any longer, now or later."""
        self._is_closed = True
        for feed in self._by_run.values():
            feed.close()

    def get(self, run_id: str) -> Feed | None:
        """A run's latest feed, if this process has it."""
        return self._by_run.get(run_id)

    def drop(self, run_id: str) -> None:
        """Forget a run's feed."""
        self._by_run.pop(run_id, None)
