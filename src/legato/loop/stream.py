"""A run's events, for a caller to read as they happen."""

from __future__ import annotations

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self

from typing_extensions import TypeVar

from legato._tasks import log, wait_until_done
from legato.errors import AbortError, ConfigError, OptionError
from legato.loop.config.plan import Plan
from legato.loop.contracts.events import Event, Sink
from legato.loop.contracts.result import FinishReason, Result
from legato.loop.partial import NO_NEWS, PartialObjects
from legato.loop.parts.inbox import parse_sent
from legato.messages import Message, MessagesLike
from legato.models import TextDelta

T = TypeVar("T", default=Any)
EventT = TypeVar("EventT", default=Event)
_BUFFERED_EVENTS = 128


class Streamable(Protocol):
    """What a stream needs of an `Execution`. A durable run, which executes elsewhere, has the same."""

    @property
    def plan(self) -> Plan:
        """What was asked of the run."""

    @property
    def run_id(self) -> str:
        """The run's id."""

    async def run(self, sink: Sink) -> Result[Any]:
        """Run to the end, and give the events to `sink`."""

    async def send(self, messages: Sequence[Message]) -> None:
        """Add the user's messages to the run."""

    def result_so_far(self, finish_reason: FinishReason) -> Result[Any] | None:
        """The result of a run that was interrupted, if it is known."""


class EventBuffer(Generic[EventT]):
    """A bounded queue for one reader. It wakes the reader once for a burst of events, not once for each event."""

    def __init__(self) -> None:
        self.events: deque[EventT] = deque()
        self._limit: float = _BUFFERED_EVENTS
        self._filled = asyncio.Event()
        self._emptied = asyncio.Event()

    def put(self, event: EventT) -> bool:
        """See `Sink`."""
        if not self.events:
            self._filled.set()
        self.events.append(event)
        return len(self.events) >= self._limit

    async def wait_for_room(self) -> None:
        """See `Sink`."""
        while len(self.events) >= self._limit:
            self._emptied.clear()
            await self._emptied.wait()

    def wait_for_events(self) -> Awaitable[object]:
        """For a reader that has taken every event: wait for more events, or for `wake_reader`."""
        self._emptied.set()
        self._filled.clear()
        return self._filled.wait()

    def wake_reader(self) -> None:
        """End the reader's wait, because the run has ended."""
        self._filled.set()

    def remove_limit(self) -> None:
        """Let the run go on although nobody reads."""
        self._limit = math.inf
        self._emptied.set()


class RunningStream:
    """A run in a task of its own, and the buffer that its events go to. Leaving the `async with` stops the run."""

    def __init__(self, execution: Streamable) -> None:
        self.buffer: EventBuffer = EventBuffer()
        self.has_reader = False
        self._execution = execution
        self.signal = execution.plan.abort_signal
        self._has_shown_ending = False
        self._task = asyncio.create_task(execution.run(self.buffer))
        self._task.add_done_callback(lambda _: self.buffer.wake_reader())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        task = self._task
        task.cancel()
        self.buffer.events.clear()
        self.buffer.remove_limit()  # A tool may swallow the cancellation, and no reader is left to make room.
        await wait_until_done(task)
        error = None if task.cancelled() else task.exception()
        if error is None or self._has_shown_ending:
            return
        if error_type is None and not self.has_reader:
            raise error
        log.warning("The run %s failed after its reader had left: %s", self._execution.run_id, type(error).__name__)

    async def wait_for_events(self) -> bool:
        """Wait until the buffer has events. Gives False once the run has ended, or raises the run's error."""
        self.has_reader = True
        while True:
            if self.is_aborted:
                await self.result()  # This raises, so that nothing more is shown after an abort.
            if self.buffer.events:
                return True
            if self._task.done():
                self._ending()
                return False
            await self.buffer.wait_for_events()

    @property
    def is_aborted(self) -> bool:
        """Whether the caller's signal has fired."""
        return self.signal is not None and self.signal.aborted

    async def result(self) -> Result[Any]:
        """Wait for the end of the run. Events that are unread stay to be read."""
        self.buffer.remove_limit()
        if not self._task.done():
            await asyncio.wait([self._task])
        return self._ending()

    def _ending(self) -> Result[Any]:
        self._has_shown_ending = True
        if self._task.cancelled():
            error = AbortError("its stream was left before the end")
            error.result = self._execution.result_so_far("aborted")
            raise error
        return self._task.result()


class Stream(Generic[T]):
    """A run in progress. Enter it with `async with`; leaving the block stops the run.

    Iterate over it for events, or over `text_stream` or `object_stream`. All three draw on the same events, so read
    only one of them. A slow reader slows the run.
    """

    def __init__(self, execution: Streamable) -> None:
        self._execution = execution
        self._running: RunningStream | None = None

    @property
    def run_id(self) -> str:
        """The run's id."""
        return self._execution.run_id

    if not TYPE_CHECKING:  # Mastra's streams are awaited. A type checker should go on refusing that here.

        def __await__(self):
            raise OptionError("A stream is entered, not awaited: `async with agent.stream(...) as run:`.")

    async def __aenter__(self) -> Self:
        if self._running:
            raise ConfigError("A stream runs once. Call agent.stream() again for another run.")
        self._running = RunningStream(self._execution)
        return self

    async def __aexit__(self, error_type: object, *details: object) -> None:
        await self._entered().__aexit__(error_type, *details)

    def __aiter__(self) -> AsyncIterator[Event]:
        return _Reader(self._entered(), lambda event: event)

    @property
    def text_stream(self) -> AsyncIterator[str]:
        """The text of every step, piece by piece."""
        return _Reader(self._entered(), lambda event: event.text if type(event) is TextDelta else NO_NEWS)

    @property
    def object_stream(self) -> AsyncIterator[Any]:
        """The object as it grows, as unvalidated JSON data. The validated object is on the result."""
        output = self._execution.plan.output
        if output is None:
            raise ConfigError("object_stream needs a schema. Pass structured_output={'schema': ...}.")
        return _Reader(self._entered(), PartialObjects(output.schema, from_text=not output.model).after)

    async def send(self, message: MessagesLike) -> None:
        """Add a user's message to the run. It follows the step under way, and the run takes another step if need be.

        Raises `MessageError` if an input guard blocks the message, or if the run has ended.
        """
        self._entered()
        await self._execution.send(parse_sent(message))

    async def result(self) -> Result[T]:
        """Wait for the end of the run. Events that are unread stay to be read."""
        return await self._entered().result()

    def _entered(self) -> RunningStream:
        if self._running is None:
            raise ConfigError("Enter the stream first: `async with agent.stream(...) as run:`.")
        return self._running


class _Reader:
    """Yields what `pick` makes of each event. A generator that is left by `break` would need a task to close it."""

    def __init__(self, running: RunningStream, pick: Callable[[Event], Any]) -> None:
        self._running = running
        self._events = running.buffer.events
        self._pick = pick
        running.has_reader = True

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        running = self._running
        while True:
            has_to_wait = not self._events or (running.signal is not None and running.signal.aborted)
            if has_to_wait and not await running.wait_for_events():
                raise StopAsyncIteration
            item = self._pick(self._events.popleft())
            if item is not NO_NEWS:
                return item
