"""A model that follows a script."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any

from legato._checks import parse_keys
from legato._json import dumps, jsonable
from legato._tasks import maybe_await
from legato.errors import OptionError
from legato.messages import Part, Reasoning, Text, ToolCall
from legato.messages.parse import parse_tool_call
from legato.models import ModelEvent, ModelRequest, ModelResponse, ReasoningDelta, TextDelta, Usage


def call(tool_name: str, /, **args: Any) -> ToolCall:
    """A tool call for a script."""
    return ToolCall("", tool_name, jsonable(args))


class ScriptedModel:
    """Gives these replies in order, and keeps each `ModelRequest` in `requests`.

    A reply is a string; a `call(...)`; a list of those; a dict with any of `text`, `object`, `reasoning`,
    `tool_calls` and `finish_reason`; a `ModelResponse`; an exception to raise; or a function of the request that gives
    one of these. A request past the end of the script fails with an `AssertionError`. Each reply costs `usage`.
    """

    def __init__(self, replies: Iterable[Any], *, name: str = "scripted", usage: Usage | None = None) -> None:
        self.name = name
        self.requests: list[ModelRequest] = []
        self._replies = deque([replies] if isinstance(replies, str | Mapping) else replies)
        self._usage = usage or Usage(10, 5)

    def assert_finished(self) -> None:
        """Fail if replies are left."""
        if self._replies:
            raise AssertionError(f"{len(self._replies)} scripted replies were never asked for: {self._replies[0]!r}...")

    async def respond(self, request: ModelRequest) -> AsyncIterator[ModelEvent]:
        """Yield the next reply; in a stream, word by word."""
        self.requests.append(request)
        if not self._replies:
            raise AssertionError(f"The script has no reply for request {len(self.requests)}: {request.messages[-1]!r}")
        reply = self._replies.popleft()
        if callable(reply):
            reply = await maybe_await(reply(request))
        if isinstance(reply, BaseException):
            raise reply
        for event in as_events(self._response(reply), stream=request.stream):
            yield event

    def _response(self, reply: Any) -> ModelResponse:
        if isinstance(reply, ModelResponse):
            return reply
        if isinstance(reply, Mapping):
            return self._response_from_dict(reply)
        items = reply if isinstance(reply, list | tuple) else [reply]
        return ModelResponse(tuple(_part(item) for item in items), usage=self._usage)

    def _response_from_dict(self, reply: Mapping[str, Any]) -> ModelResponse:
        given = parse_keys("A scripted reply", reply, ("text", "object", "reasoning", "tool_calls", "finish_reason"))
        parts: list[Part] = []
        if "reasoning" in given:
            parts.append(Reasoning(given["reasoning"]))
        text = dumps(jsonable(given["object"])) if "object" in given else given.get("text")
        if text:
            parts.append(_part(text))
        parts += [_part(tool_call) for tool_call in given.get("tool_calls", ()) if tool_call]
        return ModelResponse(tuple(parts), given.get("finish_reason", "stop"), self._usage)


def as_events(response: ModelResponse, *, stream: bool) -> Iterable[ModelEvent]:
    """A response as an adapter would yield it. In a stream, its text comes first, word by word."""
    if stream:
        for part in response.parts:
            if isinstance(part, Text):
                yield from (TextDelta(word) for word in _words(part.text))
            elif isinstance(part, Reasoning):
                yield from (ReasoningDelta(word) for word in _words(part.text))
    yield response


def _words(text: str) -> list[str]:
    """Each word with the spaces after it, so that the pieces add up to the text."""
    return re.findall(r"\S+\s*|\s+", text)


def _part(given: Any) -> Part:
    if isinstance(given, str):
        return Text(given)
    if isinstance(given, Mapping):
        fields = parse_keys("A scripted call", given, ("id", "name", "args", "arguments"))
        arguments = fields.get("args", fields.get("arguments"))
        return parse_tool_call(fields.get("id", ""), fields.get("name", ""), arguments)
    if not isinstance(given, Part):
        raise OptionError(f"A script cannot hold {type(given).__name__}. For JSON, write {{'object': value}}.")
    return given
