"""OpenAI Chat Completions, and the servers that imitate it: reading the reply. A whole one is a single big delta."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from msgspec.structs import replace

from legato._json import dumps
from legato.errors import ModelError
from legato.messages import Part, Reasoning, Text
from legato.messages.parse import read_tool_call
from legato.models.contract import Delta, ModelFinish, ReasoningDelta, TextDelta, ToolCallDelta
from legato.models.exchange import Exchange, Json, text_of
from legato.models.failures import provider_error
from legato.models.protocols.openai import citations
from legato.models.protocols.tags import LeadingBlock


@dataclass(slots=True)
class _Call:
    id: str
    index: object
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json | None = None


class ChatReply(Exchange):
    """The reading half of a Chat Completions call."""

    FINISHES: ClassVar[Mapping[str, ModelFinish]] = {
        **dict.fromkeys(("stop", "tool_calls", "function_call", "eos", "end_turn"), "stop"),
        **dict.fromkeys(("length", "model_length"), "length"),
        **dict.fromkeys(("content_filter", "refusal"), "content-filter"),
    }

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._think = LeadingBlock("think")
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._signed: Json = {}
        self._calls: list[_Call] = []
        self._sources: list[Part] = []
        self._refused = False

    def read(self, reply: Json) -> None:
        if reply.get("error") or reply.get("object") == "error":
            raise provider_error(reply)
        if not isinstance(reply["choices"][0].get("message"), dict):
            raise KeyError("message")
        self.read_event(reply, "message")

    def read_event(self, event: Json, key: str = "delta") -> Sequence[Delta]:
        if event.get("error"):
            raise provider_error(event)
        if usage := event.get("usage") or ("x_groq" in event and (event["x_groq"] or {}).get("usage")):
            self.usage = usage
        if not (choices := event.get("choices")):
            return ()
        choice = choices[0]
        if finish := choice.get("finish_reason"):
            if finish in ("error", "insufficient_system_resource"):
                raise provider_error(choice.get("error") or f"the model stopped with {finish!r}.")
            self.raw_finish = text_of(finish)
        deltas: list[Delta] = []
        message = choice.get(key) or {}
        if len(message) > 1 or "content" not in message:
            for name, value in message.items():
                if value and name != "content":
                    self._read_field(name, value, message, deltas)
        if content := message.get("content"):
            self._read_content(content, deltas)
        return deltas

    def read_done(self) -> None:
        self.ended = True

    def is_complete(self) -> bool:
        return self.ended or self.raw_finish is not None or self.provider.unmarked_stream_end

    def _read_content(self, content: Any, deltas: list[Delta]) -> None:
        if type(content) is str:
            if not self._think.passed:
                thought, content = self._think.feed(content)
                self._reason(thought, deltas)
            if content:
                self._text.append(content)
                deltas.append(TextDelta(content))
            return
        for chunk in content:
            if chunk.get("type") == "thinking":
                self._reason("".join(text_of(piece.get("text")) for piece in chunk["thinking"]), deltas)
            elif chunk.get("type") == "text":
                self._read_content(text_of(chunk["text"]), deltas)

    def _reason(self, text: str, deltas: list[Delta]) -> None:
        if text:
            self._reasoning.append(text)
            deltas.append(ReasoningDelta(text))

    def _read_field(self, name: str, value: Any, message: Json, deltas: list[Delta]) -> None:
        if name == "tool_calls":
            for fragment in value:
                self._read_call(fragment, deltas)
        elif name == "reasoning_content" or (name == "reasoning" and not message.get("reasoning_content")):
            self._reason(value if type(value) is str else "", deltas)
        elif name == "reasoning_details":
            for detail in value:
                _join_detail(self._signed.setdefault(name, []), detail)
        elif name == "extra_content":
            self._signed[name] = value
        elif name == "refusal":
            self._refused = True
            self._read_content(text_of(value), deltas)
        elif name == "annotations":
            self._sources += citations(value)

    def _read_call(self, fragment: Json, deltas: list[Delta]) -> None:
        function = fragment.get("function") or {}
        call_id, index, name = text_of(fragment.get("id")), fragment.get("index"), text_of(function.get("name"))
        arguments = function.get("arguments")
        piece = text_of(arguments) if arguments is None or type(arguments) is str else dumps(arguments)
        call = self._continued(call_id, index, name, piece) if self.request.stream else None
        if call is None:
            self._calls.append(call := _Call(call_id, index))
            self.check_call_count(len(self._calls))
        call.name = call.name or name
        call.arguments.append(piece)
        call.extra = fragment.get("extra_content") or call.extra
        if self.request.stream:
            deltas.append(ToolCallDelta(call.id, call.name, piece))

    def _continued(self, call_id: str, index: object, name: str, piece: str) -> _Call | None:
        """The call that a fragment adds to, or None if it starts one. Servers get both ids and indexes wrong."""
        known = [call for call in self._calls if not call_id or call.id == call_id]
        at_index = [call for call in known if call.index == index]
        if not known or (name and not at_index):
            return None
        call = (at_index or known)[-1]
        if name and call.name and piece.lstrip().startswith("{"):
            so_far = "".join(call.arguments)
            if name != call.name or (so_far and read_tool_call("", "", so_far).invalid_args is None):
                return None
        return call

    def parts(self) -> list[Part]:
        thought, rest = self._think.finish()
        reasoning, text = "".join(self._reasoning) + thought, "".join(self._text) + rest
        name = self.provider.name
        parts: list[Part] = []
        if reasoning or self._signed:
            parts.append(Reasoning(reasoning, provider_data={name: self._signed} if self._signed else None))
        if text:
            parts.append(Text(text))
        for call in self._calls:
            if not call.name:
                raise ModelError("the reply has a tool call without a name.", retryable=True)
            part = read_tool_call(call.id, call.name, "".join(call.arguments), self.limits.json_depth)
            parts.append(replace(part, provider_data={name: {"extra_content": call.extra}}) if call.extra else part)
        if self._refused:
            self.raw_finish = "refusal"
        return parts + self._sources

    def tokens(self) -> Sequence[int | None]:
        usage = self.usage
        cache = usage.get("prompt_tokens_details") or {}
        read, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
        # Some servers leave reasoning out of the completion's count, but not out of the total.
        unlisted = max(0, (usage.get("total_tokens") or 0) - read - written)
        reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or unlisted
        cached = cache.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        return read, written + unlisted, cached, cache.get("cache_write_tokens"), reasoning


def _join_detail(details: list[Json], detail: Json) -> None:
    """A stream sends one reasoning detail in many pieces; it has to go back whole."""
    last = details[-1] if details else {}
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
    if key and not last.get("signature") and all(last.get(k) == detail.get(k) for k in ("type", "index")):
        joined = text_of(last.get(key)) + text_of(detail.get(key))
        last |= {name: value for name, value in detail.items() if value} | {key: joined}
    else:
        details.append(dict(detail))
