"""Threads, stored messages and memory's settings, as Mastra's client reads them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from legato._json import dumps
from legato.memory import Thread
from legato.memory.settings import Settings, WorkingSettings
from legato.messages import File, Message, Part, Reasoning, Text, ToolCall, ToolResult
from legato.server.data import Data
from legato.server.protocols import shapes
from legato.server.protocols.ui_messages import metadata_of, results_in, role_of


def thread_data(thread: Thread) -> Data:
    """A thread."""
    return {
        "id": thread.id,
        "resourceId": thread.resource,
        "title": thread.title,
        "metadata": thread.metadata,
        "agent": thread.agent,
        "createdAt": thread.created_at,
        "updatedAt": thread.updated_at,
    }


def as_mastra_message(group: Sequence[Message], thread: Thread, run_ids: Mapping[str, str]) -> Data:
    """Mastra's stored message, in its format 2, for a group of stored messages. A reply's `traceId` is its run's id."""
    results = results_in(group)
    parts: list[Data] = []
    last_text = ""
    for message in group:
        if message.role == "assistant" and parts:
            parts.append({"type": "step-start"})
        for part in message.parts:
            parts += _stored_parts(part, results)
        last_text = message.text or last_text
    first = group[0]
    metadata = metadata_of(group, run_ids, "traceId")
    return {
        "id": first.id,
        "role": role_of(group),
        "threadId": thread.id,
        "resourceId": thread.resource,
        "createdAt": first.created_at,
        "content": {"format": 2, "parts": parts, "content": last_text, "metadata": metadata},
    }


def _stored_parts(part: Part, results: Mapping[str, ToolResult]) -> list[Data]:
    match part:
        case Text():
            return [{"type": "text", "text": part.text}]
        case Reasoning():
            return [{"type": "reasoning", "reasoning": part.text, "details": [{"type": "text", "text": part.text}]}]
        case File():
            return [{"type": "file", "mimeType": part.media_type, "data": part.as_url}]
        case ToolCall():
            result = results.get(part.tool_call_id)
            state = {"state": "result", "result": result.output} if result else {"state": "call"}
            return [{"type": "tool-invocation", "toolInvocation": {**shapes.call_data(part), **state}}]
    return []


def template_data(settings: WorkingSettings | None) -> Data | None:
    """The form of the working memory."""
    if settings is None:
        return None
    if settings.schema:
        return {"format": "json", "content": dumps(settings.schema.json)}
    return {"format": "markdown", "content": settings.template}


def config_data(settings: Settings) -> Data:
    """Which of memory's features are on."""
    recall = settings.semantic_recall
    working = settings.working_memory
    return {
        "lastMessages": settings.last_messages,
        "readOnly": settings.read_only,
        "generateTitle": settings.generate_title is not None,
        "semanticRecall": {"topK": recall.top_k, "scope": recall.scope} if recall else False,
        "workingMemory": {"enabled": True, "scope": working.scope} if working else {"enabled": False},
        "observationalMemory": {"enabled": settings.observational_memory is not None},
    }
