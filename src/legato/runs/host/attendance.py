"""Promise 7 for a served run: a client that has gone causes no new tool call, unless the application asked for that."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import Literal, TypeVar, cast, get_args

from legato._checks import parse_choice
from legato.errors import ConfigError
from legato.loop.contracts.operations import (
    MisfitOperation,
    Operation,
    ReplyOperation,
    StepEffectOperation,
    ToolOperation,
)
from legato.loop.contracts.runtime import Layer, Runtime, RunView

T = TypeVar("T")
OnDisconnect = Literal["hold", "continue", "stop"]
_SECONDS_FOR_A_RELOAD = 3.0

_enclosing: ContextVar[tuple[Operation, ...]] = ContextVar("legato_enclosing_effects", default=())
"""The tool calls and steps that the current task works for, from the outermost."""


def parse_on_disconnect(given: object) -> OnDisconnect:
    """The option `on_disconnect`."""
    return cast(OnDisconnect, parse_choice("on_disconnect", given, get_args(OnDisconnect)))


class Attendance:
    """Who is attached to a leg, and what follows when nobody is. The client that began the leg is attached."""

    def __init__(self, on_disconnect: OnDisconnect = "continue", hold_seconds: float = 0) -> None:
        self.on_disconnect = on_disconnect
        self.misfit: ConfigError | None = None
        """Set if this process's code does not fit a call of the leg."""
        self._on_change: Callable[[], object] = lambda: None
        self._hold_seconds = hold_seconds
        self._clients_here = 1
        self._has_clients_elsewhere = False
        self._is_overtaken = False
        self._left_at: float | None = None
        self._is_attended = asyncio.Event()
        self._is_attended.set()
        self._under_way: set[Operation] = set()
        self._held: list[tuple[Operation, ...]] = []
        self._is_draining = False
        self._replies = 0
        self._loop: asyncio.AbstractEventLoop | None = None

    def bind(self, on_change: Callable[[], object]) -> None:
        """The leg has begun, on the current event loop."""
        self._on_change = on_change
        self._loop = asyncio.get_running_loop()

    @property
    def is_bound(self) -> bool:
        """Whether a leg has this attendance."""
        return self._loop is not None

    def leave(self) -> None:
        """The client that began the leg has gone. Any thread may call this."""
        if self._loop is None or self._loop is asyncio.get_running_loop():
            self.detach()
        elif not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self.detach)

    def attach(self) -> None:
        """A client of this process has come."""
        self._clients_here += 1
        self._update()

    def detach(self) -> None:
        """A client of this process has gone."""
        self._clients_here -= 1
        self._update()

    def hear(self, *, has_clients_elsewhere: bool, is_overtaken: bool) -> None:
        """Take in what other processes have signalled."""
        self._has_clients_elsewhere = has_clients_elsewhere
        self._is_overtaken = is_overtaken
        self._update()

    def _update(self) -> None:
        is_attended = self._clients_here or self._has_clients_elsewhere or self.on_disconnect == "continue"
        if is_attended:
            self._left_at = None
        elif self._left_at is None:
            self._left_at = time.monotonic()
        if is_attended and not self._is_draining:
            self._is_attended.set()
            return
        self._is_attended.clear()
        self._on_change()

    def drain(self) -> None:
        """Let nothing more start, because the rest of the leg is for another process."""
        self._is_draining = True
        self.shorten_hold()
        self._update()

    @property
    def has_lost_client(self) -> bool:
        """Whether the leg needs a client, and has none."""
        return self._left_at is not None

    @property
    def is_drained(self) -> bool:
        """Whether the leg can be handed on now, with nothing under way. A leg that has lost its client is stopped."""
        is_quiet = not self._replies and not self._under_way.difference(*self._held)
        return self._is_draining and is_quiet and self._left_at is None

    @property
    def is_given_up(self) -> bool:
        """Whether the leg has to stop now. A leg that is held never stops in the middle of a tool."""
        if self._left_at is None:
            return False
        if self.on_disconnect == "stop":
            return True
        is_due = self._is_overtaken or time.monotonic() - self._left_at >= self._hold_seconds
        return is_due and not self._under_way.difference(*self._held)

    def shorten_hold(self) -> None:
        """The process is ending. Wait only as long as a page needs to reload, and to attach through another process."""
        waited = 0.0 if self._left_at is None else time.monotonic() - self._left_at
        self._hold_seconds = min(self._hold_seconds, waited + _SECONDS_FOR_A_RELOAD)

    async def begin(self, operation: Operation, enclosing: tuple[Operation, ...]) -> None:
        """Wait until a tool call or a step may start. Those around it only wait for it meanwhile."""
        self._held.append(enclosing)
        try:
            if self._left_at is not None or self._under_way.isdisjoint(enclosing):
                await self._is_attended.wait()
        finally:
            self._held.remove(enclosing)
        self._under_way.add(operation)

    def count_as_under_way(self, operations: tuple[Operation, ...]) -> None:
        """These calls have had an effect that no checkpoint shows, so they have to finish in this process."""
        self._under_way.update(operations)

    async def reply(self, work: Callable[[], Awaitable[T]], enclosing: tuple[Operation, ...]) -> T:
        """Ask a model. That has no effect, so only a drain holds it up, unless a plain tool or step waits for it."""
        if self._is_draining and self._under_way.isdisjoint(enclosing):
            await asyncio.Event().wait()
        self._replies += 1
        try:
            return await work()
        finally:
            self._replies -= 1

    async def leave_to_other_code(self, enclosing: tuple[Operation, ...]) -> None:
        """Hand the leg on once its other calls have ended. Returns only if a call around this one has to finish."""
        if self._under_way.isdisjoint(enclosing):
            self.drain()
            await asyncio.Event().wait()

    def end(self, operation: Operation) -> None:
        """A tool call or a step has ended."""
        self._under_way.discard(operation)


