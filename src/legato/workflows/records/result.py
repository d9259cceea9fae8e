"""What a workflow's run gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Generic, Literal, cast

from typing_extensions import TypeVar

from legato._json import jsonable, to_data
from legato.errors import AbortError, WorkflowError
from legato.loop.contracts.result import Tripwire
from legato.loop.parts.ledger import usage_of
from legato.messages import Source
from legato.models import Usage
from legato.models.prices import total_cost
from legato.workflows.records.keys import index_of, path_of
from legato.workflows.records.outcomes import Failed, Outcome, Pending, output_of, status_of
from legato.workflows.records.progress import Progress, Record, WaitKind
from legato.workflows.records.scope import Scope, Visit

T = TypeVar("T", covariant=True, default=Any)

# Only a run that is read while it is under way, as a durable run can be, is "running" or "waiting".
Status = Literal["success", "failed", "suspended", "cancelled", "tripwire", "running", "waiting"]


@dataclass(frozen=True, slots=True)
class Suspension:
    """A step or an item that waits for an answer."""

    id: str
    """What `resume` takes as `at`. A step that suspends again gets a new id."""
    path: tuple[str, ...]
    """The step ids from the outermost."""
    index: int | None
    """The item's index in the nearest `foreach`."""
    payload: Any
    """What the step passed to `suspend`. For an approval: `tool_name`, `args` and, in an agent, `tool_call_id`."""
    kind: WaitKind = "question"
    """A `question` takes data. An `approval`, and a step that a crash `interrupted`, take `Approve()` or `Deny()`."""
    answer_schema: dict[str, Any] | None = None
    """For a question: the JSON Schema of its answer."""
    approver: str | None = None
    """The role of the staff who must answer. None means the run's own resource."""

    def to_dict(self) -> dict[str, Any]:
        """The suspension as JSON data."""
        return {
            "id": self.id,
            "path": list(self.path),
            "index": self.index,
            "payload": jsonable(self.payload),
            "kind": self.kind,
            "answer_schema": self.answer_schema,
            "approver": self.approver,
        }


def suspensions_of(outcome: Outcome | None, progress: Progress) -> list[Suspension]:
    """Every wait of an outcome, in the order of the graph."""
    if not isinstance(outcome, Pending):
        return []
    return [
        Suspension(
            wait.id, path_of(key), index_of(key), wait.payload.load(), wait.kind, wait.answer_schema, wait.approver
        )
        for key in outcome.suspended
        for wait in progress.records[key].waits
    ]


class StepResult:
    """How a step stands. For a step in a loop, this is the latest pass. For a `foreach`, it is all items together."""

    def __init__(self, visit: Visit, progress: Progress) -> None:
        self._visit = visit
        self._progress = progress

    @property
    def status(self) -> Status:
        """One of the statuses of a run."""
        outcome = self._visit.outcome
        if self._progress.is_cancelled and (outcome is None or isinstance(outcome, Pending)):
            return "cancelled"
        return "running" if outcome is None else cast(Status, status_of(outcome))

    @property
    def input(self) -> Any:
        """What the step was given."""
        return self._visit.input.load()

    @property
    def output(self) -> Any:
        """What the step gave, or None if it has not succeeded."""
        output = output_of(self._visit.outcome)
        return output.load() if output else None

    @property
    def error(self) -> WorkflowError | None:
        """Why the step failed."""
        outcome = self._visit.outcome
        return outcome.error() if isinstance(outcome, Failed) else None

    @property
    def resume_data(self) -> Any:
        """The latest answer that the step was run with."""
        record = self._progress.records.get(self._visit.key)
        return record.answered[-1].answer.value.load() if record and record.answered else None

    @property
    def resumed_at(self) -> float | None:
        """When the step went on after that answer, or None if it had no answer."""
        record = self._progress.records.get(self._visit.key)
        return record.answered[-1].at if record and record.answered else None

    @property
    def started_at(self) -> float | None:
        """When the step first began, in seconds since the epoch."""
        return min((record.started_at for record in self._records), default=None)

    @property
    def ended_at(self) -> float | None:
        """When the step ended or was suspended."""
        return max((record.ended_at for record in self._records if record.ended_at), default=None)

    @property
    def steps(self) -> dict[str, StepResult]:
        """The steps of a nested workflow."""
        inner = self._visit.inner
        return _step_results(inner, self._progress) if inner else {}

    @cached_property
    def _records(self) -> list[Record]:
        key, records = self._visit.key, self._progress.records
        if key in records:
            return [records[key]]
        return [record for record in records.values() if record.key.startswith((f"{key}/", f"{key}["))]

    def to_dict(self) -> dict[str, Any]:
        """The step as JSON data."""
        error = self.error
        return {
            "status": self.status,
            "output": jsonable(self.output),
            "error": str(error) if error else None,
            "started_at": self.started_at,
            "ended_at": self.ended_at,
            "steps": {step_id: step.to_dict() for step_id, step in self.steps.items()},
        }

    def __repr__(self) -> str:
        return f"StepResult(status={self.status!r}, output={self.output!r})"


