"""What a stream yields. Every event has a `type`."""

from __future__ import annotations

from typing import Any, ClassVar

from msgspec import Struct

from legato.messages import ToolCall, ToolResult
from legato.models import ReasoningDelta, TextDelta, ToolCallDelta
from legato.run.contracts.pause import PendingCall
from legato.run.contracts.result import Result, Step


class RunStart(Struct, frozen=True):
    """The first event."""

    type: ClassVar[str] = "start"
    run_id: str


class StepStart(Struct, frozen=True):
    """The model is about to be called."""

    type: ClassVar[str] = "step-start"
    number: int


class StepReset(Struct, frozen=True):
    """The step's text did not fit the schema, and is asked for again: discard it."""

    type: ClassVar[str] = "step-reset"
    number: int


class ApprovalRequest(Struct, frozen=True):
    """A call waits for `resume`."""

    type: ClassVar[str] = "approval-request"
    call: PendingCall


class StepFinish(Struct, frozen=True):
    """A step's tools have all answered or paused."""

    type: ClassVar[str] = "step-finish"
    step: Step


class ChildEvent(Struct, frozen=True):
    """An event of the agent that runs as the tool of this call."""

    type: ClassVar[str] = "child"
    tool_call_id: str
    event: Event


class RunFinish(Struct, frozen=True):
    """The last event of a run that did not raise."""

    type: ClassVar[str] = "finish"
    result: Result[Any]


Event = (
    RunStart
    | StepStart
    | TextDelta
    | ReasoningDelta
    | ToolCallDelta
    | ToolCall
    | ToolResult
    | ApprovalRequest
    | StepReset
    | StepFinish
    | ChildEvent
    | RunFinish
)
