"""Messages as Gemini's contents and parts."""

from __future__ import annotations

import base64
from collections.abc import Sequence

from legato.messages import File, Message, Part, Reasoning, Text, ToolCall, ToolResult
from legato.messages.parts import file_text, sent_output
from legato.models.wire import Json, merge_turns

# Google documents this as the stand-in for the signature of a call that another model made.
_STAND_IN_SIGNATURE = base64.b64encode(b"skip_thought_signature_validator").decode()
_ROLES = {"assistant": "model"}


class ContentEncoder:
    """Writes fitted messages for one model."""

    def __init__(self, provider: str, *, signs_calls: bool) -> None:
        self._provider = provider
        self._signs_calls = signs_calls

    def encode(self, messages: Sequence[Message]) -> list[Json]:
        """The contents. System and tool messages keep their roles, for `split_contents` to replace."""
        contents = []
        for message in messages:
            if parts := self._encode_parts(message):
                contents.append({"role": _ROLES.get(message.role, message.role), "parts": parts})
            if message.role == "tool":
                files = [_encode_file(file) for result in message.tool_results for file in result.files]
                if files:
                    contents.append({"role": "user", "parts": files})
        return contents

    def _encode_parts(self, message: Message) -> list[Json]:
        parts = []
        needs_signature = self._signs_calls  # Only the first call of a turn needs one.
        for part in message.parts:
            data = part.data_for(self._provider)
            wire = _encode_part(part, data)
            if wire is None:
                continue
            signature = data.get("thought_signature")
            if type(part) is ToolCall and needs_signature:
                signature = signature or _STAND_IN_SIGNATURE
                needs_signature = False
            parts.append(wire | {"thoughtSignature": signature} if signature else wire)
        return parts


def split_contents(encoded: list[Json]) -> tuple[list[Json], list[Json]]:
    """The parts of the system instruction, and the turns. Results are a user's turn that holds nothing else."""
    turns = merge_turns(encoded, "parts")
    system = turns.pop(0)["parts"] if turns and turns[0]["role"] == "system" else []
    return system, [turn | {"role": "user"} if turn["role"] == "tool" else turn for turn in turns]


def _encode_part(part: Part, data: Json) -> Json | None:
    if type(part) is Text:
        return {"text": part.text} if part.text or "thought_signature" in data else None
    if type(part) is ToolCall:
        return {"functionCall": {"id": part.tool_call_id, "name": part.tool_name, "args": part.args}}
    if type(part) is ToolResult:
        sent = sent_output(part)
        response = {"error" if part.is_error else "output": sent}
        return {"functionResponse": {"id": part.tool_call_id, "name": part.tool_name, "response": response}}
    if type(part) is File:
        return _encode_file(part)
    if type(part) is Reasoning:
        return {"text": part.text, "thought": True} if "thought_signature" in data else None
    return data.get("part")


def _encode_file(file: File) -> Json:
    text = file_text(file)
    if text is not None:
        return {"text": text or "(empty)"}
    if file.url:
        return {"fileData": {"mimeType": file.media_type, "fileUri": file.url}}
    return {"inlineData": {"mimeType": file.media_type, "data": file.data}}
