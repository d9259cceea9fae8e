"""The seam: a run reaches models, tools, guards, memory, the clock and new ids only through a `Runtime`."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from threading import get_ident
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from legato.messages.parts import new_id
from legato.models import Model

if TYPE_CHECKING:
    from legato.run.state import Run

T = TypeVar("T")


class Operation(NamedTuple):
    """Something that a run does outside itself.

    A `run` is made of `input`, `reply`, `tool`, `memory` and `output` operations, which start in a fixed order and
    each give data of the type `returns`. Within those are the attempts at a `model` and the calls of each `guard`.
    """

    kind: Literal["run", "input", "reply", "tool", "memory", "output", "model", "guard"]
    name: str
    returns: Any = None
    subject: Any = None


class Runtime:
    """Does everything at once and for real. Telemetry, durable runs and tests put their own in its place."""

    def perform(self, run: Run, operation: Operation, work: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """Do `work`, which is `operation`."""
        return work()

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

    def for_child(self) -> Runtime:
        """The runtime of a run that starts inside one of this run's operations."""
        return self


class Layer(Runtime):
    """A runtime that leaves to another whatever it does not override."""

    def __init__(self, inner: Runtime) -> None:
        self.inner = inner

    def perform(self, run: Run, operation: Operation, work: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        return self.inner.perform(run, operation, work)

    def choose_models(self, models: Sequence[Model]) -> Sequence[Model]:
        return self.inner.choose_models(models)

    def new_id(self) -> str:
        return self.inner.new_id()

    def jitter(self) -> float:
        return self.inner.jitter()

    async def sleep(self, seconds: float) -> None:
        await self.inner.sleep(seconds)


replaced: ContextVar[Runtime | None] = ContextVar("legato_runtime", default=None)
# Threads do not inherit context variables, so a replacement is also listed here, with the thread that made it.
replaced_by_thread: list[tuple[int, Runtime]] = []
_REAL = Runtime()


def current_runtime() -> Runtime:
    """The runtime for a run that starts here."""
    if (runtime := replaced.get()) or not replaced_by_thread:
        return runtime or _REAL
    return next((runtime for thread, runtime in replaced_by_thread[::-1] if thread != get_ident()), _REAL)