def _step_results(scope: Scope, progress: Progress) -> dict[str, StepResult]:
    return {step_id: StepResult(visit, progress) for step_id, visit in scope.visits.items()}


class WorkflowResult(Generic[T]):
    """A run that has ended, or that waits."""

    def __init__(self, outcome: Outcome, scope: Scope, progress: Progress, warnings: Sequence[str] = ()) -> None:
        self.warnings = list(dict.fromkeys([*progress.warnings, *warnings]))
        """What the steps' agents and tools have warned of since the run was started."""
        self._outcome = None if progress.is_cancelled else outcome
        self._scope = scope
        self._progress = progress

    @property
    def status(self) -> Status:
        """`success`, `failed`, `suspended`, `cancelled` or `tripwire`."""
        return "cancelled" if self._outcome is None else cast(Status, status_of(self._outcome))

    @property
    def run_id(self) -> str:
        """The id that was given, or a new one. It stays the same when the run is resumed."""
        return self._progress.start.run_id

    @property
    def input(self) -> Any:
        """What the run was started with."""
        return self._progress.start.input.load()

    @cached_property
    def result(self) -> T:
        """The last step's output, or the value of a bail. None unless the status is `success`."""
        output = output_of(self._outcome)
        return cast(T, output.load() if output else None)

    @cached_property
    def error(self) -> WorkflowError | None:
        """Why the run failed or tripped."""
        if not isinstance(self._outcome, Failed):
            return None
        error = self._outcome.error()
        error.result = self
        return error

    @property
    def tripwire(self) -> Tripwire | None:
        """Which processor stopped an agent's step, and why."""
        return self._outcome.failure.tripwire if isinstance(self._outcome, Failed) else None

    @cached_property
    def suspended(self) -> list[Suspension]:
        """Every step and item that waits for an answer."""
        return suspensions_of(self._outcome, self._progress)

    @property
    def wake_at(self) -> float | None:
        """For a run that is `waiting`: when its next sleep ends, in seconds since the epoch."""
        return self._outcome.wake_at if isinstance(self._outcome, Pending) else None

    @cached_property
    def state(self) -> dict[str, Any]:
        """The workflow's state."""
        return {key: value.load() for key, value in self._progress.state.items()}

    @cached_property
    def steps(self) -> dict[str, StepResult]:
        """The steps that were reached, by id."""
        return _step_results(self._scope, self._progress)

    @property
    def usage(self) -> Usage:
        """Tokens of every model call since the run was started, those before a suspension included."""
        return usage_of(self._progress.charges)

    @property
    def cost(self) -> Decimal | None:
        """What `usage` cost in US dollars. None if the price of any request is unknown."""
        return total_cost(self._progress.charges)

    @property
    def sources(self) -> list[Source]:
        """What the agents' steps have cited since the run was started, each source once."""
        by_url = {source.url: source for source in self._progress.sources}
        return list(by_url.values())

    @cached_property
    def snapshot(self) -> str:
        """Versioned JSON for `resume`. Only trusted code may write it."""
        return self._progress.dump()

    def raise_for_status(self) -> None:
        """Raise `error` if the run failed or tripped, and `AbortError` if it was cancelled."""
        if self.error:
            raise self.error
        if self.status == "cancelled":
            aborted = AbortError("the workflow was cancelled")
            aborted.result = self
            raise aborted

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON data, without the snapshot."""
        return {
            "status": self.status,
            "run_id": self.run_id,
            "result": jsonable(self.result),
            "error": str(self.error) if self.error else None,
            "tripwire": to_data(self.tripwire),
            "suspended": [suspension.to_dict() for suspension in self.suspended],
            "state": jsonable(self.state),
            "steps": {step_id: step.to_dict() for step_id, step in self.steps.items()},
            "usage": to_data(self.usage),
            "warnings": self.warnings,
            "sources": to_data(self.sources),
        }

    def __repr__(self) -> str:
        details = {"success": "result", "suspended": "suspended", "failed": "error", "tripwire": "tripwire"}
        name = details.get(self.status, "run_id")
        return f"WorkflowResult(status={self.status!r}, {name}={getattr(self, name)!r})"
