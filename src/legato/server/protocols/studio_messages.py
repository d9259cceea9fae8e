"""A stored thread as the studio shows it: the AI SDK's UI messages, and what the page must not guess."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from legato.errors import RunInterruptedError
from legato.loop.contracts.pause import PendingCall
from legato.memory.serving import PlacedEnding
from legato.messages import Message, ToolResult
from legato.server.data import Data
from legato.server.protocols.markdown import render_markdown
from legato.server.protocols.ui_messages import as_ui_message, results_in

THREAD_START = ""
"""What an ending follows if its run stored no message in an empty thread."""


def as_studio_messages(
    groups: Sequence[Sequence[Message]], pending: Sequence[PendingCall], endings: Sequence[PlacedEnding]
) -> list[Data]:
    """A message for each group. Runs that ended without a reply get a message that has no parts."""
    endings_after: dict[str, list[Data]] = {}
    for placed in endings:
        endings_after.setdefault(placed.after, []).append(_describe_ending(placed))

    shown = _without_reply(THREAD_START, endings_after.get(THREAD_START, []))
    for group in groups:
        message = _describe_group(group, pending)
        own_endings = [ending for stored in group for ending in endings_after.get(stored.id, [])]
        if message["role"] == "assistant":
            shown.append(message | {"endings": own_endings})
        else:
            shown += [message | {"endings": []}, *_without_reply(message["id"], own_endings)]
    replies = [message for message in shown if message["role"] == "assistant"]
    for reply, following in itertools.pairwise(replies):
        # A message that was sent to the run stands between the reply and its ending.
        if following.get("isPlaceholder"):
            reply["isInterrupted"] = False
    return shown


def _without_reply(after: str, endings: list[Data]) -> list[Data]:
    if not endings:
        return []
    return [{"id": f"after:{after}", "role": "assistant", "parts": [], "endings": endings, "isPlaceholder": True}]


def _describe_ending(placed: PlacedEnding) -> Data:
    ending = placed.ending
    return {
        "runId": ending.run_id,
        "agentName": ending.agent_name,
        "finishReason": "interrupted" if ending.cause == RunInterruptedError.__name__ else ending.finish_reason,
        "cause": ending.cause,
    }


def _describe_group(group: Sequence[Message], pending: Sequence[PendingCall]) -> Data:
    message = as_ui_message(group, pending, {})
    results = results_in(group)
    waiting = {call.tool_call_id: call for call in pending}
    for part in message["parts"]:
        if part["type"] == "text" and message["role"] == "assistant":
            part["html"] = render_markdown(part["text"])
        elif "toolCallId" in part:
            call_id = part["toolCallId"]
            part |= _describe_result(results[call_id]) if call_id in results else _describe_wait(call_id, waiting)
    # Threads from before endings were stored have only this mark.
    last_metadata = group[-1].metadata or {}
    return message | {"isInterrupted": bool(last_metadata.get("interrupted"))}


def _describe_result(result: ToolResult) -> Data:
    files = [{"url": file.as_url, "mediaType": file.media_type, "filename": file.filename} for file in result.files]
    if not result.is_error:
        return {"status": "done", "files": files}
    return {"status": result.outcome or "failed", "errorText": result.text}


def _describe_wait(call_id: str, waiting: Mapping[str, PendingCall]) -> Data:
    call = waiting.get(call_id)
    if call is None:
        waits_on_inner_call = any(waiting_id.startswith(f"{call_id}:") for waiting_id in waiting)
        return {"status": "paused" if waits_on_inner_call else "no result yet"}
    if call.answer_schema is not None:
        return {"status": "needs an answer", "answerSchema": call.answer_schema, "approver": call.approver}
    return {"status": "needs approval" if call.needs_approval else "needs a result", "approver": call.approver}
