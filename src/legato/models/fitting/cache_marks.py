"""The marks that ask a provider to cache a prompt up to a part. A provider takes only a few."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from legato.messages import Message, Part, Reasoning, Source, ToolResult

_MARK_KEYS = ("cache_control", "cache_point")
_P = TypeVar("_P", bound=Part)


def cache_mark(part: Part, provider_names: Sequence[str]) -> Any:
    """The part's cache mark under any of a provider's names, or None."""
    if not part.provider_data or isinstance(part, Reasoning | Source):
        return None
    for name in provider_names:
        data = part.data_for(name)
        for key in _MARK_KEYS:
            if data.get(key):
                return data[key]
    return None


def marks_in(message: Message, provider_names: Sequence[str]) -> list[Any]:
    """The cache marks of a message, in the order of the wire: a result's files come before the result."""
    marks = []
    for part in message.parts:
        files = part.files if type(part) is ToolResult else ()
        for each in (*files, part):
            if mark := cache_mark(each, provider_names):
                marks.append(mark)
    return marks


def count_surplus(marks: Sequence[Any], limit: int) -> int:
    """How many of the earliest marks must go. No short-lived mark may come before a long-lived mark."""
    surplus = max(0, len(marks) - limit)
    long_lived_follows = False
    for index in reversed(range(surplus, len(marks))):
        mark = marks[index]
        if isinstance(mark, Mapping) and mark.get("ttl") == "1h":
            long_lived_follows = True
        elif long_lived_follows:
            return index + 1
    return surplus


def without_first_marks(messages: Sequence[Message], count: int, provider_names: Sequence[str]) -> list[Message]:
    """The messages without their first `count` cache marks."""

    def unmark_with_files(part: Part) -> Part:
        if type(part) is ToolResult and part.files:
            part = replace(part, files=tuple(unmark(file) for file in part.files))
        return unmark(part)

    def unmark(part: _P) -> _P:
        nonlocal count
        if not count or not cache_mark(part, provider_names):
            return part
        count -= 1
        provider_data = {}
        for name, data in (part.provider_data or {}).items():
            provider_data[name] = {key: value for key, value in data.items() if key not in _MARK_KEYS}
        return replace(part, provider_data=provider_data)

    return [message.with_parts(map(unmark_with_files, message.parts)) if count else message for message in messages]
