"""What a stream yields. Every event has a `type`."""

from __future__ import annotations

from typing import Any, ClassVar, Literal, Protocol

from msgspec import Struct

from legato.loop.contracts.pause import PendingCall
from legato.loop.contracts.result import Result, Step
from legato.messages import Message, ToolCall, ToolResult
from legato.models import ReasoningDelta, TextDelta, ToolCallDelta


class RunStart(Struct, frozen=True):
    """The first event."""

    type: ClassVar[Literal["start"]] = "start"
    run_id: str


class StepStart(Struct, frozen=True):
    """The model is about to be called."""

    type: ClassVar[Literal["step-start"]] = "step-start"
    number: int


class StepReset(Struct, frozen=True):
    """The step's text did not fit the schema, and is asked for again: discard it."""

    type: ClassVar[Literal["step-reset"]] = "step-reset"
    number: int


class ApprovalRequest(Struct, frozen=True):
    """A call waits for `resume`."""

    type: ClassVar[Literal["approval-request"]] = "approval-request"
    call: PendingCall


class ToolProgress(Struct, frozen=True):
    """What a running tool passed to `ToolContext.emit`, as JSON data."""

    type: ClassVar[Literal["tool-progress"]] = "tool-progress"
    tool_call_id: str
    tool_name: str
    data: Any


class Handoff(Struct, frozen=True):
    """From the next step on, the agent `agent_name` answers.

    `previous_name` is the agent that handed over. It is None if that happened before this run, in an earlier turn.
    """

    type: ClassVar[Literal["handoff"]] = "handoff"
    agent_name: str
    previous_name: str | None


class MessageReceived(Struct, frozen=True):
    """A message that was sent to the run, after the input guards. The next request has it."""

    type: ClassVar[Literal["message"]] = "message"
    message: Message


class StepFinish(Struct, frozen=True):
    """A step's tools have all answered or paused."""

    type: ClassVar[Literal["step-finish"]] = "step-finish"
    step: Step


class ChildEvent(Struct, frozen=True):
    """An event of the agent that runs as the tool of this call."""

    type: ClassVar[Literal["child"]] = "child"
    tool_call_id: str
    event: Event


class RunFinish(Struct, frozen=True):
    """The last event of a run that did not raise."""

    type: ClassVar[Literal["finish"]] = "finish"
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
    | ToolProgress
    | Handoff
    | MessageReceived
    | StepReset
    | StepFinish
    | ChildEvent
    | RunFinish
)


class Sink(Protocol):
    """Where a run's events go."""

    def put(self, event: Event) -> bool:
        """Take an event. True means that the reader is behind, and that the run should `wait_for_room`."""

    async def wait_for_room(self) -> None:
        """Wait until the reader has caught up."""
