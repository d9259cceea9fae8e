"""Tools, calls and results as plain text, for a model whose chat template knows nothing of tools."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from legato.messages import Message, Text, ToolCall
from legato.models.contract import ModelRequest
from legato.models.instructions import ask_for_json, count_leading_system, with_system
from legato.tools import Tool

CALL_TAG = "tool_call"

_GUIDE = """You can call these tools:
<tools>{tools}</tools>
To call one, reply with exactly this and nothing else:
<tool_call>[{{"name": "tool_name", "arguments": {{"argument": "value"}}}}]</tool_call>
When you have the result, or when no tool fits, answer in plain words."""
# After a bare result, SmolLM2-1.7B makes the same call again and again.
_AFTER_RESULT = "Now answer my question in plain words, using this result."


def write_tool_prompt(request: ModelRequest, tools: Sequence[Tool]) -> list[Message]:
    """The conversation with its calls and results as text, after a guide to the tools and their examples."""
    messages = []
    for message in request.messages:
        # The files go before the results, so that they do not count as the user's new message.
        files = [file for result in message.tool_results for file in result.files]
        if files:
            messages.append(Message("user", tuple(files)))
        messages.append(_as_text(message))
    if not tools:
        return messages
    listed = [{"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in tools]
    messages = with_system(messages, _GUIDE.format(tools=_spaced_json(listed)))
    if request.output:
        messages = with_system(messages, ask_for_json(request.output))
    examples = [message for tool in tools for message in _example_messages(tool)]
    position = count_leading_system(messages)
    return [*messages[:position], *examples, *messages[position:]]


def _example_messages(tool: Tool) -> Iterator[Message]:
    for example in tool.examples:
        yield Message("user", (Text(example["prompt"]),))
        yield _as_text(Message("assistant", (ToolCall("", tool.name, example["args"]),)))
        if "result" in example:
            result = example["result"] if isinstance(example["result"], str) else _spaced_json(example["result"])
            yield Message("user", (_results_as_text([result]),))
            yield Message("assistant", (Text(example.get("answer", result)),))


def _as_text(message: Message) -> Message:
    if results := message.tool_results:
        return Message("user", (_results_as_text([result.text for result in results]),))
    if message.tool_calls:
        calls = [{"name": call.tool_name, "arguments": call.args} for call in message.tool_calls]
        return message.with_parts([Text(f"<{CALL_TAG}>{_spaced_json(calls)}</{CALL_TAG}>")])
    return message


def _results_as_text(results: Sequence[str]) -> Text:
    lines = [f"Result: {result}" for result in results]
    return Text("\n".join([*lines, _AFTER_RESULT]))


def _spaced_json(value: object) -> str:
    """JSON with spaces, as models saw it in training."""
    return json.dumps(value, ensure_ascii=False)
