"""What `Runs` tells of a run."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

RunStatus = Literal["queued", "running", "waiting", "finished", "failed", "stopped", "interrupted"]
RunKind = Literal["agent", "workflow"]
WaitKind = Literal["approval", "question", "client-tool"]


@dataclass(frozen=True, slots=True)
class Wait:
    """Something that a run waits for a person, or a client, to answer."""

    id: str
    """No other wait of any run has this id."""
    run_id: str
    kind: WaitKind
    """An `approval` takes `Approve()` or `Deny()`. A `question` and a `client-tool` take `Answer(value)`."""
    tool_name: str | None
    """The tool that was called. None for a workflow's step that asks by itself."""
    args: dict[str, Any] | None
    """The call's arguments."""
    payload: Any
    """What a question, or a workflow's step, shows to the person, as JSON data."""
    approver: str | None
    """The role of the staff who must answer. None means the run's own resource."""
    answer_schema: dict[str, Any] | None
    """For a question: the JSON Schema of its answer."""
    call_id: str
    """The id that the run's result has for this wait: a call's `tool_call_id`, or a suspension's `id`."""
    name: str
    """The agent or the workflow."""
    thread: str | None
    resource: str | None
    tenant: str | None
    created_at: datetime
    decision: Literal["approved", "denied", "answered"] | None = None
    """What the answer was, once there is one."""
    edited_args: dict[str, Any] | None = None
    """The arguments that were approved in place of `args`."""
    reason: str | None = None
    """The reason for a denial."""
    answered_by: str | None = None
    answered_at: datetime | None = None
    problem: str | None = None
    """The run's `problem`, while that keeps an answer from having its effect."""


@dataclass(frozen=True, slots=True)
class RunInfo:
    """A run as it stood when it was read."""

    id: str
    """It stays the same across the run's pauses."""
    name: str
    """The agent or the workflow."""
    kind: RunKind
    status: RunStatus
    """`queued`, `running`, `waiting`, `finished`, `failed`, `stopped` or `interrupted`."""
    thread: str | None
    resource: str | None
    tenant: str | None
    waits: list[Wait]
    """What can be answered now."""
    answered: list[Wait]
    """The waits that have been answered, each with who decided what, and when."""
    created_at: datetime
    updated_at: datetime
    """When the status last changed."""
    ended_at: datetime | None
    problem: str | None = None
    """Why a durable run stays `queued`, or why a run still waits after an answer, if something is wrong."""


class Entry(Struct, frozen=True):
    """An event of a run, with its place in the run's journal."""

    number: int
    """Counts from 1, across the run's pauses. Pass it to `attach` as `after`."""
    event: Any
    """What `stream()` of the agent or of the workflow gives."""
