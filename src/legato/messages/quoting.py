"""Messages as data for a model to read about, rather than as a conversation for it to continue."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from legato._json import dumps
from legato.messages.parts import Message


def quoted(value: object) -> str:
    """JSON in which no text can close the string, or the tag, that it stands in."""
    return dumps(value).replace("<", "\\u003c")


def transcript(messages: Iterable[Message]) -> str:
    """A line of JSON for each message: its date, speaker, text, calls and results."""
    return "\n".join(quoted(_entry(message)) for message in messages)


def _entry(message: Message) -> dict[str, Any]:
    entry = {
        "date": message.created_at and f"{message.created_at:%Y-%m-%d %H:%M}",
        "from": message.role,
        "text": message.text,
        "calls": [{"tool": call.tool_name, "args": call.args} for call in message.tool_calls],
        "results": [{"tool": result.tool_name, "result": result.text} for result in message.tool_results],
    }
    return {key: value for key, value in entry.items() if value}
