"""What the engine asks of a durable agent or workflow, beyond what `Runs` asks."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol

from msgspec import Struct

from legato.durable.checkpoints.checkpointing import StoredCharge
from legato.durable.checkpoints.log import CheckpointLog
from legato.errors import LegatoError, OptionError
from legato.loop.config.request import Admission
from legato.runs.adapters.contract import Adapter, Call, Checked, Extras, Finish, Job, Stored
from legato.runs.info import RunKind
from legato.runs.journal import Ending, HandOn, Outcome
from legato.runs.store.rows import Texts
from legato.runs.store.waits import TakenAnswer

ENGINE_KEY = "key"
"""The checkpoint that names the key of a leg which an earlier release began."""


class DurableCall(Call, frozen=True, kw_only=True):
    """A call whose texts are made only if the run is new, since its guards may ask a model."""

    admit: Callable[[], Awaitable[Texts]]
    extras: Extras


class Work(Struct, frozen=True, kw_only=True):
    """All that a job starts from."""

    stored: Stored
    answers: Sequence[TakenAnswer]
    extras: Extras
    log: CheckpointLog
    first_job: int
    """The first of the jobs whose checkpoints are in the log."""
    events: Sequence[Any]
    """What earlier jobs of this leg have put in the journal."""
    sent: Sequence[Admission]
    """The messages that the leg has accepted."""
    notes_at_crash: Sequence[Any]
    """The `notes` of each earlier attempt at this leg that was not ended cleanly."""
    spent: Sequence[StoredCharge]
    """The requests of the leg, as the latest attempt that ended in its process has counted them."""


class DurableAdapter(Adapter, Protocol):
    """An agent or a workflow whose legs are checkpointed."""

    @property
    def notes(self) -> Any:
        """What later code has to know of this code, should a crash come. It is JSON data, or None."""

    async def admit_answers(self, stored: Stored, checked: Checked) -> Checked:
        """The answers with all that another process needs of them. Raises for answers that a guard refuses."""

    def job(self, work: Work) -> Job:
        """The job for a leg. Raises `ConfigError` if this process cannot go on with the run."""


class LetGo(LegatoError):
    """Ends an execution whose leg is for another job."""

    def __init__(self) -> None:
        super().__init__("Another process goes on with the run.")


class NeedsContext(OptionError):
    """Only a caller who brings the run's request context can go on with it."""

    def __init__(self) -> None:
        super().__init__("This run has a request_context, which is never stored. Call again with it to go on.")


def queue_of(kind: RunKind, name: str) -> str:
    """The queue that the workers of an agent or a workflow read."""
    return f"legato:{name!a}" if kind == "agent" else f"legato-workflow:{name!a}"


def handed_on(reason: HandOn, error: BaseException | None = None) -> Finish:
    """The finish of a job that leaves its leg to another job. `error` says why this process cannot go on."""
    return Finish(outcome=Outcome(None, error), ending=Ending("queued"), hand_on=reason)


def handed_on_after(failure: LegatoError) -> Finish:
    """The finish of a job whose log takes no more checkpoints."""
    if isinstance(failure, LetGo):
        return handed_on(HandOn())
    # This code does not fit the run, or the database has refused a checkpoint.
    return handed_on(HandOn(problem=str(failure)), failure)
