"""Answering tool calls with the results that a logged run got, so that no effect is repeated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from legato._json import jsonable
from legato.messages import ToolCall, ToolResult

_NOT_RECORDED = "Not run: this is a replay, and it has no result for a call with these arguments."


class RecordedCall(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A call of a tool, and what it gave."""

    name: str
    args: dict[str, Any] = {}
    output: Any = None
    is_error: bool = False
    is_agent: bool = False
    """Whether the tool is a sub-agent. A sub-agent runs again, with any arguments, and its own calls are replayed."""


class Replay:
    """The recorded calls of one trial. Equal calls get their results in order, and after that the last one again."""

    def __init__(self, recorded: Sequence[RecordedCall]) -> None:
        self._recorded = [call for call in recorded if not call.is_agent]
        self.agent_tools = {call.name for call in recorded if call.is_agent}
        self.unrecorded: list[ToolCall] = []
        """The calls that had no recorded result."""

    def answer(self, call: ToolCall) -> ToolResult:
        """The recorded result, or else an error that says that the call was not run."""
        arguments = jsonable(call.args)
        matches = [each for each in self._recorded if each.name == call.tool_name and each.args == arguments]
        if not matches:
            self.unrecorded.append(call)
            return ToolResult(call.tool_call_id, call.tool_name, _NOT_RECORDED, True, outcome="not-run")
        first = matches[0]
        if len(matches) > 1:
            self._recorded.remove(first)
        return ToolResult(call.tool_call_id, call.tool_name, first.output, first.is_error)
