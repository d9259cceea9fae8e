"""What an AG-UI client posts. Fields that Legato has no use for are ignored, since the protocol keeps growing."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from legato._json import loads
from legato.errors import MessageError
from legato.messages import Message, parse_messages
from legato.server.data import Data

_ROLES_FOR_THE_PAGE = ("activity", "reasoning")  # Signed reasoning comes back with its assistant message.
_MOST_ENTRIES = 1000
_EXAMPLE: Data = {"threadId": "t1", "runId": "r1", "messages": [{"id": "m1", "role": "user", "content": "Hello!"}]}


class _Input(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class AguiFunction(_Input):
    """A call's tool, and its arguments as JSON text."""

    name: str
    arguments: str = ""


class AguiToolCall(_Input):
    """A call in an assistant message."""

    id: str
    function: AguiFunction
    encrypted_value: str | None = None


class AguiSource(_Input):
    """A file's address, its content in base64, or with the type `file` its handle at a provider."""

    type: str | None = None
    value: str
    mime_type: str | None = None


class AguiPart(_Input):
    """Text or a file. `source` is the form of AG-UI 1, and `data` and `url` are the earlier one."""

    type: str
    text: str = ""
    source: AguiSource | None = None
    mime_type: str | None = None
    data: str | None = None
    url: str | None = None


class AguiMessage(_Input):
    """A message of the client's transcript."""

    id: str | None = None
    role: str
    content: str | list[AguiPart] | Data | None = None
    tool_calls: list[AguiToolCall] | None = Field(None, fail_fast=True)
    tool_call_id: str | None = None
    error: str | None = None
    encrypted_value: str | None = None
    subagent_run_id: str | None = None


class AguiTool(_Input):
    """A tool that the client runs."""

    name: str
    description: str = ""
    parameters: Data | None = None


class AguiContext(_Input):
    """Something that the page wants the model to know."""

    description: str
    value: str


class AguiResume(_Input):
    """The answer to an interrupt."""

    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class AguiProps(_Input):
    """The `forwardedProps` that Legato reads."""

    resource_id: str | None = Field(None, min_length=1, max_length=256)
    request_context: Data | None = None


class AguiBody(_Input):
    """AG-UI's `RunAgentInput`. With a resource and an agent that has memory, `threadId` is the thread."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    thread_id: str = Field(min_length=1, max_length=256)
    run_id: str = Field(min_length=1, max_length=256)
    messages: list[AguiMessage] = Field(fail_fast=True)
    tools: list[AguiTool] = Field([], max_length=_MOST_ENTRIES)
    context: list[AguiContext] = Field([], max_length=_MOST_ENTRIES)
    resume: list[AguiResume] | None = Field(None, max_length=_MOST_ENTRIES)
    forwarded_props: AguiProps | None = None
    state: Any = None


def own_messages(messages: Sequence[AguiMessage]) -> list[AguiMessage]:
    """The conversation with the agent itself, without what was only shown."""
    return [each for each in messages if each.subagent_run_id is None and each.role not in _ROLES_FOR_THE_PAGE]


def parse_agui_messages(messages: Sequence[AguiMessage]) -> list[Message]:
    """Legato's messages for AG-UI's."""
    if not messages:
        return []
    return parse_messages([{"id": each.id, "role": each.role, "content": _content(each)} for each in messages])


def _content(message: AguiMessage) -> list[Any]:
    kept = _kept_value(message.encrypted_value)
    if message.role == "tool":
        return [_result(message, kept)]
    parts = kept["parts"] if isinstance(kept.get("parts"), list) else _parts(message.content)
    return [*parts, *map(_call, message.tool_calls or ())]


def _parts(content: str | list[AguiPart] | Data | None) -> list[Any]:
    if isinstance(content, list):
        return [_part(part) for part in content]
    return [content] if content else []


def _part(part: AguiPart) -> Data:
    if part.type == "text":
        return {"type": "text", "text": part.text}
    kind = "image" if part.type == "image" else "file"
    if part.source and part.source.type == "file":
        raise MessageError("A provider's file handle cannot be used. Send the file's data, or its URL.")
    if part.source:
        return {"type": kind, "data": part.source.value, "mediaType": part.source.mime_type}
    return {"type": kind, "data": part.data or part.url, "mediaType": part.mime_type}


def _call(call: AguiToolCall) -> Data:
    names = {"toolCallId": call.id, "toolName": call.function.name}
    return {**_kept_value(call.encrypted_value), "type": "tool-call", **names, "args": call.function.arguments}


def _result(message: AguiMessage, kept: Data) -> Data:
    result = {**kept, "type": "tool-result", "toolCallId": message.tool_call_id}
    if message.error:  # What the tool had made before it failed stays, after the error.
        pieces = [{"type": "text", "text": part} if isinstance(part, str) else part for part in _parts(message.content)]
        return {**result, **_mixed_output([{"type": "text", "text": message.error}, *pieces]), "isError": True}
    if isinstance(message.content, list):
        return {**result, **_mixed_output(_parts(message.content))}
    return {**result, "result": message.content or ""}


def _mixed_output(pieces: list[Any]) -> Data:
    return {"output": {"type": "content", "value": pieces}}


def _kept_value(text: str | None) -> Data:
    """What the stream gave the client to keep. Another server's value means nothing here."""
    with suppress(ValueError):
        value = loads(text or "{}")
        if isinstance(value, dict):
            return value
    return {}
