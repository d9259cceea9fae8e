"""`Runner`: the one way to start a run. `Agent`, the server, durable runs and the command line all use it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from legato.agent.scoring import SampledScorer, score_later
from legato.run.config.merge import plan_call
from legato.run.config.plan import Plan
from legato.run.config.request import RunRequest
from legato.run.contracts.result import Result
from legato.run.contracts.runtime import Runtime, current_runtime
from legato.run.execution import Execution
from legato.run.state import Origin
from legato.run.steps.call import RunningCall, current_call
from legato.telemetry import with_telemetry

_FROM_THE_PROGRAM = Origin()


@dataclass(frozen=True)
class Runner:
    """An agent's own plan, and what watches its runs from outside the loop.

    Starting a run takes three steps: `plan_call` merges the call's options, `NewRun` or `resumed_run` makes the
    request, and `prepare` gives the `Execution`, which can be awaited or streamed.
    """

    plan: Plan
    scorers: Sequence[SampledScorer] = ()

    def plan_call(self, method: str, options: Mapping[str, Any]) -> Plan:
        """The plan for a call with `generate`'s options. `method` is the name to give in errors."""
        return plan_call(self.plan, method, options)

    def prepare(
        self, request: RunRequest, *, runtime: Runtime | None = None, caller: RunningCall | None = None
    ) -> Execution:
        """The execution of a request. `caller` makes the run a sub-agent of the run that makes that tool call."""
        if caller:
            origin = Origin(parent=caller.run, pay=caller.pay)
            runtime = runtime or caller.run.runtime.for_child(caller.call.tool_call_id)
        else:
            origin = _origin_here()
            runtime = runtime or current_runtime()
        if request.plan.telemetry:
            runtime = with_telemetry(runtime, request.plan.telemetry)
        return Execution(request, runtime, origin, self._score if self.scorers else None)

    def _score(self, execution: Execution, result: Result[Any]) -> None:
        token = current_call.set(None)  # A judge's requests are not those of a tool that this run may be inside.
        try:
            score_later(self.scorers, execution.question, result, execution.request_context)
        finally:
            current_call.reset(token)


def _origin_here() -> Origin:
    """An agent that a plain tool runs is on its own, except that its requests count towards the tool's run."""
    call = current_call.get()
    if call is None or call.is_finished:
        return _FROM_THE_PROGRAM
    return Origin(pay=call.pay)
