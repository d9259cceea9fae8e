"""`Run`: the parts of one run, put together. An agent holds none of this."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from legato._tasks import log
from legato.context import AbortSignal, RequestContext
from legato.loop.config.merge import check_options, merge
from legato.loop.config.pipeline import Pipeline
from legato.loop.config.plan import Plan
from legato.loop.config.request import Admission, NewRun, ResumedRun, RunRequest
from legato.loop.contracts.events import Sink
from legato.loop.contracts.operations import Operation
from legato.loop.contracts.pause import Decisions, Pause, dump_state
from legato.loop.contracts.processor import Trip
from legato.loop.contracts.result import FinishReason, Result, Tripwire
from legato.loop.contracts.runtime import PLAIN_RUNTIME, OuterRun, Runtime, TextSwitches
from legato.loop.contracts.summary import Summary
from legato.loop.guards.exits import Exits
from legato.loop.guards.stages import guard_request
from legato.loop.parts.agent import ActiveAgent
from legato.loop.parts.children import Children
from legato.loop.parts.host import RunHost
from legato.loop.parts.inbox import Inbox
from legato.loop.parts.ledger import Ledger
from legato.loop.parts.processor_states import ProcessorStates
from legato.loop.parts.thread import OpenThread
from legato.loop.parts.transcript import Transcript
from legato.messages import Message
from legato.models import Usage
from legato.models.contract import name_of
from legato.models.prices import Charge, Price

T = TypeVar("T")
current_run: ContextVar[Run | None] = ContextVar("legato_run", default=None)
"""The run whose code this is. An agent that a guard, a hook or a callback runs finds the run above it here."""
_HELPER = Plan(agent_name="helper")


class Origin(Struct, frozen=True):
    """Where a run comes from, if it does not come from the program itself."""

    parent: Run | None = None
    """The run whose abort signal, guards and observers extend to this run."""
    inside: OuterRun | None = None
    """The run or the workflow whose owner this run acts for, unless it names its own."""
    ledger: Ledger | None = None
    """Where this run's requests also count, and whose caps they have to pass."""
    is_helper: bool = False
    host: RunHost | None = None


class ParsedObject(Struct, frozen=True):
    """A run's structured output."""

    value: Any = None
    text: str | None = None
    """The answer that `value` was read from."""
    is_fallback: bool = False


