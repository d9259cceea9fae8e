"""Messages as the JSON that OpenTelemetry's conventions for generative AI put in a span."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from legato._json import dumps_for_wire
from legato.messages import Message, Part, Reasoning, Text, ToolCall, ToolResult


class PromptWriter:
    """Writes prompts as JSON. A prompt mostly continues the prompt before it, so only its new messages are written."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._with_tool_data = False
        self._json = ""

    def write(self, prompt: Sequence[Message], *, with_tool_data: bool) -> str:
        """The JSON of the whole prompt."""
        messages = list(prompt)
        known = len(self._messages)
        continues = known and with_tool_data == self._with_tool_data and messages[:known] == self._messages
        if not continues:
            self._json = to_json([_message(message, with_tool_data) for message in messages])
        elif len(messages) > known:
            added = to_json([_message(message, with_tool_data) for message in messages[known:]])
            self._json = f"{self._json.removesuffix(']')},{added.removeprefix('[')}"
        self._messages = messages
        self._with_tool_data = with_tool_data
        return self._json


def write_replies(replies: Sequence[Message], finish_reason: str, *, with_tool_data: bool) -> str:
    """The JSON of a model's replies."""
    return to_json([_message(reply, with_tool_data) | {"finish_reason": finish_reason} for reply in replies])


def to_json(value: object) -> str:
    """JSON that is valid Unicode."""
    return dumps_for_wire(value).decode()


def _message(message: Message, with_tool_data: bool) -> dict[str, Any]:
    return {"role": message.role, "parts": [_part(part, with_tool_data) for part in message.parts]}


def _part(part: Part, with_tool_data: bool) -> dict[str, Any]:
    if type(part) is Text or type(part) is Reasoning:
        return {"type": part.type, "content": part.text}
    if type(part) is ToolCall:
        call: dict[str, Any] = {"type": "tool_call", "id": part.tool_call_id, "name": part.tool_name}
        if with_tool_data:
            call["arguments"] = part.args
        return call
    if type(part) is ToolResult:
        response = part.text if with_tool_data else None
        return {"type": "tool_call_response", "id": part.tool_call_id, "response": response}
    return {"type": part.type}
