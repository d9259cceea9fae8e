"""An estimate of tokens that needs no tokenizer: four ASCII characters to a token, and one for any other."""

from __future__ import annotations

import bisect
from collections.abc import Iterable

from legato._json import dumps
from legato.messages.parts import File, Message, Part, Reasoning, Text, ToolCall, ToolResult, file_text

_PER_MESSAGE, _PER_FILE = 4, 765


def text_tokens(text: str) -> float:
    """The estimate for a text. That of two texts joined is the sum of theirs."""
    plain = len(text) if text.isascii() else len(text.encode("ascii", "ignore"))
    return plain / 4 + len(text) - plain


def truncate_to_tokens(text: str, tokens: float) -> str:
    """The longest start of `text` within `tokens`."""
    lengths = range(1, min(len(text), int(max(tokens, 0) * 4)) + 1)
    return text[: bisect.bisect_right(lengths, tokens, key=lambda length: text_tokens(text[:length]))]


def message_tokens(messages: Iterable[Message]) -> float:
    """The estimate for messages in a prompt."""
    return sum(_PER_MESSAGE + sum(map(_part_tokens, message.parts)) for message in messages)


def _part_tokens(part: Part) -> float:
    if isinstance(part, Text | Reasoning):
        return text_tokens(part.text)
    if isinstance(part, ToolCall):
        return text_tokens(part.tool_name + dumps(part.args))
    if isinstance(part, ToolResult):
        return text_tokens(part.text) + sum(map(_part_tokens, part.files))
    if isinstance(part, File):
        return _PER_FILE if (text := file_text(part)) is None else text_tokens(text)
    return text_tokens(dumps(part.provider_data)) if part.provider_data else 0
