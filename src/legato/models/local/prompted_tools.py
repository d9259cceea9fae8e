"""Tool calls for a model whose chat template knows nothing of tools.

The tools go in the prompt, and the model calls them as `<tool_call>[{"name": ..., "arguments": {...}}]</tool_call>`,
the form that SmolLM2 was trained on. Calls that do not fit their schemas are written again under a grammar.
"""

from __future__ import annotations

import dataclasses
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from msgspec.structs import replace

from legato._json import loads
from legato.messages import Message, ToolCall
from legato.models.adapter import HttpModel
from legato.models.contract import ModelEvent, ModelRequest, ModelResponse, TextDelta, whole_reply
from legato.models.local.tool_prompt import CALL_TAG, write_tool_prompt
from legato.models.protocols.tags import LeadingBlock
from legato.schemas.dialects import as_given
from legato.schemas.walk import Json, map_children
from legato.tools import Tool

_MAX_CALLS = 4


async def respond_with_prompted_tools(chat: HttpModel, request: ModelRequest) -> AsyncGenerator[ModelEvent]:
    """Yield the reply of `chat` to a request whose tools it cannot take."""
    tools = () if request.tool_choice == "none" else request.tools
    plain_request = dataclasses.replace(
        request,
        messages=write_tool_prompt(request, tools),
        tools=(),
        output=None if tools else request.output,
    )
    if tools and request.tool_choice == "required":
        allowed = [tool for tool in tools if request.required_tool in (None, tool.name)]
        yield await _write_calls(chat, plain_request, allowed)
        return
    call_block = LeadingBlock(CALL_TAG)
    async with aclosing(chat.respond(plain_request)) as events:
        async for event in events:
            if isinstance(event, ModelResponse):
                response = event
            elif tools and isinstance(event, TextDelta):
                _, outside_calls = call_block.feed(event.text)
                if outside_calls:
                    yield TextDelta(outside_calls)
            else:
                yield event
    text = Message("assistant", response.parts).text
    if not tools or not text.lstrip().startswith(f"<{CALL_TAG}>"):
        yield replace(response, schema_needs_own_step=bool(tools and request.output))
    elif calls := _parse_valid_calls(text, tools):
        yield replace(response, parts=calls)
    else:
        rewritten = await _write_calls(chat, plain_request, tools)
        yield replace(rewritten, usage=rewritten.usage + response.usage)


def _parse_valid_calls(text: str, tools: Sequence[Tool]) -> tuple[ToolCall, ...]:
    """The calls in a reply. There are none if any call is faulty."""
    schemas = {tool.name: tool.schema for tool in tools}
    inside, _ = LeadingBlock(CALL_TAG).feed(text)
    try:
        calls = loads(inside)
        if not isinstance(calls, list):
            calls = [calls]
        for call in calls:
            schemas[call["name"]].validate(call["arguments"])
    except (ValueError, KeyError, TypeError):
        return ()
    return _as_tool_calls(calls)


async def _write_calls(chat: HttpModel, request: ModelRequest, tools: Sequence[Tool]) -> ModelResponse:
    """Have the model write a list of calls, under a grammar."""
    options = {**request.provider_options.get("local", {}), "json_schema": _schema_of_calls(tools)}
    settings = dict(request.settings)
    settings.pop("stop_sequences", None)  # They could cut the JSON short.
    request = dataclasses.replace(request, settings=settings, provider_options={"local": options}, stream=False)
    response = await whole_reply(chat, request)
    if response.finish_reason != "stop":
        return replace(response, parts=())
    calls = loads(Message("assistant", response.parts).text)
    return replace(response, parts=_as_tool_calls(calls))


def _as_tool_calls(calls: list[Json]) -> tuple[ToolCall, ...]:
    """The calls have no ids yet. The run gives them ids."""
    return tuple(ToolCall("", call["name"], call["arguments"]) for call in calls)


def _schema_of_calls(tools: Sequence[Tool]) -> Json:
    definitions = {}
    choices = []
    for tool in tools:
        location = f"#/$defs/{tool.name}"
        definitions[tool.name] = _move_references(as_given(tool.parameters), location)
        fields = {"name": {"const": tool.name}, "arguments": {"$ref": location}}
        choices.append(
            {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
        )
    return {"type": "array", "items": {"anyOf": choices}, "minItems": 1, "maxItems": _MAX_CALLS, "$defs": definitions}


def _move_references(node: Json, new_root: str) -> Json:
    """Keep a schema's references right when the schema moves to `new_root` inside another schema."""
    node = map_children(node, lambda child: _move_references(child, new_root))
    if "$ref" in node:
        node["$ref"] = new_root + node["$ref"].removeprefix("#")
    return node
