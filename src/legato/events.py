"""The events of a stream, for `isinstance` and `match`."""

from legato.messages import ToolCall, ToolResult
from legato.models import ReasoningDelta, TextDelta, ToolCallDelta
from legato.run.contracts.events import (
    ApprovalRequest,
    ChildEvent,
    Event,
    RunFinish,
    RunStart,
    StepFinish,
    StepReset,
    StepStart,
)

__all__ = [
    "ApprovalRequest",
    "ChildEvent",
    "Event",
    "ReasoningDelta",
    "RunFinish",
    "RunStart",
    "StepFinish",
    "StepReset",
    "StepStart",
    "TextDelta",
    "ToolCall",
    "ToolCallDelta",
    "ToolResult",
]
