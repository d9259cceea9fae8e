"""The attributes of spans, as OpenTelemetry's conventions for generative AI name them.

What a function gives is ready for a span: no value is None, and all text is valid Unicode, without which an exporter
fails.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from legato._json import well_formed
from legato.loop.contracts.operations import (
    CallOutcome,
    GuardOperation,
    HandoffOperation,
    ModelOperation,
    Operation,
    Reply,
    ToolOperation,
    WorkflowOperation,
    WorkflowStepOperation,
)
from legato.loop.contracts.result import Result, Tripwire
from legato.loop.contracts.runtime import RunView
from legato.messages import Message, ToolCall
from legato.models import Usage
from legato.models.providers import PROVIDERS
from legato.observing.spans.messages import PromptWriter, to_json, write_replies
from legato.observing.text import Kept, kept_prompt

Attributes = dict[str, Any]
_NAME_ATTRIBUTES = {
    "run": "gen_ai.agent.name",
    "handoff": "gen_ai.agent.name",
    "tool": "gen_ai.tool.name",
    "workflow": "gen_ai.workflow.name",
}
_OPERATION_NAMES = {"run": "invoke_agent", "model": "chat", "tool": "execute_tool", "workflow": "invoke_workflow"}
_FINISH_REASONS = {"tool-calls": "tool_call", "content-filter": "content_filter"}
_SETTING_NAMES = {"max_output_tokens": "max_tokens"}


@functools.lru_cache(maxsize=1024)
def identify(kind: str, name: str) -> tuple[str, Mapping[str, Any]]:
    """The name of an operation's span, and the attributes that the conventions want a sampler to see."""
    known: Attributes = _of_model(name) if kind == "model" else {}
    if kind in _NAME_ATTRIBUTES:
        known[_NAME_ATTRIBUTES[kind]] = name
    known["gen_ai.operation.name"] = _OPERATION_NAMES.get(kind)
    subject = known.get("gen_ai.request.model", name)
    return well_formed(f"{_OPERATION_NAMES.get(kind, kind)} {subject}"), _clean(known)


def of_operation(run: RunView, operation: Operation, function_id: str | None) -> Attributes:
    """What is known of an operation that has ended, even by failing."""
    known: Attributes = {
        "gen_ai.conversation.id": run.thread_id,
        "legato.function_id": function_id,
        "legato.run_id": run.run_id,
        "legato.resource": run.resource,
        "legato.tenant": run.tenant,
        "legato.evaluation": run.is_evaluation or None,
    }
    match operation:
        case GuardOperation():
            known["legato.guard.method"] = operation.method
        case ModelOperation():
            known |= _of_attempt(operation)
        case ToolOperation():
            known |= {"gen_ai.tool.type": "function", "gen_ai.tool.call.id": operation.call.tool_call_id}
        case HandoffOperation():
            known["legato.handoff.from"] = operation.previous_name
        case WorkflowStepOperation():
            known |= {"legato.workflow.step.key": operation.key, "legato.workflow.step.attempt": operation.attempt}
    return _clean(known)


def of_tripwire(tripwire: Tripwire) -> Attributes:
    """What a guard's objection adds."""
    return {"legato.tripwire.processor": well_formed(tripwire.processor_id)}


def _of_attempt(operation: ModelOperation) -> Attributes:
    request = operation.request
    report = request.report
    known: Attributes = {
        "gen_ai.request.stream": request.stream or None,
        "gen_ai.output.type": "json" if request.output else "text",
        "gen_ai.response.id": report.response_id,
        "gen_ai.response.model": report.response_model,
        "server.address": report.server_address,
        "server.port": report.server_port,
    }
    for name, value in request.settings.items():
        if name not in report.unsent_settings:
            known[f"gen_ai.request.{_SETTING_NAMES.get(name, name)}"] = value
    if operation.charge and operation.charge.usage.total_tokens:
        known |= _of_usage(operation.charge.usage)
    return known


def of_reply(run: RunView, operation: ModelOperation, reply: Reply, kept: Kept, prompts: PromptWriter) -> Attributes:
    """What an attempt that succeeded adds."""
    finish_reason = "tool-calls" if reply.message.tool_calls else reply.finish_reason
    attributes = _of_exchange(run, operation.prompt, [reply.message], finish_reason, kept, prompts)
    if not reply.usage.total_tokens:  # Any other count is in `of_operation`.
        attributes |= _of_usage(reply.usage)
    return attributes


def of_result(run: RunView, result: Result[Any], kept: Kept) -> Attributes:
    """What a run that did not raise adds."""
    replies = [message for message in result.messages if message.role == "assistant"]
    attributes = _of_exchange(run, run.input, replies[-1:], result.finish_reason, kept, PromptWriter())
    attributes |= _of_usage(result.usage)
    if result.tripwire:
        attributes |= of_tripwire(result.tripwire)
    if model_name := run.model_name:
        attributes |= _clean(_of_model(model_name))
    return attributes


def of_workflow(operation: WorkflowOperation | WorkflowStepOperation, kept: Kept) -> Attributes:
    """How a workflow or one of its steps ended."""
    attributes = _clean({"legato.workflow.status": operation.status})
    if kept.inputs and operation.input:
        attributes["legato.workflow.input"] = to_json(operation.input())
    if kept.outputs and operation.output:
        attributes["legato.workflow.output"] = to_json(operation.output())
    return attributes


def of_tool_call(call: ToolCall, outcome: CallOutcome, kept: Kept) -> Attributes:
    """What a tool call that has ended adds."""
    if not kept.both:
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
    if usage.estimated_requests:
        attributes["legato.usage.estimated_requests"] = usage.estimated_requests
    if usage.reasoning_tokens:
        attributes["gen_ai.usage.reasoning.output_tokens"] = usage.reasoning_tokens
    if usage.cache_read_tokens:
        attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cache_read_tokens
    if usage.cache_write_tokens:
        attributes["gen_ai.usage.cache_write.input_tokens"] = usage.cache_write_tokens
    return attributes


def _of_exchange(
    run: RunView,
    prompt: Sequence[Message],
    replies: Sequence[Message],
    finish_reason: str,
    kept: Kept,
    prompts: PromptWriter,
) -> Attributes:
    finish_reason = _FINISH_REASONS.get(finish_reason, finish_reason)
    attributes: Attributes = {"gen_ai.response.finish_reasons": [finish_reason]}
    if kept.inputs:
        shown = kept_prompt(run, prompt, kept)
        attributes["gen_ai.input.messages"] = prompts.write(shown, with_tool_data=kept.outputs)
    if kept.outputs:
        attributes["gen_ai.output.messages"] = write_replies(replies, finish_reason, with_tool_data=kept.inputs)
    return attributes


def _clean(attributes: Attributes) -> Attributes:
    """Leave out what is not known, and make text valid Unicode."""
    cleaned = {}
    for key, value in attributes.items():
        if isinstance(value, str) and not value.isascii():
            cleaned[key] = well_formed(value)
        elif value is not None:
            cleaned[key] = value
    return cleaned
