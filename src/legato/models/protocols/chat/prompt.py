"""Messages as Chat Completions spells them."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from legato._json import dumps
from legato.messages import File, Message, Part, Reasoning, Text, ToolCall
from legato.messages.parts import file_text
from legato.models.capabilities import AUDIO, IMAGES, OFFICE, PDF, Capabilities
from legato.models.fitting import CallIdRule, PromptRules, cache_mark
from legato.models.fitting.rules import MISTRAL_CALL_ID
from legato.models.protocols.openai import filename_of
from legato.models.providers import Provider
from legato.models.wire import Json

_ANY_ID = CallIdRule(re.compile(".{1,40}"))
_USUAL_MEDIA = IMAGES | PDF | OFFICE | AUDIO
_MAX_CACHE_MARKS = 4  # Gateways hand the marks on to Anthropic.
# Provider data may come from a client. Any other field could change who said what, or hold text that no guard sees.
_OWN_FIELDS = ("reasoning_details", "extra_content", "cache_control")


def prompt_rules(provider: Provider, capabilities: Capabilities) -> PromptRules:
    """What this model takes in a prompt."""
    return _prompt_rules(
        capabilities.media_types,
        provider.image_urls,
        provider.document_urls,
        provider.short_call_ids,
        not (provider.one_system_message or provider.reply_after_tools),
        capabilities.system_messages,
        capabilities.prefill,
    )


@functools.lru_cache(maxsize=64)
def _prompt_rules(
    known_media: frozenset[str] | None,
    image_urls: bool,
    document_urls: bool,
    short_call_ids: bool,
    late_system_messages: bool,
    system_messages: bool,
    prefill: bool,
) -> PromptRules:
    url_media: frozenset[str] = frozenset()
    if image_urls:
        url_media |= {"image/*"}
    if document_urls:
        url_media |= PDF | OFFICE | {"text/*"}
    # Users know what their server reads. A tool does not, so its files go only where they are sure to be taken.
    if known_media is None:
        media, result_media = _USUAL_MEDIA | {"text/*"}, IMAGES | PDF
    else:
        media, result_media = known_media, known_media - OFFICE
    return PromptRules(
        media_types=media,
        result_media_types=result_media,
        url_media_types=url_media,
        url_schemes=("http", "https", "file"),
        call_id=MISTRAL_CALL_ID if short_call_ids else _ANY_ID,
        max_cache_marks=_MAX_CACHE_MARKS,
        blank_text=True,
        system_messages=system_messages,
        late_system_messages=late_system_messages,
        ends_with_user=not prefill,
    )


class MessageEncoder:
    """Writes fitted messages for one model."""

    def __init__(self, provider: Provider, provider_names: Sequence[str], capabilities: Capabilities) -> None:
        self._provider = provider
        self._provider_names = provider_names
        self._reasoning_replay = capabilities.reasoning_replay

    def encode(self, messages: Sequence[Message]) -> list[Json]:
        """The wire messages. There may be more of them than were given."""
        wire: list[Json] = []
        for message in messages:
            parts = message.parts
            if len(parts) == 1 and type(part := parts[0]) is Text and not part.provider_data:
                wire.append({"role": message.role, "content": part.text})
            elif message.role == "assistant":
                wire += self._encode_reply(message)
            elif message.role == "tool":
                wire += self._encode_results(message)
            else:
                wire.append({"role": message.role, "content": [self._encode_content(part) for part in parts]})
        return wire

    def _encode_reply(self, message: Message) -> list[Json]:
        name = self._provider.name
        wire: Json = {"role": "assistant", "content": None}
        calls = []
        reasoning = ""
        for part in message.parts:
            if type(part) is ToolCall:
                calls.append(self._encode_call(part))
            elif type(part) is Text:
                wire["content"] = (wire["content"] or "") + part.text
            elif type(part) is Reasoning and (not part.provider_data or name in part.provider_data):
                wire.update(self._own_fields(part))
                reasoning += part.text
        if calls:
            wire["tool_calls"] = calls
        elif not wire["content"]:
            return []
        self._put_reasoning(wire, reasoning)
        return [wire]

    def _put_reasoning(self, wire: Json, reasoning: str) -> None:
        field = self._provider.reasoning_field
        if field:
            if reasoning or "tool_calls" in wire:  # These servers refuse a call without the field.
                wire[field] = reasoning
        elif reasoning and self._reasoning_replay == "field":
            wire["reasoning_content"] = reasoning
        elif reasoning and self._reasoning_replay == "chunk":
            chunks: list[Json] = [{"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]}]
            if wire["content"]:
                chunks.append({"type": "text", "text": wire["content"]})
            wire["content"] = chunks

    def _encode_call(self, call: ToolCall) -> Json:
        function = {"name": call.tool_name, "arguments": dumps(call.args)}
        wire = {"id": call.tool_call_id, "type": "function", "function": function}
        if call.provider_data:
            wire.update(self._own_fields(call))
        return wire

    def _own_fields(self, part: Part) -> Json:
        """The fields that go back with a part."""
        data = part.data_for(self._provider.name)
        return {name: value for name, value in data.items() if name in _OWN_FIELDS}

    def _encode_results(self, message: Message) -> list[Json]:
        """A tool message holds only text, so the results' files follow in a user message."""
        wire: list[Json] = []
        files: list[File] = []
        for result in message.tool_results:
            wire.append({"role": "tool", "tool_call_id": result.tool_call_id, "content": result.text})
            files += result.files
        if files:
            wire.append({"role": "user", "content": [self._encode_content(file) for file in files]})
        return wire

    def _encode_content(self, part: Part) -> Json:
        content = self._encode_file(part) if type(part) is File else {"type": "text", "text": getattr(part, "text", "")}
        if mark := cache_mark(part, self._provider_names):
            content["cache_control"] = mark
        return content

    def _encode_file(self, file: File) -> Json:
        text = file_text(file)
        if text is not None:
            return {"type": "text", "text": text}
        if file.media_type.startswith("image/"):
            image = {"url": file.as_url}
            if "openai" in self._provider_names and (detail := file.data_for("openai").get("image_detail")):
                image["detail"] = detail
            return {"type": "image_url", "image_url": image}
        if self._provider.document_urls:
            return {"type": "document_url", "document_url": file.as_url}
        if file.media_type in AUDIO:
            audio_format = "wav" if file.media_type.endswith("wav") else "mp3"
            return {"type": "input_audio", "input_audio": {"data": file.data, "format": audio_format}}
        return {"type": "file", "file": {"filename": filename_of(file), "file_data": file.as_url}}


def join_for_template(wire: list[Json]) -> list[Json]:
    """Join neighbouring system messages, and neighbouring user texts. Many chat templates refuse either."""
    joined: list[Json] = []
    for message in wire:
        role, content = message["role"], message["content"]
        if role == "system" and not isinstance(content, str):
            content = "".join(piece.get("text", "") for piece in content)
            message = {"role": role, "content": content}
        previous = joined[-1] if joined else {}
        both_text = isinstance(content, str) and isinstance(previous.get("content"), str)
        if role in ("system", "user") and previous.get("role") == role and both_text:
            joined[-1] = {"role": role, "content": f"{previous['content']}\n\n{content}"}
        else:
            joined.append(message)
    return joined


def with_replies_after_tools(wire: list[Json]) -> list[Json]:
    """Put an assistant message wherever a user message follows a tool message."""
    spaced: list[Json] = []
    for message in wire:
        if message["role"] == "user" and spaced and spaced[-1]["role"] == "tool":
            spaced.append({"role": "assistant", "content": "Noted."})
        spaced.append(message)
    return spaced
