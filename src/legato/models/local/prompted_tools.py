"""Tool calls for a model whose chat template knows nothing of tools.

The tools go in the prompt, and the model calls them as `<tool_call>[{"name": ..., "arguments": {...}}]</tool_call>`,
the form that SmolLM2 was trained on. The arguments are written under a grammar, so they always fit the schema.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from typing import Any

from msgspec.structs import replace

from legato._json import loads
from legato.messages import Message, Text, ToolCall
from legato.models.adapter import HttpModel
from legato.models.contract import ModelEvent, ModelRequest, ModelResponse, TextDelta
from legato.models.exchange import ask_for_json, with_system
from legato.models.protocols.tags import LeadingBlock
from legato.models.resolve import whole_reply
from legato.schemas.dialects import as_given
from legato.schemas.walk import Json, map_children
from legato.tools import Tool

_GUIDE = """You can call these tools:
<tools>{tools}</tools>
To call one, reply with exactly this and nothing else:
<tool_call>[{{"name": "tool_name", "arguments": {{"argument": "value"}}}}]</tool_call>
When you have the result, or when no tool fits, answer in plain words."""
# After a bare result, SmolLM2-1.7B makes the same call again and again.
_AFTER_RESULT = "Now answer my question in plain words, using this result."
_MAX_CALLS = 4


async def respond_with_prompted_tools(chat: HttpModel, request: ModelRequest) -> AsyncGenerator[ModelEvent]:
    """Yield the reply of `chat` to a request whose tools it cannot take."""
    offered = () if request.tool_choice == "none" else request.tools
    plain = dataclasses.replace(request, messages=_as_text(request, offered), tools=())
    if offered:
        plain = dataclasses.replace(plain, output=None)
    if offered and request.tool_choice == "required":
        yield await _write_calls(chat, plain, [t for t in offered if request.required_tool in (None, t.name)])
        return
    block = LeadingBlock("tool_call")
    async with aclosing(chat.respond(plain)) as events:
        async for event in events:
            if isinstance(event, ModelResponse):
                response = event
            elif not offered or not isinstance(event, TextDelta):
                yield event
            elif text := block.feed(event.text)[1]:
                yield TextDelta(text)
    text = Message("assistant", response.parts).text
    if not offered or not text.lstrip().startswith("<tool_call>"):
        yield replace(response, schema_needs_own_step=bool(offered and request.output))
    elif calls := _valid_calls(LeadingBlock("tool_call").feed(text)[0], offered):
        yield replace(response, parts=calls)
    else:
        again = await _write_calls(chat, plain, offered)
        yield replace(again, usage=again.usage + response.usage)


def _valid_calls(text: str, tools: Sequence[Tool]) -> tuple[ToolCall, ...]:
    schemas = {tool.name: tool.schema for tool in tools}
    try:
        calls = loads(text)
        for call in (calls := calls if isinstance(calls, list) else [calls]):
            schemas[call["name"]].validate(call["arguments"])
    except (ValueError, KeyError, TypeError):
        return ()
    return tuple(ToolCall("", call["name"], call["arguments"]) for call in calls)


async def _write_calls(chat: HttpModel, request: ModelRequest, tools: Sequence[Tool]) -> ModelResponse:
    """Have the model write a list of calls, under a grammar."""
    definitions: Json = {}
    choices = []
    for tool in tools:
        definitions[tool.name] = _moved(as_given(tool.parameters), f"#/$defs/{tool.name}")
        fields = {"name": {"const": tool.name}, "arguments": {"$ref": f"#/$defs/{tool.name}"}}
        choices.append(
            {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
        )
    schema = {"type": "array", "items": {"anyOf": choices}, "minItems": 1, "maxItems": _MAX_CALLS, "$defs": definitions}
    options = {**request.provider_options.get("local", {}), "json_schema": schema}
    settings = {name: value for name, value in request.settings.items() if name != "stop_sequences"}  # they cut JSON
    request = dataclasses.replace(request, settings=settings, provider_options={"local": options}, stream=False)
    response = await whole_reply(chat, request)
    if response.finish_reason != "stop":
        return replace(response, parts=())
    calls = loads(Message("assistant", response.parts).text)
    return replace(response, parts=tuple(ToolCall("", call["name"], call["arguments"]) for call in calls))


def _moved(node: Json, root: str) -> Json:
    node = map_children(node, lambda child: _moved(child, root))
    return node | {"$ref": root + node["$ref"][1:]} if "$ref" in node else node


def _as_text(request: ModelRequest, tools: Sequence[Tool]) -> list[Message]:
    """The conversation with calls and results as text, after a guide to the tools and their examples."""
    messages = [_spell_out(message) for message in request.messages]
    if not tools:
        return messages
    listed = [{"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in tools]
    messages = with_system(messages, _GUIDE.format(tools=_json(listed)))
    if request.output:
        messages = with_system(messages, ask_for_json(request.output))
    examples = [message for tool in tools for message in _examples(tool)]
    return sorted([*examples, *messages], key=lambda message: message.role != "system")


def _examples(tool: Tool) -> Iterator[Message]:
    for example in tool.examples:
        yield Message("user", (Text(example["prompt"]),))
        yield _spell_out(Message("assistant", (ToolCall("", tool.name, example["args"]),)))
        if "result" in example:
            result = example["result"] if isinstance(example["result"], str) else _json(example["result"])
            yield Message("user", (Text(f"Result: {result}\n{_AFTER_RESULT}"),))
            yield Message("assistant", (Text(example.get("answer", result)),))


def _spell_out(message: Message) -> Message:
    if results := message.tool_results:
        return Message("user", (Text("".join(f"Result: {result.text}\n" for result in results) + _AFTER_RESULT),))
    if calls := [{"name": call.tool_name, "arguments": call.args} for call in message.tool_calls]:
        return message.with_parts([Text(f"<tool_call>{_json(calls)}</tool_call>")])
    return message


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)  # with spaces, as models saw it in training
