"""A whole result, as Mastra's client reads it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from legato.loop.contracts.pause import PendingCall
from legato.loop.contracts.result import Result, Step
from legato.messages import File, Message, Part, Reasoning, Source, Text, ToolCall, ToolResult
from legato.models import Usage
from legato.server.data import Data
from legato.server.protocols import shapes
from legato.server.protocols.encoder import LegFacts


def chunk_data(run_id: str, kind: str, payload: object) -> Data:
    """One chunk of Mastra's stream."""
    return {"type": kind, "runId": run_id, "from": "AGENT", "payload": payload}


def usage_data(usage: Usage) -> Data:
    """Token counts, under the names of both generations of the API."""
    return {**shapes.usage_data(usage), "promptTokens": usage.input_tokens, "completionTokens": usage.output_tokens}


def warnings_data(warnings: Iterable[str]) -> list[Data]:
    """Warnings."""
    return [{"type": "other", "message": warning} for warning in warnings]


def file_data(file: File) -> Data:
    """A file."""
    return {"data": file.as_url, "mimeType": file.media_type}


def messages_data(messages: Iterable[Message]) -> list[Data]:
    """Messages with all that the next prompt needs, since a client without a thread sends them back."""
    found = []
    for message in messages:
        content = [_part_data(part) for part in message.parts if not isinstance(part, Source)]
        found.append({"id": message.id, "role": message.role, "content": content})
    return found


def _part_data(part: Part) -> Data:
    data: Data = {"type": part.type}
    if part.provider_data and not isinstance(part, ToolResult):
        data["providerOptions"] = part.provider_data
    match part:
        case Text() | Reasoning():
            data["text"] = part.text
        case File():
            data.update(file_data(part))
        case ToolCall():
            data.update(shapes.call_data(part))
        case ToolResult():
            data.update(shapes.result_data(part))
            data.update(shapes.model_view_data(part))
    return data


def encode_result(run: LegFacts, result: Result[Any], earlier: Sequence[Message]) -> Data:
    """The reply of `generate`."""
    return _encode(_Speller(run.run_id), result, earlier)


def encode_legacy_result(run: LegFacts, result: Result[Any], earlier: Sequence[Message]) -> Data:
    """The reply of `generate-legacy`."""
    return _encode(_LegacySpeller(run.run_id), result, earlier)


def _encode(speller: _Speller, result: Result[Any], earlier: Sequence[Message]) -> Data:
    steps = [{**speller.summary(step, step.tool_calls), "request": {"body": step.request}} for step in result.steps]
    # The client answers one call at a time. After an answer that leaves other calls waiting, it looks for them here.
    calls = result.tool_calls or result.pending_tool_calls
    data = {
        **speller.summary(result, calls),
        "steps": steps,
        "totalUsage": usage_data(result.usage),
        "otherUsage": shapes.other_usage_data(result),
        "sources": speller.wrap("source", map(shapes.source_data, result.sources)),
        "files": speller.wrap("file", map(_part_data, result.files)),
        "usedFallbackValue": result.used_fallback_value,
        "runId": result.run_id,
        "agentName": result.agent_name,
        "pendingToolCalls": [pending_data(call) for call in result.pending_tool_calls],
        "response": {"messages": messages_data(result.messages)},
        "messages": messages_data([*earlier, *result.messages]),
    }
    if result.object is not None:
        data["object"] = shapes.object_data(result)
    if result.tripwire:
        data["tripwire"] = shapes.tripwire_data(result.tripwire)
    waiting = [call for call in result.pending_tool_calls if call.needs_approval]
    if waiting:
        data["suspendPayload"] = shapes.call_data(waiting[0])
    return data


def pending_data(call: PendingCall) -> Data:
    """A call that waits."""
    return {
        **shapes.call_data(call),
        "requiresApproval": call.needs_approval,
        "answerSchema": call.answer_schema,
        **shapes.approver_data(call),
    }


class _Speller:
    """`generate` wraps each call and result as a chunk of its stream."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id

    def wrap(self, kind: str, items: Iterable[Data]) -> list[Data]:
        return [chunk_data(self._run_id, kind, item) for item in items]

    def summary(self, of: Step | Result[Any], calls: Iterable[ToolCall | PendingCall]) -> Data:
        own_calls = {call.tool_call_id: [call] for call in of.tool_calls}
        results = [shapes.result_data(result, own_calls.get(result.tool_call_id, ())) for result in of.tool_results]
        return {
            "text": of.text,
            "reasoningText": of.reasoning,
            "reasoning": self._reasoning(of.reasoning),
            "toolCalls": self.wrap("tool-call", map(shapes.call_data, calls)),
            "toolResults": self.wrap("tool-result", results),
            "finishReason": of.finish_reason,
            "usage": usage_data(of.usage),
            "warnings": warnings_data(of.warnings),
        }

    def _reasoning(self, text: str) -> str | list[Data]:
        return self.wrap("reasoning", [{"text": text}] if text else [])


class _LegacySpeller(_Speller):
    """`generate-legacy` gives calls, results and reasoning bare."""

    def wrap(self, kind: str, items: Iterable[Data]) -> list[Data]:
        return [{"type": kind, **item} for item in items]

    def _reasoning(self, text: str) -> str:
        return text
