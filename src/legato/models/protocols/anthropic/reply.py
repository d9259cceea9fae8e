"""Reading an Anthropic Messages reply."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from msgspec.structs import replace

from legato.errors import ModelError
from legato.messages import Part, ProviderPart, Reasoning, Source, Text, ToolCall
from legato.messages.parse_parts import parse_tool_call
from legato.models.contract import Delta, ModelFinish, ModelRequest, ReasoningDelta, TextDelta, ToolCallDelta, Usage
from legato.models.exchange import Exchange
from legato.models.providers import Provider
from legato.models.transport.failures import provider_error
from legato.models.transport.limits import Limits
from legato.models.wire import Json, check_opaque, count_of, from_wire_names, text_of

# Each kind of delta that adds to a text, and the field that holds the text.
_TEXT_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
# The totals of a reply leave out the iterations of these types.
_UNCOUNTED_ITERATIONS = ("compaction", "advisor_message")


class AnthropicReply(Exchange):
    """The reading half of a Messages call."""

    FINISHES: ClassVar[Mapping[str, ModelFinish]] = {
        "end_turn": "stop",
        "tool_use": "stop",
        "stop_sequence": "stop",
        "max_tokens": "length",
        "model_context_window_exceeded": "length",
        "refusal": "content-filter",
        "pause_turn": "paused",
        "compaction": "paused",
    }

    def __init__(self, provider: Provider, model: str, request: ModelRequest, limits: Limits) -> None:
        super().__init__(provider, model, request, limits)
        self.renamed_arguments: dict[str, Mapping[str, str]] = {}  # by tool: each argument's name on the wire
        self._blocks: dict[object, Json] = {}  # by index
        self._pieces: dict[tuple[object, str], list[str]] = {}  # by index and field
        self._call_count = 0
        self._container_id: str | None = None

    def read(self, reply: Json) -> None:
        if reply.get("error"):
            raise provider_error(reply)
        self.report_identity(reply.get("id"), reply.get("model"))
        self._read_status(reply, reply.get("usage"))
        for index, block in enumerate(reply["content"]):
            self._add_block(index, block)

    def read_event(self, event: Json) -> Sequence[Delta]:
        match event.get("type"):
            case "content_block_delta":
                return self._read_delta(event["index"], event["delta"])
            case "content_block_start":
                block = event["content_block"]
                self._add_block(event["index"], block)
                if block.get("type") == "text" and block.get("text"):
                    return [TextDelta(text_of(block["text"]))]
            case "message_start":
                self.read({"content": [], **event["message"]})
            case "message_delta":
                self._read_status(event.get("delta") or {}, event.get("usage"))
            case "message_stop":
                self.ended = True
            case "error" | None if event.get("error"):
                raise provider_error(event)
        return ()

    def _add_block(self, index: object, block: Json) -> None:
        self._blocks[index] = block
        if block.get("type") == "tool_use":
            self._call_count += 1
            self.check_call_count(self._call_count)

    def _read_status(self, status: Json, usage: Json | None) -> None:
        if usage:
            self.usage.update({key: count for key, count in usage.items() if count is not None})
            self.report_usage()
        if container := status.get("container"):
            self._container_id = text_of(container.get("id"))
        self.raw_finish = text_of(status.get("stop_reason")) or self.raw_finish
        if self.raw_finish == "schema_enforcement_failed":
            raise ModelError("the model could not keep to the schema (schema_enforcement_failed).", retryable=True)

    def _read_delta(self, index: object, delta: Json) -> Sequence[Delta]:
        block = self._blocks[index]
        kind = delta.get("type", "")
        field = _TEXT_FIELDS.get(kind)
        if field is None:
            if kind == "citations_delta":
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
            elif kind == "compaction_delta":
                block.update({key: value for key, value in delta.items() if key != "type"})
            return ()
        piece = text_of(delta[field])
        self._pieces.setdefault((index, field), []).append(piece)
        if field == "text":
            return [TextDelta(piece)]
        if field == "thinking":
            return [ReasoningDelta(piece)]
        if field == "partial_json" and block.get("type") == "tool_use":
            return [ToolCallDelta(text_of(block.get("id")), text_of(block["name"]), piece)]
        return ()

    def parts(self) -> list[Part]:
        for (index, field), pieces in self._pieces.items():
            block = self._blocks[index]
            block[field] = text_of(block.get(field)) + "".join(pieces)
        parts: list[Part] = []
        for block in self._blocks.values():
            parts += self._parse_block(block)
        if parts and self.FINISHES.get(self.raw_finish or "") == "paused":
            parts[0] = self._mark_paused(parts[0])
        return parts

    def _mark_paused(self, part: Part) -> Part:
        """A paused reply goes back as the prompt's last turn, and goes on in the same container."""
        data = part.data_for(self.provider.name) | {"paused": True}
        if self._container_id:
            data["container"] = self._container_id
        return replace(part, provider_data={self.provider.name: data})

    def _parse_block(self, block: Json) -> list[Part]:
        name = self.provider.name
        match block.get("type"):
            case "text":
                text = text_of(block["text"])
                if citations := block.get("citations"):
                    return [Text(text, provider_data={name: {"citations": citations}}), *_parse_sources(citations)]
                return [Text(text)]
            case "thinking":
                signed = {name: {"signature": block["signature"]}} if block.get("signature") else None
                return [Reasoning(text_of(block.get("thinking")), provider_data=signed)]
            case "redacted_thinking":
                return [Reasoning("", provider_data={name: {"redacted_data": block["data"]}})]
            case "tool_use":
                return [self._parse_call(block)]
        check_opaque(block, "id", "tool_use_id")
        if streamed_input := block.pop("partial_json", None):
            block["input"] = parse_tool_call("", "", streamed_input, self.limits.json_depth).args
        parts: list[Part] = [ProviderPart(provider_data={name: {"block": block}})]
        if block.get("type") == "web_search_tool_result" and isinstance(block.get("content"), list):
            parts += _parse_sources(block["content"])
        return parts

    def _parse_call(self, block: Json) -> ToolCall:
        arguments = block.get("partial_json") or block.get("input")
        call = parse_tool_call(text_of(block.get("id")), text_of(block["name"]), arguments, self.limits.json_depth)
        if renamed := self.renamed_arguments.get(call.tool_name):
            return replace(call, args=from_wire_names(call.args, renamed))
        return call

    def parse_usage(self) -> Usage:
        usage = _parse_counts(self.usage)
        for iteration in self.usage.get("iterations") or ():
            if iteration.get("type") in _UNCOUNTED_ITERATIONS:
                usage += _parse_counts(iteration)
        return usage


def _parse_counts(counts: Json) -> Usage:
    cache_read = count_of(counts, "cache_read_input_tokens")
    cache_write = count_of(counts, "cache_creation_input_tokens")
    return Usage(
        input_tokens=count_of(counts, "input_tokens") + cache_read + cache_write,
        output_tokens=count_of(counts, "output_tokens"),
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
        reasoning_tokens=count_of(counts.get("output_tokens_details"), "thinking_tokens"),
    )


def _parse_sources(pages: list[Json]) -> list[Source]:
    return [Source(text_of(page["url"]), text_of(page.get("title")) or None) for page in pages if page.get("url")]
