"""The attributes of spans, as OpenTelemetry's conventions for generative AI name them.

What a function gives is ready for a span: no value is None, and all text is valid Unicode, without which an exporter
fails.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from legato._json import well_formed
from legato.loop.contracts.operations import (
    CallOutcome,
    GuardOperation,
    HandoffOperation,
    ModelOperation,
    Operation,
    Reply,
    RunOperation,
    ToolOperation,
    WorkflowOperation,
    WorkflowStepOperation,
)
from legato.loop.contracts.result import Result
from legato.loop.contracts.runtime import RunView
from legato.messages import Message, ToolCall
from legato.models import Usage
from legato.models.providers import PROVIDERS
from legato.observing.spans.messages import PromptWriter, to_json, write_replies

Attributes = dict[str, Any]
OPERATION_NAMES = {"run": "invoke_agent", "model": "chat", "tool": "execute_tool", "workflow": "invoke_workflow"}
_FINISH_REASONS = {"tool-calls": "tool_call", "content-filter": "content_filter"}
_SETTING_NAMES = {"max_output_tokens": "max_tokens"}


class Recording(Struct, frozen=True):
    """Which text a span may hold. A tool's arguments and results are both inputs and outputs."""

    inputs: bool
    outputs: bool


def of_run(run: RunView, function_id: str | None) -> Attributes:
    """What every span of a run has."""
    known = {"gen_ai.conversation.id": run.thread_id, "legato.function_id": function_id, "legato.run_id": run.run_id}
    return _clean(known)


def of_start(operation: Operation) -> Attributes:
    """What is known of an operation before it begins."""
    known: Attributes
    match operation:
        case GuardOperation():
            return {"legato.guard.method": operation.method}
        case ModelOperation():
            known = _of_model(operation.name)
            known["gen_ai.request.stream"] = operation.request.stream or None
            known["gen_ai.output.type"] = "json" if operation.request.output else "text"
        case ToolOperation():
            known = {
                "gen_ai.tool.name": operation.name,
                "gen_ai.tool.type": "function",
                "gen_ai.tool.call.id": operation.call.tool_call_id,
            }
        case RunOperation():
            known = {"gen_ai.agent.name": operation.name}
        case HandoffOperation():
            known = {"gen_ai.agent.name": operation.name, "legato.handoff.from": operation.previous_name}
        case WorkflowOperation():
            known = {"gen_ai.workflow.name": operation.name}
        case WorkflowStepOperation():
            known = {"legato.workflow.step.key": operation.key, "legato.workflow.step.attempt": operation.attempt}
        case _:
            return {}
    known["gen_ai.operation.name"] = OPERATION_NAMES.get(operation.kind)
    return _clean(known)


def of_attempt(operation: ModelOperation) -> Attributes:
    """What is known of an attempt once it has ended, even by failing."""
    request = operation.request
    report = request.report
    known = {
        "gen_ai.response.id": report.response_id,
        "gen_ai.response.model": report.response_model,
        "server.address": report.server_address,
    }
    for name, value in request.settings.items():
        if name not in report.unsent_settings:
            known[f"gen_ai.request.{_SETTING_NAMES.get(name, name)}"] = value
    attributes = _clean(known)
    if operation.charge and operation.charge.usage.total_tokens:
        attributes |= _of_usage(operation.charge.usage)
    return attributes


def of_reply(
    run: RunView, operation: ModelOperation, reply: Reply, recording: Recording, prompts: PromptWriter
) -> Attributes:
    """What an attempt that succeeded adds."""
    finish_reason = "tool-calls" if reply.message.tool_calls else reply.finish_reason
    attributes = _of_exchange(run, operation.prompt, [reply.message], finish_reason, recording, prompts)
    if not reply.usage.total_tokens:  # Any other count is in `of_attempt`.
        attributes |= _of_usage(reply.usage)
    return attributes


def of_result(run: RunView, result: Result[Any], recording: Recording) -> Attributes:
    """What a run that did not raise adds."""
    replies = [message for message in result.messages if message.role == "assistant"]
    attributes = _of_exchange(run, run.input, replies[-1:], result.finish_reason, recording, PromptWriter())
    attributes |= _of_usage(result.usage)
    if result.tripwire:
        attributes["legato.tripwire.processor"] = well_formed(result.tripwire.processor_id)
    if model_name := run.model_name:
        attributes |= _clean(_of_model(model_name))
    return attributes


def of_workflow(operation: WorkflowOperation | WorkflowStepOperation, recording: Recording) -> Attributes:
    """How a workflow or one of its steps ended."""
    attributes = _clean({"legato.workflow.status": operation.status})
    if recording.inputs and operation.input:
        attributes["legato.workflow.input"] = to_json(operation.input())
    if recording.outputs and operation.output:
        attributes["legato.workflow.output"] = to_json(operation.output())
    return attributes


def of_tool_call(call: ToolCall, outcome: CallOutcome, recording: Recording) -> Attributes:
    """What a tool call that has ended adds."""
    if not recording.inputs or not recording.outputs:
        return {}
    attributes = {"gen_ai.tool.call.arguments": to_json(call.args)}
    if outcome.result:
        attributes["gen_ai.tool.call.result"] = well_formed(outcome.result.text)
    return attributes


def _of_model(name: str) -> Attributes:
    provider, _, model = name.partition("/")
    row = PROVIDERS.get(provider)
    provider_name = row.telemetry_name if row else None
    return {"gen_ai.provider.name": provider_name or provider, "gen_ai.request.model": model or name}


def _of_usage(usage: Usage) -> Attributes:
    attributes = {"gen_ai.usage.input_tokens": usage.input_tokens, "gen_ai.usage.output_tokens": usage.output_tokens}
    if usage.reasoning_tokens:
        attributes["gen_ai.usage.reasoning.output_tokens"] = usage.reasoning_tokens
    if usage.cache_read_tokens:
        attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cache_read_tokens
    if usage.cache_write_tokens:
        attributes["gen_ai.usage.cache_write.input_tokens"] = usage.cache_write_tokens
        # The conventions' earlier name for the same count, which existing dashboards read.
        attributes["gen_ai.usage.cache_creation.input_tokens"] = usage.cache_write_tokens
    return attributes


def _of_exchange(
    run: RunView,
    prompt: Sequence[Message],
    replies: Sequence[Message],
    finish_reason: str,
    recording: Recording,
    prompts: PromptWriter,
) -> Attributes:
    finish_reason = _FINISH_REASONS.get(finish_reason, finish_reason)
    attributes: Attributes = {"gen_ai.response.finish_reasons": [finish_reason]}
    if recording.inputs:
        shown = prompt if recording.outputs else _without_model_text(run, prompt)
        attributes["gen_ai.input.messages"] = prompts.write(shown, with_tool_data=recording.outputs)
    if recording.outputs:
        attributes["gen_ai.output.messages"] = write_replies(replies, finish_reason, with_tool_data=recording.inputs)
    return attributes


def _without_model_text(run: RunView, prompt: Sequence[Message]) -> list[Message]:
    """A summary, or a request to mend a reply, has the user's role but quotes what the model wrote."""
    from_user = {message.id for message in run.conversation if message.role == "user"}
    return [message for message in prompt if message.role == "system" or message.id in from_user]


def _clean(attributes: Attributes) -> Attributes:
    """Leave out what is not known, and make text valid Unicode."""
    cleaned = {}
    for key, value in attributes.items():
        if isinstance(value, str) and not value.isascii():
            cleaned[key] = well_formed(value)
        elif value is not None:
            cleaned[key] = value
    return cleaned
