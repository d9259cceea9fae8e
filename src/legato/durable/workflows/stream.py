"""The events of a durable workflow's run."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from legato._tasks import wait_until_done
from legato.durable.relay import Relay
from legato.workflows import WorkflowResult, WorkflowStream
from legato.workflows.events import WorkflowEvent, WorkflowFinished, WorkflowSink, WorkflowStarted

T = TypeVar("T")
_POLL_SECONDS = 0.02


@dataclass
class StreamedRun:
    """What `WorkflowStream` reads. Only the steps that execute in this process have events."""

    workflow_id: str
    run_id: str
    execute: Callable[[Relay[WorkflowEvent]], Awaitable[WorkflowResult[Any]]]
    read: Callable[[], Awaitable[WorkflowResult[Any] | None]]
    """Gives the run as it stands, or None if it is not stored yet."""
    stop: Callable[[], Awaitable[None]]

    def __post_init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._interrupted = asyncio.Event()
        self._is_cancelled = False
        self._is_left = False
        self._has_started = False

    async def run(self, sink: WorkflowSink | None = None) -> WorkflowResult[Any]:
        """Wait until the run ends or is suspended. The last event comes only once that is stored."""
        assert sink
        self._loop = asyncio.get_running_loop()
        relay = Relay[WorkflowEvent](lambda event: self._pass_on(event, sink))
        executing = asyncio.ensure_future(self.execute(relay))
        interrupted = asyncio.ensure_future(self._interrupted.wait())
        try:
            await asyncio.wait([executing, interrupted], return_when=asyncio.FIRST_COMPLETED)
            result = await self._result(executing)
        finally:
            relay.close()
            executing.cancel()
            interrupted.cancel()
            await wait_until_done(executing, interrupted)
        self._pass_on(WorkflowFinished(result), sink)
        sink.put(WorkflowFinished(result))
        return result

    def _pass_on(self, event: WorkflowEvent, sink: WorkflowSink) -> None:
        """A run that sleeps starts and finishes several times, and a run that executes elsewhere never does here."""
        if not self._has_started:
            self._has_started = True
            sink.put(WorkflowStarted(self.workflow_id, self.run_id))
        if not isinstance(event, WorkflowStarted | WorkflowFinished):
            sink.put(event)

    async def _result(self, executing: asyncio.Future[WorkflowResult[Any]]) -> WorkflowResult[Any]:
        while not executing.done():
            if so_far := await self.read():
                if not self._is_cancelled:
                    return so_far
                await self.stop()
                break
            await asyncio.wait([executing], timeout=_POLL_SECONDS)
        return await executing

    def cancel(self, reason: object = None) -> None:
        """Cancel the run for good, from any thread."""
        if self._is_left:
            return
        self._is_cancelled = True
        if self._loop:
            self._loop.call_soon_threadsafe(self._interrupted.set)
        else:
            self._interrupted.set()

    def leave(self) -> None:
        """Stop waiting, and let the run go on."""
        self._is_left = True
        self._interrupted.set()


class DurableStream(WorkflowStream[T]):
    """Leaving the block does not stop the run. `cancel` does."""

    def __init__(self, run: StreamedRun) -> None:
        super().__init__(run)
        self._run = run

    async def __aexit__(self, error_type: object, *details: object) -> None:
        self._run.leave()
        await super().__aexit__(error_type, *details)