class Run:
    """One run. It is the `RunView` that runtimes see, and the `ProcessorHost` that processors' contexts read."""

    agent: ActiveAgent
    """The agent that is answering. `activate` sets it, when the run is admitted and at each handoff."""

    def __init__(
        self, request: RunRequest, runtime: Runtime, origin: Origin, execute: Callable[[Run], Awaitable[Result[Any]]]
    ) -> None:
        """`execute` is the loop, which this run needs for its helpers."""
        plan = request.plan
        parent = origin.parent
        self.request = request
        self.plan = plan
        self.runtime = runtime
        self.parent = parent
        self.is_helper = origin.is_helper
        self.host = host = origin.host
        self.inbox = host.inbox if host else Inbox()
        self.is_streamed: bool = host.is_streamed if host else parent is None or parent.is_streamed
        """Whether a reader of the events gets replies piece by piece."""
        self.key = host.key if host else runtime.new_id()
        self.run_id = plan.run_id or self.key
        self.request_context: Any = RequestContext() if plan.request_context is None else plan.request_context
        self.signal: AbortSignal = parent.signal if parent else plan.abort_signal or AbortSignal()
        self.thread_id: str | None = plan.thread.thread if plan.thread else None
        if parent and not plan.thread:
            self.thread_id = parent.thread_id
        self.resource: str | None = plan.thread.resource if plan.thread else plan.resource
        self.tenant = plan.tenant
        self.is_evaluation = plan.is_evaluation
        self.began_at = time.time()
        if outer := origin.inside:
            self.resource = self.resource or outer.resource
            self.tenant = self.tenant or outer.tenant
            self.is_evaluation = self.is_evaluation or outer.is_evaluation
            self.began_at = outer.began_at
        self.continued_run_id: str | None = None
        self.calls_with_staff: Sequence[Pause] = parent.calls_with_staff if parent else ()
        """The calls of the thread's earlier turns that wait for staff."""

        self.transcript = Transcript(self.key)
        self.ledger = Ledger(origin.ledger)
        self.exits: Exits = Exits(self.transcript, parent.exits if parent else None, is_helper=origin.is_helper)
        self.processor_states = ProcessorStates()
        self.children = Children(plan.tool_concurrency)
        self.thread: OpenThread | None = None
        self.adapter_memo: dict[object, Any] = {}
        self.models_refusing_files: set[str] = set()
        self.pipeline = plan.pipeline
        self.exits.guard_with(plan.pipeline)

        self.step_number = 1
        self.guard_retries = 0
        self.is_cut_off = False
        self.has_ended = False
        self.object = ParsedObject()

        self._has_agent = False
        self._active_plan = plan
        self._warnings: list[str] = []
        self._execute = execute
        self._cancellations_before = 0  # Task.cancelling() when the run started

    @property
    def decisions(self) -> Decisions:
        """The decisions that the run was resumed with."""
        return self.request.decisions if isinstance(self.request, ResumedRun) else {}

    def begin(self, sink: Sink | None) -> None:
        """Note the task that the run executes in, and where its events go."""
        self._cancellations_before = _current_task().cancelling()
        self.exits.connect(sink, wants_pieces=self.is_streamed)

    def perform(self, operation: Operation, work: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """Do something through the seam."""
        if self.runtime is PLAIN_RUNTIME:  # No layer would read the operation.
            return work()
        return self.runtime.perform(self, operation, work)

    def raise_if_cancelled(self, error: BaseException) -> None:
        """Call this before handling an error of user code. Cleanup that fails hides the cancellation that caused it."""
        if _current_task().cancelling() <= self._cancellations_before:
            return
        cause: BaseException | None = error
        while cause:
            if isinstance(cause, asyncio.CancelledError):
                raise cause from None
            cause = cause.__context__

    # The active agent

    def activate(self, agent: ActiveAgent) -> None:
        """Let `agent` answer from now on, under its own guards and those of the agent that was called."""
        pipeline = self.plan.pipeline
        if agent.path:
            pipeline = pipeline.extended(agent.plan.pipeline.inputs, agent.plan.pipeline.outputs)
        if self._has_agent:  # A guard that checks at the end of the run has yet to see what its agent said.
            still_due = [guard for guard in self.pipeline.process_output_result if guard not in pipeline.outputs]
            pipeline = pipeline.extended((), still_due)
        if self.thread and self.thread.turn.compaction and not pipeline.writes_summary:
            pipeline = pipeline.extended([self.thread.turn.compaction], ())
        self.agent = agent
        self._has_agent = True
        self._active_plan = agent.plan
        self.pipeline = pipeline
        self.exits.guard_with(pipeline)
        self.cap_with(pipeline)

    def cap_with(self, pipeline: Pipeline) -> None:
        """From now on, the requests of this run and of all below it have to pass this pipeline's caps."""
        self.ledger.caps = [partial(guard_request, self, guard) for guard in pipeline.process_request]

    @property
    def agent_name(self) -> str:
        """The name of the agent that is answering."""
        return self._active_plan.agent_name

    @property
    def model_name(self) -> str | None:
        """The first model of the agent that is answering."""
        return name_of(self.agent.step.models[0]) if self._has_agent else None

    # What runtimes and processors may read

    @property
    def is_durable(self) -> bool:
        """Whether the run is replayed after a crash."""
        return self.runtime.is_durable

    @property
    def telemetry(self) -> TextSwitches | None:
        """The `telemetry` option of the agent that is answering."""
        return self._active_plan.telemetry

    @property
    def may_show_text(self) -> bool:
        """See `Exits.may_show_text`."""
        return self.exits.may_show_text

    @property
    def input(self) -> Sequence[Message]:
        """The run's new messages, and those that were sent to it later, after the input guards."""
        return [*self.transcript.input, *self.transcript.sent]

    @property
    def conversation(self) -> Sequence[Message]:
        """The conversation so far."""
        return self.transcript.conversation

    @property
    def summary(self) -> Summary | None:
        """See `Transcript.summary`."""
        return self.transcript.summary

    @summary.setter
    def summary(self, summary: Summary | None) -> None:
        self.transcript.summary = summary

    @property
    def charges(self) -> Sequence[Charge]:
        """The requests that the run has caused."""
        return self.ledger.charges

    @property
    def earlier_charges(self) -> Sequence[Charge]:
        """The charges of the paused runs that this run continues."""
        return self.ledger.earlier_charges

    @property
    def background_charges(self) -> Sequence[Charge]:
        """The charges of the background work that the run has started."""
        return self.ledger.background_charges

    @property
    def usage(self) -> Usage:
        """The sum of the charges."""
        return self.ledger.usage

    @property
    def warnings(self) -> Sequence[str]:
        """The run's warnings so far."""
        return self._warnings

    def state_of(self, processor: object) -> dict[str, Any]:
        """The processor's own dict for this run."""
        return self.processor_states.for_run(processor)

    def turn_state_of(self, processor: object) -> dict[str, Any]:
        """The processor's own dict for this turn."""
        return self.processor_states.for_turn(processor, [*self.pipeline.inputs, *self.pipeline.outputs])

    # What runtimes and processors may do

    def charge(self, model: str, usage: Usage, price: Price | None = None) -> Charge:
        """Count a request: at `price`, or else at the nearest price that an agent gives for its model."""
        charge = Charge(model, usage, price or self.price_of(model))
        self.ledger.add(charge)
        return charge

    def take_over(self, admission: Admission) -> None:
        """Take the charges and the warnings of input guards that ran before this run, or in another process."""
        for charge in admission.charges:
            self.charge(charge.model, charge.usage, charge.price)
        for warning in admission.warnings:
            self.warn(warning, logged=False)

    def price_of(self, model: str) -> Price | None:
        """The price that the active agent gives, or else the agent that was called, or else a run above."""
        for plan in (self._active_plan, self.plan):
            if plan.prices and (price := plan.prices.get(model)):
                return price
        return self.parent.price_of(model) if self.parent else None

    def warn(self, text: str, *, logged: bool = True) -> None:
        """Put a warning on the result, once."""
        if text in self._warnings:
            return
        self._warnings.append(text)
        if logged:
            log.warning("%s", text)

    async def run_helper(self, messages: Sequence[Message], options: Mapping[str, Any]) -> Result[Any]:
        """Make a plain model call on this run's behalf, by default with the active agent's models."""
        check_options("context.generate", options.keys() - {"model"})
        defaults = replace(_HELPER, model=tuple(self.agent.step.models), request_context=self.request_context)
        request = NewRun(merge(defaults, options), messages)
        origin = Origin(parent=self, inside=self, ledger=self.ledger, is_helper=True)
        helper = Run(request, self.runtime.for_child(), origin, self._execute)
        helper.begin(sink=None)
        result = await self._execute(helper)
        if helper.ledger.refusal:  # A guard must not take the missing answer for a verdict.
            raise Trip(helper.ledger.refusal)
        return result

    def background_origin(self) -> Origin:
        """The origin of work that this run starts and does not wait for."""
        return Origin(inside=self, ledger=Ledger(self.ledger, is_background=True))

    def detached(self) -> Run:
        """A stand-in for this run that may outlive it. It has its own usage, warnings and abort signal."""
        plan = replace(self.plan, abort_signal=None, request_context=self.request_context)
        stand_in = Run(NewRun(plan, ()), self.runtime.for_child(), self.background_origin(), self._execute)
        stand_in.activate(self.agent)
        stand_in.ledger.caps = ()  # This run's caps are above the stand-in already.
        return stand_in

    def result(self, finish_reason: FinishReason, tripwire: Tripwire | None = None) -> Result[Any]:
        """The run as it stands."""
        transcript = self.exits.release()
        pauses = transcript.pauses if finish_reason == "tool-calls" else []
        state = None
        if pauses and not self.thread:
            state = dump_state([*transcript.system, *transcript.opening, *transcript.messages], pauses)
        return Result(
            text=transcript.steps[-1].text if transcript.steps and not tripwire else "",
            object=self.object.value,
            finish_reason=finish_reason,
            steps=transcript.steps,
            messages=transcript.messages,
            pending_tool_calls=[call for pause in pauses for call in pause.pending],
            usage=self.ledger.usage,
            warnings=self._warnings,
            tripwire=tripwire,
            used_fallback_value=self.object.is_fallback,
            run_id=self.run_id,
            state=state,
            agent_name=self.agent_name,
            charges=list(self.ledger.charges),
        )


def _current_task() -> asyncio.Task[Any]:
    task = asyncio.current_task()
    assert task
    return task
