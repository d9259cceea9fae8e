"""Messages as the input items of Responses."""

from __future__ import annotations

import re
from collections.abc import Sequence

from legato._json import dumps
from legato.messages import File, Message, Part, ProviderPart, Reasoning, Text, ToolCall, ToolResult
from legato.messages.parts import file_text
from legato.models.capabilities import IMAGES, OFFICE, PDF, Capabilities
from legato.models.fitting import CallIdRule, PromptRules
from legato.models.protocols.openai import filename_of
from legato.models.protocols.responses.client_calls import APPROVAL_REQUEST, encode_answered_call, needs_answer
from legato.models.wire import Json

MESSAGE_SEPARATOR = "\n\n"
"""What stands between the texts of two messages in one reply."""

_MEDIA = IMAGES | PDF | OFFICE | {"text/*"}
_URL_MEDIA = frozenset({"*/*"})
_CALL_ID = CallIdRule(re.compile(".{1,64}"))


def prompt_rules(capabilities: Capabilities) -> PromptRules:
    """What this model takes in a prompt."""
    return PromptRules(
        media_types=_MEDIA if capabilities.media_types is None else capabilities.media_types,
        url_media_types=_URL_MEDIA,
        call_id=_CALL_ID,
        blank_text=True,
        system_messages=capabilities.system_messages,
        late_system_messages=True,
        ends_with_user=not capabilities.prefill,
    )


class InputEncoder:
    """Writes fitted messages for one provider. With `stored`, the provider has kept its earlier items."""

    def __init__(self, provider: str, *, stored: bool) -> None:
        self._provider = provider
        self._stored = stored
        self._answers: dict[str, Json] = {}  # by call id: the answers that have a form of their own

    def encode(self, messages: Sequence[Message]) -> list[Json]:
        """The input items."""
        items: list[Json] = []
        for index, message in enumerate(messages):
            parts = message.parts
            if len(parts) == 1 and type(part := parts[0]) is Text and not part.provider_data:
                items.append({"type": "message", "role": message.role, "content": part.text})
            elif message.role == "assistant":
                items += self._encode_reply(message, following=messages[index + 1 : index + 2])
            elif message.role == "tool":
                for result in message.tool_results:
                    items.append(self._answers.get(result.tool_call_id) or _encode_result(result))
            else:
                content = [_encode_content(part) for part in parts]
                items.append({"type": "message", "role": message.role, "content": content})
        return items

    def _encode_reply(self, message: Message, following: Sequence[Message]) -> list[Json]:
        """A reply goes back whole and in order, or else without reasoning and ids. A mixture is refused."""
        parts = self._without_unanswerable_calls(message.parts)
        own_data = [part.data_for(self._provider) for part in parts]
        client_calls = self._encode_client_calls(parts, following)
        is_whole = self._is_whole(own_data) and None not in client_calls.values()
        with_ids = is_whole and any(map(_is_reasoning_item, own_data))
        while parts and type(parts[-1]) is Reasoning:  # Reasoning must be followed by what it led to.
            parts.pop()
        items = []
        for part, data in zip(parts, own_data, strict=False):
            item_id = data.get("id") if with_ids else None
            if type(part) is ToolCall:
                pair = client_calls.get(part.tool_call_id)
                if pair and (is_whole or pair[0]["type"] == APPROVAL_REQUEST):
                    call_item, self._answers[part.tool_call_id] = pair
                    items.append(call_item)
                else:
                    items.append(_encode_call(part, item_id))
            elif type(part) is Text:
                items.append(_encode_reply_text(part, data, item_id))
            elif is_whole and "item" in data:
                items.append(data["item"] | {"result": part.data} if type(part) is File else data["item"])
        return items

    def _without_unanswerable_calls(self, parts: Sequence[Part]) -> list[Part]:
        """Older threads hold calls for the client as opaque parts, which never got an answer, and so are refused."""
        items = [part.data_for(self._provider).get("item", {}) for part in parts]
        return [
            part
            for part, item in zip(parts, items, strict=True)
            if type(part) is not ProviderPart or not needs_answer(item, items)
        ]

    def _is_whole(self, own_data: Sequence[Json]) -> bool:
        """Whether every item of the reply is still there, unchanged, and the provider can read the reasoning."""
        for data in own_data:
            if data.get("items") != len(own_data) or _is_message_of_another_role(data):
                return False
            if _is_reasoning_item(data) and not self._stored:
                if not (data["item"].get("encrypted_content") or data["item"].get("content")):
                    return False
        return True

    def _encode_client_calls(
        self, parts: Sequence[Part], following: Sequence[Message]
    ) -> dict[str, tuple[Json, Json] | None]:
        """By call id: each call that the client answered, with its answer. None if they must go as a function's."""
        encoded = {}
        for part in parts:
            if type(part) is not ToolCall or not part.waits_for:
                continue
            item = part.data_for(self._provider).get("item")
            results = following[0].tool_results if following else []
            for result in results:
                if item and needs_answer(item, ()) and result.tool_call_id == part.tool_call_id:
                    encoded[part.tool_call_id] = encode_answered_call(item, part, result)
        return encoded


def _is_reasoning_item(data: Json) -> bool:
    return "item" in data and data["item"].get("type") == "reasoning"


def _is_message_of_another_role(data: Json) -> bool:
    """Provider data may come from a client, which must not use a reply to speak as the system or the user."""
    item: Json = data.get("item", {})
    return bool(item.get("type", "message") == "message" and item.get("role", "assistant") != "assistant")


def _encode_call(call: ToolCall, item_id: str | None) -> Json:
    item = {
        "type": "function_call",
        "call_id": call.tool_call_id,
        "name": call.tool_name,
        "arguments": dumps(call.args),
    }
    if item_id:
        item["id"] = item_id
    return item


def _encode_reply_text(part: Text, data: Json, item_id: str | None) -> Json:
    text = part.text.removeprefix(MESSAGE_SEPARATOR) if data.get("separated") else part.text
    item: Json = {"type": "message", "role": "assistant", "content": text}
    if item_id:
        item["id"] = item_id
        item["status"] = "completed"
        item["content"] = [{"type": "output_text", "text": text, "annotations": []}]
    if data.get("phase"):
        item["phase"] = data["phase"]
    return item


def _encode_result(result: ToolResult) -> Json:
    output: str | list[Json] = result.text
    if result.files:
        output = [_encode_content(Text(result.text)), *map(_encode_content, result.files)]
    return {"type": "function_call_output", "call_id": result.tool_call_id, "output": output}


def _encode_content(part: Part) -> Json:
    if type(part) is not File:
        return {"type": "input_text", "text": getattr(part, "text", "")}
    text = file_text(part)
    if text is not None:
        return {"type": "input_text", "text": text}
    if part.media_type.startswith("image/"):
        detail = part.data_for("openai").get("image_detail", "auto")
        return {"type": "input_image", "image_url": part.as_url, "detail": detail}
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": filename_of(part), "file_data": part.as_url}
