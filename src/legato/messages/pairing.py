"""Pairing tool calls with their results, as every provider demands."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from legato.errors import MessageError
from legato.messages.parts import Message, Part, Reasoning, Text, ToolCall, ToolResult


def unused_id(call_id: str, taken: Collection[str]) -> str:
    """`call_id`, or the first free variation of it. Some servers leave ids out, or repeat them."""
    candidate, number = call_id or "call", len(taken)
    while candidate in taken:
        number += 1
        candidate = f"{call_id or 'call'}_{number}"
    return candidate


def rename_calls(message: Message, ids: Sequence[str]) -> Message:
    """`message` with these ids on its calls, in order."""
    fresh = iter(ids)
    return message.with_parts(
        replace(part, tool_call_id=next(fresh)) if type(part) is ToolCall else part for part in message.parts
    )


def pair_calls(messages: Sequence[Message], taken: set[str], *, strict: bool = False) -> list[Message]:
    """The conversation with each call directly followed by its one result, under an id of its own.

    A call without a result is left out. So is a result without a call, which under `strict` is an error instead.
    The ids in use are added to `taken`.
    """
    answers: dict[tuple[int, int], tuple[ToolResult, Message]] = {}
    unanswered: dict[str, list[tuple[int, int]]] = {}
    with_tools = set()
    if not [message for message in messages if len(message.parts) != 1 or type(message.parts[0]) is not Text]:
        return list(messages)
    for index, message in enumerate(messages):
        for position, part in enumerate(message.parts):
            if type(part) is ToolCall:
                waiting = unanswered.get(part.tool_call_id)
                if not waiting or waiting[0][0] != index:  # a later message's call takes the id over
                    waiting = unanswered[part.tool_call_id] = []
                waiting.append((index, position))
                with_tools.add(index)
            elif type(part) is ToolResult:
                with_tools.add(index)
                if waiting := unanswered.get(part.tool_call_id):
                    answers[waiting.pop(0)] = part, message
                elif strict and waiting is None:
                    raise MessageError(
                        f"The result for {part.tool_call_id!r} answers no call. "
                        "Send the assistant message that made the call before it."
                    )
    paired: list[Message] = []
    for index, message in enumerate(messages):
        if index not in with_tools:
            paired += [message] if message.parts else []
            continue
        kept: list[Part] = []
        results: list[Part] = []
        for position, part in enumerate(message.parts):
            if type(part) is ToolCall and (index, position) in answers:
                result, carrier = answers[index, position]
                taken.add(call_id := unused_id(part.tool_call_id, taken))
                kept.append(replace(part, tool_call_id=call_id))
                results.append(replace(result, tool_call_id=call_id, tool_name=part.tool_name))
            elif not isinstance(part, ToolCall | ToolResult):
                kept.append(part)
        if any(type(part) is not Reasoning for part in kept):
            paired.append(message.with_parts(kept))
        if results:
            paired.append(replace(carrier, role="tool", parts=tuple(results)))
    return paired


def group_steps(messages: Iterable[Message]) -> list[list[Message]]:
    """The messages in groups that stay or go together: each one with the tool messages that follow it."""
    groups: list[list[Message]] = []
    for message in messages:
        if message.role == "tool" and groups:
            groups[-1].append(message)
        else:
            groups.append([message])
    return groups
