"""Pairing tool calls with their results, as every provider demands."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from legato.errors import MessageError
from legato.messages.parts import Message, Part, Reasoning, Text, ToolCall, ToolResult

# Where a call stands: the index of its message, and its position among that message's parts.
_Place = tuple[int, int]
# For each answered call: the result, and the message that holds the result.
_Answers = dict[_Place, tuple[ToolResult, Message]]


def unused_id(call_id: str, taken: Collection[str]) -> str:
    """`call_id`, or the first free variation of it. Some servers leave ids out, or repeat them."""
    stem = call_id or "call"
    candidate = stem
    number = len(taken)
    while candidate in taken:
        number += 1
        candidate = f"{stem}_{number}"
    return candidate


def rename_calls(message: Message, ids: Sequence[str]) -> Message:
    """`message` with these ids on its calls, in order."""
    new_ids = iter(ids)
    parts = list(message.parts)
    for position, part in enumerate(parts):
        if type(part) is ToolCall:
            parts[position] = replace(part, tool_call_id=next(new_ids))
    return message.with_parts(parts)


def pair_calls(messages: Sequence[Message], taken: set[str], *, strict: bool = False) -> list[Message]:
    """The conversation with each call directly followed by its one result, under an id of its own.

    A call without a result is left out. So is a result without a call, which under `strict` is an error instead.
    The ids in use are added to `taken`.
    """
    call_ids = _ids_if_paired(messages)
    if call_ids is not None and taken.isdisjoint(call_ids):
        taken |= call_ids
        return list(messages)
    answers, indexes_with_tools = _match_results(messages, strict=strict)
    paired: list[Message] = []
    for index, message in enumerate(messages):
        if index in indexes_with_tools:
            paired += _with_results(message, index, answers, taken)
        elif message.parts:
            paired.append(message)
    return paired


def _ids_if_paired(messages: Sequence[Message]) -> set[str] | None:
    """The calls' ids if the conversation is in order already, as most are. None if it may need changes."""
    call_ids: set[str] = set()
    remaining = iter(messages)
    for message in remaining:
        parts = message.parts
        if len(parts) == 1 and type(parts[0]) is Text:
            continue
        if message.tool_results or all(type(part) is Reasoning for part in parts):
            return None
        calls = message.tool_calls
        if calls and not _answers_exactly(next(remaining, None), calls):
            return None
        for call in calls:
            if not call.tool_call_id or call.tool_call_id in call_ids:
                return None
            call_ids.add(call.tool_call_id)
    return call_ids


def _answers_exactly(message: Message | None, calls: Sequence[ToolCall]) -> bool:
    if message is None or message.role != "tool" or len(message.parts) != len(calls):
        return False
    for call, part in zip(calls, message.parts, strict=True):
        if type(part) is not ToolResult or part.tool_call_id != call.tool_call_id or part.tool_name != call.tool_name:
            return False
    return True


def _match_results(messages: Sequence[Message], *, strict: bool) -> tuple[_Answers, set[int]]:
    """The result of each call, and the indexes of the messages that hold a call or a result."""
    answers: _Answers = {}
    unanswered: dict[str, list[_Place]] = {}
    indexes_with_tools = set()
    for index, message in enumerate(messages):
        for position, part in enumerate(message.parts):
            if type(part) is ToolCall:
                indexes_with_tools.add(index)
                waiting = unanswered.get(part.tool_call_id)
                if waiting and waiting[0][0] == index:  # one reply used the id twice
                    waiting.append((index, position))
                else:  # a later message's call takes the id over
                    unanswered[part.tool_call_id] = [(index, position)]
            elif type(part) is ToolResult:
                indexes_with_tools.add(index)
                waiting = unanswered.get(part.tool_call_id)
                if waiting:
                    answers[waiting.pop(0)] = (part, message)
                elif strict and waiting is None:
                    raise MessageError(
                        f"The result for {part.tool_call_id!r} answers no call. "
                        "Send the assistant message that made the call before it."
                    )
    return answers, indexes_with_tools


def _with_results(message: Message, index: int, answers: _Answers, taken: set[str]) -> list[Message]:
    """`message` with only its answered calls, and then a tool message with their results."""
    kept: list[Part] = []
    results: list[Part] = []
    result_message = message
    for position, part in enumerate(message.parts):
        if type(part) is ToolCall and (index, position) in answers:
            result, result_message = answers[index, position]
            call_id = unused_id(part.tool_call_id, taken)
            taken.add(call_id)
            kept.append(replace(part, tool_call_id=call_id))
            results.append(replace(result, tool_call_id=call_id, tool_name=part.tool_name))
        elif not isinstance(part, ToolCall | ToolResult):
            kept.append(part)
    step = []
    if any(type(part) is not Reasoning for part in kept):  # providers refuse reasoning that leads to nothing
        step.append(message.with_parts(kept))
    if results:
        step.append(replace(result_message, role="tool", parts=tuple(results)))
    return step


def group_steps(messages: Iterable[Message]) -> list[list[Message]]:
    """The messages in groups that stay or go together: each message with the tool messages that follow it."""
    groups: list[list[Message]] = []
    for message in messages:
        if message.role == "tool" and groups:
            groups[-1].append(message)
        else:
            groups.append([message])
    return groups
