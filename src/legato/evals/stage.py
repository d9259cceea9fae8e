"""Where one trial takes place. Whatever runs there is marked as an evaluation's, and is kept from customers' data."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar, cast

from legato._tasks import uninterrupted
from legato.agent.runner import Enclosure, enclosure, memory_stand_ins
from legato.evals.replay import Replay
from legato.loop.contracts.memory import ThreadMemory
from legato.loop.contracts.operations import CallOutcome, Operation, Reply, ReplyOperation, ToolOperation
from legato.loop.contracts.runtime import Layer, Runtime, RunView, current_runtime, using_here
from legato.loop.parts.ledger import Ledger
from legato.loop.state import Origin
from legato.loop.steps.call import current_call
from legato.memory import Memory
from legato.messages import ToolCall, ToolResult
from legato.models.prices import Charge, total_cost
from legato.observing.place import current_place
from legato.scorers.trajectory import Trajectory

T = TypeVar("T")


@dataclass
class _Evaluation:
    """The `OuterRun` of a trial's runs."""

    resource: str | None
    tenant: str | None
    began_at: float = field(default_factory=time.time)
    is_evaluation: bool = True


class _Witness(Layer):
    """Notes what the agents of a trial do, and with a `replay` answers their calls."""

    def __init__(self, inner: Runtime, replay: Replay | None) -> None:
        super().__init__(inner)
        self.calls: list[ToolCall] = []
        self.results: list[ToolResult] = []
        self.steps = 0
        self.model: str | None = None
        self._replay = replay

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        replay = self._replay
        if replay and isinstance(operation, ToolOperation):
            is_agent = operation.runs_child and operation.name in replay.agent_tools
            operation.stand_in = None if is_agent else partial(replay.answer, operation.call)
        value = await self.inner.perform(run, operation, work)
        if run.is_helper:
            return value
        if isinstance(operation, ReplyOperation) and isinstance(value, Reply):
            self.steps += 1
            self.model = value.model
            self.calls += value.message.tool_calls
        elif isinstance(value, CallOutcome) and value.result:
            self.results.append(value.result)
        return value


class Stage:
    """The runs that start inside `entered` act for this owner. They get empty memories in place of their own."""

    def __init__(self, resource: str | None, tenant: str | None, replay: Replay | None = None) -> None:
        self._owner = _Evaluation(resource, tenant)
        self._witness = _Witness(current_runtime(), replay)
        self._ledger = Ledger()
        self._memories: dict[int, Memory] = {}

    @contextmanager
    def entered(self) -> Iterator[None]:
        """A block whose runs are on this stage, at any depth."""
        origin = Origin(inside=self._owner, ledger=self._ledger)
        with (
            using_here(self._witness),
            _setting(enclosure, Enclosure(origin, self._witness)),
            _setting(memory_stand_ins, self._stand_in_for),
            _setting(current_call, None),  # An evaluation that a tool starts is no part of that tool's run.
            _setting(current_place, None),
        ):
            yield

    @property
    def charges(self) -> list[Charge]:
        """Every request so far, background work included."""
        return [*self._ledger.charges, *self._ledger.background_charges]

    @property
    def model(self) -> str | None:
        """The model that wrote the last reply."""
        return self._witness.model

    @property
    def trajectory(self) -> Trajectory:
        """What the runs have done so far."""
        witness = self._witness
        return Trajectory(list(witness.calls), list(witness.results), witness.steps, total_cost(self._ledger.charges))

    async def aclose(self) -> None:
        """Let go of the memories."""
        for memory in self._memories.values():
            await uninterrupted(memory.aclose())

    def _stand_in_for(self, memory: ThreadMemory) -> ThreadMemory:
        if id(memory) not in self._memories:
            # A wrapper around a `Memory` passes this method on. Any other memory gets the default settings.
            make_empty = getattr(memory, "empty_copy", partial(Memory, "sqlite://"))
            self._memories[id(memory)] = make_empty()
        return cast(ThreadMemory, self._memories[id(memory)])


@contextmanager
def _setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
