"""Reading a generateContent reply. A whole reply is read as a stream of one event."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from msgspec.structs import replace

from legato.errors import ModelError
from legato.messages import File, Part, ProviderPart, Reasoning, Source, Text
from legato.messages.parse_parts import parse_tool_call
from legato.models.contract import Delta, ModelFinish, ModelRequest, ReasoningDelta, TextDelta, Usage
from legato.models.exchange import Exchange
from legato.models.providers import Provider
from legato.models.transport.failures import provider_error
from legato.models.transport.limits import Limits
from legato.models.wire import Json, count_of, text_of

_BLOCKED = (
    "BLOCKED",
    "BLOCKLIST",
    "ESCALATION",
    "IMAGE_OTHER",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
    "IMAGE_SAFETY",
    "LANGUAGE",
    "MODEL_ARMOR",
    "PROHIBITED_CONTENT",
    "RECITATION",
    "SAFETY",
    "SPII",
)
_UNUSABLE = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "MALFORMED_RESPONSE")
_MAX_CONTINUATIONS = 32  # After these, the reply counts as cut off.


@dataclass(slots=True)
class _PartialPart:
    """A part of the reply, whose text may still be arriving."""

    wire: Json
    pieces: list[str]

    def is_continued_by(self, wire: Json) -> bool:
        """Text joins the text before it, unless either is signed or only one is a thought."""
        for each in (self.wire, wire):
            if "text" not in each or "thoughtSignature" in each:
                return False
        return bool(self.wire.get("thought")) == bool(wire.get("thought"))


class GeminiReply(Exchange):
    """The reading half of a generateContent call."""

    FINISHES: ClassVar[Mapping[str, ModelFinish]] = {
        "STOP": "stop",
        "UNEXPECTED_TOOL_CALL": "stop",
        "MAX_TOKENS": "length",
        "CONTINUATION": "length",
        **dict.fromkeys(_BLOCKED, "content-filter"),
    }

    def __init__(self, provider: Provider, model: str, request: ModelRequest, limits: Limits) -> None:
        super().__init__(provider, model, request, limits)
        self._parts: list[_PartialPart] = []
        self._sources: list[Part] = []
        self._call_count = 0
        self._continuation_token = ""
        self._continuations = 0

    def read(self, reply: Json) -> None:
        if not reply.keys() & {"candidates", "promptFeedback", "error"}:
            raise KeyError("candidates")
        self.read_event(reply)

    def read_event(self, event: Json) -> Sequence[Delta]:
        if event.get("error"):
            raise provider_error(event)
        if not self._parts:
            self.report_identity(event.get("responseId"), event.get("modelVersion"))
        usage = event.get("usageMetadata")
        if usage and usage != self.usage:
            self.usage = usage
            self.report_usage()
        if reason := (event.get("promptFeedback") or {}).get("blockReason"):
            self.raw_finish = reason if reason in _BLOCKED else "BLOCKED"
        candidate = (event.get("candidates") or [{}])[0]
        if finish := candidate.get("finishReason"):
            self.raw_finish = text_of(finish)
        if token := candidate.get("continuationToken"):
            self._continuation_token = text_of(token)
        if grounding := candidate.get("groundingMetadata"):
            self._read_grounding(grounding)
        deltas: list[Delta] = []
        for wire in (candidate.get("content") or {}).get("parts") or ():
            text = text_of(wire.get("text"))
            self._add_part(wire, text)
            if text:
                deltas.append(ReasoningDelta(text) if wire.get("thought") else TextDelta(text))
        return deltas

    def _read_grounding(self, grounding: Json) -> None:
        for chunk in grounding.get("groundingChunks") or ():
            page = chunk.get("web") or {}
            if page.get("uri"):
                self._sources.append(Source(text_of(page["uri"]), text_of(page.get("title")) or None))

    def _add_part(self, wire: Json, text: str) -> None:
        if "functionCall" in wire:
            self._call_count += 1
            self.check_call_count(self._call_count)
        if "inlineData" in wire and wire.get("thought"):
            return  # a draft of the image that follows
        if self._parts and self._parts[-1].is_continued_by(wire):
            self._parts[-1].pieces.append(text)
        else:
            self._parts.append(_PartialPart(wire, [text]))

    def is_complete(self) -> bool:
        return self.raw_finish is not None

    def continuation(self, body: Json) -> Json | None:
        """A very long reply comes in pieces. The same request with the token gets the next piece."""
        token = self._continuation_token
        if self.raw_finish != "CONTINUATION" or not token or self._continuations >= _MAX_CONTINUATIONS:
            return None
        self._continuations += 1
        self._continuation_token = ""
        self.raw_finish = None
        self.count_earlier_request()
        return body | {"continuationToken": token}

    def parts(self) -> list[Part]:
        # An unexpected call that did come through is the loop's to answer.
        has_unexpected_call = self.raw_finish == "UNEXPECTED_TOOL_CALL" and self._call_count
        if self.raw_finish in _UNUSABLE and not has_unexpected_call:
            raise ModelError(f"the model's reply was unusable ({self.raw_finish}).", retryable=True)
        if self.raw_finish == "MISSING_THOUGHT_SIGNATURE":
            raise ModelError("the conversation lacks a signature (MISSING_THOUGHT_SIGNATURE).")
        parts = []
        for partial in self._parts:
            part = self._parse_part(partial.wire, "".join(partial.pieces))
            if "thoughtSignature" in partial.wire and type(part) is not ProviderPart:
                data = {"thought_signature": partial.wire["thoughtSignature"]}
                parts.append(replace(part, provider_data={self.provider.name: data}))
            elif not isinstance(part, Text | Reasoning) or part.text:
                parts.append(part)
        return parts + self._sources

    def _parse_part(self, wire: Json, text: str) -> Part:
        if call := wire.get("functionCall"):
            return parse_tool_call(text_of(call.get("id")), text_of(call["name"]), call.get("args"))
        if inline := wire.get("inlineData"):
            return File(text_of(inline["mimeType"]), text_of(inline["data"]))
        if "text" in wire:
            return Reasoning(text) if wire.get("thought") else Text(text)
        return ProviderPart(provider_data={self.provider.name: {"part": wire}})

    def parse_usage(self) -> Usage:
        usage = self.usage
        thoughts = count_of(usage, "thoughtsTokenCount")
        return Usage(
            input_tokens=count_of(usage, "promptTokenCount") + count_of(usage, "toolUsePromptTokenCount"),
            output_tokens=count_of(usage, "candidatesTokenCount") + thoughts,
            cache_read_tokens=count_of(usage, "cachedContentTokenCount"),
            reasoning_tokens=thoughts,
        )
