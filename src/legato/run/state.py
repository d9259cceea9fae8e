"""Everything that changes during a run. The agent holds none of it."""

from __future__ import annotations

import asyncio
import itertools
import operator
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from msgspec.structs import astuple

from legato._tasks import log
from legato.context import AbortSignal
from legato.messages import Message, Part
from legato.messages.parts import Role
from legato.models import Model, Usage
from legato.run.contracts.events import Event
from legato.run.contracts.memory import Turn
from legato.run.contracts.pause import Decisions, Pause, PausedState, write_state
from legato.run.contracts.result import FinishReason, Result, Step, Tripwire
from legato.run.contracts.runtime import Operation, Runtime
from legato.tools import ProviderTool, Tool

if TYPE_CHECKING:
    from legato.run.config.plan import Plan

T = TypeVar("T")
_NOTHING = Usage()


class Sink(Protocol):
    """Where a run's events go."""

    def put(self, event: Event) -> bool:
        """Take an event. True means: await `room` before making more."""

    async def room(self) -> None:
        """Wait until the reader has caught up."""


class Run:
    """One run. `execute` in `loop.py` drives it."""

    def __init__(self, plan: Plan, runtime: Runtime, given: Sequence[Message], parent: Run | None = None) -> None:
        self.plan, self.runtime, self.given, self.parent = plan, runtime, given, parent
        self.key = runtime.new_id()  # the stem of every id that the run makes
        self.run_id = plan.run_id or self.key
        self.signal: AbortSignal = parent.signal if parent else plan.signal or AbortSignal()
        self.cancels_before = 0  # those that its task had been asked for when the run began
        self.is_resumed = False
        self.decisions: Decisions = {}
        self.paused_state: PausedState | None = None
        self.is_helper = False  # a guard's or memory's own call, whose prompt no guard has seen
        self.sink: Sink | None = None
        self.holding = plan.pipeline.holds_run

        self.models: Sequence[Model] = ()
        self.tools: Mapping[str, Tool] = {}
        self.provider_tools: Sequence[ProviderTool] = ()
        self.memo: dict[object, Any] = {}
        self.turn: Turn | None = None
        self.turn_number: int | None = None

        self.system: list[Message] = []
        self.conversation: list[Message] = []  # the prompt after `system`
        self.before: list[Message] = []  # the conversation as it came in, for a paused state
        self.input: list[Message] = []  # the new messages, after the input processors
        self.messages: list[Message] = []
        self.saved = 0  # how many of `input` and `messages` memory has
        self.call_ids: set[str] = set()
        self.steps: list[Step] = []
        self.pauses: list[Pause] = []
        self.step_number = 1
        self.retries = 0
        self.cut_off = False
        self.checked = "process_output_result" not in plan.pipeline  # whether `messages` may leave
        self.processor_state: dict[int, dict[str, Any]] = {}

        self.charges: list[tuple[str, Usage]] = []
        self.warnings = plan.warnings
        self.tripwire: Tripwire | None = None
        self.object: Any = None
        self.object_text: str | None = None  # what it was read from
        self.used_fallback_value = False
        self._summed: tuple[int, Usage] = 0, _NOTHING

    @property
    def is_streaming(self) -> bool:
        """Whether events reach a caller now."""
        return self.sink is not None and not self.holding

    def emit(self, event: Event) -> None:
        """Give the caller an event, unless a guard holds the run back."""
        if self.sink and not self.holding:
            self.sink.put(event)

    def perform(self, operation: Operation, work: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """Do something through the seam."""
        return self.runtime.perform(self, operation, work)

    def raise_if_cancelled(self, error: BaseException | None) -> None:
        """Before an error of user code is handled: cleanup that fails hides the cancellation that set it off."""
        while error and asyncio.current_task().cancelling() > self.cancels_before:  # type: ignore[union-attr]
            if isinstance(error, asyncio.CancelledError):
                raise error from None
            error = error.__context__

    def new_message(self, role: Role, parts: Sequence[Part]) -> Message:
        """The run's next message. Its id is the same when a durable run is replayed."""
        if role == "tool" and self.messages:
            return Message(role, tuple(parts), f"{self.messages[-1].id}-results")
        return Message(role, tuple(parts), f"{self.key}-{len(self.messages)}")

    def add(self, message: Message) -> None:
        """Record a new message, which the next prompt has too."""
        self.messages.append(message)
        self.conversation.append(message)

    def charge(self, model: str, usage: Usage) -> None:
        """Count a request towards this run and those above it."""
        self.charges.append((model, usage))
        if self.parent:
            self.parent.charge(model, usage)

    @property
    def usage(self) -> Usage:
        """The sum of the charges."""
        count, total = self._summed
        for model, group in itertools.groupby(self.charges[count:], operator.itemgetter(0)):
            counts = [*map(sum, zip(*[astuple(spent)[:-1] for _, spent in group], strict=True))]
            spent = Usage(*counts, {model: Usage(*counts)})  # type: ignore[arg-type,call-arg]
            total = spent if total is _NOTHING else total + spent
        self._summed = len(self.charges), total
        return total

    def warn(self, text: str, *, logged: bool = True) -> None:
        """Note something on the result, once."""
        if text not in self.warnings:
            self.warnings.append(text)
            if logged:
                log.warning("%s", text)

    async def run_helper(self, messages: Sequence[Message], options: Mapping[str, Any]) -> Result[Any]:
        """Run a plain model call on this run's behalf."""
        from legato.run.config.plan import Plan, check_options
        from legato.run.loop import execute  # these import this module

        check_options("context.generate", options.keys() - {"model"})
        given = {name: value for name, value in options.items() if value is not None}
        plan = Plan({"name": "helper", "request_context": self.plan.request_context, **given})
        helper = Run(plan, self.runtime.for_child(), messages, self)
        helper.is_helper = True
        return await execute(helper)

    def detached(self) -> Run:
        """A stand-in for this run that outlives it."""
        twin = Run(self.plan, self.runtime.for_child(), ())
        twin.models, twin.signal, twin.warnings = self.models, AbortSignal(), []
        return twin

    def result(self, finish_reason: FinishReason) -> Result[Any]:
        """The run as it stands."""
        pauses = self.pauses if finish_reason == "tool-calls" else []
        return Result(
            self.steps[-1].text if self.steps and not self.tripwire else "",
            self.object,
            finish_reason,
            self.steps,
            self.messages,
            [call for pause in pauses for call in pause.pending],
            self.usage,
            self.warnings,
            self.tripwire,
            self.used_fallback_value,
            self.run_id,
            write_state([*self.before, *self.messages], pauses) if pauses and not self.turn else None,
        )
