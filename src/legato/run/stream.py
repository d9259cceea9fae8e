"""A run's events, for a caller to read as they happen."""

from __future__ import annotations

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import TYPE_CHECKING, Any, Generic, Self

from typing_extensions import TypeVar

from legato._tasks import log, wait_until_done
from legato.errors import AbortError, ConfigError, OptionError
from legato.models import TextDelta
from legato.run.contracts.events import Event
from legato.run.contracts.result import Result
from legato.run.partial import PartialObjects
from legato.run.state import Run

T = TypeVar("T", default=Any)
_BUFFERED_EVENTS = 128
SKIP: Any = object()


class _Buffer:
    """A bounded queue for one writer and one reader. It wakes the reader once for a burst, not once an event."""

    def __init__(self) -> None:
        self.events: deque[Event] = deque()
        self.limit: float = _BUFFERED_EVENTS
        self.filled, self.emptied = asyncio.Event(), asyncio.Event()

    def put(self, event: Event) -> bool:
        if not self.events:
            self.filled.set()
        self.events.append(event)
        return len(self.events) >= self.limit

    async def room(self) -> None:
        while len(self.events) >= self.limit:
            self.emptied.clear()
            await self.emptied.wait()


class Stream(Generic[T]):
    """A run in progress. Enter it with `async with`; leaving the block stops the run.

    Iterate over it for events, or over `text_stream` or `object_stream`. All three draw on the same events, so read
    one. A slow reader slows the run.
    """

    def __init__(self, run: Run, execute: Callable[[Run], Coroutine[Any, Any, Result[T]]]) -> None:
        self._run, self._execute = run, execute
        self._task: asyncio.Task[Result[T]] | None = None
        self._buffer = _Buffer()
        self._read = self._ending_seen = False

    @property
    def run_id(self) -> str:
        """The run's id."""
        return self._run.run_id

    if not TYPE_CHECKING:  # Mastra's form, which a type checker should go on refusing

        def __await__(self):
            raise OptionError("A stream is entered, not awaited: `async with agent.stream(...) as run:`.")

    async def __aenter__(self) -> Self:
        if self._task:
            raise ConfigError("A stream runs once. Call agent.stream() again for another run.")
        self._run.sink = self._buffer
        self._task = asyncio.create_task(self._execute(self._run))
        self._task.add_done_callback(lambda _: self._buffer.filled.set())
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        task = self._started()
        task.cancel()
        self._buffer.events.clear()
        self._buffer.limit = math.inf  # a tool may swallow the cancellation, and no reader is left to make room
        await wait_until_done(task)
        if not task.cancelled() and (error := task.exception()) and not self._ending_seen:
            if kind is None and not self._read:
                raise error
            log.warning("The run %s failed after its reader had left: %s", self.run_id, type(error).__name__)

    def __aiter__(self) -> AsyncIterator[Event]:
        return _Reader(self, lambda event: event)

    @property
    def text_stream(self) -> AsyncIterator[str]:
        """The text of every step, piece by piece."""
        return _Reader(self, lambda event: event.text if type(event) is TextDelta else SKIP)

    @property
    def object_stream(self) -> AsyncIterator[Any]:
        """The object as it grows, as unvalidated JSON data. The validated one is on the result."""
        output = self._run.plan.output
        if output is None:
            raise ConfigError("object_stream needs a schema. Pass structured_output={'schema': ...}.")
        return _Reader(self, PartialObjects(output.schema, SKIP, from_text=not output.model).after)

    async def result(self) -> Result[T]:
        """Wait for the end of the run. Events that are unread stay to be read."""
        task = self._started()
        self._buffer.limit = math.inf
        self._buffer.emptied.set()
        if not task.done():
            await asyncio.wait([task])
        return self._ending()

    def _started(self) -> asyncio.Task[Result[T]]:
        if self._task is None:
            raise ConfigError("Enter the stream first: `async with agent.stream(...) as run:`.")
        return self._task

    def _ending(self) -> Result[T]:
        task, self._ending_seen = self._started(), True
        if task.cancelled():
            error = AbortError("its stream was left before the end")
            error.result = self._run.result("aborted")
            raise error
        return task.result()


class _Reader:
    """Not a generator: one that is left by `break` would need a task to close it."""

    def __init__(self, stream: Stream[Any], pick: Callable[[Any], Any]) -> None:
        self._stream, self._pick, self._task = stream, pick, stream._started()
        stream._read = True

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        buffer, signal = self._stream._buffer, self._stream._run.plan.signal
        while True:
            if signal and signal._fired:
                await self._stream.result()  # raises, so that nothing more is shown after an abort
            while buffer.events:
                if (item := self._pick(buffer.events.popleft())) is not SKIP:
                    return item
            if self._task.done():
                self._stream._ending()
                raise StopAsyncIteration
            buffer.emptied.set()
            buffer.filled.clear()
            await buffer.filled.wait()
