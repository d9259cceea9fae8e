"""What a workflow's run is started inside of, and what its steps pass on to the agents that they start."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from legato.agent.runner import enclosure
from legato.loop.contracts.runtime import Runtime, current_runtime
from legato.loop.steps.call import RunningCall, current_call
from legato.models.prices import Charge
from legato.observing.observer import with_run_log
from legato.observing.spans import with_telemetry
from legato.workflows.graph.nodes import Graph


class Surroundings(NamedTuple):
    """How a run is tied to the program, the tool call or the step that starts it."""

    runtime: Runtime
    """For the run's own operations, and for its agent steps."""
    runtime_in_functions: Runtime
    """For the agents that a function step starts by itself. It never checkpoints."""
    pay: Callable[[Charge], None] | None
    may_show_text: bool


def surroundings_here(graph: Graph, runtime: Runtime | None, caller: RunningCall | None) -> Surroundings:
    """`caller` is the call that runs the workflow as an agent's tool."""
    call = caller or current_call.get()
    plain = current_runtime()
    pay: Callable[[Charge], None] | None = None
    may_show_text = True
    if call and not call.is_finished:
        pay = call.pay
        may_show_text = call.run.exits.may_show_child_text
    elif step := enclosure.get():
        pay = step.pay
        plain = step.runtime

    runtime = runtime or plain
    if graph.telemetry:
        runtime = with_telemetry(runtime, graph.telemetry)
        if may_show_text:  # Such an agent does not know of the guards above, so its spans would hold its text.
            plain = with_telemetry(plain, graph.telemetry)
    runtime = with_run_log(runtime, *graph.run_logs, is_paid_for=pay is not None, may_show_text=may_show_text)
    return Surroundings(runtime, plain, pay, may_show_text)
