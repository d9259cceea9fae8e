"""Stored messages as front ends show them: a user's, then one for all that the assistant did in answer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from legato.memory import Thread
from legato.messages import File, Message, Part, Reasoning, Source, Text, ToolCall, ToolResult
from legato.run.contracts.pause import PendingCall

Data = dict[str, Any]


def grouped(messages: Iterable[Message]) -> list[list[Message]]:
    """The messages of each one that is shown."""
    groups: list[list[Message]] = []
    for message in messages:
        if message.role in ("assistant", "tool") and groups and groups[-1][0].role in ("assistant", "tool"):
            groups[-1].append(message)
        else:
            groups.append([message])
    return groups


def _parts(group: Sequence[Message]) -> Iterator[tuple[Part | None, ToolResult | None]]:
    """Each part, a call with its result. None starts a step."""
    results = {result.tool_call_id: result for message in group for result in message.tool_results}
    for message in group:
        if message.role == "assistant":
            yield None, None
        for part in message.parts:
            yield part, results.get(part.tool_call_id) if isinstance(part, ToolCall) else None


def approval_id(run_id: str, call_id: str) -> str:
    """The id of an approval in the AI SDK's messages. A run without a thread is found again by it."""
    return f"{run_id}::{call_id}"


def as_ui_message(group: Sequence[Message], pending: Sequence[PendingCall]) -> Data:
    """The AI SDK's `UIMessage`."""
    parts: list[Data] = []
    for part, result in _parts(group):
        match part:
            case None:
                parts.append({"type": "step-start"})
            case Text() | Reasoning() if part.text:
                parts.append({"type": part.type, "text": part.text})
            case File():
                parts.append({"type": "file", "mediaType": part.media_type, "url": part.as_url})
            case Source():
                parts.append({"type": "source-url", "sourceId": part.url, "url": part.url, "title": part.title or ""})
            case ToolCall():
                own = [
                    c for c in pending if c.needs_approval and f"{c.tool_call_id}:".startswith(f"{part.tool_call_id}:")
                ]
                calls = {call.tool_call_id: call for call in (part, *own)}  # type: ignore[attr-defined]
                parts += [_ui_tool(call, result) for call in calls.values()]  # type: ignore[arg-type]
    first = group[0]
    metadata = {"metadata": first.metadata} if first.metadata else {}
    return {"id": first.id, "role": "assistant" if first.role == "tool" else first.role, "parts": parts, **metadata}


def _ui_tool(call: ToolCall | PendingCall, result: ToolResult | None) -> Data:
    part = {"type": f"tool-{call.tool_name}", "toolCallId": call.tool_call_id, "input": call.args}
    if isinstance(call, PendingCall):
        return part | {"state": "approval-requested", "approval": {"id": approval_id("", call.tool_call_id)}}
    if result is None:
        return part | {"state": "input-available"}
    if result.is_error:
        return part | {"state": "output-error", "errorText": result.text}
    return part | {"state": "output-available", "output": result.output}


def as_mastra_message(group: Sequence[Message], thread: Thread) -> Data:
    """Mastra's stored message, format 2."""
    parts: list[Data] = []
    for part, result in _parts(group):
        match part:
            case None if parts:
                parts.append({"type": "step-start"})
            case Text():
                parts.append({"type": "text", "text": part.text})
            case Reasoning():
                parts.append(
                    {"type": "reasoning", "reasoning": part.text, "details": [{"type": "text", "text": part.text}]}
                )
            case File():
                parts.append({"type": "file", "mimeType": part.media_type, "data": part.as_url})
            case ToolCall():
                ending = {"state": "result", "result": result.output} if result else {"state": "call"}
                call = {"toolCallId": part.tool_call_id, "toolName": part.tool_name, "args": part.args}
                parts.append({"type": "tool-invocation", "toolInvocation": call | ending})
    first, texts = group[0], [message.text for message in group if message.text]
    content = {"format": 2, "parts": parts, "content": texts[-1] if texts else "", "metadata": first.metadata or {}}
    about = {"threadId": thread.id, "resourceId": thread.resource, "createdAt": first.created_at}
    return {"id": first.id, "role": "assistant" if first.role == "tool" else first.role, **about, "content": content}
