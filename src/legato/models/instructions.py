"""Instructions that an adapter adds to a prompt, to ask for what the provider cannot enforce."""

from __future__ import annotations

from collections.abc import Sequence

from legato._json import dumps
from legato.messages import Message, Text
from legato.schemas import Schema


def ask_for_json(output: Schema) -> str:
    """The instruction that stands in for an enforced schema."""
    return (
        "Your final answer must be one JSON value, with no other text, that is valid against this JSON Schema:\n"
        + dumps(output.rooted)
    )


def count_leading_system(messages: Sequence[Message]) -> int:
    """How many system messages come before any other message."""
    for index, message in enumerate(messages):
        if message.role != "system":
            return index
    return len(messages)


def with_system(messages: Sequence[Message], text: str) -> list[Message]:
    """`messages` with one more system message after the leading system messages."""
    position = count_leading_system(messages)
    added = Message("system", (Text(text),), id="added")
    return [*messages[:position], added, *messages[position:]]
