"""What a workflow's stream yields. Every event has a `type`."""

from __future__ import annotations

from typing import Any, ClassVar, Protocol

from msgspec import Struct

from legato.errors import WorkflowError
from legato.loop.contracts.events import Event
from legato.workflows.records.result import Suspension, WorkflowResult

__all__ = [
    "AgentEvent",
    "StepFinished",
    "StepOutput",
    "StepProgress",
    "StepStarted",
    "StepSuspended",
    "StepWaiting",
    "WorkflowEvent",
    "WorkflowFinished",
    "WorkflowStarted",
]


class WorkflowStarted(Struct, frozen=True):
    """The first event, also of a resumed run."""

    type: ClassVar[str] = "workflow-start"
    workflow_id: str
    run_id: str


class StepEvent(Struct, frozen=True):
    """What all events of a step have."""

    key: str
    """The step's full place in the run, which differs for each item and each pass of a loop."""
    path: tuple[str, ...]
    """The step ids from the outermost."""
    index: int | None
    """The item's index in the nearest `foreach`."""


class StepStarted(StepEvent, frozen=True):
    """A step begins, or goes on after an answer. `input` and `resume_data` are JSON data."""

    type: ClassVar[str] = "workflow-step-start"
    input: Any
    is_resumed: bool = False
    resume_data: Any = None


class StepWaiting(StepEvent, frozen=True):
    """A sleep begins. `wake_at` is in seconds since the epoch."""

    type: ClassVar[str] = "workflow-step-waiting"
    wake_at: float


class StepOutput(StepEvent, frozen=True):
    """What a step or a tool passed to `emit`, as JSON data."""

    type: ClassVar[str] = "workflow-step-output"
    data: Any


class AgentEvent(StepEvent, frozen=True):
    """An event of the agent that is this step."""

    type: ClassVar[str] = "workflow-agent-event"
    event: Event


class StepProgress(StepEvent, frozen=True):
    """An item of this `foreach` has ended. `completed` counts the items that have succeeded."""

    type: ClassVar[str] = "workflow-step-progress"
    item: int
    status: str
    output: Any
    completed: int
    total: int


class StepSuspended(StepEvent, frozen=True):
    """A step waits for answers."""

    type: ClassVar[str] = "workflow-step-suspended"
    suspended: list[Suspension]


class StepFinished(StepEvent, frozen=True):
    """A step has ended. `status` is `success`, `failed` or `tripwire`, and `output` is JSON data."""

    type: ClassVar[str] = "workflow-step-result"
    status: str
    output: Any = None
    error: WorkflowError | None = None


class WorkflowFinished(Struct, frozen=True):
    """The last event, also of a run that is suspended, failed or cancelled."""

    type: ClassVar[str] = "workflow-finish"
    result: WorkflowResult[Any]


WorkflowEvent = (
    WorkflowStarted
    | StepStarted
    | StepWaiting
    | StepOutput
    | AgentEvent
    | StepProgress
    | StepSuspended
    | StepFinished
    | WorkflowFinished
)


class WorkflowSink(Protocol):
    """Where a run's events go."""

    def put(self, event: WorkflowEvent) -> bool:
        """Take an event. True means that the reader is behind, and that the run should `wait_for_room`."""

    async def wait_for_room(self) -> None:
        """Wait until the reader has caught up."""
