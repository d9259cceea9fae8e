"""What an adapter does for `Runs`, and what it gets from the leg that it executes."""

from __future__ import annotations

import hashlib
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from legato._json import to_data
from legato.context import AbortSignal
from legato.loop.config.request import Admission
from legato.loop.contracts.runtime import Runtime
from legato.loop.parts.inbox import Inbox
from legato.messages import Message
from legato.messages.parts import new_id
from legato.runs.info import RunKind, Wait
from legato.runs.journal import Ending, HandOn, Opening, Outcome, Question
from legato.runs.store.rows import RunRow, Texts
from legato.runs.store.waits import StoredAnswer, TakenAnswer
from legato.storage import Database


class Finish(Struct, frozen=True, kw_only=True):
    """How a job ended."""

    outcome: Outcome
    ending: Ending
    questions: Sequence[Question] | None = ()
    """All that waits now. None means that the run waits as it did before."""
    state: str | None = None
    """What the next leg needs, if that has changed."""
    has_unkept_input: bool = False
    """Whether the run ended before its thread got its input."""
    superseded_ids: Sequence[str] = ()
    """The messages that the run has deleted from its thread."""
    wake_at: float | None = None
    """For a durable workflow that waits: when a sleep in another arm ends."""
    hand_on: HandOn | None = None
    """Set if a durable run's leg has not ended, and is left to another job."""
    charges: Sequence[object] = ()
    """What a durable run's leg has spent, for the job that may go on with the leg. See `jobs.CHARGES`."""


class JobHost(Protocol):
    """The leg that a job is executed in."""

    @property
    def run(self) -> RunRow: ...

    @property
    def signal(self) -> AbortSignal:
        """Fires when the leg is to stop."""

    @property
    def inbox(self) -> Inbox:
        """The messages that are sent to the leg."""

    def runtime(self) -> Runtime:
        """The runtime for the job."""

    async def accept(self, guarded_input: str | None) -> bool:
        """The input has passed its checks. Wait for the run's turn in its thread. Gives whether it had to wait."""

    async def open(self, opening: Opening, *, is_input_kept: bool = False) -> None:
        """Nothing can refuse the leg any more, so readers may see it."""

    def put(self, event: Any) -> bool:
        """Add an event to the journal. True means that the store is behind, and that the job should `wait_for_room`."""

    async def wait_for_room(self) -> None:
        """Wait until the store has caught up."""

    def record(self, text: str) -> None:
        """Add a workflow's record, as JSON, to the journal."""

    def ask(self, questions: Sequence[Question]) -> None:
        """Let these be answered, although the leg goes on."""


class Job(ABC):
    """The work of one leg."""

    @property
    def abort_signal(self) -> AbortSignal | None:
        """The caller's own signal."""
        return None

    @abstractmethod
    async def execute(self, host: JobHost) -> Finish:
        """Do the work. Its errors, and a cancellation, are in the outcome."""

    @abstractmethod
    async def admit(self, messages: Sequence[Message]) -> Admission:
        """Pass messages that are sent to the leg through its input guards."""

    def new_inbox(self) -> Inbox:
        """The inbox for the leg."""
        return Inbox()

    def let_go(self) -> None:  # noqa: B027 (a plain job has nothing to do)
        """The leg is about to be stopped, though nobody asked for that. A durable job stores nothing more."""


class Call(Struct, frozen=True, kw_only=True):
    """A checked request for a new run."""

    adapter: Adapter
    job: Job | None = None
    """A durable run makes its jobs from what is stored."""
    run_id: str
    thread: str | None = None
    resource: str | None = None
    tenant: str | None = None
    texts: Texts
    """`input` is None if guards have yet to see the input."""
    fingerprint: Callable[[str], str]
    """Given a salt: a hash that is the same each time that the same run is asked for."""

    def new_row(self, host: str | None) -> RunRow:
        """The row of the run, for this host."""
        key, now = new_id(), time.time()
        return RunRow(
            key=key,
            id=self.run_id,
            name=self.adapter.name,
            kind=self.adapter.kind,
            status="running" if host else "queued",
            thread=self.thread,
            resource=self.resource,
            tenant=self.tenant,
            host=host,
            is_durable=self.adapter.is_durable,
            is_for_workers=host is None,
            fingerprint=self.fingerprint(key),
            created_at=now,
            updated_at=now,
        )


def fingerprint_of(content: Sequence[object]) -> Callable[[str], str]:
    """The `fingerprint` of a call that is told apart by this content."""
    data = to_data(content)
    return lambda salt: hashlib.sha256(json.dumps([salt, *data], sort_keys=True, default=str).encode()).hexdigest()


class Stored(Struct, frozen=True):
    """What is stored of a run that has begun."""

    run: RunRow
    texts: Texts
    records: Sequence[str] = ()


class Extras(Struct, frozen=True, kw_only=True):
    """What comes with an answer, and is never stored."""

    request_context: Any = None
    results: Sequence[Message] = ()
    """Tool messages with the results of client tools."""
    options: Mapping[str, Any] | None = None
    """For an agent: options of `generate`, which lie over those that are stored."""
    warnings: Sequence[str] = ()
    is_streamed: bool = True
    """Whether the model is asked for its replies piece by piece."""

    def for_later_legs(self) -> Extras:
        """What also serves the legs that follow by themselves."""
        return replace(self, results=())


class Checked(Struct, frozen=True):
    """Answers that fit their waits."""

    answers: Mapping[str, StoredAnswer]
    """By the id of their wait."""
    extras: Extras


class Adapter(Protocol):
    """One agent or one workflow."""

    @property
    def name(self) -> str: ...

    @property
    def kind(self) -> RunKind: ...

    @property
    def is_durable(self) -> bool: ...

    def call(self, input: Any, options: Mapping[str, Any]) -> Call:
        """Check the arguments of `Runs.start`."""

    def check_answers(self, stored: Stored, given: Sequence[tuple[Wait, object]], extras: Extras) -> Checked:
        """Raise `ResumeError` unless each answer fits its wait."""

    def continuation(self, stored: Stored, answers: Sequence[TakenAnswer], extras: Extras) -> Job:
        """The job that goes on from these answers."""

    async def admit(self, stored: Stored, messages: Sequence[Message], request_context: Any) -> Admission:
        """Like `Job.admit`, for a leg that another process executes."""

    async def outcome(self, stored: Stored, ending: Ending) -> Outcome:
        """What a leg that has ended gave or raised."""

    def keeps_threads_in(self, database: Database) -> bool:
        """Whether the runs' threads are in this database."""

    async def waiting_in_thread(self, run: RunRow) -> Collection[str] | None:
        """The ids of the calls that wait in the run's thread, or None if its memory cannot tell."""

    async def tidy(self, stored: Stored, sent: Sequence[Admission], call_ids: Sequence[str]) -> None:
        """Give the thread of a run that ended early what it lacks, and close those of these calls that still wait."""

    async def report(self, stored: Stored) -> None:
        """Tell the run log and telemetry that a run has ended while nothing executed it."""

    def report_part(self, run: RunRow, opening: Opening | None) -> None:
        """Tell the run log that the leg which it saw stop was interrupted, or handed on."""
