"""Calling processors: one function for each stage of a run. A guard that fails trips the run."""

from __future__ import annotations

import copy
import traceback
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from msgspec.structs import replace

from legato._json import json_or_text
from legato._tasks import for_each, log, maybe_await
from legato.errors import AbortError, ConfigError, ModelError, ThreadAccessError, ToolError
from legato.loop.config.pipeline import Pipeline, has_method, only_judges
from legato.loop.contracts.caps import PlannedRequest
from legato.loop.contracts.operations import GuardOperation
from legato.loop.contracts.processor import ProcessorContext, ProcessorHost, Trip, id_of
from legato.loop.contracts.result import Tripwire
from legato.loop.guards.returns import as_message, as_messages, as_result, as_same_messages, as_text
from legato.messages import Message, Text, ToolCall, ToolResult

T = TypeVar("T")
NOTHING_LEFT = Tripwire("the input processors left no message to answer", "input_processors")


async def guard_input(run: ProcessorHost, guards: Sequence[object], messages: list[Message]) -> list[Message]:
    """`process_input`: once, on the new messages. Neighbours in the list that only judge are asked together."""
    for are_judges, neighbours in groupby(guards, only_judges):
        group = list(neighbours)
        if are_judges:
            await for_each(group, partial(_judge_input, run, messages), len(group))
        else:
            messages = await _apply(run, group, "process_input", messages, as_messages)
    return messages


async def _judge_input(run: ProcessorHost, messages: list[Message], guard: object) -> None:
    if await _call_guard(run, guard, "process_input", messages, as_messages) != messages:
        raise ConfigError(f"{id_of(guard)} has only_judges, but changed the messages. Set only_judges = False.")


async def guard_prompt(run: ProcessorHost, pipeline: Pipeline, messages: list[Message]) -> list[Message]:
    """`process_input_step`: on the whole prompt, before each request."""
    return await _apply(run, pipeline.process_input_step, "process_input_step", messages, as_messages)


async def guard_request(run: ProcessorHost, guard: object, request: PlannedRequest) -> None:
    """`process_request`: one guard, before each request of `run` or of anything below it. `run` may have ended."""
    await _call(run, guard, "process_request", request, ProcessorContext(run, guard), lambda _, given: given)


def guard_chunk(run: ProcessorHost, guard: object, text: str, context: ProcessorContext) -> Awaitable[str]:
    """`process_output_stream`: one guard on one piece of text. Only a stretch's last call is an operation."""
    if context.final:
        return _call_as_operation(run, guard, "process_output_stream", text, context, as_text)
    return _call(run, guard, "process_output_stream", text, context, as_text)


async def guard_reply(run: ProcessorHost, pipeline: Pipeline, message: Message) -> Message:
    """`process_output_step`: on each reply.

    When a guard asks for a retry, the model will be shown its reply. The later guards therefore still check the
    reply, and it is not shown if one of them objects to it too.
    """
    retry = None
    for guard in pipeline.process_output_step:
        try:
            if not _would_pass(run, guard, message, passed_by=None):
                message = await _call_guard(run, guard, "process_output_step", message, as_message)
        except Trip as trip:
            if retry:
                raise retry from None
            if not trip.retry:
                raise
            retry = trip
    if retry:
        retry.rejected = message
        raise retry
    return message


async def guard_result(run: ProcessorHost, pipeline: Pipeline, messages: list[Message]) -> list[Message]:
    """`process_output_result`: once, on the run's messages."""
    guards = pipeline.process_output_result
    guarded = await _apply(run, guards, "process_output_result", messages, as_same_messages)
    if all(has_method(guard, "process_tool_result") for guard in guards):
        return guarded
    return [_without_unseen_exceptions(message) for message in guarded]


def _without_unseen_exceptions(message: Message) -> Message:
    """Only a `ToolError` stays. Its text is the result's output, which the guards have seen."""
    parts = []
    for part in message.parts:
        if type(part) is ToolResult and not isinstance(part.error, ToolError):
            part = replace(part, error=None)
        parts.append(part)
    return message.with_parts(parts)


async def guard_tool_result(run: ProcessorHost, pipeline: Pipeline, result: ToolResult) -> ToolResult:
    """`process_tool_result`: on each tool result, and on the text of the exception that the result carries."""
    guards = pipeline.process_tool_result
    guarded = await _apply_to_result(run, guards, replace(result, error=None))
    error = result.error
    if isinstance(error, ToolError):
        if guarded.output != result.output:
            error = ToolError(guarded.text, fatal=error.fatal)
    elif error:  # The model never reads this text, but the log and the result show it.
        report = "".join(traceback.format_exception(error))
        as_output = ToolResult(result.tool_call_id, result.tool_name, report, True)
        guarded_report = (await _apply_to_result(run, guards, as_output)).text
        if guarded_report != report:
            error = RuntimeError(guarded_report)
    return replace(guarded, error=error)


async def guard_progress(run: ProcessorHost, pipeline: Pipeline, call: ToolCall, data: Any) -> Any:
    """A tool's progress, after the guards. An output guard that does not take tool results gets it as text."""
    as_output = ToolResult(call.tool_call_id, call.tool_name, data)
    guarded = await _apply_to_result(run, pipeline.process_tool_result, as_output)
    text = guarded.text
    for guard in pipeline.outputs:
        if not has_method(guard, "process_tool_result"):
            text = await _guard_text(run, guard, text)
    if text == guarded.text:
        return guarded.output
    return text if isinstance(guarded.output, str) else json_or_text(text)


