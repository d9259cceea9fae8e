"""Reading what `useChat` posts: its whole transcript, with any approvals and client results in the last message."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from legato.errors import MessageError
from legato.messages import Message, parse_messages
from legato.run.contracts.pause import Decision, PendingCall
from legato.server.protocols.decisions import parse_approval, restore_large_numbers

UiMessage = Mapping[str, Any]


class ApprovalResponse(NamedTuple):
    """A tool part in the state `approval-responded`."""

    call_id: str
    approval: Mapping[str, Any]
    shown_args: Any

    @property
    def run_id(self) -> str:
        """The run that asked. It is part of the approval's id."""
        return str(self.approval.get("id")).rpartition(f"::{self.call_id}")[0]

    def decision(self, call: PendingCall | None) -> Decision:
        """An approval counts only if the person was shown the arguments that the server has."""
        is_approved = self.approval.get("approved") is True
        if call and is_approved and restore_large_numbers(self.shown_args, call.args) != call.args:
            raise MessageError(
                f"The approval of {self.call_id!r} shows other arguments than the model gave. "
                "To edit them, send them as approval.args."
            )
        return parse_approval(self.approval, call)


def parse_transcript(transcript: Sequence[UiMessage]) -> list[Message]:
    """The messages of a transcript."""
    return parse_messages(transcript)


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


def _parts_of(message: object) -> list[Mapping[str, Any]]:
    parts = message.get("parts") if isinstance(message, Mapping) else None
    if not isinstance(parts, list):
        return []
    return [part for part in parts if isinstance(part, Mapping)]
