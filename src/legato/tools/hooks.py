"""What the hooks around a tool call are given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict

from legato.tools.context import ToolContext


@dataclass(frozen=True, slots=True)
class ToolHookEvent:
    """One call. After it, `output` is what it gave, or `error` what it raised."""

    tool_name: str
    args: dict[str, Any]
    context: ToolContext[Any]
    output: Any = None
    error: Exception | None = None


class Hooks(TypedDict, total=False):
    """Functions, sync or async, that run around each tool call."""

    before_tool_call: Callable[[ToolHookEvent], Any]
    """Return `{"proceed": False, "output": x}` to skip the tool and answer with `x`, or `False` to refuse it."""
    after_tool_call: Callable[[ToolHookEvent], Any]
    """Runs when the tool has returned or raised. What it returns is ignored."""
