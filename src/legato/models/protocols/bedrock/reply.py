"""Reading a reply of Converse or ConverseStream."""

from __future__ import annotations

import base64
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from msgspec.structs import replace

from legato.errors import ModelError
from legato.messages import File, Part, ProviderPart, Reasoning, Source, Text, ToolCall
from legato.messages.parse_parts import parse_tool_call
from legato.models.contract import Delta, ModelFinish, ModelRequest, ReasoningDelta, TextDelta, ToolCallDelta, Usage
from legato.models.exchange import Exchange
from legato.models.protocols.bedrock.families import CLAUDE, family_of
from legato.models.providers import Provider
from legato.models.transport.limits import Limits
from legato.models.wire import Json, count_of, from_wire_names, text_of


@dataclass
class _StreamedBlock:
    """What a stream has sent of one content block."""

    start: Json = field(default_factory=dict)
    pieces: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    items: list[Json] = field(default_factory=list)
    """A text's citations, or the content of the result of Bedrock's own tool."""

    def assemble(self) -> Json:
        """The block as a whole reply would hold it. A call's input stays JSON text."""
        if "toolUse" in self.start:
            return {"toolUse": self.start["toolUse"] | {"input": self._text("input")}}
        if "toolResult" in self.start:
            return {"toolResult": self.start["toolResult"] | {"content": self.items}}
        if "image" in self.start:
            return {"image": self.start["image"] | {"source": {"bytes": self._base64("image")}}}
        if "redacted" in self.pieces:
            return {"reasoningContent": {"redactedContent": self._base64("redacted")}}
        if "reasoning" in self.pieces or "signature" in self.pieces:
            reasoning = {"text": self._text("reasoning"), "signature": self._text("signature")}
            return {"reasoningContent": {"reasoningText": reasoning}}
        return {"citationsContent": {"content": [{"text": self._text("text")}], "citations": self.items}}

    def _text(self, name: str) -> str:
        return "".join(self.pieces[name])

    def _base64(self, name: str) -> str:
        """Each piece is encoded by itself, with its own padding."""
        data = b"".join(base64.b64decode(piece) for piece in self.pieces[name])
        return base64.b64encode(data).decode()


