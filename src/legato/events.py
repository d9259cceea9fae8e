"""The events of a stream, for `isinstance` and `match`."""

from legato.loop.contracts.events import (
    ApprovalRequest,
    ChildEvent,
    Event,
    Handoff,
    MessageReceived,
    RunFinish,
    RunStart,
    StepFinish,
    StepReset,
    StepStart,
    ToolProgress,
)
from legato.messages import ToolCall, ToolResult
from legato.models import ReasoningDelta, TextDelta, ToolCallDelta

__all__ = [
    "ApprovalRequest",
    "ChildEvent",
    "Event",
    "Handoff",
    "MessageReceived",
    "ReasoningDelta",
    "RunFinish",
    "RunStart",
    "StepFinish",
    "StepReset",
    "StepStart",
    "TextDelta",
    "ToolCall",
    "ToolCallDelta",
    "ToolProgress",
    "ToolResult",
]
