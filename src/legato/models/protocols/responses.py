"""OpenAI Responses, used without server-side state."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from msgspec.structs import replace

from legato._json import dumps
from legato.errors import ModelError
from legato.messages import File, Message, Part, ProviderPart, Reasoning, Source, Text, ToolCall, ToolResult
from legato.messages.parse import read_tool_call
from legato.messages.parts import file_text
from legato.models.contract import Delta, ModelFinish, ReasoningDelta, TextDelta, ToolCallDelta
from legato.models.exchange import Exchange, Json, fit_id, put, text_of
from legato.models.failures import provider_error
from legato.models.protocols import openai
from legato.schemas import dialects

_SETTINGS = {name: name for name in ("temperature", "top_p", "max_output_tokens")}
_OPTIONS = openai.SHARED_OPTIONS | {name: name for name in ("include", "instructions", "max_tool_calls", "truncation")}
_OPTIONS |= {
    "reasoning_effort": "reasoning.effort",
    "reasoning_summary": "reasoning.summary",
    "text_verbosity": "text.verbosity",
}
_ID = re.compile(".{1,64}")
_MIN_OUTPUT_TOKENS = 16


class Responses(Exchange):
    """One Responses call."""

    FINISHES: ClassVar[Mapping[str, ModelFinish]] = {
        "completed": "stop",
        **dict.fromkeys(("max_output_tokens", "max_messages", "incomplete"), "length"),
        **dict.fromkeys(("content_filter", "refusal"), "content-filter"),
    }

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._items: list[Json] = []
        self._calls: dict[object, Json] = {}

    def path(self, base_url: str) -> str:
        return "/responses"

    def body(self) -> Json:
        request = self.request
        body: Json = {"model": self.model, "store": False}
        if not self.model.startswith(("gpt-3", "gpt-4")):
            body["include"] = ["reasoning.encrypted_content"]
        if schema := self.native_schema(dialects.openai_strict, with_tools=True):
            put(body, "text.format", {"type": "json_schema", "name": "response", "schema": schema, "strict": True})
        body["input"] = self.converted(lambda messages: [item for message in messages for item in self._input(message)])
        self.put_settings(body, {**_SETTINGS, **openai.refused_while_reasoning(self)})
        if body.get("max_output_tokens", _MIN_OUTPUT_TOKENS) < _MIN_OUTPUT_TOKENS:
            self.warnings.append(f"max_output_tokens was raised to {_MIN_OUTPUT_TOKENS}, this provider's minimum.")
            body["max_output_tokens"] = _MIN_OUTPUT_TOKENS
        strict = self.options.get("strict_json_schema", True)
        tools = [{"type": "function", "strict": False} | openai.function(tool, strict=strict) for tool in request.tools]
        if tools := tools + self.provider_tools():
            named = request.required_tool and {"type": "function", "name": request.required_tool}
            body["tools"], body["tool_choice"] = tools, named or request.tool_choice
        if request.stream:
            body["stream"] = True
        self.put_options(body, _OPTIONS)
        return body

    def _input(self, message: Message) -> Iterator[Json]:
        parts = message.parts
        if len(parts) == 1 and type(part := parts[0]) is Text and not part.provider_data:
            yield {"type": "message", "role": message.role, "content": part.text}
        elif message.role == "assistant":
            yield from self._replay(message)
        elif message.role == "tool":
            yield from map(self._result, message.tool_results)
        else:
            yield {"type": "message", "role": message.role, "content": [_content(part) for part in parts]}

    def _result(self, result: ToolResult) -> Json:
        output = [_content(Text(result.text)), *map(_content, result.files)] if result.files else result.text
        return {"type": "function_call_output", "call_id": fit_id(result.tool_call_id, _ID), "output": output}

    def _replay(self, message: Message) -> Iterator[Json]:
        """A reply's items go back whole and in order, or else without reasoning and ids: a mixture is refused."""
        parts: list[tuple[Part, Json]]
        parts = [(part, part.data_for(self.provider.name)) for part in message.parts if type(part) is not Source]
        thoughts = [data.get("item", {}) for part, data in parts if type(part) is Reasoning]
        whole = all(data.get("items") == len(parts) for _, data in parts) and all(
            item.get("encrypted_content") or item.get("content") or self.options.get("store") for item in thoughts
        )
        while parts and type(parts[-1][0]) is Reasoning:
            parts.pop()
        for part, data in parts:
            named = {"id": data["id"]} if whole and thoughts and data.get("id") else {}
            if type(part) is ToolCall:
                call = {
                    "call_id": fit_id(part.tool_call_id, _ID),
                    "name": part.tool_name,
                    "arguments": dumps(part.args),
                }
                yield {"type": "function_call", **named, **call}
            elif type(part) is Text:
                item: Json = {"type": "message", "role": "assistant", "content": part.text}
                if named:
                    content = [{"type": "output_text", "text": part.text, "annotations": []}]
                    item |= {**named, "status": "completed", "content": content}
                yield item | {"phase": data["phase"]} if data.get("phase") else item
            elif whole and "item" in data:
                yield data["item"]

    def read(self, reply: Json) -> None:
        if reply.get("error") or reply.get("status") == "failed":
            raise provider_error(reply.get("error") or "the response failed.")
        if (status := reply.get("status")) in ("queued", "in_progress", "cancelled"):
            raise ModelError(f"the response is {status}, not finished.", retryable=True)
        # In a stream, only the items' own closing events are sure to have the whole encrypted reasoning.
        final = reply.get("output") if self._items else reply["output"]
        self._items += (final or [])[len(self._items) :]
        reason = (reply.get("incomplete_details") or {}).get("reason")
        if status == "incomplete" and self.FINISHES.get(reason or "") is None:
            reason = None
        self.raw_finish, self.usage, self.ended = text_of(reason or status), reply.get("usage") or {}, True

    def read_event(self, event: Json) -> Sequence[Delta]:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                return [TextDelta(text_of(event["delta"]))]
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                return [ReasoningDelta(text_of(event["delta"]))]
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                return [ReasoningDelta("\n\n")]
            case "response.output_item.added" if event["item"].get("type") == "function_call":
                self._calls[event.get("output_index")] = event["item"]
                self.check_call_count(len(self._calls))
            case "response.function_call_arguments.delta" if call := self._calls.get(event.get("output_index")):
                return [ToolCallDelta(text_of(call.get("call_id")), text_of(call["name"]), text_of(event["delta"]))]
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self.read({"status": kind.partition(".")[2], **event["response"]})
            case "error" | None if event.get("error") or event.get("message"):
                raise provider_error(event)
        return ()

    def parts(self) -> list[Part]:
        read = [self._read_item(item) for item in self._items]
        self.check_call_count(sum(type(part) is ToolCall for part, _ in read))
        name = self.provider.name
        parts = [replace(part, provider_data={name: data | {"items": len(read)}}) for part, data in read]
        texts = [piece for item in self._items if item.get("type") == "message" for piece in item.get("content") or ()]
        return [*parts, *(source for piece in texts for source in openai.citations(piece.get("annotations")))]

    def _read_item(self, item: Json) -> tuple[Part, Json]:
        match item.get("type"):
            case "message":
                pieces = item.get("content") or ()
                if any(piece.get("type") == "refusal" for piece in pieces):
                    self.raw_finish = "refusal"
                text = "".join(text_of(piece.get("text") or piece.get("refusal")) for piece in pieces)
                return Text(text), {key: item[key] for key in ("id", "phase") if item.get(key)}
            case "function_call":
                call_id, name = text_of(item.get("call_id")), text_of(item["name"])
                return read_tool_call(call_id, name, item.get("arguments"), self.limits.json_depth), {
                    "id": item.get("id")
                }
            case "reasoning":
                text = "\n\n".join(text_of(p.get("text")) for p in item.get("summary") or item.get("content") or ())
                kept = {key: item[key] for key in ("id", "summary", "content", "encrypted_content") if item.get(key)}
                return Reasoning(text), {"item": {"type": "reasoning", "summary": [], **kept}}
        return ProviderPart(), {"item": item}

    def tokens(self) -> Sequence[int | None]:
        usage = self.usage
        cache = usage.get("input_tokens_details") or {}
        counts = usage.get("input_tokens"), usage.get("output_tokens"), cache.get("cached_tokens")
        return (
            *counts,
            cache.get("cache_write_tokens"),
            (usage.get("output_tokens_details") or {}).get("reasoning_tokens"),
        )


def _content(part: Part) -> Json:
    if type(part) is not File:
        return {"type": "input_text", "text": getattr(part, "text", "")}
    if (text := file_text(part)) is not None:
        return {"type": "input_text", "text": text}
    if part.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": part.as_url, "detail": "auto"}
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": openai.filename(part), "file_data": part.as_url}


EXCHANGE = Responses
