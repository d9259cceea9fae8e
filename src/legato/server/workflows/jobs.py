"""The ways to answer a start or a resume: with the result, with a stream, or at once."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response

from legato._tasks import log, wait_until_done
from legato.errors import ConfigError, ResumeError
from legato.server.jobs import BodyStream, Job
from legato.server.limits import Limits
from legato.server.logs import RunLabels, current_labels
from legato.server.protocols.mastra_workflows import Encoder
from legato.server.replies import Json
from legato.server.workflows.feeds import Feed, Feeds
from legato.server.workflows.stores import Conflict
from legato.workflows import WorkflowResult, WorkflowStream
from legato.workflows.events import WorkflowEvent, WorkflowStarted

_RECORDS = {"content-type": "text/plain; charset=utf-8", "x-content-type-options": "nosniff"}


@dataclass
class Work:
    """A start or a resume that a client has asked for."""

    labels: RunLabels
    encoder: Encoder
    feeds: Feeds
    open_stream: Callable[[], Awaitable[WorkflowStream]]
    has_begun: bool = False

    async def run(self, on_event: Callable[[WorkflowEvent], Awaitable[None]] | None = None) -> WorkflowResult[Any]:
        """Run until the workflow ends or waits. Most refusals are raised before the first event."""
        feed = None
        try:
            async with await self.open_stream() as stream:
                async for event in stream:
                    if self.has_begun and isinstance(event, WorkflowStarted):
                        continue  # An answer that had to wait for its turn was announced when it was accepted.
                    self.has_begun = True
                    feed = feed or self.feeds.open(self.labels.run_id)
                    feed.add(event)
                    if on_event:
                        await on_event(event)
                result = await stream.result()
        finally:
            if feed:
                feed.leave()
        if result.error:
            log.warning("The workflow failed: %s", result.error, exc_info=result.error.__cause__)
        return result


def conflict_reply(conflict: Conflict) -> Response:
    """A 409 with Mastra's code."""
    return Json({"error": conflict.detail, "code": conflict.code}, conflict.status_code)


class _WorkflowJob(Job):
    stream_headers = _RECORDS

    def __init__(self, work: Work) -> None:
        self.labels = work.labels
        self._work = work

    @property
    def had_effects(self) -> bool:
        return self._work.has_begun

    def ending_after(self, message: str) -> str:
        return self._work.encoder.failure(message)


class WholeRun(_WorkflowJob):
    """Replies with the result."""

    async def run(self, stream: BodyStream) -> Response:
        try:
            return Json(self._work.encoder.result(await self._work.run()))
        except Conflict as conflict:
            return conflict_reply(conflict)


class StreamedRun(_WorkflowJob):
    """Replies with records. As in Mastra, a stream that cannot begin says so in its last record."""

    async def run(self, stream: BodyStream) -> None:
        encoder = self._work.encoder

        async def send(event: WorkflowEvent) -> None:
            stream.add(encoder.event(event, time.time()))
            await stream.flush()

        try:
            await self._work.run(send)
        except (Conflict, ConfigError) as error:
            if not self._work.has_begun:
                stream.add(encoder.start())
            if isinstance(error, Conflict):
                stream.add(encoder.failure(error.detail, error.code))
            else:
                stream.add(encoder.failure(str(error)))


class Observation(Job):
    """Replays a feed from the record `offset`, and follows it. Leaving does not stop the run."""

    stream_headers = _RECORDS
    had_effects = False

    def __init__(self, labels: RunLabels, encoder: Encoder, feed: Feed, offset: int) -> None:
        self.labels = labels
        self._encoder = encoder
        self._feed = feed
        self._to_skip = offset

    async def run(self, stream: BodyStream) -> None:
        async for batch in self._feed.batches():
            for event, happened_at in batch:
                record = self._encoder.event(event, happened_at)
                if record and self._to_skip:
                    self._to_skip -= 1
                else:
                    stream.add(record)
            await stream.flush()

    def ending_after(self, message: str) -> str:
        return self._encoder.failure(message)


class Background:
    """The runs that go on after their request has been answered. Each holds a place within the limits."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._tasks: set[asyncio.Task[None]] = set()

    async def begin(self, work: Work) -> None:
        """Return once the work has begun, or raise its refusal."""
        begun = asyncio.Event()

        async def note_beginning(event: WorkflowEvent) -> None:
            begun.set()

        async def run() -> None:
            current_labels.set(work.labels)
            try:
                with self._limits.slot(work.labels.resource):
                    await work.run(note_beginning)
            except (Conflict, ResumeError) as refusal:
                if not work.has_begun:
                    raise
                log.warning("An answer was accepted, but could not take effect: %s", refusal)
            except Exception:
                if not work.has_begun:
                    raise
                log.exception("A workflow's run broke off")

        task = asyncio.create_task(run())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: begun.set())
        await begun.wait()
        if not work.has_begun:
            await task

    async def stop(self) -> None:
        """Stop them all, because the server is shutting down."""
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await wait_until_done(*tasks)
