"""`process_output_result`: until it has seen the run's messages, they do not leave."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from legato._tasks import maybe_await
from legato.messages import Message, Part, ToolCall, ToolResult
from legato.models import ReasoningDelta, TextDelta
from legato.run.contracts.events import ApprovalRequest, Event, StepFinish, StepStart
from legato.run.contracts.processor import Trip
from legato.run.contracts.result import Tripwire
from legato.run.contracts.runtime import Operation
from legato.run.pipeline import as_same_messages
from legato.run.saving import close_pauses
from legato.run.state import Run

WITHHELD = "The tool ran, but its result is withheld."


async def check_and_release(run: Run) -> None:
    """Pass the messages through the processors, and then give the caller what was held back."""
    work = partial(run.plan.pipeline.apply, run, "process_output_result", run.messages, as_same_messages)
    checked = await run.perform(Operation("output", "result", list[Message]), work)
    removed = _call_ids(run.messages) - _call_ids(checked)
    if any(pause.call.tool_call_id in removed for pause in run.pauses):  # it must be neither shown nor resumed
        raise Trip(Tripwire("an output processor removed a call that was waiting", "output_processors"))
    _rewrite(run, checked)
    run.checked = True
    if not run.holding:
        return
    run.holding = False
    for result in run.messages[0].tool_results if run.messages else ():  # of calls that this run resumed
        run.emit(result)
    for step in run.steps:
        run.emit(StepStart(step.number))
        for delta in (ReasoningDelta(step.reasoning), TextDelta(step.text)):
            if delta.text:
                run.emit(delta)
        waiting = [call for pause in run.pauses for call in pause.pending if step is run.steps[-1]]
        events: list[Event] = [*step.tool_calls, *step.tool_results]
        for event in events + [ApprovalRequest(call) for call in waiting if call.needs_approval]:
            run.emit(event)
        run.emit(StepFinish(step))
        if run.plan.on_step_finish:
            await maybe_await(run.plan.on_step_finish(step))


def withhold_unchecked(run: Run) -> None:
    """For a run that ends early: of messages that were never checked, keep only which tools ran."""
    close_pauses(run)
    if not run.checked:
        _rewrite(run, [message.with_parts(filter(None, map(_emptied, message.parts))) for message in run.messages])
        run.checked = True


def _call_ids(messages: list[Message]) -> set[str]:
    return {call.tool_call_id for message in messages for call in message.tool_calls}


def _emptied(part: Part) -> Part | None:
    if type(part) is ToolCall:
        return ToolCall(part.tool_call_id, part.tool_name, {})
    if type(part) is ToolResult:
        said = "The call did not succeed; the details are withheld." if part.is_error else WITHHELD
        return ToolResult(part.tool_call_id, part.tool_name, said, part.is_error)
    return None


def _rewrite(run: Run, messages: list[Message]) -> None:
    changed = messages != run.messages
    by_id = {message.id: message for message in messages}
    calls = {call.tool_call_id: call for message in messages for call in message.tool_calls}
    # An exception's text, and a request's body, would still show what was removed.
    results = {r.tool_call_id: replace(r, error=None) if changed else r for m in messages for r in m.tool_results}
    run.messages = [
        message.with_parts(results[part.tool_call_id] if type(part) is ToolResult else part for part in message.parts)
        for message in messages
    ]
    run.steps = [
        replace(
            step,
            message=by_id.get(step.message.id, step.message) if step.message.parts else step.message,
            tool_results=[results[r.tool_call_id] for r in step.tool_results if r.tool_call_id in results],
            request=None if changed else step.request,
        )
        for step in run.steps
    ]
    run.pauses = [replace(pause, call=calls.get(pause.call.tool_call_id, pause.call)) for pause in run.pauses]
