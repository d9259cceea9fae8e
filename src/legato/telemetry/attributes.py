"""The attributes of spans, as OpenTelemetry's conventions for generative AI name them. None means "leave it out"."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from legato._json import dumps_for_wire
from legato.messages import Message, Part, Reasoning, Text, ToolCall, ToolResult
from legato.models import Usage
from legato.models.providers import PROVIDERS
from legato.run.contracts.operations import CallOutcome, ModelOperation, Reply, WorkflowOperation, WorkflowStepOperation
from legato.run.contracts.result import Result
from legato.run.contracts.runtime import RunView

Attributes = dict[str, Any]
_FINISH_REASONS = {"tool-calls": "tool_call", "content-filter": "content_filter"}
_SETTING_NAMES = {"max_output_tokens": "max_tokens"}


class Recording(NamedTuple):
    """Which text a span may hold. A tool's arguments and results are both inputs and outputs."""

    inputs: bool
    outputs: bool


def of_request(operation: ModelOperation) -> Attributes:
    """What is known of an attempt before it is sent."""
    request = operation.request
    return {
        **_of_model(operation.name),
        "gen_ai.request.stream": request.stream or None,
        "gen_ai.output.type": "json" if request.output else "text",
    }


def of_attempt(operation: ModelOperation) -> Attributes:
    """What is known of an attempt once it has ended, even by failing."""
    request = operation.request
    report = request.report
    attributes = {
        "gen_ai.response.id": report.response_id,
        "gen_ai.response.model": report.response_model,
        "server.address": report.server_address,
    }
    for name, value in request.settings.items():
        if name not in report.unsent_settings:
            attributes[f"gen_ai.request.{_SETTING_NAMES.get(name, name)}"] = value
    if operation.charge and operation.charge.usage.total_tokens:
        attributes |= _of_usage(operation.charge.usage)
    return attributes


def of_reply(run: RunView, operation: ModelOperation, reply: Reply, recording: Recording) -> Attributes:
    """What an attempt that succeeded adds."""
    finish_reason = "tool-calls" if reply.message.tool_calls else reply.finish_reason
    attributes = _of_exchange(run, operation.prompt, [reply.message], finish_reason, recording)
    if not reply.usage.total_tokens:  # Any other count is in `of_attempt`.
        attributes |= _of_usage(reply.usage)
    return attributes


def of_result(run: RunView, result: Result[Any], recording: Recording) -> Attributes:
    """What a run that did not raise adds."""
    replies = [message for message in result.messages if message.role == "assistant"]
    attributes = _of_usage(result.usage) | _of_exchange(run, run.input, replies[-1:], result.finish_reason, recording)
    if result.tripwire:
        attributes["legato.tripwire.processor"] = result.tripwire.processor_id
    if run.model_name:
        attributes |= _of_model(run.model_name)
    return attributes


def of_workflow(operation: WorkflowOperation | WorkflowStepOperation, recording: Recording) -> Attributes:
    """How a workflow or one of its steps ended."""
    attributes: Attributes = {"legato.workflow.status": operation.status}
    if recording.inputs and operation.input:
        attributes["legato.workflow.input"] = dumps_for_wire(operation.input()).decode()
    if recording.outputs and operation.output:
        attributes["legato.workflow.output"] = dumps_for_wire(operation.output()).decode()
    return attributes


def of_tool_call(call: ToolCall, outcome: CallOutcome, recording: Recording) -> Attributes:
    """What a tool call that has ended adds."""
    if not recording.inputs or not recording.outputs:
        return {}
    return {
        "gen_ai.tool.call.arguments": _json(call.args),
        "gen_ai.tool.call.result": outcome.result.text if outcome.result else None,
    }


def _of_model(name: str) -> Attributes:
    provider, _, model = name.partition("/")
    row = PROVIDERS.get(provider)
    provider_name = row.telemetry_name if row else None
    return {"gen_ai.provider.name": provider_name or provider, "gen_ai.request.model": model or name}


def _of_usage(usage: Usage) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens or None,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens or None,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens or None,
        # The conventions' earlier name for the same count, which existing dashboards read.
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens or None,
    }


def _of_exchange(
    run: RunView, prompt: Sequence[Message], replies: Sequence[Message], finish_reason: str, recording: Recording
) -> Attributes:
    finish_reason = _FINISH_REASONS.get(finish_reason, finish_reason)
    attributes: Attributes = {"gen_ai.response.finish_reasons": [finish_reason]}
    if recording.inputs:
        shown = prompt if recording.outputs else _without_model_text(run, prompt)
        messages = [_message(message, with_tool_data=recording.outputs) for message in shown]
        attributes["gen_ai.input.messages"] = _json(messages)
    if recording.outputs:
        messages = [_message(reply, with_tool_data=recording.inputs) for reply in replies]
        attributes["gen_ai.output.messages"] = _json([each | {"finish_reason": finish_reason} for each in messages])
    return attributes


def _without_model_text(run: RunView, prompt: Sequence[Message]) -> list[Message]:
    """A summary, or a request to mend a reply, has the user's role but quotes what the model wrote."""
    from_user = {message.id for message in run.conversation if message.role == "user"}
    return [message for message in prompt if message.role == "system" or message.id in from_user]


def _message(message: Message, *, with_tool_data: bool) -> Attributes:
    return {"role": message.role, "parts": [_part(part, with_tool_data) for part in message.parts]}


def _part(part: Part, with_tool_data: bool) -> Attributes:
    if type(part) is Text or type(part) is Reasoning:
        return {"type": part.type, "content": part.text}
    if isinstance(part, ToolCall):
        call: Attributes = {"type": "tool_call", "id": part.tool_call_id, "name": part.tool_name}
        return call | {"arguments": part.args} if with_tool_data else call
    if isinstance(part, ToolResult):
        response = part.text if with_tool_data else None
        return {"type": "tool_call_response", "id": part.tool_call_id, "response": response}
    return {"type": part.type}


def _json(value: object) -> str:
    return dumps_for_wire(value).decode()
