"""Parsing one part of a message, in the forms of the AI SDK, of Chat Completions and of `to_dict()`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, get_args

from msgspec.structs import replace

from legato._json import MAX_DEPTH, loads
from legato.errors import MessageError
from legato.messages.fields import Fields, get_list, get_string, parse_data, parse_fields
from legato.messages.media import FILES_ONLY_TEXT, parse_file
from legato.messages.parts import File, Outcome, Part, ProviderPart, Reasoning, Source, Text, ToolCall, ToolResult
from legato.messages.provider_data import check_pieces

PartT = TypeVar("PartT", bound=Part)

_PROVIDER_KEYS = (
    "provider_data",
    "provider_options",
    "provider_metadata",
    "call_provider_metadata",
    "experimental_provider_metadata",
)
_OUTPUT_WRAPPER_KEYS = {"type", "value", "reason", "providerOptions"}
_UI_ONLY_TYPES = ("data-", "source-document", "tool-approval-")
_DENIED = "The call was denied."


class StepStart:
    """Marks where a new step begins among the parts of a UI message."""


def parse_part(item: object, *, in_content: bool) -> Sequence[Part | StepStart]:
    """The parts that one item stands for. `in_content` says that the item is from `content`, not from `parts`."""
    if isinstance(item, str):
        return [Text(item)]
    if isinstance(item, Part):
        return [item]
    fields = parse_fields(item, "A part")
    kind = get_string(fields, "type").strip()
    part: Part
    match kind.lower():
        case "text" | "input_text" | "output_text":
            part = Text(get_string(fields, "text"))
        case "refusal":
            part = Text(get_string(fields, "refusal"))
        case "reasoning" | "redacted-reasoning":
            key = "reasoning" if "reasoning" in fields else "text"
            part = Reasoning(get_string(fields, key, ""))
        case "image" | "image_url" | "input_image":
            part = _parse_image(fields)
        case "file" | "input_file" | "reasoning-file":
            part = parse_file(parse_fields(fields.get("file", fields), "'file'"), image=False)
        case "input_audio":
            audio = parse_fields(fields.get("input_audio"), "'input_audio'")
            part = parse_file({**audio, "media_type": f"audio/{get_string(audio, 'format')}"}, image=False)
        case "tool-call":
            part = _parse_call(fields)
        case "tool-result":
            part = _parse_result(fields)
            # The AI SDK wraps an output, and `to_dict()` does not, whatever the output looks like.
            is_from_to_dict = not in_content and isinstance(item, Mapping) and "tool_call_id" in item
            if "result" not in fields and not is_from_to_dict:
                part = _unwrap_output(part)
        case "tool-invocation":
            return parse_invocation(parse_fields(fields.get("tool_invocation"), "'toolInvocation'"))
        case "source" | "source-url":
            part = _parse_source(parse_fields(fields.get("source", fields), "'source'"))
        case "provider":
            part = ProviderPart()
        case "custom":
            return [_parse_custom(fields)]
        case "step-start":
            return [StepStart()]
        case other if other.startswith(_UI_ONLY_TYPES):
            return []
        case other if other.startswith("tool-") or other == "dynamic-tool":
            return parse_invocation({"tool_name": kind[len("tool-") :], **fields})
        case _:
            raise MessageError(
                f"Unknown part type {kind!r}. Use text, image, file, reasoning, tool-call or tool-result."
            )
    return [with_provider_data(part, fields)]


def _parse_image(fields: Fields) -> Part:
    """OpenAI's `detail` is kept as the provider option that the AI SDK has for it."""
    image = parse_file(fields, image=True)
    nested = fields.get("image_url")
    detail = get_string(nested if isinstance(nested, dict) else fields, "detail", "")
    if detail in ("", "auto"):
        return image
    return replace(image, provider_data={"openai": {"image_detail": detail}})


def with_provider_data(part: PartT, fields: Fields) -> PartT:
    """`part` with the providers' options and signatures that `fields` holds, under any of their names."""
    for key in _PROVIDER_KEYS:
        if not fields.get(key):
            continue
        given = parse_data(fields[key])
        is_from_to_dict = key == "provider_data" and isinstance(given, dict)
        by_provider = given if is_from_to_dict else parse_fields(given, repr(key))
        provider_data = dict(part.provider_data or {})
        for provider, options in by_provider.items():
            provider_data[provider] = parse_fields(options, f"{key}[{provider!r}]")
            check_pieces(part.type, provider_data[provider])
        return replace(part, provider_data=provider_data)
    return part


