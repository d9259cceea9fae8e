"""Checking what each processor method returns. Each function takes that, and the value that the method was given."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from legato.errors import OptionError
from legato.messages import Message, Part, Reasoning, ToolResult, parse_messages


def as_messages(returned: Any, given: list[Message]) -> list[Message]:
    """What `process_input` and `process_input_step` may return."""
    return parse_messages(returned) if returned else []


def as_same_messages(returned: Any, given: list[Message]) -> list[Message]:
    """What `process_output_result` may return: one message for each message that it was given."""
    if not isinstance(returned, list | tuple) or len(returned) != len(given):
        raise OptionError("process_output_result must return None, or a list with one message for each that it got.")
    return [as_message(new, old) for new, old in zip(returned, given, strict=True)]


def as_message(returned: Any, given: Message) -> Message:
    """What `process_output_step` may return.

    A provider refuses its signature on a part that was edited. Such a part loses the signature, and such reasoning
    is dropped whole.
    """
    if not isinstance(returned, Message):
        raise OptionError(f"A processor must return a Message or None here, not {type(returned).__name__}.")
    signatures = [part.provider_data for part in given.parts if part.provider_data]
    parts: list[Part] = []
    for part in returned.parts:
        is_signed_and_edited = part.provider_data in signatures and part not in given.parts
        if not is_signed_and_edited:
            parts.append(part)
        elif not isinstance(part, Reasoning):
            parts.append(replace(part, provider_data=None))
    return replace(returned, id=given.id, role=given.role, parts=tuple(parts))


def as_result(returned: Any, given: ToolResult) -> ToolResult:
    """What `process_tool_result` may return."""
    if not isinstance(returned, ToolResult):
        raise OptionError(f"process_tool_result must return a ToolResult or None, not {type(returned).__name__}.")
    if returned is given:
        return given
    return replace(returned, tool_call_id=given.tool_call_id)


def as_text(returned: Any, given: str) -> str:
    """What `process_output_stream` may return."""
    if not isinstance(returned, str):
        raise OptionError(f"process_output_stream must return a string or None, not {type(returned).__name__}.")
    return returned
