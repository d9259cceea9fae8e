"""`Runner`: the one way to start a run. `Agent`, the server, durable runs and the command line all use it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from legato.agent.scoring import SampledScorer, score_later
from legato.loop.config.merge import plan_call
from legato.loop.config.plan import Plan
from legato.loop.config.request import RunRequest
from legato.loop.contracts.memory import ThreadMemory
from legato.loop.contracts.result import Result
from legato.loop.contracts.runtime import Runtime, current_runtime
from legato.loop.execution import Execution
from legato.loop.parts.host import RunHost
from legato.loop.state import Origin, current_run
from legato.loop.steps.call import RunningCall, current_call
from legato.observing.place import current_place

if TYPE_CHECKING:
    from legato.observing.observer import Observer
    from legato.runlog import RunLog

_FROM_THE_PROGRAM = Origin()


class Enclosure(Struct, frozen=True):
    """A workflow's step, or a scorer. An agent that is run there has this origin, and is observed by this runtime."""

    origin: Origin
    runtime: Runtime


enclosure: ContextVar[Enclosure | None] = ContextVar("legato_enclosure", default=None)
memory_stand_ins: ContextVar[Callable[[ThreadMemory], ThreadMemory] | None] = ContextVar("legato_memory", default=None)
"""In an evaluation: gives the memory to use in place of an agent's own."""


def enclosing_call(resource: str | None, tenant: str | None) -> RunningCall | None:
    """The tool call that a run belongs to, if the run starts here and names this owner.

    A task that a tool has started still belongs to the call when the call is over. But such a task may be a worker
    that goes on to serve others, so a run that it starts for another owner is on its own.
    """
    call = current_call.get()
    if call is None or not call.is_finished:
        return call
    has_same_owner = resource in (None, call.run.resource) and tenant in (None, call.run.tenant)
    return call if has_same_owner else None


def origin_in_a_run() -> Origin | None:
    """The origin of a run that another run's guard, hook or callback starts here. None anywhere else."""
    run, call = current_run.get(), current_call.get()
    if run is None or run.has_ended or (call and call.run is run):
        return None
    return Origin(inside=run, ledger=run.ledger)


class Runner(Struct, frozen=True):
    """An agent's own plan, and what watches its runs from outside the loop.

    Starting a run takes three steps: `plan_call` merges the call's options, `NewRun` or `resumed_run` makes the
    request, and `prepare` gives the `Execution`, which can be awaited or streamed.
    """

    plan: Plan
    scorers: Sequence[SampledScorer] = ()
    run_log: RunLog | None = None
    server_log: RunLog | None = None
    """The log of the server that hosts the agent. A run is written to both logs."""

    def plan_call(self, method: str, options: Mapping[str, Any]) -> Plan:
        """The plan for a call with `generate`'s options. `method` is the name to give in errors."""
        return plan_call(self.plan, method, options)

    def prepare(
        self,
        request: RunRequest,
        *,
        runtime: Runtime | None = None,
        caller: RunningCall | None = None,
        origin: Origin | None = None,
        host: RunHost | None = None,
    ) -> Execution:
        """The execution of a request. `caller` makes the run a sub-agent of the run that makes that tool call.

        `origin` is for a sub-agent that is not directly below that call, such as a workflow's step.
        """
        plan = request.plan
        may_show_text = True
        if caller:
            origin = replace(origin or caller.origin(), parent=caller.run)
            runtime = runtime or caller.run.runtime.for_child(caller.call.tool_call_id)
        elif call := enclosing_call(plan.thread.resource if plan.thread else plan.resource, plan.tenant):
            # An agent that a plain tool runs has its own guards and signal, but the owner and caps of the tool's run.
            origin = origin_in_a_run() or call.origin()
            may_show_text = call.run.exits.may_show_child_text
        elif step := enclosure.get():
            origin = origin_in_a_run() or step.origin
            runtime = runtime or step.runtime
        else:
            origin = origin_in_a_run() or _FROM_THE_PROGRAM

        if host:
            origin = replace(origin, host=host)
        runtime = runtime or current_runtime()
        if plan.thread and plan.memory is not None and (stand_in_for := memory_stand_ins.get()):
            request = replace(request, plan=replace(plan, memory=stand_in_for(plan.memory)))
        observer = None
        if plan.telemetry or self.run_log or self.server_log or current_place.get() or not may_show_text:
            from legato.observing.observer import Observer

            runtime = observer = Observer(
                runtime,
                plan.telemetry,
                (self.run_log, self.server_log),
                is_paid_for=origin.ledger is not None,
                may_show_text=may_show_text,
            )
        return Execution(request, runtime, origin, partial(self._score, observer) if self.scorers else None)

    def _score(self, observer: Observer | None, execution: Execution, result: Result[Any]) -> None:
        # A judge is this run's background work, and no part of the tool or the step that this run may be inside.
        context = copy_context()
        context.run(enclosure.set, Enclosure(execution.background_origin(), current_runtime()))
        for variable in (current_call, current_place):
            context.run(variable.set, None)
        context.run(score_later, self.scorers, execution.question, result, execution.request_context, observer)
