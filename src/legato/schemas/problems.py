"""A validator's findings as one error that a model or a person can act on."""

from __future__ import annotations

from collections.abc import Iterable

_MAX_PROBLEMS = 10
_MAX_MESSAGE_LENGTH = 300


def validation_error(problems: Iterable[tuple[Iterable[object], str]]) -> ValueError:
    """One error for the problems, each of which is a path and a message."""
    lines = []
    for path, message in problems:
        place = ".".join(str(key) for key in path) or "the value"
        lines.append(f"{place}: {message[:_MAX_MESSAGE_LENGTH]}")
    shown = lines[:_MAX_PROBLEMS]
    if len(lines) > _MAX_PROBLEMS:
        shown.append(f"and {len(lines) - _MAX_PROBLEMS} more")
    return ValueError("; ".join(shown))
