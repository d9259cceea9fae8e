"""What a workflow's run is started inside of, and what its steps pass on to the agents that they start."""

from __future__ import annotations

from typing import NamedTuple

from legato.agent.runner import enclosing_call, enclosure, origin_in_a_run
from legato.loop.contracts.runtime import Runtime, current_runtime
from legato.loop.state import Origin
from legato.loop.steps.call import RunningCall
from legato.observing.observer import Observer
from legato.observing.place import current_place
from legato.workflows.graph.nodes import Graph


class Surroundings(NamedTuple):
    """How a run is tied to the program, the tool call or the step that starts it."""

    runtime: Runtime
    """For the run's own operations, and for its agent steps."""
    runtime_in_functions: Runtime
    """For the agents that a function step starts by itself. It never checkpoints."""
    origin: Origin
    may_show_text: bool


def surroundings_here(
    graph: Graph, runtime: Runtime | None, caller: RunningCall | None, resource: str | None, tenant: str | None
) -> Surroundings:
    """`caller` is the call that runs the workflow as an agent's tool."""
    call = caller or enclosing_call(resource, tenant)
    plain = current_runtime()
    origin = Origin()
    may_show_text = True
    if call:
        origin = call.origin()
        may_show_text = call.run.exits.may_show_child_text
    elif step := enclosure.get():
        origin = step.origin
        plain = step.runtime
    origin = origin_in_a_run() or origin

    runtime = runtime or plain
    if graph.telemetry or any(graph.run_logs) or current_place.get() or not may_show_text:
        is_paid_for = origin.ledger is not None
        runtime = Observer(
            runtime, graph.telemetry, graph.run_logs, is_paid_for=is_paid_for, may_show_text=may_show_text
        )
    return Surroundings(runtime, plain, origin, may_show_text)
