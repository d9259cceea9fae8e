"""The one entrance for messages: strings, AI SDK core and UI messages, and Chat Completions dicts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, cast

from legato._checks import suggest
from legato.errors import MessageError
from legato.messages.fields import Fields, get_list, get_string, parse_data, parse_fields
from legato.messages.media import parse_file
from legato.messages.parse_parts import StepStart, parse_invocation, parse_part, parse_tool_call, with_provider_data
from legato.messages.parts import (
    File,
    Message,
    Part,
    ProviderPart,
    Reasoning,
    Role,
    Source,
    Text,
    ToolCall,
    ToolResult,
    new_id,
)

__all__ = ["MessagesLike", "parse_messages", "parse_tool_call"]

MessagesLike = str | Message | Mapping[str, Any] | Sequence[str | Message | Mapping[str, Any]]

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
}
_ALLOWED_PARTS: dict[str, tuple[type, ...]] = {
    "system": (Text,),
    "user": (Text, File),
    "assistant": (Text, Reasoning, File, ToolCall, ToolResult, Source, ProviderPart),
    "tool": (ToolResult,),
}
_CONTENT_KEYS = {"content", "parts", "tool_calls", "tool_invocations", "refusal", "experimental_attachments"}
_EMPTY_TEXT = Text("")


def parse_messages(messages: MessagesLike) -> list[Message]:
    """Read a string, a message, or a list of them in any supported form. Raises `MessageError`.

    A UI message that holds several steps becomes several messages: the first keeps its id, and the others get that
    id with `.1`, `.2` and so on.
    """
    items = [messages] if isinstance(messages, str | Message | Mapping) else messages
    if not isinstance(items, list | tuple):
        raise MessageError(f"Messages must be a string, a dict or a list of them, not {type(messages).__name__}.")
    # A long history is parsed already, but the newest message may have been built by hand.
    if set(map(type, items)) == {Message} and _is_well_built(cast(Message, items[-1])):
        return list(items)
    parsed: list[Message] = []
    for index, item in enumerate(items):
        if type(item) is Message:
            if not _is_well_built(item):
                raise MessageError(f"messages[{index}] needs a known role and a tuple of parts. Use parse_messages().")
            parsed.append(item)
        elif isinstance(item, str):
            if item.strip():
                parsed.append(Message("user", (Text(item),)))
        else:
            try:
                parsed += _parse_message(parse_fields(item, "A message"))
            except ValueError as error:
                raise MessageError(f"messages[{index}]: {error}") from None
    if not parsed:
        raise MessageError("The messages are empty. Pass some text, or at least one message with content.")
    return parsed


def _is_well_built(message: Message) -> bool:
    return message.role in _ALLOWED_PARTS and not isinstance(message.parts, str)


def _parse_message(fields: Fields) -> list[Message]:
    role = _ROLES.get(str(fields.get("role")).strip().lower())
    if role is None:
        raise MessageError(f"Unknown role {fields.get('role')!r}. {suggest(fields.get('role'), _ALLOWED_PARTS)}")
    content = fields.get("content")
    if isinstance(content, Mapping) and "parts" in content:  # as Mastra stores a message
        fields = {**fields, "content": None, **parse_fields(content, "'content'")}

    parts = [part for part in _parse_parts(role, fields) if part != _EMPTY_TEXT]
    for part in parts:
        if not isinstance(part, StepStart) and not isinstance(part, _ALLOWED_PARTS[role]):
            raise MessageError(f"A {role} message cannot hold a {part.type} part.")
    if not parts and not _CONTENT_KEYS & fields.keys():
        raise MessageError("A message needs 'content' or 'parts'.")
    if role != "assistant" and all(_is_blank(part) for part in parts):
        return []
    if parts and not isinstance(parts[-1], StepStart):
        parts[-1] = with_provider_data(parts[-1], fields)  # a message's own options, such as a cache mark

    message_id = new_id() if fields.get("id") in (None, "") else str(fields["id"])
    metadata = _parse_metadata(fields.get("metadata"))
    created_at = _parse_time(fields.get("created_at"))
    messages = []
    for number, (step_role, step_parts) in enumerate(_split_steps(role, parts)):
        if number == 0:
            messages.append(Message(step_role, step_parts, id=message_id, metadata=metadata, created_at=created_at))
        else:
            messages.append(Message(step_role, step_parts, id=f"{message_id}.{number}", created_at=created_at))
    return messages


def _is_blank(part: Part | StepStart) -> bool:
    return isinstance(part, StepStart) or (type(part) is Text and not part.text.strip())


def _parse_metadata(value: object) -> dict[str, Any] | None:
    if value is None:
        return None
    metadata = parse_data(value)
    return metadata if isinstance(metadata, dict) else {"value": metadata}


def _parse_time(value: object) -> datetime | None:
    if isinstance(value, str):
        value = datetime.fromisoformat(value.strip())
    if not isinstance(value, datetime):
        return None
    return value.replace(tzinfo=value.tzinfo or UTC)


def _split_steps(role: Role, parts: list[Part | StepStart]) -> Iterator[tuple[Role, tuple[Part, ...]]]:
    """The role and parts of each message, with the results of a step in a tool message after its calls."""
    own_parts: list[Part] = []
    results: list[Part] = []
    for part in [*parts, StepStart()]:
        follows_results = bool(results) and not isinstance(part, ToolCall | ToolResult)
        if isinstance(part, StepStart) or follows_results:
            if own_parts:
                yield role, tuple(own_parts)
            if results:
                yield "tool", tuple(results)
            own_parts = []
            results = []
        if isinstance(part, ToolResult):
            results.append(part)
        elif not isinstance(part, StepStart):
            own_parts.append(part)


def _parse_parts(role: Role, fields: Fields) -> Iterator[Part | StepStart]:
    """The parts of a message, from all the keys under which some format keeps them."""
    if role == "tool" and "tool_call_id" in fields:
        yield _parse_chat_result(fields)
        return
    content = _parse_content(fields)
    if fields.get("reasoning_content"):
        yield Reasoning(get_string(fields, "reasoning_content"))
    call_ids = {part.tool_call_id for part in content if type(part) is ToolCall}
    for item in get_list(fields, "tool_invocations"):  # AI SDK 4 may list a call both here and in `parts`
        invocation = parse_fields(item, "A tool invocation")
        if get_string(invocation, "tool_call_id") not in call_ids:
            yield from parse_invocation(invocation)
    yield from content
    if not content and isinstance(fields.get("refusal"), str):
        yield Text(fields["refusal"])
    for item in get_list(fields, "experimental_attachments"):
        yield parse_file(parse_fields(item, "An attachment"), image=False)
    for item in get_list(fields, "tool_calls"):
        yield _parse_chat_call(parse_fields(item, "A tool call"))


def _parse_content(fields: Fields) -> list[Part | StepStart]:
    key = "parts" if fields.get("parts") else "content"
    items = [fields[key]] if isinstance(fields.get(key), str | Mapping) else get_list(fields, key)
    parts: list[Part | StepStart] = []
    for item in items:
        parts += parse_part(item, in_content=key == "content")
    return parts


def _parse_chat_call(fields: Fields) -> ToolCall:
    """A call in the form of Chat Completions."""
    function = parse_fields(fields.get("function"), "A tool call's 'function'")
    arguments = parse_data(function.get("arguments"))
    return parse_tool_call(get_string(fields, "id"), get_string(function, "name"), arguments)


def _parse_chat_result(fields: Fields) -> ToolResult:
    """A tool message in the form of Chat Completions."""
    output = parse_data(fields.get("content"))
    if isinstance(output, list) and output and all(_is_text_part(item) for item in output):
        output = "".join(get_string(item, "text") for item in output)
    return ToolResult(get_string(fields, "tool_call_id"), get_string(fields, "name", ""), output)


def _is_text_part(item: object) -> bool:
    return isinstance(item, dict) and item.get("type") == "text"
