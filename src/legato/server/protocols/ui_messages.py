"""Stored messages as the AI SDK's UI messages: one for the user's, and one for all that the assistant did next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from legato._json import dumps
from legato.loop.contracts.pause import PendingCall
from legato.messages import File, Message, Part, Reasoning, Source, Text, ToolCall, ToolResult
from legato.server.data import Data
from legato.server.protocols import shapes


def role_of(group: Sequence[Message]) -> str:
    """The role under which a group of stored messages is shown."""
    return "assistant" if group[0].role == "tool" else group[0].role


def results_in(group: Sequence[Message]) -> dict[str, ToolResult]:
    """A group's results, by call id."""
    return {result.tool_call_id: result for message in group for result in message.tool_results}


def metadata_of(group: Sequence[Message], run_ids: Mapping[str, str], run_key: str) -> Data:
    """The metadata of a group's first message, and under `run_key` the id of the last run that wrote to the group."""
    metadata = dict(group[0].metadata or {})
    if writers := [run_ids[message.id] for message in group if message.id in run_ids]:
        metadata[run_key] = writers[-1]
    return metadata


def as_ui_message(group: Sequence[Message], pending: Sequence[PendingCall], run_ids: Mapping[str, str]) -> Data:
    """The `UIMessage` for a group of stored messages.

    `pending` are the calls that wait in the thread. `run_ids` has, by message id, the run that wrote each reply.
    """
    results = results_in(group)
    sources = shapes.NewSources()
    parts: list[Data] = []
    for message in group:
        if message.role == "assistant":
            parts.append({"type": "step-start"})
        for part in message.parts:
            parts += _ui_parts(part, results, pending)
            cited = part.sources if isinstance(part, ToolResult) else [part]
            parts += map(source_part, sources.among(cited))
    shown = {"id": group[0].id, "role": role_of(group), "parts": parts}
    metadata = metadata_of(group, run_ids, "runId")
    return {**shown, "metadata": metadata} if metadata else shown


def source_part(source: Source) -> Data:
    """A source, as a part of a message or as a chunk of a stream."""
    return {"type": "source-url", "sourceId": source.url, "url": source.url, "title": source.title or ""}


def approval_descriptor(call: PendingCall) -> Data:
    """What a person needs in order to answer. `argsText` keeps the digits that JavaScript would round."""
    descriptor: Data = {"argsText": dumps(call.args)}
    if call.answer_schema is not None:
        descriptor["answerSchema"] = call.answer_schema
    if call.approver is not None:
        descriptor["approver"] = call.approver
    return descriptor


def _ui_parts(part: Part, results: Mapping[str, ToolResult], pending: Sequence[PendingCall]) -> list[Data]:
    match part:
        case Text() | Reasoning() if part.text:
            return [{"type": part.type, "text": part.text}]
        case File():
            file = {"type": "file", "mediaType": part.media_type, "url": part.as_url}
            return [{**file, "filename": part.filename} if part.filename else file]
        case ToolCall():
            return _tool_parts(part, results.get(part.tool_call_id), pending)
    return []


def _tool_parts(call: ToolCall, result: ToolResult | None, pending: Sequence[PendingCall]) -> list[Data]:
    """The call's part, followed by a part for each call that waits inside it, if it runs a sub-agent."""
    parts = [{**_tool_part(call), **_state_after(call, result)}]
    for waiting in pending:
        if not waiting.needs_approval:
            continue
        if waiting.tool_call_id == call.tool_call_id:
            parts[0] = _waiting_part(waiting)
        elif waiting.tool_call_id.startswith(f"{call.tool_call_id}:"):
            parts.append(_waiting_part(waiting))
    return parts


def _tool_part(call: ToolCall | PendingCall) -> Data:
    return {"type": f"tool-{call.tool_name}", "toolCallId": call.tool_call_id, "input": call.args}


def _waiting_part(call: PendingCall) -> Data:
    approval = {"id": shapes.approval_id("", call.tool_call_id), "descriptor": approval_descriptor(call)}
    return {**_tool_part(call), "state": "approval-requested", "approval": approval}


def _state_after(call: ToolCall, result: ToolResult | None) -> Data:
    if result is None:
        return {"state": "input-available"}
    if result.outcome == "denied":
        approval = {"id": shapes.approval_id("", call.tool_call_id), "approved": False}
        return {"state": "output-denied", "approval": approval}
    if result.is_error:
        return {"state": "output-error", "errorText": result.text}
    return {"state": "output-available", "output": result.output}