class ConverseReply(Exchange):
    """The reading half of a Converse call."""

    FINISHES: ClassVar[Mapping[str, ModelFinish]] = {
        "end_turn": "stop",
        "tool_use": "stop",
        "stop_sequence": "stop",
        "max_tokens": "length",
        "model_context_window_exceeded": "length",
        "content_filtered": "content-filter",
        "guardrail_intervened": "content-filter",
        "refusal": "content-filter",
    }

    def __init__(self, provider: Provider, model: str, request: ModelRequest, limits: Limits) -> None:
        super().__init__(provider, model, request, limits)
        self.family = family_of(model)
        # Claude's models take each other's signatures, and clients of the AI SDK send signatures with no author.
        self.author = None if self.family is CLAUDE else model
        self.renamed_arguments: dict[str, Mapping[str, str]] = {}  # by tool: each argument's name on the wire
        self._blocks: list[Json] = []
        self._streamed: defaultdict[object, _StreamedBlock] = defaultdict(_StreamedBlock)  # by index
        self._call_count = 0

    def read(self, reply: Json) -> None:
        self._blocks = reply["output"]["message"]["content"]
        self.raw_finish = text_of(reply["stopReason"])
        self._read_metadata(reply)
        self.check_call_count(sum(1 for block in self._blocks if "toolUse" in block))

    def read_event(self, event: Json) -> Sequence[Delta]:
        [(kind, fields)] = event.items()
        match kind:
            case "contentBlockDelta":
                return self._read_delta(self._streamed[fields["contentBlockIndex"]], fields["delta"])
            case "contentBlockStart":
                self._streamed[fields["contentBlockIndex"]].start = fields["start"]
                if "toolUse" in fields["start"]:
                    self._call_count += 1
                    self.check_call_count(self._call_count)
            case "messageStop":
                self.raw_finish = text_of(fields["stopReason"])
            case "metadata":
                self._read_metadata(fields)
                self.ended = self.is_complete()
        return ()

    def is_complete(self) -> bool:
        return self.raw_finish is not None

    def _read_metadata(self, fields: Json) -> None:
        self.usage = fields.get("usage") or self.usage
        self.report_usage()
        router = (fields.get("trace") or {}).get("promptRouter") or {}
        self.report_identity(None, router.get("invokedModelId"))

    def _read_delta(self, block: _StreamedBlock, delta: Json) -> Sequence[Delta]:
        if "text" in delta:
            text = text_of(delta["text"])
            block.pieces["text"].append(text)
            return [TextDelta(text)] if text else ()
        if "toolUse" in delta:
            text = text_of(delta["toolUse"]["input"])
            block.pieces["input"].append(text)
            call = block.start["toolUse"]
            if _is_bedrocks_own(call):
                return ()
            return [ToolCallDelta(text_of(call["toolUseId"]), text_of(call["name"]), text)]
        if "reasoningContent" in delta:
            return _read_reasoning_delta(block, delta["reasoningContent"])
        if "toolResult" in delta:
            block.items += delta["toolResult"]
        elif "citation" in delta:
            block.items.append(delta["citation"])
        elif "image" in delta:
            block.pieces["image"].append(text_of(delta["image"]["source"]["bytes"]))
        return ()

    def parts(self) -> list[Part]:
        if self.raw_finish in ("malformed_model_output", "malformed_tool_use"):
            raise ModelError(f"the model's reply was unusable ({self.raw_finish}).", retryable=True)
        blocks = self._blocks or [block.assemble() for block in self._streamed.values()]
        parts = [part for block in blocks for part in self._parse_block(block)]
        return [part for part in parts if part not in (Text(""), Reasoning(""))]

    def _parse_block(self, block: Json) -> list[Part]:
        if "text" in block:
            return [Text(text_of(block["text"]))]
        if "toolUse" in block:
            return [self._parse_call(block["toolUse"])]
        if "reasoningContent" in block:
            return [self._parse_reasoning(block["reasoningContent"])]
        if "citationsContent" in block:
            return _parse_cited_text(block["citationsContent"])
        if "image" in block:
            image = block["image"]
            return [File(f"image/{text_of(image['format'])}", text_of(image["source"]["bytes"]))]
        return [ProviderPart(provider_data=self._own_data(block=block))]

    def _parse_call(self, use: Json) -> ToolCall | ProviderPart:
        call_id = text_of(use.get("toolUseId"))
        call = parse_tool_call(call_id, text_of(use["name"]), use.get("input"), self.limits.json_depth)
        if _is_bedrocks_own(use):
            return ProviderPart(provider_data=self._own_data(block={"toolUse": use | {"input": call.args}}))
        if renamed := self.renamed_arguments.get(call.tool_name):
            return replace(call, args=from_wire_names(call.args, renamed))
        return call

    def _parse_reasoning(self, content: Json) -> Reasoning:
        if "redactedContent" in content:
            return Reasoning("", provider_data=self._own_data(redacted_data=text_of(content["redactedContent"])))
        reasoning = content["reasoningText"]
        text = text_of(reasoning.get("text"))
        signature = text_of(reasoning.get("signature"))
        return Reasoning(text, provider_data=self._own_data(signature=signature) if signature else None)

    def _own_data(self, **data: object) -> dict[str, Json]:
        if self.author is not None:
            data["author"] = self.author
        return {self.provider.name: data}

    def parse_usage(self) -> Usage:
        cache_read = count_of(self.usage, "cacheReadInputTokens")
        cache_write = count_of(self.usage, "cacheWriteInputTokens")
        return Usage(
            input_tokens=count_of(self.usage, "inputTokens") + cache_read + cache_write,
            output_tokens=count_of(self.usage, "outputTokens"),
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_write,
        )


def _is_bedrocks_own(call: Json) -> bool:
    """Whether Bedrock runs this call itself."""
    return call.get("type") == "server_tool_use"


def _read_reasoning_delta(block: _StreamedBlock, delta: Json) -> Sequence[Delta]:
    if "signature" in delta:
        block.pieces["signature"].append(text_of(delta["signature"]))
    if "redactedContent" in delta:
        block.pieces["redacted"].append(text_of(delta["redactedContent"]))
    text = text_of(delta.get("text"))
    if not text:
        return ()
    block.pieces["reasoning"].append(text)
    return [ReasoningDelta(text)]


def _parse_cited_text(content: Json) -> list[Part]:
    pieces = [text_of(piece.get("text")) for piece in content.get("content") or ()]
    parts: list[Part] = [Text("".join(pieces))]
    for citation in content.get("citations") or ():
        page = (citation.get("location") or {}).get("web") or {}
        if page.get("url"):
            parts.append(Source(text_of(page["url"]), text_of(citation.get("title")) or None))
    return parts
