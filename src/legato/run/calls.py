"""A step's tool calls: started in order, run together, and reported in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from legato._tasks import for_each
from legato.errors import ToolError
from legato.messages import ToolCall, ToolResult
from legato.run.call import Call, Outcome
from legato.run.contracts.events import ApprovalRequest
from legato.run.contracts.pause import Pause
from legato.run.contracts.processor import Trip
from legato.run.contracts.runtime import Operation
from legato.run.state import Run


async def answer_calls(
    run: Run,
    calls: Sequence[ToolCall],
    results: list[ToolResult],
    *,
    offered: bool = True,
    resumed: Mapping[str, Pause] | None = None,
) -> None:
    """Fill `results`, and record them. Whatever interrupts this, every call ends with one result or one pause."""
    tools = run.tools if offered else {}
    running = [Call(run, call, tools, resumed.get(call.tool_call_id) if resumed else None) for call in calls]
    reported = 0

    async def answer(call: Call) -> None:
        nonlocal reported
        run.signal.raise_if_aborted()
        outcome = call.outcome = await run.perform(Operation("tool", call.name, Outcome, call), call.answer)
        call.finished = True
        while reported < len(running) and running[reported].finished:
            _report(run, running[reported].outcome)
            reported += 1
        if outcome.tripwire:
            raise Trip(outcome.tripwire)
        if outcome.fatal and outcome.result:
            # An error's own text cannot be shown before the guard that holds the run has seen it.
            raise _fatal_error(outcome.result if run.checked else call.error_result(f"The tool {call.name!r} failed."))

    try:
        await for_each(running, answer, min(len(running), run.plan.tool_concurrency))
    except BaseException:
        for call in running:
            call.give_up()
        raise
    finally:
        for call in running[reported:]:
            _report(run, call.outcome)
        results += [call.outcome.result for call in running if call.outcome.result]
        run.pauses += [call.outcome.pause for call in running if call.outcome.pause]
        if results:
            run.add(run.new_message("tool", results))


def _report(run: Run, outcome: Outcome) -> None:
    if outcome.result:
        run.emit(outcome.result)
    elif outcome.pause and outcome.pause.needs_approval:
        for pending in outcome.pause.pending:
            run.emit(ApprovalRequest(pending))


def _fatal_error(result: ToolResult) -> ToolError:
    cause = result.error
    if isinstance(cause, ToolError):
        cause.tool_name = cause.tool_name or result.tool_name
        if result.tool_name not in str(cause):
            cause.args = (f"The tool {result.tool_name!r} failed: {cause}",)
        return cause
    said = f"The tool {result.tool_name!r} raised {type(cause).__name__}: {cause}" if cause else result.text
    error = ToolError(said, tool_name=result.tool_name)
    error.__cause__ = cause
    return error
