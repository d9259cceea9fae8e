"""What the log gives back."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import Struct

from legato._json import to_data
from legato.models import Usage
from legato.observing.log.status import Status


class LoggedError(Struct, frozen=True):
    """Why a run or a span failed."""

    type: str
    """The name of the exception's class."""
    message: str | None = None
    """The exception's text. It is kept only for Legato's own errors, and only where other text is kept too."""
    status: int | None = None
    """The provider's HTTP status."""
    location: str | None = None
    """Where an exception that is not Legato's was raised, as `file.py:12 in function`."""

    def __str__(self) -> str:
        text = self.type
        if self.status is not None:
            text += f" (status {self.status})"
        if self.location:
            text += f" at {self.location}"
        if self.message:
            text += f": {self.message}"
        return text


class LoggedScore(Struct, frozen=True):
    """A scorer's verdict on a run, or on one of its sub-agents."""

    scorer_id: str
    score: float
    agent: str
    """The agent that was scored."""
    reason: str | None = None
    cost: Decimal | None = None
    """What the judge cost. It is not part of the run's cost."""


class Feedback(Struct, frozen=True, kw_only=True):
    """What a person said of a run."""

    name: str
    value: bool | int | float | str
    comment: str | None = None
    by: str | None = None
    added_at: datetime


class Span(Struct, frozen=True, kw_only=True):
    """One part of a run. Its `usage` and `cost` include those of the spans inside it."""

    kind: str
    """`model`, `tool`, `guard`, `memory`, `handoff`, `agent`, `workflow`, `workflow-step` or `replay`."""
    name: str
    started_at: datetime | None
    """None if a durable run replayed this part from a checkpoint."""
    ended_at: datetime | None
    status: str
    """`ok`, `error`, `aborted`, `tripwire`, `paused` or `unfinished`. Agents and workflows have their own endings."""
    error: LoggedError | None
    input: Any
    """JSON data, or None if it was not kept. A model's or an agent's input is a list of messages."""
    output: Any
    request: dict[str, Any] | None
    """The rest of a model's request: its tools, settings and output schema."""
    is_withheld: bool
    """Whether the input and the output were left out because a guard had not passed them."""
    attributes: dict[str, Any]
    """Ids and other facts that depend on the kind, such as `tool_call_id`."""
    usage: Usage
    cost: Decimal | None
    spans: list[Span]

    @property
    def seconds(self) -> float | None:
        """How long the span took, if it has times."""
        if self.started_at is None or self.ended_at is None:
            return None
        return (self.ended_at - self.started_at).total_seconds()


class RunRecord(Struct, frozen=True, kw_only=True):
    """One run of an agent or a workflow, with everything that ran inside it."""

    run_id: str
    key: str
    """Unlike `run_id`, which a caller may choose and repeat, this is different for every record."""
    kind: str
    """`agent`, `workflow`, or `background` for memory's work off an agent's path."""
    agent: str
    """The agent that was called, or the workflow's id."""
    answered_by: str
    """The agent that was active at the end. It differs from `agent` after a handoff."""
    thread: str | None
    resource: str | None
    tenant: str | None
    continued_run_id: str | None
    """The paused run that this run resumed."""
    next_key: str | None = None
    """For a run that paused: the key of the record that went on from there."""
    started_at: datetime
    ended_at: datetime
    """For a run that has not ended, this is its last sign of life."""
    status: Status
    finish_reason: str
    """The result's `finish_reason`, `error`, `aborted`, or a workflow's status. Until the run ends, it is `status`."""
    error: LoggedError | None
    tripwire: dict[str, Any] | None
    """The `processor_id` of the guard that stopped the run, and its `reason`."""
    usage: Usage
    cost: Decimal | None
    """In US dollars, at the prices known when the run was logged. None if it is unknown."""
    warnings: list[str]
    scores: list[LoggedScore]
    feedback: list[Feedback]
    is_evaluation: bool
    input: Any = None
    """The run's new messages after the input guards, as JSON data, or a workflow's input."""
    output: Any = None
    """The answer's text, or a workflow's result."""
    spans: list[Span] = []

    @property
    def seconds(self) -> float:
        """How long the run took."""
        return (self.ended_at - self.started_at).total_seconds()

    def walk(self) -> Iterator[Span]:
        """Every span at any depth, each before the spans inside it."""
        waiting = self.spans[::-1]
        while waiting:
            span = waiting.pop()
            yield span
            waiting += span.spans[::-1]

    def to_dict(self) -> dict[str, Any]:
        """The record as JSON data. Times are ISO 8601, and costs are text, so that no digit is lost."""
        data: dict[str, Any] = to_data(self)
        return data


class Total(Struct, frozen=True, kw_only=True):
    """The sums over one group of runs."""

    group: str | None
    """The day, hour, agent, model, resource or tenant. None stands for the runs without one."""
    runs: int
    failures: int
    """The runs that ended with `error` or `failed`."""
    usage: Usage
    cost: Decimal | None
    """None if the cost of any run of the group is unknown."""
    known_cost: Decimal
    """The cost of the runs whose cost is known."""
    unpriced_runs: int
    timed_runs: int
    """The runs whose time is known: all but those that are under way, or whose process was lost."""
    mean_seconds: float
    """Of the timed runs, or 0 if there is none."""
    max_seconds: float

    def to_dict(self) -> dict[str, Any]:
        """The sums as JSON data. Costs are text, so that no digit is lost."""
        data: dict[str, Any] = to_data(self)
        return data
