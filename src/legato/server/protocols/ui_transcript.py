"""Reading what `useChat` posts: its whole transcript, with any approvals and client results in the last message."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from legato.errors import MessageError
from legato.loop.contracts.answers import restore_large_numbers
from legato.loop.contracts.pause import PendingCall
from legato.loop.steps.call import DENIED
from legato.messages import Message, parse_messages
from legato.server.protocols.ui_stream import OWN_METADATA, REPLY_PART

UiMessage = Mapping[str, Any]
UiPart = Mapping[str, Any]
_LONGEST_ID = 1000


class ApprovalResponse(NamedTuple):
    """A tool part in the state `approval-responded`."""

    call_id: str
    approval: Mapping[str, Any]
    shown_args: Any

    @property
    def run_id(self) -> str:
        """The run that asked. It is part of the approval's id."""
        return str(self.approval.get("id")).rpartition(f"::{self.call_id}")[0]

    def check_shown(self, call: PendingCall | None) -> None:
        """An approval counts only if the person was shown the arguments that the server has."""
        is_approved = self.approval.get("approved") is True
        if call and is_approved and restore_large_numbers(self.shown_args, call.args) != call.args:
            raise MessageError(
                f"The approval of {self.call_id!r} shows other arguments than the model gave. "
                "To edit them, send them as approval.args."
            )


def parse_transcript(transcript: Sequence[UiMessage]) -> list[Message]:
    """The messages of a transcript, with what the stream left in it for the next prompt put back in place."""
    return parse_messages([_restored(message) for message in transcript])


def _restored(message: UiMessage) -> UiMessage:
    parts = _parts_of(message)
    if not parts or message.get("role") != "assistant" or len(parts) != len(message["parts"]):
        return message  # `parse_messages` says what is wrong with a malformed message.
    steps: list[list[UiPart]] = [[]]
    for part in parts:
        if part.get("type") == "step-start":
            steps.append([])
        steps[-1].append(part)
    return {**message, "parts": [part for step in steps for part in _restored_step(step)]}


def _restored_step(parts: Sequence[UiPart]) -> list[UiPart]:
    call_ids = {str(part["toolCallId"]) for part in parts if "toolCallId" in part}
    restored: list[UiPart] = []
    reply = None
    for part in parts:
        if part.get("type") == REPLY_PART:
            reply = _parts_of(part.get("data"))
        elif "toolCallId" not in part:
            restored.append(part)
        elif not _is_inner_call(part, call_ids):
            restored.append(_restored_call(part))
    if reply is None:
        return restored
    calls = [part for part in restored if "toolCallId" in part]
    return [{"type": "step-start"}, *reply, *calls]


def _is_inner_call(part: UiPart, call_ids: set[str]) -> bool:
    """A sub-agent's call is in the message only for its approval. Its id starts with the id of the call around it."""
    call_id = str(part["toolCallId"])
    colons = [position for position, character in enumerate(call_id[:_LONGEST_ID]) if character == ":"]
    return "approval" in part and any(call_id[:position] in call_ids for position in colons)


def _restored_call(part: UiPart) -> UiPart:
    match part:
        case {"state": "output-denied", "approval": {"reason": str(reason)}}:
            return {**part, "errorText": f"{DENIED} {reason}"}
        case {"resultProviderMetadata": Mapping() as metadata} if isinstance(metadata.get(OWN_METADATA), Mapping):
            return {**metadata[OWN_METADATA], **part}
    return part


def parse_last_message(transcript: Sequence[UiMessage]) -> list[Message]:
    """The messages that the transcript's last UI message stands for."""
    if not isinstance(transcript, list | tuple) or not transcript:
        raise MessageError("It must be a list of UI messages, with at least one.")
    return parse_transcript(transcript[-1:])


def approval_responses(message: UiMessage) -> list[ApprovalResponse]:
    """The approvals that the person has answered, and that the server has not yet acted on."""
    responses = []
    for part in _parts_of(message):
        if part.get("state") == "approval-responded" and isinstance(part.get("approval"), Mapping):
            responses.append(ApprovalResponse(str(part.get("toolCallId")), part["approval"], part.get("input")))
    return responses


def _parts_of(message: object) -> list[UiPart]:
    parts = message.get("parts") if isinstance(message, Mapping) else None
    if not isinstance(parts, list):
        return []
    return [part for part in parts if isinstance(part, Mapping)]
