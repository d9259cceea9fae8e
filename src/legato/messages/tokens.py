"""An estimate of tokens that needs no tokenizer: four ASCII characters to a token, and one for any other."""

from __future__ import annotations

import bisect
from collections.abc import Iterable

from legato._json import dumps
from legato.messages.parts import File, Message, Part, Reasoning, Text, ToolCall, ToolResult, file_text

_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_FILE = 765  # about what a picture of 1024 by 1024 pixels costs


def text_tokens(text: str) -> float:
    """The estimate for a text. The estimate for two joined texts is the sum of their estimates."""
    if text.isascii():
        return len(text) / 4
    ascii_count = len(text.encode("ascii", "ignore"))
    other_count = len(text) - ascii_count
    return ascii_count / 4 + other_count


def truncate_to_tokens(text: str, tokens: float) -> str:
    """The longest start of `text` within `tokens`."""
    longest_possible = min(len(text), int(max(tokens, 0) * 4))
    lengths = range(1, longest_possible + 1)
    length = bisect.bisect_right(lengths, tokens, key=lambda length: text_tokens(text[:length]))
    return text[:length]


def message_tokens(messages: Iterable[Message]) -> float:
    """The estimate for messages in a prompt."""
    return sum(_TOKENS_PER_MESSAGE + sum(map(_part_tokens, message.parts)) for message in messages)


def _part_tokens(part: Part) -> float:
    if isinstance(part, Text | Reasoning):
        return text_tokens(part.text)
    if isinstance(part, ToolCall):
        return text_tokens(part.tool_name + dumps(part.args))
    if isinstance(part, ToolResult):
        return text_tokens(part.text) + sum(map(_part_tokens, part.files))
    if isinstance(part, File):
        text = file_text(part)
        return _TOKENS_PER_FILE if text is None else text_tokens(text)
    return text_tokens(dumps(part.provider_data)) if part.provider_data else 0
