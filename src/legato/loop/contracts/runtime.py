"""The seam: a run reaches models, tools, guards, memory, the clock and new ids only through a `Runtime`."""

from __future__ import annotations

import asyncio
import random
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar

from legato.loop.contracts.operations import Operation
from legato.messages import Message
from legato.messages.parts import new_id
from legato.models import Model, Usage
from legato.models.prices import Charge, Price

T = TypeVar("T")


class TextSwitches(Protocol):
    """Which text an agent lets spans hold."""

    @property
    def record_inputs(self) -> bool:
        """Whether they may hold prompts."""

    @property
    def record_outputs(self) -> bool:
        """Whether they may hold replies."""


class OuterRun(Protocol):
    """What a run takes over from the run, the workflow or the evaluation that it is started inside of."""

    resource: str | None
    tenant: str | None
    began_at: float
    """When the run began, or the outermost run that it is part of, in seconds since the epoch."""
    is_evaluation: bool
    """Whether the run is part of an evaluation, and so is no customer's."""


class RunView(OuterRun, Protocol):
    """What a runtime may know about the run that performs an operation."""

    run_id: str
    key: str
    """Unlike `run_id`, which a caller may choose and repeat, this is different for every run."""
    runtime: Runtime
    is_helper: bool
    """Whether the run is a guard's or memory's own model call."""
    thread_id: str | None
    continued_run_id: str | None
    """The paused run that this run continues. It is known once the thread or the state has been read."""

    @property
    def parent(self) -> RunView | None:
        """The run that started this run, as a sub-agent or as a helper."""

    @property
    def agent_name(self) -> str:
        """The agent that is active now."""

    @property
    def model_name(self) -> str | None:
        """The first model of the active agent, once it is known."""

    @property
    def is_durable(self) -> bool:
        """Whether the run goes on after its process has died."""

    @property
    def telemetry(self) -> TextSwitches | None:
        """The `telemetry` option of the agent that is active now."""

    @property
    def may_show_text(self) -> bool:
        """Whether the run's text has passed every guard that applies to it. If not, an observer must not keep it."""

    @property
    def input(self) -> Sequence[Message]:
        """The run's new messages, and those that were sent to it later, after the input guards."""

    @property
    def conversation(self) -> Sequence[Message]:
        """The conversation so far, without system messages."""

    @property
    def charges(self) -> Sequence[Charge]:
        """The requests that the run has caused."""

    @property
    def warnings(self) -> Sequence[str]:
        """The run's warnings so far."""

    def charge(self, model: str, usage: Usage, price: Price | None = None) -> Charge:
        """Count a request towards this run and the runs above it."""

    def warn(self, text: str, *, logged: bool = True) -> None:
        """Put a warning on the result, once."""


class Runtime:
    """Does everything at once and for real. Telemetry, durable runs and tests put their own in its place."""

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        """Do `work`, which is `operation`, and note on the operation when it started and ended."""
        operation.started_at = time.time()
        try:
            return await work()
        finally:
            operation.ended_at = time.time()

    @property
    def is_durable(self) -> bool:
        """Whether the run is replayed after a crash, even a crash of the whole machine."""
        return False

    def choose_models(self, models: Sequence[Model]) -> Sequence[Model]:
        """The models to call, given those that the run names."""
        return models

    def new_id(self) -> str:
        """An id that no other run has."""
        return new_id()

    def jitter(self) -> float:
        """A random number from 0 to 1."""
        return random.random()

    async def sleep(self, seconds: float) -> None:
        """Wait before a retry."""
        await asyncio.sleep(seconds)

    def for_child(self, call_id: str | None = None) -> Runtime:
        """The runtime of a run inside this run: the sub-agent of the call `call_id`, or else a helper."""
        return self


class Layer(Runtime):
    """A runtime that leaves to another runtime whatever it does not override."""

    def __init__(self, inner: Runtime) -> None:
        self.inner = inner

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        return await self.inner.perform(run, operation, work)

    @property
    def is_durable(self) -> bool:
        return self.inner.is_durable

    def choose_models(self, models: Sequence[Model]) -> Sequence[Model]:
        return self.inner.choose_models(models)

    def new_id(self) -> str:
        return self.inner.new_id()

    def jitter(self) -> float:
        return self.inner.jitter()

    async def sleep(self, seconds: float) -> None:
        await self.inner.sleep(seconds)


PLAIN_RUNTIME = Runtime()
"""The runtime of a run that nothing observes."""

_replacement: ContextVar[Runtime | None] = ContextVar("legato_runtime", default=None)
# Threads do not inherit context variables, so each replacement is also listed here, with the thread that made it.
_replacements_by_thread: list[tuple[int, Runtime]] = []


def current_runtime() -> Runtime:
    """The runtime for a run that starts here."""
    if runtime := _replacement.get():
        return runtime
    for thread, runtime in reversed(_replacements_by_thread):
        if thread != threading.get_ident():
            return runtime
    return PLAIN_RUNTIME


@contextmanager
def using_here(runtime: Runtime) -> Iterator[None]:
    """Give `runtime` to the runs that start inside the block, and to no others."""
    token = _replacement.set(runtime)
    try:
        yield
    finally:
        _replacement.reset(token)


@contextmanager
def using(runtime: Runtime) -> Iterator[None]:
    """Give `runtime` to the runs that start inside the block, and to those that other threads start meanwhile."""
    entry = (threading.get_ident(), runtime)
    _replacements_by_thread.append(entry)
    try:
        with using_here(runtime):
            yield
    finally:
        _replacements_by_thread.remove(entry)