async def guard_report(run: ProcessorHost, pipeline: Pipeline, call: ToolCall, report: str) -> str | None:
    """What a paused call has done, after the guards, or None if they leave nothing of it.

    A later run may store the report as the call's result, so it has to pass this run's last check too.
    """
    result = ToolResult(call.tool_call_id, call.tool_name, await guard_progress(run, pipeline, call, report))
    [checked] = await guard_result(run, pipeline, [Message("tool", (result,))])
    return "\n".join(each.text for each in checked.tool_results) or None


async def passes_unchanged(run: ProcessorHost, pipeline: Pipeline, calls: Sequence[ToolCall]) -> bool:
    """Whether the output guards leave these calls as they are. An approval covers exactly the arguments shown."""
    message = Message("assistant", tuple(calls))
    checked = await _apply(run, pipeline.process_output_step, "process_output_step", message, as_message)
    return await guard_result(run, pipeline, [checked]) == [message]


async def wants_retry(run: ProcessorHost, pipeline: Pipeline, error: ModelError, retry_count: int) -> bool:
    """`process_api_error`: ask the error processors in turn, until one of them asks for a retry."""
    for processor in pipeline.process_api_error:
        answer = await maybe_await(processor.process_api_error(error, ProcessorContext(run, processor, retry_count)))
        if answer.get("retry") if isinstance(answer, Mapping) else answer:
            return True
    return False


async def _guard_text(run: ProcessorHost, guard: object, text: str) -> str:
    if has_method(guard, "process_output_stream"):
        context = ProcessorContext(run, guard)
        context.final = True
        text = await guard_chunk(run, guard, text, context)
    if has_method(guard, "process_output_step"):
        message = Message("assistant", (Text(text),))
        text = (await _call_guard(run, guard, "process_output_step", message, as_message)).text
    return text


async def _apply_to_result(run: ProcessorHost, guards: Sequence[object], result: ToolResult) -> ToolResult:
    passed_by = None
    for guard in guards:
        if _would_pass(run, guard, result, passed_by):
            continue
        # A guard may edit `output` in place. It gets a copy where the change has to be noticed.
        given = result if result.model_output is None else replace(result, output=copy.deepcopy(result.output))
        guarded = await _call_guard(run, guard, "process_tool_result", given, as_result)
        passed_by = guard if guarded is given else None
        if _has_stale_model_output(guard, guarded, result):
            guarded = replace(guarded, model_output=None)
        result = guarded
    return result


def _has_stale_model_output(guard: object, new: ToolResult, old: ToolResult) -> bool:
    """A guard that changes only `output` does not mean the old short form to reach the model.

    A guard that has checked both forms says so with `checks_model_output`. Otherwise the model gets the long form.
    """
    is_untouched = old.model_output is not None and new.model_output is old.model_output
    return is_untouched and new.output != old.output and not getattr(guard, "checks_model_output", False)


async def _apply(run: ProcessorHost, guards: Sequence[object], method: str, value: T, read: Callable[[Any, T], T]) -> T:
    for guard in guards:
        value = await _call_guard(run, guard, method, value, read)
    return value


def _would_pass(run: ProcessorHost, guard: object, value: Message | ToolResult, passed_by: object) -> bool:
    """Whether the guard says that it need not be called. `passed_by` is a guard that has just given `value` back."""
    # The class is asked, because a wrapper that forwards unknown attributes would get the wrapped guard's answer.
    would_pass = getattr(type(guard), "would_pass", None)
    if would_pass is None:
        return False
    try:
        return would_pass(guard, value, passed_by) is True
    except Exception as error:
        raise _unavailable(run, guard, "would_pass", error) from None


def _call_guard(run: ProcessorHost, guard: object, method: str, value: T, read: Callable[[Any, T], T]) -> Awaitable[T]:
    return _call_as_operation(run, guard, method, value, ProcessorContext(run, guard), read)


def _call_as_operation(
    run: ProcessorHost, guard: object, method: str, value: T, context: ProcessorContext, read: Callable[[Any, T], T]
) -> Awaitable[T]:
    operation = GuardOperation(id_of(guard), method)
    return run.runtime.perform(run, operation, lambda: _call(run, guard, method, value, context, read))


async def _call(
    run: ProcessorHost, guard: object, method: str, value: T, context: ProcessorContext, read: Callable[[Any, T], T]
) -> T:
    """Call one method of one guard. `read` checks what the method returns, and None means no change."""
    given = list(value) if isinstance(value, list) else value  # The guard may edit its list in place.
    try:
        returned = getattr(guard, method)(given, context)
        # Asking whether a value is awaitable is slow, and every delta comes here.
        if returned is not None and type(returned) is not type(value):
            returned = await maybe_await(returned)
        return read(given if returned is None else returned, value)
    except (Trip, AbortError, ConfigError, ThreadAccessError):
        raise
    except Exception as error:
        raise _unavailable(run, guard, method, error) from None


def _unavailable(run: ProcessorHost, guard: object, method: str, error: Exception) -> Trip:
    """Log that a guard's method raised, and give the trip for that."""
    run.raise_if_cancelled(error)
    cause = type(error).__name__
    # Only the frames are logged: the error's own text may quote what the guard was there to remove.
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s.%s raised %s:\n%s", id_of(guard), method, cause, frames)
    return Trip(Tripwire(f"guard unavailable: {method} raised {cause}", id_of(guard)))