def parse_tool_call(call_id: str, name: str, arguments: object, max_depth: int = MAX_DEPTH) -> ToolCall:
    """A call whose arguments are a dict or JSON text. Broken text is kept as it is, never mended."""
    args = arguments
    if isinstance(arguments, str):
        try:
            args = loads(arguments, max_depth) if arguments.strip() else None
            if isinstance(args, str) and args.startswith("{"):  # some models encode the arguments twice
                args = loads(args, max_depth)
        except ValueError:
            return ToolCall(call_id, name, {}, invalid_args=arguments)
    if args is None or isinstance(args, dict):
        return ToolCall(call_id, name, args or {})
    return ToolCall(call_id, name, {}, invalid_args=str(arguments))


def parse_invocation(fields: Fields) -> list[Part]:
    """A UI message's tool part: the call, and its result if it has one."""
    parts: list[Part] = [with_provider_data(_parse_call(fields), fields)]
    state = fields.get("state")
    if state in ("output-error", "output-denied"):
        fields = {**fields, "result": fields.get("error_text") or _DENIED, "is_error": True}
    if state in ("result", "output-available") or "result" in fields:
        parts.append(_parse_result(fields))
    return parts


def _parse_call(fields: Fields) -> ToolCall:
    arguments = fields.get("invalid_args") or fields.get("args", fields.get("input"))
    call = parse_tool_call(get_string(fields, "tool_call_id"), get_string(fields, "tool_name"), parse_data(arguments))
    if fields.get("waits_for") in ("result", "approval"):
        return replace(call, waits_for=fields["waits_for"])
    return call


def _parse_result(fields: Fields) -> ToolResult:
    files = []
    for item in get_list(fields, "files"):
        file_fields = parse_fields(item, "A file")
        files.append(with_provider_data(_parse_result_file(file_fields), file_fields))
    sources = []
    for item in get_list(fields, "sources"):
        source_fields = parse_fields(item, "A source")
        sources.append(with_provider_data(_parse_source(source_fields), source_fields))
    return ToolResult(
        tool_call_id=get_string(fields, "tool_call_id"),
        tool_name=get_string(fields, "tool_name", ""),
        output=parse_data(fields.get("result", fields.get("output"))),
        is_error=bool(fields.get("is_error")),
        model_output=parse_data(fields.get("model_output")),
        files=tuple(files),
        sources=tuple(sources),
        outcome=fields.get("outcome") if fields.get("outcome") in get_args(Outcome) else None,
    )


def _parse_result_file(fields: Fields) -> File:
    if fields.get("data") == "":  # a tool may well have read an empty file
        return File(get_string(fields, "media_type"), "", filename=get_string(fields, "filename", "") or None)
    return parse_file(fields, image=False)


def _unwrap_output(result: ToolResult) -> ToolResult:
    """The result without the `{"type": ..., "value": ...}` that the AI SDK puts around an output since version 5."""
    if not isinstance(result.output, dict) or not result.output.keys() <= _OUTPUT_WRAPPER_KEYS:
        return result
    match result.output:
        case {"type": "content", "value": list(pieces)}:
            return _with_mixed_output(result, pieces)
        case {"type": "text" | "json", "value": value}:
            return replace(result, output=value, is_error=False)
        case {"type": "error-text" | "error-json", "value": value}:
            return replace(result, output=value, is_error=True)
        case {"type": "execution-denied"}:
            return replace(result, output=result.output.get("reason") or _DENIED, is_error=True)
    return result


def _with_mixed_output(result: ToolResult, pieces: list[Any]) -> ToolResult:
    """Media become files: as text, they would reach the model as pages of base64."""
    texts = []
    files = []
    for piece in pieces:
        fields = parse_fields(piece, "A piece of a result")
        kind = get_string(fields, "type")
        if kind == "text":
            texts.append(get_string(fields, "text"))
        elif kind != "custom":  # a custom piece holds only options for the AI SDK's own adapters
            files.append(parse_file(fields, image=kind.startswith("image")))
    text = "\n".join(texts)
    if files and not text:
        text = FILES_ONLY_TEXT
    return replace(result, output=text, files=tuple(files))


def _parse_source(fields: Fields) -> Source:
    return Source(get_string(fields, "url"), get_string(fields, "title", "") or None)


def _parse_custom(fields: Fields) -> ProviderPart:
    """Only the AI SDK's own adapters can send a custom part, so it is kept under a name that no provider has."""
    metadata = with_provider_data(ProviderPart(), fields).provider_data or {}
    return ProviderPart(provider_data={f"custom:{get_string(fields, 'kind')}": metadata})
