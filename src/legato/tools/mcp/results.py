"""What a server sends, as Legato's text, files and messages."""

from __future__ import annotations

from typing import Any

from mcp import types

from legato._json import dumps, json_or_text
from legato.errors import ToolError
from legato.messages import File, Message, Text

_UNKNOWN_TYPE = "application/octet-stream"
_MIN_REPEATED_BASE64 = 32  # a shorter string may equal a file's data by chance


def parse_result(result: types.CallToolResult) -> Any:
    """The text, the structured content unless it repeats the rest, and the files. Raises `ToolError` for an error."""
    parts = [_parse_block(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    files = [part for part in parts if isinstance(part, File)]

    text = "\n".join(texts)
    output: Any = text if texts else None
    if result.structured_content is not None and not _repeats_content(result, texts):
        structured = _without_file_data(result.structured_content, files)
        output = f"{text}\n{dumps(structured)}" if text.strip() else structured

    if result.is_error:
        raise ToolError(_error_text(output))
    if not files:
        return output
    return [output, *files] if output else files


def parse_resource(result: types.ReadResourceResult) -> str | File | list[str | File]:
    """The resource's one part, or else the list of its parts."""
    parts = [_parse_block(content) for content in result.contents]
    return parts[0] if len(parts) == 1 else parts


def parse_prompt(result: types.GetPromptResult) -> list[Message]:
    """The prompt's messages. A server cannot write a system message."""
    messages = []
    for message in result.messages:
        part = _parse_block(message.content)
        messages.append(Message(message.role, (Text(part) if isinstance(part, str) else part,)))
    return messages


def _parse_block(block: types.ContentBlock | types.TextResourceContents | types.BlobResourceContents) -> str | File:
    content = block.resource if isinstance(block, types.EmbeddedResource) else block
    if isinstance(content, types.TextContent | types.TextResourceContents):
        return content.text
    if isinstance(content, types.ResourceLink):
        return f"{content.name}: {content.uri}"
    if isinstance(content, types.BlobResourceContents):
        return File(content.mime_type or _UNKNOWN_TYPE, content.blob)
    return File(content.mime_type or _UNKNOWN_TYPE, content.data)


def _error_text(output: Any) -> str:
    if not output:
        return "The tool failed."
    return output if isinstance(output, str) else dumps(output)


def _repeats_content(result: types.CallToolResult, texts: list[str]) -> bool:
    """Whether the structured content says only what the blocks say, as most servers' does."""
    if not result.content:
        return False
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
    values = [json_or_text(text) for text in texts]
    readings = [blocks, "\n".join(texts), texts, values]
    if len(values) == 1:
        readings.append(values[0])
    structured = result.structured_content
    if structured in readings:
        return True
    # Servers put a value that is not an object under one key, such as `result`.
    return isinstance(structured, dict) and len(structured) == 1 and next(iter(structured.values())) in readings


def _without_file_data(value: Any, files: list[File]) -> Any:
    """`value` with a label in place of each file's base64. A file that only `value` holds is added to `files`."""
    if isinstance(value, list):
        return [_without_file_data(item, files) for item in value]
    if isinstance(value, dict):
        file = _file_in_block(value)
        if file and file not in files:
            files.append(file)
        return {key: _without_file_data(item, files) for key, item in value.items()}
    if isinstance(value, str) and len(value) >= _MIN_REPEATED_BASE64:
        for number, file in enumerate(files, start=1):
            if value in (file.data, file.as_url):
                return f"[attached file {number}]"
    return value


def _file_in_block(value: dict[str, Any]) -> File | None:
    match value:
        case {"type": "image" | "audio" | "blob", "mimeType": str(media_type), "data": str(data)}:
            return File(media_type, data)
        case {"uri": str(), "mimeType": str(media_type), "blob": str(data)}:
            return File(media_type, data)
    return None
