"""A step's tool calls: started in order, run together, and reported in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from legato._tasks import for_each
from legato.errors import ToolError
from legato.loop.contracts.events import ApprovalRequest
from legato.loop.contracts.operations import CallOutcome
from legato.loop.contracts.pause import Pause
from legato.loop.contracts.processor import Trip
from legato.loop.state import Run
from legato.loop.steps.call import RunningCall
from legato.messages import ToolCall, ToolResult
from legato.tools import Tool


async def answer_calls(
    run: Run, calls: Sequence[ToolCall], tools: Mapping[str, Tool], resumed: Mapping[str, Pause] | None = None
) -> None:
    """Make the calls, and record them. Whatever interrupts this, every call ends with one result or one pause."""
    pauses = resumed or {}
    running = [RunningCall(run, call, tools, pauses.get(call.tool_call_id)) for call in calls]
    if run.agent.handoffs:
        _refuse_later_handoffs(run, running)
    reported = 0

    def report_finished() -> None:
        nonlocal reported
        while reported < len(running) and running[reported].is_finished:
            report(run, running[reported].outcome)
            reported += 1

    async def answer(call: RunningCall) -> None:
        run.signal.raise_if_aborted()
        outcome = await call.perform()
        if outcome.background_id:
            _start_in_background(run, ToolCall(outcome.background_id, call.call.tool_name, call.call.args), tools)
        report_finished()
        raise_if_final(run, outcome)

    try:
        await for_each(running, answer, min(len(running), run.plan.tool_concurrency))
    except BaseException:
        for call in running:
            call.give_up()
        raise
    finally:
        report_finished()
        record_outcomes(run, [call.outcome for call in running])


def raise_if_final(run: Run, outcome: CallOutcome) -> None:
    """End the run, if this outcome does that."""
    if outcome.tripwire:
        raise Trip(outcome.tripwire)
    if outcome.fatal and outcome.result:
        raise _fatal_error(run.exits.shown_failure(outcome.result))


def record_outcomes(run: Run, outcomes: Sequence[CallOutcome]) -> None:
    """Put the results and the pauses into the transcript."""
    run.transcript.add_results([outcome.result for outcome in outcomes if outcome.result])
    run.transcript.add_pauses([outcome.pause for outcome in outcomes if outcome.pause])


def _start_in_background(run: Run, call: ToolCall, tools: Mapping[str, Tool]) -> None:
    running = RunningCall(run, call, tools, resumed=None)
    running.is_background = True
    run.transcript.reserve_call_id(call.tool_call_id)
    run.children.start(running)


def _refuse_later_handoffs(run: Run, running: Sequence[RunningCall]) -> None:
    handoffs = [each for each in running if each.call.tool_name in run.agent.handoffs]
    for later in handoffs[1:]:
        later.refusal = f"Not run: only one handoff is possible at a time, and {handoffs[0].call.tool_name} came first."


def report(run: Run, outcome: CallOutcome) -> None:
    """Show a result, or what a pause asks for."""
    if outcome.result:
        run.exits.emit(outcome.result)
    elif outcome.pause and outcome.pause.needs_approval:
        for pending in outcome.pause.pending:
            run.exits.emit(ApprovalRequest(pending))


def _fatal_error(result: ToolResult) -> ToolError:
    """The exception with which a failed call ends the run. It always names the tool."""
    name = result.tool_name
    cause = result.error
    if cause is None:
        return ToolError(result.text, tool_name=name)
    if isinstance(cause, ToolError):
        cause.tool_name = cause.tool_name or name
        if name not in str(cause):
            cause.args = (f"The tool {name!r} failed: {cause}",)
        return cause
    error = ToolError(f"The tool {name!r} raised {type(cause).__name__}: {cause}", tool_name=name)
    error.__cause__ = cause
    return error