class Holding(Layer):
    """Lets a tool or a step start only while a client is attached, and the leg is not being handed on.

    It also tells the attendance of code that does not fit the leg.
    """

    def __init__(self, inner: Runtime, attendance: Attendance) -> None:
        super().__init__(inner)
        self._attendance = attendance

    def for_child(self, call_id: str | None = None) -> Runtime:
        inner = self.inner.for_child(call_id)
        return inner if call_id is None else Holding(inner, self._attendance)

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        if isinstance(operation, ReplyOperation):
            return await self._attendance.reply(partial(self.inner.perform, run, operation, work), _enclosing.get())
        if isinstance(operation, MisfitOperation):
            self._attendance.misfit = operation.error
            if run.is_durable:
                await self._attendance.leave_to_other_code(_enclosing.get())
        is_unstored = run.is_durable and not run.may_show_text
        if is_unstored and operation.kind == "journal":
            self._attendance.count_as_under_way(_enclosing.get())
        if not isinstance(operation, ToolOperation | StepEffectOperation):
            return await self.inner.perform(run, operation, work)

        enclosing = _enclosing.get()

        async def work_when_attended() -> T:
            if isinstance(operation, ToolOperation):
                self._hold_start(operation, enclosing, is_unstored=is_unstored)
            else:
                await self._attendance.begin(operation, enclosing)
            return await work()

        token = _enclosing.set((*enclosing, operation))
        try:
            return await self.inner.perform(run, operation, work_when_attended)
        finally:
            self._attendance.end(operation)
            _enclosing.reset(token)

    def _hold_start(self, operation: ToolOperation, enclosing: tuple[Operation, ...], *, is_unstored: bool) -> None:
        """A call that only pauses, or that is refused, is not held."""
        note_start = operation.on_start

        async def on_start() -> None:
            if not operation.runs_child:
                await self._attendance.begin(operation, enclosing)
            if is_unstored:
                self._attendance.count_as_under_way(enclosing)
            if note_start:
                await note_start()

        operation.on_start = on_start
