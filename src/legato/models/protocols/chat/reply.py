"""Reading a Chat Completions reply. A whole reply is read as a stream of one large delta."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from msgspec import DecodeError, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from legato._json import dumps
from legato.errors import ModelError
from legato.messages import Part, Reasoning, Text
from legato.messages.parse_parts import parse_tool_call
from legato.models.contract import Delta, ModelFinish, ModelRequest, ReasoningDelta, TextDelta, ToolCallDelta, Usage
from legato.models.exchange import Exchange
from legato.models.protocols.openai import parse_citations
from legato.models.protocols.tags import LeadingBlock
from legato.models.providers import Provider
from legato.models.transport.failures import provider_error
from legato.models.transport.limits import Limits
from legato.models.wire import Json, count_of, text_of

_FAILED_FINISHES = ("error", "insufficient_system_resource", "network_error")
_DETAIL_TEXT_KEYS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class _OnlyText(Struct, gc=False):
    """A delta in which every field that `ChatReply._read_field` knows is null or absent."""

    content: str
    tool_calls: None = None
    reasoning_content: None = None
    reasoning: None = None
    reasoning_details: None = None
    extra_content: None = None
    refusal: None = None
    annotations: None = None


class _TextChoice(Struct, gc=False):
    delta: _OnlyText
    finish_reason: None = None


class _TextEvent(Struct, gc=False):
    """An event that brings text and nothing else, as nearly all events do. Any other event fails to decode as this."""

    choices: tuple[_TextChoice]
    usage: None = None
    x_groq: None = None
    error: None = None


_decode_text_event = Decoder(_TextEvent).decode


class _PartialCall(Struct):
    """A tool call whose arguments may still be arriving."""

    id: str
    index: object
    name: str = ""
    arguments: list[str] = []
    extra_content: Json | None = None

    def has_whole_arguments(self) -> bool:
        arguments = "".join(self.arguments)
        return bool(arguments) and parse_tool_call("", "", arguments).invalid_args is None


class ChatReply(Exchange):
    """The reading half of a Chat Completions call."""

    FINISHES: ClassVar[Mapping[str, ModelFinish]] = {
        "stop": "stop",
        "tool_calls": "stop",
        "function_call": "stop",
        "eos": "stop",
        "end_turn": "stop",
        "length": "length",
        "model_length": "length",
        "model_context_window_exceeded": "length",
        "content_filter": "content-filter",
        "refusal": "content-filter",
        "sensitive": "content-filter",
    }

    def __init__(self, provider: Provider, model: str, request: ModelRequest, limits: Limits) -> None:
        super().__init__(provider, model, request, limits)
        self._think_block = LeadingBlock("think")
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._signed_fields: Json = {}  # fields of the message that must go back unchanged
        self._calls: list[_PartialCall] = []
        self._sources: list[Part] = []
        self._refused = False
        self._identified = False

    def read(self, reply: Json) -> None:
        if reply.get("error") or reply.get("object") == "error":
            raise provider_error(reply)
        if not isinstance(reply["choices"][0].get("message"), dict):
            raise KeyError("message")
        self.read_event(reply, message_key="message")

    def read_data(self, data: bytes) -> Sequence[Delta]:
        # Once the answer has begun, an event is first tried as plain text, which takes a third of the time.
        # The decoder does not check the depth of the fields that it skips, but short data cannot be too deep.
        if not self._think_block.passed or len(data) > 2 * self.limits.json_depth:
            return super().read_data(data)
        try:
            text = _decode_text_event(data).choices[0].delta.content
        except (DecodeError, UnicodeError, RecursionError):
            return super().read_data(data)
        if not text:
            return ()
        self._text.append(text)
        return (TextDelta(text),)

    def read_event(self, event: Json, message_key: str = "delta") -> Sequence[Delta]:
        usage = event.get("usage")
        if not usage and "x_groq" in event:
            usage = (event["x_groq"] or {}).get("usage")
        if usage:
            self.usage = usage
            self.report_usage()
        if event.get("error"):
            raise provider_error(event)
        choices = event.get("choices")
        if not choices:
            return ()
        if not self._identified:
            self._identified = True
            self.report_identity(event.get("id"), event.get("model"))
        choice = choices[0]
        if finish := choice.get("finish_reason"):
            if finish in _FAILED_FINISHES:
                raise provider_error(choice.get("error") or f"the model stopped with {finish!r}.")
            self.raw_finish = text_of(finish)
        deltas: list[Delta] = []
        message = choice.get(message_key) or {}
        for name, value in message.items():
            if value and name not in ("role", "content"):
                self._read_field(name, value, message, deltas)
        if content := message.get("content"):
            self._read_content(content, deltas)
        return deltas

    def read_done(self) -> None:
        self.ended = True

    def is_complete(self) -> bool:
        return self.ended or self.raw_finish is not None or self.provider.unmarked_stream_end

    def _read_content(self, content: str | list[Json], deltas: list[Delta]) -> None:
        if isinstance(content, str):
            if not self._think_block.passed:
                reasoning, content = self._think_block.feed(content)
                self._add_reasoning(reasoning, deltas)
            if content:
                self._text.append(content)
                deltas.append(TextDelta(content))
            return
        for chunk in content:
            if chunk.get("type") == "thinking":
                self._add_reasoning("".join(text_of(piece.get("text")) for piece in chunk["thinking"]), deltas)
            elif chunk.get("type") == "text":
                self._read_content(text_of(chunk["text"]), deltas)

    def _add_reasoning(self, text: str, deltas: list[Delta]) -> None:
        if text:
            self._reasoning.append(text)
            deltas.append(ReasoningDelta(text))

    def _read_field(self, name: str, value: Any, message: Json, deltas: list[Delta]) -> None:
        """A field that is added here has to be added to `_OnlyText` too."""
        if name == "tool_calls":
            for fragment in value:
                self._read_call_fragment(fragment, deltas)
        elif name == "reasoning_content" or (name == "reasoning" and not message.get("reasoning_content")):
            if isinstance(value, str):
                self._add_reasoning(value, deltas)
        elif name == "reasoning_details":
            for detail in value:
                _add_reasoning_detail(self._signed_fields.setdefault(name, []), detail)
        elif name == "extra_content":
            self._signed_fields[name] = value
        elif name == "refusal":
            self._refused = True
            self._read_content(text_of(value), deltas)
        elif name == "annotations":
            self._sources += parse_citations(value)

    def _read_call_fragment(self, fragment: Json, deltas: list[Delta]) -> None:
        function = fragment.get("function") or {}
        call_id = text_of(fragment.get("id"))
        index = fragment.get("index")
        name = text_of(function.get("name"))
        arguments = function.get("arguments")
        if arguments is None:
            arguments = ""
        elif not isinstance(arguments, str):
            arguments = dumps(arguments)
        call = self._find_continued_call(call_id, index, name, arguments) if self.streams else None
        if call is None:
            call = _PartialCall(call_id, index)
            self._calls.append(call)
            self.check_call_count(len(self._calls))
        call.name = call.name or name
        call.arguments.append(arguments)
        call.extra_content = fragment.get("extra_content") or call.extra_content
        if self.streams:
            deltas.append(ToolCallDelta(call.id, call.name, arguments))

    def _find_continued_call(self, call_id: str, index: object, name: str, arguments: str) -> _PartialCall | None:
        """The call that a fragment adds to, or None if it starts a call. Servers get both ids and indexes wrong."""
        with_id = [call for call in self._calls if not call_id or call.id == call_id]
        at_index = [call for call in with_id if call.index == index]
        if not with_id or (name and not at_index):
            return None
        call = (at_index or with_id)[-1]
        looks_like_a_start = name and call.name and arguments.lstrip().startswith("{")
        if looks_like_a_start and (name != call.name or call.has_whole_arguments()):
            return None
        return call

    def parts(self) -> list[Part]:
        held_reasoning, held_text = self._think_block.finish()
        reasoning = "".join(self._reasoning) + held_reasoning
        text = "".join(self._text) + held_text
        parts: list[Part] = []
        if self._signed_fields:
            parts.append(Reasoning(reasoning, provider_data={self.provider.name: self._signed_fields}))
        elif reasoning:
            parts.append(Reasoning(reasoning))
        if text:
            parts.append(Text(text))
        for call in self._calls:
            parts.append(self._finish_call(call))
        if self._refused:
            self.raw_finish = "refusal"
        return parts + self._sources

    def _finish_call(self, call: _PartialCall) -> Part:
        if not call.name:
            raise ModelError("the reply has a tool call without a name.", retryable=True)
        part = parse_tool_call(call.id, call.name, "".join(call.arguments), self.limits.json_depth)
        if call.extra_content:
            return replace(part, provider_data={self.provider.name: {"extra_content": call.extra_content}})
        return part

    def parse_usage(self) -> Usage:
        usage = self.usage
        cache = usage.get("prompt_tokens_details")
        prompt = count_of(usage, "prompt_tokens")
        completion = count_of(usage, "completion_tokens")
        # Some servers leave reasoning out of the completion's count, but not out of the total.
        unlisted = max(0, count_of(usage, "total_tokens") - prompt - completion)
        return Usage(
            input_tokens=prompt,
            output_tokens=completion + unlisted,
            cache_read_tokens=count_of(cache, "cached_tokens") or count_of(usage, "prompt_cache_hit_tokens"),
            cache_write_tokens=count_of(cache, "cache_write_tokens"),
            reasoning_tokens=count_of(usage.get("completion_tokens_details"), "reasoning_tokens") or unlisted,
        )


def _add_reasoning_detail(details: list[Json], piece: Json) -> None:
    """A stream sends one reasoning detail in many pieces, and the detail has to go back whole."""
    last = details[-1] if details else {}
    text_key = _DETAIL_TEXT_KEYS.get(piece.get("type", ""))
    is_same_detail = last.get("type") == piece.get("type") and last.get("index") == piece.get("index")
    if text_key is None or not is_same_detail or last.get("signature"):
        details.append(dict(piece))
        return
    text = text_of(last.get(text_key)) + text_of(piece.get(text_key))
    last.update({name: value for name, value in piece.items() if value})
    last[text_key] = text
