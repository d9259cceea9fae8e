"""The streams of durable runs. They read the run's journal, wherever the run executes, and also after it has ended."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from legato._tasks import wait_until_done
from legato.durable.calls import DurableRuns
from legato.loop.config.plan import Plan
from legato.loop.contracts.events import RunFinish, RunStart, Sink
from legato.loop.contracts.result import FinishReason, Result
from legato.messages import Message
from legato.runs.executor import Handle
from legato.workflows import WorkflowResult, WorkflowStream
from legato.workflows.events import WorkflowFinished, WorkflowSink, WorkflowStarted

T = TypeVar("T")
Begin = Callable[[], Awaitable[Handle]]
_FRAMING = (RunStart, RunFinish, WorkflowStarted, WorkflowFinished)


async def _follow(runs: DurableRuns, handle: Handle, put: Callable[[Any], object], result: Awaitable[T]) -> T:
    """Pass on the events of the handle's legs, without those that begin or end a leg, until `result` has come."""

    async def read() -> None:
        async for page in runs.service.reader(handle).pages():
            for event in page.events:
                if not isinstance(event, _FRAMING):
                    put(event)

    reading = asyncio.create_task(read())
    try:
        try:
            return await result
        finally:
            task = asyncio.current_task()
            if task and not task.cancelling() and not (await runs.service.refreshed(handle.run)).is_active:
                await reading
    finally:
        reading.cancel()
        await wait_until_done(reading)


class StreamedAgentRun:
    """See `legato.loop.stream.Streamable`."""

    def __init__(
        self, runs: DurableRuns, plan: Plan, run_id: str, begin: Begin, end: Callable[[Handle], Awaitable[Result[Any]]]
    ) -> None:
        self.plan = plan
        self.run_id = run_id
        self._runs = runs
        self._begin = begin
        self._end = end
        self._has_begun = asyncio.Event()

    async def run(self, sink: Sink) -> Result[Any]:
        """Wait for the end of the run."""
        sink.put(RunStart(self.run_id))
        try:
            handle = await self._begin()
        finally:
            self._has_begun.set()
        result = await _follow(self._runs, handle, sink.put, self._end(handle))
        sink.put(RunFinish(result))
        return result

    async def send(self, messages: Sequence[Message]) -> None:
        """Add the user's messages to the run."""
        await self._has_begun.wait()
        await self._runs.service.send(await self._runs.known(self.run_id), messages, self.plan.request_context)

    def result_so_far(self, finish_reason: FinishReason) -> None:
        """A durable run goes on when its reader leaves, so there is no such result."""


class StreamedWorkflowRun:
    """See `legato.workflows.execution.stream.Streamable`. `read` gives the run as it stands."""

    def __init__(
        self,
        runs: DurableRuns,
        run_id: str,
        begin: Begin,
        end: Callable[[Handle], Awaitable[WorkflowResult[Any]]],
        read: Callable[[Handle], Awaitable[WorkflowResult[Any]]],
    ) -> None:
        self.run_id = run_id
        self._runs = runs
        self._begin = begin
        self._end = end
        self._read = read
        self._loop: asyncio.AbstractEventLoop | None = None
        self._interrupted = asyncio.Event()
        self._is_cancelled = False
        self._is_left = False

    async def run(self, sink: WorkflowSink | None = None) -> WorkflowResult[Any]:
        """Wait until the run ends or is suspended."""
        assert sink
        self._loop = asyncio.get_running_loop()
        handle = await self._begin()
        sink.put(WorkflowStarted(self._runs.adapter.name, self.run_id))
        following = asyncio.create_task(_follow(self._runs, handle, sink.put, self._end(handle)))
        interrupted = asyncio.create_task(self._interrupted.wait())
        try:
            await asyncio.wait([following, interrupted], return_when=asyncio.FIRST_COMPLETED)
            if not following.done() and not self._is_left:
                await self._runs.service.stop(handle.run)
            result = await (self._read(handle) if self._is_left and not following.done() else following)
        finally:
            following.cancel()
            interrupted.cancel()
            await wait_until_done(following, interrupted)
        sink.put(WorkflowFinished(result))
        return result

    def cancel(self, reason: object = None) -> None:
        """Cancel the run for good, from any thread."""
        self._is_cancelled = True
        if self._loop is None:
            self._interrupted.set()
            return
        with suppress(RuntimeError):  # The stream's loop has been closed.
            self._loop.call_soon_threadsafe(self._interrupted.set)

    def leave(self) -> None:
        """Stop waiting, and let the run go on, unless it has been cancelled."""
        self._is_left = not self._is_cancelled


class DurableStream(WorkflowStream[T]):
    """Leaving the block does not stop the run. `cancel` does."""

    def __init__(self, run: StreamedWorkflowRun) -> None:
        super().__init__(run)
        self._run = run

    async def __aexit__(self, error_type: object, *details: object) -> None:
        self._run.leave()
        await super().__aexit__(error_type, *details)
