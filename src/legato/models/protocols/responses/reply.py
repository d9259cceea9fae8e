"""Reading a Responses reply."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from msgspec.structs import replace

from legato.errors import ModelError
from legato.messages import File, Part, ProviderPart, Reasoning, Text, ToolCall
from legato.messages.parse_parts import parse_tool_call
from legato.models.contract import Delta, ModelFinish, ModelRequest, ReasoningDelta, TextDelta, ToolCallDelta, Usage
from legato.models.deferral import Deferral
from legato.models.exchange import Exchange
from legato.models.protocols.openai import parse_citations
from legato.models.protocols.responses.client_calls import needs_answer, parse_client_call
from legato.models.protocols.responses.prompt import MESSAGE_SEPARATOR
from legato.models.protocols.responses.tool_search import SEARCH_ID
from legato.models.providers import Provider
from legato.models.transport.failures import provider_error
from legato.models.transport.limits import Limits
from legato.models.wire import Json, check_opaque, count_of, text_of
from legato.tools.searchable import SEARCH_TOOLS

_CLOSING_EVENTS = {"response.completed": "completed", "response.incomplete": "incomplete", "response.failed": "failed"}
_KEPT_OF_REASONING = ("id", "summary", "content", "encrypted_content")


class ResponsesReply(Exchange):
    """The reading half of a Responses call.

    A reply may have several messages, and their texts are set apart. When the answer is to fit a schema, a
    `commentary` message that a `final_answer` follows counts as reasoning, so that only the answer is parsed.
    """

    FINISHES: ClassVar[Mapping[str, ModelFinish]] = {
        "completed": "stop",
        "max_output_tokens": "length",
        "max_messages": "length",
        "incomplete": "length",
        "content_filter": "content-filter",
        "refusal": "content-filter",
    }

    def __init__(self, provider: Provider, model: str, request: ModelRequest, limits: Limits) -> None:
        super().__init__(provider, model, request, limits)
        self.deferral: Deferral | None = None
        self._items: list[Json] = []
        self._open_calls: dict[object, Json] = {}  # by output index
        self._separator = ""  # what must go before the stream's next text
        self._has_streamed_text = False
        self._is_holding = False  # whether the open message is commentary, which may yet count as reasoning
        self._held: list[str] = []

    def read(self, reply: Json) -> None:
        self.report_identity(reply.get("id"), reply.get("model"))
        if reply.get("usage"):
            self.usage = reply["usage"]
            self.report_usage()
        status = reply.get("status")
        if reply.get("error") or status == "failed":
            raise provider_error(reply.get("error") or "the response failed.")
        if status in ("queued", "in_progress", "cancelled"):
            raise ModelError(f"the response is {status}, not finished.", retryable=True)
        # In a stream, only the items' own closing events are sure to have the whole encrypted reasoning.
        output = reply.get("output") if self._items else reply["output"]
        self._items += (output or [])[len(self._items) :]
        reason = (reply.get("incomplete_details") or {}).get("reason")
        if status == "incomplete" and reason not in self.FINISHES:
            reason = None
        self.raw_finish = text_of(reason or status)
        self.ended = True

    def read_event(self, event: Json) -> Sequence[Delta]:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                return self._read_text(text_of(event["delta"]))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                return [ReasoningDelta(text_of(event["delta"]))]
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                return [ReasoningDelta("\n\n")]
            case "response.output_item.added":
                return self._open_item(event.get("output_index"), event["item"])
            case "response.function_call_arguments.delta":
                if call := self._open_calls.get(event.get("output_index")):
                    return [ToolCallDelta(text_of(call.get("call_id")), text_of(call["name"]), text_of(event["delta"]))]
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.created":
                created = event.get("response") or {}
                self.report_identity(created.get("id"), created.get("model"))
            case str(kind) if kind in _CLOSING_EVENTS:
                self.read({"status": _CLOSING_EVENTS[kind], **event["response"]})
                return self._release_held(TextDelta)
            case "error" | None if event.get("error") or event.get("message"):
                raise provider_error(event)
        return ()

    def _read_text(self, text: str) -> Sequence[Delta]:
        if not text:
            return ()
        if self._separator:
            text = self._separator + text
            self._separator = ""
        self._has_streamed_text = True
        if self._is_holding:
            self._held.append(text)
            return ()
        return [TextDelta(text)]

    def _open_item(self, index: object, item: Json) -> Sequence[Delta]:
        if item.get("type") == "function_call":
            self._open_calls[index] = item
            self.check_call_count(len(self._open_calls))
        if item.get("type") != "message":
            return ()
        released: Sequence[Delta] = ()
        self._is_holding = self.request.output is not None and item.get("phase") == "commentary"
        if self._held and item.get("phase") == "final_answer":
            released = self._release_held(ReasoningDelta)
            self._has_streamed_text = False
        elif not self._is_holding:
            released = self._release_held(TextDelta)
        self._separator = MESSAGE_SEPARATOR if self._has_streamed_text else ""
        return released

    def _release_held(self, kind: type[TextDelta | ReasoningDelta]) -> Sequence[Delta]:
        text = "".join(self._held)
        self._held = []
        return [kind(text)] if text else ()

    def parts(self) -> list[Part]:
        parts: list[Part] = []
        sources: list[Part] = []
        has_text = False
        for item in self._items:
            part, data = self._parse_item(item)
            if type(part) is Text and part.text:
                if has_text:
                    part = Text(MESSAGE_SEPARATOR + part.text)
                    data["separated"] = True
                has_text = True
            data["items"] = len(self._items)  # shows later whether the reply is still whole
            parts.append(replace(part, provider_data={self.provider.name: data}))
            if item.get("type") == "message":
                for piece in item.get("content") or ():
                    sources += parse_citations(piece.get("annotations"))
        self.check_call_count(len([part for part in parts if type(part) is ToolCall]))
        return parts + sources

    def _parse_item(self, item: Json) -> tuple[Part, Json]:
        """An output item as a part, and what else it takes to send the item back."""
        match item.get("type"):
            case "message":
                return self._parse_message(item)
            case "function_call":
                call_id, name = text_of(item.get("call_id")), text_of(item["name"])
                call = parse_tool_call(call_id, name, item.get("arguments"), self.limits.json_depth)
                return call, {"id": item.get("id")}
            case "tool_search_call" if self.deferral and item.get("execution") == "client":
                call = parse_tool_call(
                    text_of(item.get("call_id")), SEARCH_TOOLS, item.get("arguments"), self.limits.json_depth
                )
                return call, {SEARCH_ID: item.get("id")}
            case "reasoning":
                pieces = item.get("summary") or item.get("content") or ()
                text = "\n\n".join(text_of(piece.get("text")) for piece in pieces)
                kept = {key: item[key] for key in _KEPT_OF_REASONING if item.get(key)}
                return Reasoning(text), {"item": {"type": "reasoning", "summary": [], **kept}}
            case "image_generation_call" if item.get("result"):
                image_format = text_of(item.get("output_format")) or "png"
                media_type = "image/svg+xml" if image_format == "svg" else f"image/{image_format}"
                return File(media_type, text_of(item["result"])), {"item": item | {"result": None}}
        check_opaque(item, "call_id")
        if needs_answer(item, self._items):
            return parse_client_call(item, self.limits.json_depth), {"item": item}
        return ProviderPart(), {"item": item}

    def _parse_message(self, item: Json) -> tuple[Part, Json]:
        text = ""
        for piece in item.get("content") or ():
            if piece.get("type") == "refusal":
                self.raw_finish = "refusal"
            text += text_of(piece.get("text") or piece.get("refusal"))
        if self.request.output and item.get("phase") == "commentary":
            if any(other.get("phase") == "final_answer" for other in self._items):
                return Reasoning(text), {"item": item}
        return Text(text), {key: item[key] for key in ("id", "phase") if item.get(key)}

    def parse_usage(self) -> Usage:
        usage = self.usage
        cache = usage.get("input_tokens_details")
        return Usage(
            input_tokens=count_of(usage, "input_tokens"),
            output_tokens=count_of(usage, "output_tokens"),
            cache_read_tokens=count_of(cache, "cached_tokens"),
            cache_write_tokens=count_of(cache, "cache_write_tokens"),
            reasoning_tokens=count_of(usage.get("output_tokens_details"), "reasoning_tokens"),
        )
