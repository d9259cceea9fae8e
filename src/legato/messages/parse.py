"""The one entrance for messages: strings, AI SDK core and UI messages, and OpenAI-style dicts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, cast

from msgspec.structs import replace

from legato._checks import snake_case, suggest
from legato._json import MAX_DEPTH, check_depth, jsonable, loads
from legato.errors import MessageError
from legato.messages.media import read_file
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

MessagesLike = str | Message | Mapping[str, Any] | Sequence[str | Message | Mapping[str, Any]]

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant", "tool": "tool"}
_ALLOWED: dict[str, tuple[type, ...]] = {
    "system": (Text,),
    "user": (Text, File),
    "assistant": (Text, Reasoning, File, ToolCall, ToolResult, Source, ProviderPart),
    "tool": (ToolResult,),
}
_WRAPPER_KEYS = {"type", "value", "reason", "providerOptions"}
_CONTENT_KEYS = {"content", "parts", "tool_calls", "tool_invocations", "refusal", "experimental_attachments"}
_PROVIDER_KEYS = (
    "provider_data",
    "provider_options",
    "provider_metadata",
    "call_provider_metadata",
    "experimental_provider_metadata",
)
_UI_ONLY = ("data-", "source-document", "tool-approval-")


def parse_messages(messages: MessagesLike) -> list[Message]:
    """Read a string, a message, or a list of them in any supported form. Raises `MessageError`.

    A UI message that holds several steps becomes several messages: the first keeps its id, and the others get that
    id with `.1`, `.2` and so on.
    """
    items = [messages] if isinstance(messages, str | Message | Mapping) else messages
    if not isinstance(items, list | tuple):
        raise MessageError(f"Messages must be a string, a dict or a list of them, not {type(messages).__name__}.")
    if set(map(type, items)) == {Message}:
        return list(items)
    parsed: list[Message] = []
    for index, item in enumerate(items):
        if type(item) is Message:
            if item.role not in _ALLOWED or isinstance(item.parts, str):
                raise MessageError(f"messages[{index}] needs a known role and a tuple of parts. Use parse_messages().")
            parsed.append(item)
        elif isinstance(item, str):
            if item.strip():
                parsed.append(Message("user", (Text(item),)))
        else:
            try:
                parsed += _read_message(_fields(item, "A message"))
            except ValueError as error:
                raise MessageError(f"messages[{index}]: {error}") from None
    if not parsed:
        raise MessageError("The messages are empty. Pass some text, or at least one message with content.")
    return parsed


def read_tool_call(call_id: str, name: str, arguments: object, max_depth: int = MAX_DEPTH) -> ToolCall:
    """A call whose arguments are a dict or JSON text. Broken text is kept as it is, never mended."""
    if isinstance(arguments, str) and arguments.strip():
        try:
            args = loads(arguments, max_depth)
        except ValueError:
            return ToolCall(call_id, name, {}, arguments)
    else:
        args = None if isinstance(arguments, str) else arguments
    if args is None or isinstance(args, dict):
        return ToolCall(call_id, name, args or {})
    return ToolCall(call_id, name, {}, str(arguments))


def _fields(value: object, what: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise MessageError(f"{what} must be a dict, not {type(value).__name__}.")
    return {snake_case(str(key)): item for key, item in value.items()}


def _string(fields: Mapping[str, Any], key: str, default: str | None = None) -> str:
    value = default if fields.get(key) is None else fields[key]
    if not isinstance(value, str):
        raise MessageError(f"{key!r} must be a string, not {type(value).__name__}.")
    return value


def _list(fields: Mapping[str, Any], key: str) -> Sequence[Any]:
    value = fields.get(key) or ()
    if not isinstance(value, list | tuple):
        raise MessageError(f"{key!r} must be a list, not {type(value).__name__}.")
    return value


def _data(value: object) -> Any:
    check_depth(value)
    return jsonable(value)


def _read_message(fields: dict[str, Any]) -> list[Message]:
    role = _ROLES.get(str(fields.get("role")).strip().lower())
    if role is None:
        raise MessageError(f"Unknown role {fields.get('role')!r}. {suggest(fields.get('role'), _ALLOWED)}")
    if isinstance(content := fields.get("content"), Mapping) and "parts" in content:  # as Mastra stores it
        fields = {**fields, "content": None, **_fields(content, "'content'")}
    parts = [part for part in _read_parts(role, fields) if part != Text("")]
    for part in parts:
        if part and not isinstance(part, _ALLOWED[role]):
            raise MessageError(f"A {role} message cannot hold a {part.type} part.")
    if not parts and not _CONTENT_KEYS & fields.keys():
        raise MessageError("A message needs 'content' or 'parts'.")
    if role != "assistant" and all(type(part) is Text and not part.text.strip() for part in parts if part):
        return []
    if parts and parts[-1]:  # a message's own options, such as a cache mark, go on its last part
        parts[-1] = _with_provider_data(parts[-1], fields)
    given_id = new_id() if fields.get("id") in (None, "") else str(fields["id"])
    metadata = _data(fields.get("metadata"))
    if metadata is not None and not isinstance(metadata, dict):
        metadata = {"value": metadata}
    created_at = _read_time(fields.get("created_at"))
    return [
        Message(own_role, tuple(group), f"{given_id}.{n}" if n else given_id, None if n else metadata, created_at)
        for n, (own_role, group) in enumerate(_split_steps(cast(Role, role), parts))
    ]


def _read_time(value: object) -> datetime | None:
    if isinstance(value, str):
        value = datetime.fromisoformat(value.strip())
    return value.replace(tzinfo=value.tzinfo or UTC) if isinstance(value, datetime) else None


def _split_steps(role: Role, parts: list[Part | None]) -> Iterator[tuple[Role, list[Part]]]:
    """Put results in a tool message after their calls. None marks the start of a step."""
    said: list[Part] = []
    results: list[Part] = []
    for part in [*parts, None]:
        if part is None or (results and not isinstance(part, ToolCall | ToolResult)):
            if said:
                yield role, said
            if results:
                yield "tool", results
            said, results = [], []
        if part:
            (results if type(part) is ToolResult else said).append(part)


def _read_parts(role: str, fields: dict[str, Any]) -> Iterator[Part | None]:
    if role == "tool" and "tool_call_id" in fields:
        yield _read_openai_result(fields)
        return
    key = "parts" if fields.get("parts") else "content"
    given = [fields[key]] if isinstance(fields.get(key), str | Mapping) else _list(fields, key)
    parts = [part for item in given for part in _read_part(item)]
    seen = {part.tool_call_id for part in parts if type(part) is ToolCall}
    if fields.get("reasoning_content"):
        yield Reasoning(_string(fields, "reasoning_content"))
    for item in _list(fields, "tool_invocations"):
        if _string(invocation := _fields(item, "A tool invocation"), "tool_call_id") not in seen:
            yield from _read_invocation(invocation)
    yield from parts
    if not parts and isinstance(fields.get("refusal"), str):
        yield Text(fields["refusal"])
    for item in _list(fields, "experimental_attachments"):
        yield read_file(_fields(item, "An attachment"), image=False)
    for item in _list(fields, "tool_calls"):
        call = _fields(item, "A tool call")
        function = _fields(call.get("function"), "A tool call's 'function'")
        yield read_tool_call(_string(call, "id"), _string(function, "name"), _data(function.get("arguments")))


def _read_openai_result(fields: dict[str, Any]) -> ToolResult:
    output = _data(fields.get("content"))
    if isinstance(output, list) and output and all(type(i) is dict and i.get("type") == "text" for i in output):
        output = "".join(_string(item, "text") for item in output)
    return ToolResult(_string(fields, "tool_call_id"), _string(fields, "name", ""), output)


def _read_part(item: object) -> Sequence[Part | None]:
    if isinstance(item, str):
        return [Text(item)]
    if isinstance(item, Part):
        return [item]
    fields = _fields(item, "A part")
    kind = _string(fields, "type").strip()
    part: Part
    match kind.lower():
        case "text" | "input_text" | "output_text":
            part = Text(_string(fields, "text"))
        case "refusal":
            part = Text(_string(fields, "refusal"))
        case "reasoning" | "redacted-reasoning":
            part = Reasoning(_string(fields, "reasoning" if "reasoning" in fields else "text", ""))
        case "image" | "image_url" | "input_image":
            part = read_file(fields, image=True)
        case "file" | "input_file":
            part = read_file(_fields(fields.get("file", fields), "'file'"), image=False)
        case "input_audio":
            audio = _fields(fields.get("input_audio"), "'input_audio'")
            part = read_file({**audio, "media_type": f"audio/{_string(audio, 'format')}"}, image=False)
        case "tool-call":
            part = _read_call(fields)
        case "tool-result":
            part = _read_result(fields)
        case "tool-invocation":
            return _read_invocation(_fields(fields.get("tool_invocation"), "'toolInvocation'"))
        case "source" | "source-url":
            source = _fields(fields.get("source", fields), "'source'")
            part = Source(_string(source, "url"), _string(source, "title", "") or None)
        case "provider":
            part = ProviderPart()
        case "step-start":
            return [None]
        case other if other.startswith(_UI_ONLY):
            return []
        case other if other.startswith("tool-") or other == "dynamic-tool":
            return _read_invocation({"tool_name": kind[5:], **fields})
        case _:
            raise MessageError(
                f"Unknown part type {kind!r}. Use text, image, file, reasoning, tool-call or tool-result."
            )
    return [_with_provider_data(part, fields)]


def _with_provider_data(part: Part, fields: Mapping[str, Any]) -> Part:
    for key in _PROVIDER_KEYS:
        if fields.get(key):
            given = _fields(_data(fields[key]), repr(key))
            data = {provider: _fields(options, f"{key}[{provider!r}]") for provider, options in given.items()}
            return replace(part, provider_data={**(part.provider_data or {}), **data})
    return part


def _read_call(fields: Mapping[str, Any]) -> ToolCall:
    args = _data(fields.get("invalid_args") or fields.get("args", fields.get("input")))
    return read_tool_call(_string(fields, "tool_call_id"), _string(fields, "tool_name"), args)


def _read_result(fields: Mapping[str, Any], *, typed_output: bool = True) -> ToolResult:
    output, failed = _data(fields.get("result", fields.get("output"))), bool(fields.get("is_error"))
    files = tuple(read_file(_fields(file, "A file"), image=False) for file in _list(fields, "files"))
    if typed_output and "result" not in fields and isinstance(output, dict) and output.keys() <= _WRAPPER_KEYS:
        match output:  # AI SDK 5's wrapper
            case {"type": "content", "value": list(pieces)}:
                output, files = _read_mixed_output(pieces)
            case {"type": "text" | "json" | "error-text" | "error-json" as kind, "value": value}:
                output, failed = value, kind.startswith("error")
            case {"type": "execution-denied"}:
                output, failed = output.get("reason") or "The call was denied.", True
    call_id, name = _string(fields, "tool_call_id"), _string(fields, "tool_name", "")
    return ToolResult(call_id, name, output, failed, _data(fields.get("model_output")), files)


def _read_mixed_output(pieces: list[Any]) -> tuple[str, tuple[File, ...]]:
    """A result's text, and its media as files: as text, they would reach the model as pages of base64."""
    texts, files = [], []
    for piece in pieces:
        fields = _fields(piece, "A piece of a result")
        if (kind := _string(fields, "type")) == "text":
            texts.append(_string(fields, "text"))
        else:
            files.append(read_file(fields, image=kind.startswith("image")))
    return "\n".join(texts) or "See the attached files." * bool(files), tuple(files)


def _read_invocation(fields: dict[str, Any]) -> list[Part]:
    """A UI message's tool part: the call, and its result if it has one."""
    parts = [_with_provider_data(_read_call(fields), fields)]
    state = fields.get("state")
    if state in ("output-error", "output-denied"):
        fields = {**fields, "result": fields.get("error_text") or "The call was denied.", "is_error": True}
    if state in ("result", "output-available") or "result" in fields:
        parts.append(_read_result(fields, typed_output=False))
    return parts
