"""A workflow's events, for a caller to read as they happen."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self

from typing_extensions import TypeVar

from legato._tasks import wait_until_done
from legato.errors import ConfigError, OptionError
from legato.loop.stream import EventBuffer
from legato.workflows.events import WorkflowEvent, WorkflowSink
from legato.workflows.records.result import WorkflowResult

T = TypeVar("T", covariant=True, default=Any)


class Streamable(Protocol):
    """A run that has not begun."""

    run_id: str

    async def run(self, sink: WorkflowSink | None = None) -> WorkflowResult[Any]:
        """Run, and send the events to `sink`."""

    def cancel(self, reason: object = None) -> None:
        """Make `run` return soon."""


class WorkflowStream(Generic[T]):
    """A run in progress. Enter it with `async with` and iterate over it. Leaving the block cancels the run."""

    def __init__(self, execution: Streamable) -> None:
        self._execution = execution
        self._buffer: EventBuffer[WorkflowEvent] = EventBuffer()
        self._task: asyncio.Task[WorkflowResult[T]] | None = None
        self._has_shown_ending = False

    @property
    def run_id(self) -> str:
        """The run's id."""
        return self._execution.run_id

    if not TYPE_CHECKING:  # Mastra's streams are awaited. A type checker should go on refusing that here.

        def __await__(self):
            raise OptionError("A stream is entered, not awaited: `async with flow.stream(...) as run:`.")

    async def __aenter__(self) -> Self:
        if self._task:
            raise ConfigError("A stream runs once. Call stream() again for another run.")
        self._task = asyncio.create_task(self._execution.run(self._buffer))
        self._task.add_done_callback(lambda _: self._buffer.wake_reader())
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        task = self._entered()
        if not task.done():
            self.cancel("its stream was left before the end")
        self._buffer.remove_limit()
        await wait_until_done(task)
        if error_type is None and not self._has_shown_ending:
            task.result()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> WorkflowEvent:
        task = self._entered()
        while not self._buffer.events:
            if task.done():
                await self.result()
                raise StopAsyncIteration
            await self._buffer.wait_for_events()
        return self._buffer.events.popleft()

    def cancel(self, reason: object = None) -> None:
        """Cancel the run. Its last event and its result then have the status `cancelled`."""
        self._execution.cancel(reason)

    async def result(self) -> WorkflowResult[T]:
        """Wait until the run ends or is suspended. Events that are unread stay to be read."""
        task = self._entered()
        self._buffer.remove_limit()
        if not task.done():
            await asyncio.wait([task])
        self._has_shown_ending = True
        return task.result()

    def _entered(self) -> asyncio.Task[WorkflowResult[T]]:
        if self._task is None:
            raise ConfigError("Enter the stream first: `async with flow.stream(...) as run:`.")
        return self._task
