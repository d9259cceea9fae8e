"""What a run did on the way to its answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from legato.loop.contracts.result import Result
from legato.messages import ToolCall, ToolResult


@dataclass(frozen=True)
class Trajectory:
    """The calls, steps and cost of a run.

    In an evaluation it covers every turn, and every agent that the run caused. Elsewhere it has the calls and the
    steps of the run's own agent, and the calls that wait inside its sub-agents.
    """

    tool_calls: Sequence[ToolCall] = field(default_factory=list)
    """In the order in which they were made. A call counts even if it waits, was denied or failed."""
    tool_results: Sequence[ToolResult] = field(default_factory=list)
    steps: int = 0
    """How many replies the agents' models gave."""
    cost: Decimal | None = None
    """In US dollars, or None if it is unknown."""


def calls_of(result: Result[Any]) -> list[ToolCall]:
    """A result's calls, and then those that wait inside its sub-agents and workflows."""
    calls = result.tool_calls
    own = {(call.tool_call_id, call.tool_name) for call in calls}
    inner = [call for call in result.pending_tool_calls if (call.tool_call_id, call.tool_name) not in own]
    return [*calls, *(ToolCall(call.tool_call_id, call.tool_name, call.args) for call in inner)]


def trajectory_of(output: object) -> Trajectory:
    """As much of the trajectory as a run's output tells."""
    if not isinstance(output, Result):
        return Trajectory()
    return Trajectory(calls_of(output), output.tool_results, len(output.steps), output.cost)
