"""Anthropic Messages."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from legato._checks import snake_case
from legato.errors import ModelError
from legato.messages import File, Part, ProviderPart, Reasoning, Source, Text, ToolCall, ToolResult
from legato.messages.parse import read_tool_call
from legato.messages.parts import file_text
from legato.models.contract import Delta, ModelFinish, ReasoningDelta, TextDelta, ToolCallDelta
from legato.models.exchange import Exchange, Json, fit_id, put, respell, text_of
from legato.models.failures import provider_error
from legato.schemas import dialects

_API_VERSION = "2023-06-01"  # the later one refuses sampling settings for every model
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_SAMPLING = ("temperature", "top_p", "top_k")
_OPTIONS: dict[str, str | None] = {"effort": "output_config.effort"}
_OPTIONS |= {
    name: name
    for name in (
        "cache_control",
        "container",
        "context_management",
        "inference_geo",
        "max_tokens",
        "metadata",
        "service_tier",
        "speed",
        "thinking",
    )
}
_OPTIONS |= dict.fromkeys(("disable_parallel_tool_use", "structured_outputs", "send_reasoning"))
_ID = re.compile("[A-Za-z0-9_-]{1,64}")
_TEXT_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}
_TEXT_FIELDS |= {"input_json_delta": "partial_json"}


@functools.lru_cache(maxsize=64)
def _generation(model: str) -> tuple[int, int]:
    """What a model accepts goes by its version. An unknown name gets the one that accepts the most."""
    found = re.search(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d)(?!\d))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (4, 6)


class Anthropic(Exchange):
    """One Messages call."""

    FINISHES: ClassVar[Mapping[str, ModelFinish]] = {
        **dict.fromkeys(("end_turn", "tool_use", "stop_sequence"), "stop"),
        **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
        "refusal": "content-filter",
        "pause_turn": "paused",
    }

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._blocks: dict[object, Json] = {}
        self._pieces: dict[tuple[object, str], list[str]] = {}
        self._calls = 0
        self._sends_thinking = False

    def path(self, base_url: str) -> str:
        return "/messages" if base_url.rstrip("/").endswith("/v1") else "/v1/messages"

    def body(self) -> Json:
        generation = _generation(self.model)
        self.headers["anthropic-version"] = _API_VERSION
        self.options = {k: v if k == "extra_body" else respell(v, snake_case) for k, v in self.options.items()}
        thinking = self.options.get("thinking") or {}
        budget = thinking.get("budget_tokens", 0)
        usual = 4096 if generation < (3, 5) else 8192 if generation < (3, 7) else 16384
        body: Json = {"model": self.model, "max_tokens": usual + budget}
        if schema := self.native_schema(dialects.anthropic if generation >= (4, 5) else None, with_tools=True):
            put(body, "output_config.format", {"type": "json_schema", "schema": schema})
        if system := [block for m in self.messages if m.role == "system" for block in self._content(m.parts)]:
            body["system"] = system
        body["messages"] = self._turns()
        names = {"max_output_tokens": "max_tokens", "stop_sequences": "stop_sequences"}
        if generation < (4, 7) and thinking.get("type", "disabled") == "disabled":
            names |= {name: name for name in _SAMPLING if name != "top_p" or "temperature" not in self.request.settings}
        self.put_settings(body, names)
        if body.get("temperature", 0) > 1:
            self.warnings.append("temperature was lowered to 1, this provider's maximum.")
            body["temperature"] = 1
        self._put_tools(body, can_force=generation < (5, 1) and not budget)
        if self.request.stream:
            body["stream"] = True
        self.put_options(body, _OPTIONS)
        if body["max_tokens"] <= budget:  # the budget is a part of max_tokens
            body["max_tokens"] += budget
        if generation >= (5, 1) and self._sends_thinking and thinking.get("type", "adaptive") == "adaptive":
            # These models tie thinking to all that came before it, which memory and processors may have changed.
            binding = {"prefix_mismatch_behavior": "drop_block"}
            body["thinking"] = {"type": "adaptive", "block_binding": binding, **thinking}
            self.headers["anthropic-beta"] = _BINDING_BETA
        return body

    def _put_tools(self, body: Json, *, can_force: bool) -> None:
        request = self.request
        tools = [
            {"name": tool.name, "description": tool.description_with_examples, "input_schema": _flat(tool.parameters)}
            for tool in request.tools
        ]
        if not (tools := tools + self.provider_tools()):
            return
        choice: Json = {"type": request.tool_choice}
        if request.tool_choice == "required" and can_force:
            choice = {"type": "tool", "name": request.required_tool} if request.required_tool else {"type": "any"}
        elif request.tool_choice == "required":
            self.unsupported("a forced tool_choice")
            choice = {"type": "auto"}
        if self.options.get("disable_parallel_tool_use") and choice["type"] != "none":
            choice["disable_parallel_tool_use"] = True
        body["tools"], body["tool_choice"] = tools, choice

    def _turns(self) -> list[Json]:
        turns: list[Json] = []
        for message in self.messages:
            role = "assistant" if message.role == "assistant" else "user"
            if message.role == "system":
                continue
            parts = [p for p in message.parts if type(p) is not File] if role == "assistant" else message.parts
            if not (blocks := self._content(parts)):
                continue
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += blocks
            else:
                turns.append({"role": role, "content": blocks})
        return turns

    def _content(self, parts: Sequence[Part]) -> list[Json]:
        blocks = []
        for part in parts:
            data = part.data_for(self.provider.name)
            if block := self._block(part, data):
                blocks.append(block | {"cache_control": data["cache_control"]} if "cache_control" in data else block)
        return blocks

    def _block(self, part: Part, data: Json) -> Json | None:
        if type(part) is Text:
            cited = {"citations": data["citations"]} if "citations" in data else {}
            return {"type": "text", "text": part.text, **cited} if part.text.strip() else None
        if type(part) is ToolCall:
            return {
                "type": "tool_use",
                "id": fit_id(part.tool_call_id, _ID),
                "name": part.tool_name,
                "input": part.args,
            }
        if type(part) is ToolResult:
            content = self._content([Text(part.text), *part.files]) if part.files else part.text or "(empty)"
            block = {"type": "tool_result", "tool_use_id": fit_id(part.tool_call_id, _ID), "content": content}
            return block | {"is_error": True} if part.is_error else block
        if type(part) is File:
            return self._file(part)
        if (
            type(part) is Reasoning
            and data.keys() & {"signature", "redacted_data"}
            and self.options.get("send_reasoning", True)
        ):
            self._sends_thinking = True
            if "redacted_data" in data:
                return {"type": "redacted_thinking", "data": data["redacted_data"]}
            return {"type": "thinking", "thinking": part.text, "signature": data["signature"]}
        return data.get("block")

    def _file(self, file: File) -> Json:
        kind = "image" if file.media_type.startswith("image/") else "document"
        if (text := file_text(file)) is not None:
            return {"type": kind, "source": {"type": "text", "media_type": "text/plain", "data": text}}
        if kind == "document" and file.media_type != "application/pdf":
            raise self.cannot_send(file)
        inline = {"type": "base64", "media_type": file.media_type, "data": file.data}
        return {"type": kind, "source": {"type": "url", "url": file.url} if file.url else inline}

    def read(self, reply: Json) -> None:
        if reply.get("error"):
            raise provider_error(reply)
        for index, block in enumerate(reply["content"]):
            self._add_block(index, block)
        self._read_ending(reply, reply.get("usage"))

    def _add_block(self, index: object, block: Json) -> None:
        self._blocks[index] = block
        self._calls += block.get("type") == "tool_use"
        self.check_call_count(self._calls)

    def _read_ending(self, ending: Json, usage: Json | None) -> None:
        self.raw_finish = text_of(ending.get("stop_reason")) or self.raw_finish
        self.usage |= {key: count for key, count in (usage or {}).items() if count is not None}
        if self.raw_finish == "schema_enforcement_failed":
            raise ModelError("the model could not keep to the schema (schema_enforcement_failed).", retryable=True)

    def read_event(self, event: Json) -> Sequence[Delta]:
        match event.get("type"):
            case "content_block_delta":
                return self._read_delta(event["index"], event["delta"])
            case "content_block_start":
                self._add_block(event["index"], block := event["content_block"])
                if block.get("type") == "text" and block.get("text"):
                    return [TextDelta(text_of(block["text"]))]
            case "message_start":
                self.read({"content": [], **event["message"]})
            case "message_delta":
                self._read_ending(event.get("delta") or {}, event.get("usage"))
            case "message_stop":
                self.ended = True
            case "error" | None if event.get("error"):
                raise provider_error(event)
        return ()

    def _read_delta(self, index: object, delta: Json) -> Sequence[Delta]:
        block, field = self._blocks[index], _TEXT_FIELDS.get(delta.get("type", ""))
        if delta.get("type") == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        if field is None:
            return ()
        self._pieces.setdefault((index, field), []).append(piece := text_of(delta[field]))
        if field == "partial_json" and block.get("type") == "tool_use":
            return [ToolCallDelta(text_of(block.get("id")), text_of(block["name"]), piece)]
        return [TextDelta(piece)] if field == "text" else [ReasoningDelta(piece)] if field == "thinking" else ()

    def parts(self) -> list[Part]:
        for (index, field), pieces in self._pieces.items():
            self._blocks[index][field] = text_of(self._blocks[index].get(field)) + "".join(pieces)
        return [part for block in self._blocks.values() for part in self._read_block(block)]

    def _read_block(self, block: Json) -> Iterator[Part]:
        name, depth = self.provider.name, self.limits.json_depth
        match block.get("type"):
            case "text":
                cited = block.get("citations") or []
                yield Text(text_of(block["text"]), provider_data={name: {"citations": cited}} if cited else None)
                yield from _sources(cited)
            case "thinking":
                signed = {name: {"signature": block["signature"]}} if block.get("signature") else None
                yield Reasoning(text_of(block.get("thinking")), provider_data=signed)
            case "redacted_thinking":
                yield Reasoning("", provider_data={name: {"redacted_data": block["data"]}})
            case "tool_use":
                arguments = block.get("partial_json") or block.get("input")
                yield read_tool_call(text_of(block.get("id")), text_of(block["name"]), arguments, depth)
            case kind:
                if streamed := block.pop("partial_json", None):
                    block["input"] = read_tool_call("", "", streamed, depth).args
                yield ProviderPart(provider_data={name: {"block": block}})
                if kind == "web_search_tool_result" and isinstance(block.get("content"), list):
                    yield from _sources(block["content"])

    def tokens(self) -> Sequence[int | None]:
        usage = self.usage
        read, written = usage.get("cache_read_input_tokens", 0), usage.get("cache_creation_input_tokens", 0)
        thinking = (usage.get("output_tokens_details") or {}).get("thinking_tokens")
        return usage.get("input_tokens", 0) + read + written, usage.get("output_tokens"), read, written, thinking


def _sources(pages: list[Json]) -> list[Source]:
    return [Source(text_of(page["url"]), text_of(page.get("title")) or None) for page in pages if page.get("url")]


def _flat(parameters: Json) -> Json:
    """A tool's schema may not combine others at its root. They are still checked here, when the call comes."""
    combined = {key: parameters[key] for key in ("anyOf", "oneOf", "allOf") if key in parameters}
    if not combined:
        return parameters
    flat = {key: value for key, value in parameters.items() if key not in combined}
    members = [member for group in combined.values() for member in group if isinstance(member, dict)]
    fields = {name: field for member in (*members, flat) for name, field in member.get("properties", {}).items()}
    return flat | {"properties": fields}


EXCHANGE = Anthropic
