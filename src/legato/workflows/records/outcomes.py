"""How a step, a node or a whole workflow ended. A plain `Value` means success."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from legato.errors import WorkflowError
from legato.workflows.records.progress import Failure
from legato.workflows.values.value import Value


@dataclass(slots=True)
class Bailed:
    """A step ended its workflow early, with this value."""

    value: Value


@dataclass(slots=True)
class Failed:
    """A failure. `cause` is the exception, if it was raised in this process."""

    failure: Failure
    cause: BaseException | None = None

    def error(self) -> WorkflowError:
        """The failure as an exception."""
        error = WorkflowError(self.failure.message, self.failure.path, self.failure.error_type)
        error.__cause__ = self.cause
        return error


@dataclass(slots=True)
class Pending:
    """The work is not over."""

    suspended: list[str] = field(default_factory=list)
    """The keys of the steps that wait for answers."""
    wake_at: float | None = None
    """When the earliest sleep ends."""
    is_new: bool = False
    """Whether a wait began just now, and was not only read from a record."""
    has_work: bool = False
    """Whether some step could run now. Only a walk that runs nothing ends like this."""


Outcome = Value | Bailed | Failed | Pending


def decisive(outcomes: Iterable[Outcome]) -> Bailed | Failed | Pending | None:
    """What ends a group of steps that ran together, or None if all succeeded.

    The first failure outranks the waits, and the waits outrank the first bail.
    """
    others = [outcome for outcome in outcomes if not isinstance(outcome, Value)]
    waits = [outcome for outcome in others if isinstance(outcome, Pending)]
    failures = [outcome for outcome in others if isinstance(outcome, Failed)]
    has_work = any(wait.has_work for wait in waits)
    if failures and not has_work:
        return failures[0]
    if waits:
        return Pending(
            suspended=[key for wait in waits for key in wait.suspended],
            wake_at=min((wait.wake_at for wait in waits if wait.wake_at is not None), default=None),
            is_new=any(wait.is_new for wait in waits),
            has_work=has_work,
        )
    return others[0] if others else None


def status_of(outcome: Outcome) -> str:
    """The status that users see."""
    if isinstance(outcome, Failed):
        return "tripwire" if outcome.failure.tripwire else "failed"
    if not isinstance(outcome, Pending):
        return "success"
    if outcome.has_work:
        return "running"
    return "suspended" if outcome.wake_at is None else "waiting"


def output_of(outcome: Outcome | None) -> Value | None:
    """The value of a success."""
    if isinstance(outcome, Bailed):
        return outcome.value
    return outcome if isinstance(outcome, Value) else None
