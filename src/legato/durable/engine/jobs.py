"""Executing one job: from its claim on the run, through its checkpoints, to the job that follows it."""

from __future__ import annotations

import asyncio
import contextvars
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from msgspec.structs import replace

from legato._json import decode_as
from legato._tasks import in_background, log
from legato.durable.adapters.contract import DurableAdapter, NeedsContext, Work, handed_on
from legato.durable.checkpoints.checkpointing import StoredCharge
from legato.durable.checkpoints.log import CheckpointLog, parse_record
from legato.durable.engine import claims
from legato.durable.engine.feed import Feed
from legato.durable.tables.client import Client, off_loop
from legato.durable.tables.serializing import parse_json
from legato.errors import ConfigError, LegatoError
from legato.loop.config.request import Admission
from legato.loop.parts.inbox import Inbox
from legato.messages import Message
from legato.runs.adapters.contract import Extras, Finish, Job, JobHost, Stored
from legato.runs.adapters.events import load_events
from legato.runs.host.attendance import Attendance
from legato.runs.host.execution import LegExecution, Terms
from legato.runs.host.host import Host
from legato.runs.host.places import Place
from legato.runs.journal import HandOn
from legato.runs.store import batches, inbox
from legato.runs.store.jobs import CHARGES, HAS_CRASHED, MAX_CRASHES, NOTES, EarlierJob, job_id
from legato.runs.store.lifecycle import Begun
from legato.runs.store.rows import RunRow
from legato.runs.upkeep import read_stored
from legato.storage import Transaction

_LONGEST_RETRY_SECONDS = 30.0
_SHORTEST_RETRY_SECONDS = 0.2


@dataclass(eq=False)
class Assignment:
    """The code for a run's jobs in this process, and what they get that is not stored."""

    adapter: DurableAdapter
    terms: Terms
    extras: Extras = field(default_factory=Extras)
    place: Place | None = None
    accepted: Future[None] = field(default_factory=Future)
    """Has its result once the first leg is open or queued, or its exception if that leg refuses its answers."""
    log: CheckpointLog | None = None
    attendance: Attendance | None = None
    """That of the job under way."""
    obstacle: BaseException | None = None
    """Why this process cannot go on with the run."""
    is_draining: bool = False
    has_begun: bool = False
    """Whether DBOS has called the latest job."""
    left: RunRow | None = None
    """The run as the latest job left it."""

    def accept(self, refusal: Exception | None) -> None:
        """Settle `accepted`, unless that has been done."""
        if self.accepted.done():
            return
        if refusal:
            self.accepted.set_exception(refusal)
        else:
            self.accepted.set_result(None)

    def drain(self) -> None:
        """Start nothing new, and hand the run on once nothing is under way."""
        self.is_draining = True
        if self.attendance:
            self.attendance.drain()


class JobExecution:
    """One execution of one job. `suspects` lets one run at a time have its last try."""

    def __init__(self, host: Host, client: Client, run: RunRow, assignment: Assignment, suspects: asyncio.Lock) -> None:
        self._host = host
        self._store = host.store
        self._client = client
        self._run = run
        self._assignment = assignment
        self._suspects = suspects
        self._alone = AsyncExitStack()
        self._left: RunRow | None = None

    async def execute(self, number: int) -> RunRow | None:
        """Call this in the job's DBOS workflow. Gives the run as the job leaves it."""
        run, wake_at = self._run, None
        try:
            async with self._alone:
                # Runs take their last tries one at a time, so that one crash does not set them all aside.
                if run.crashes == MAX_CRASHES - 1:
                    await self._alone.enter_async_context(self._suspects)
                if not self._assignment.is_draining:
                    await self._claim_and_execute(number)
        except LegatoError as error:
            log.warning("A job of the run %s broke off: %s", run.id, error)
            self._assignment.obstacle = error
            wake_at = time.time() + 1
        if self._left and (self._left.job != number or self._left.ended_at is not None):
            return self._left
        give_up = partial(claims.give_up, key=run.key, number=number, host=self._host.id, wake_at=wake_at)
        return await self._store.change(run, give_up)

    async def _claim_and_execute(self, number: int) -> None:
        notes = self._assignment.adapter.notes
        claim = partial(
            claims.claim, key=self._run.key, number=number, host=self._host.id, notes=notes, keep=self._store.keep
        )

        def claim_and_read(db: Transaction) -> tuple[Begun, list[EarlierJob], Stored, list[str], list[str]] | None:
            claimed = claim(db)
            if claimed is None:
                return None
            run = claimed[0].run
            events = batches.events_of_leg(db, run.key, run.leg) if run.attempt > 1 else []
            return *claimed, read_stored(db, run), events, inbox.accepted(db, run.key)

        found = await self._store.change(self._run, claim_and_read)
        if found is None:
            return
        begun, earlier, stored, events, sent = found
        self._run = begun.run
        feed = Feed(self._client.url, self._note_progress)
        notes, spent = await self._load(feed.log, earlier)
        work = Work(
            stored=stored,
            answers=begun.answers,
            extras=self._assignment.extras,
            log=feed.log,
            first_job=earlier[0].number if earlier else number,
            events=load_events(events),
            sent=[decode_as(Admission, body) for body in sent],
            notes_at_crash=notes,
            spent=spent,
        )
        self._assignment.log = feed.log
        await feed.run(partial(contextvars.Context().run, self._begin, begun, work))

    async def _load(
        self, checkpoints: CheckpointLog, earlier: Sequence[EarlierJob]
    ) -> tuple[list[Any], list[StoredCharge]]:
        """Give the log what earlier jobs have stored. Gives `Work.notes_at_crash` and `Work.spent`."""
        notes = []
        charges: object = ()
        for job in earlier:
            kept = parse_json(job.checkpoints) if job.checkpoints else {}
            notes += kept.pop(NOTES, ())
            if CHARGES in kept:  # That job has gone past any earlier crash.
                charges = kept.pop(CHARGES)
                checkpoints.is_at_crash = False
            checkpoints.is_at_crash |= kept.pop(HAS_CRASHED, False)
            checkpoints.remember(kept)
            if job.number < self._run.job:
                for batch in await off_loop(self._client.final_checkpoints, job_id(self._run.key, job.number)):
                    checkpoints.remember(batch)
        return notes, parse_record(list[StoredCharge], charges)

    def _begin(self, begun: Begun, work: Work) -> asyncio.Task[None]:
        assignment = self._assignment
        attendance = assignment.attendance = assignment.terms.attendance or Attendance()
        terms = replace(assignment.terms, attendance=attendance)
        place = assignment.place or terms.places.force()
        job = _JobOrHandOn(assignment, work, attendance)
        execution = LegExecution(self._host, begun, assignment.adapter, job, terms, place, self._note_end)
        assignment.terms, assignment.place = terms.for_later_legs(), None
        if assignment.is_draining:
            attendance.drain()
        if not assignment.accepted.done():
            self._accepting = asyncio.ensure_future(_report_acceptance(execution, assignment))
        return execution.task

    def _note_end(self, host: Host, execution: LegExecution, begun: Begun) -> None:
        self._left = begun.run

    def _note_progress(self) -> None:
        if self._run.crashes:
            self._run = replace(self._run, crashes=0)
            in_background(self._clear_suspicion, "Noting a run's progress")

    async def _clear_suspicion(self) -> None:
        await self._alone.aclose()
        await self._store.change(self._run, partial(claims.note_progress, key=self._run.key))


async def _report_acceptance(execution: LegExecution, assignment: Assignment) -> None:
    try:
        await execution.leg.accepted()
    except Exception as error:
        assignment.accept(error)
    else:
        assignment.accept(None)


class _JobOrHandOn(Job):
    """The adapter's job. If that cannot be made, or has to stop, this says when another job is to follow."""

    def __init__(self, assignment: Assignment, work: Work, attendance: Attendance) -> None:
        self._assignment = assignment
        self._work = work
        self._attendance = attendance
        self._is_clean = False
        self._has_crashed_before = bool(work.notes_at_crash) and work.first_job == work.stored.run.job
        self._job: Job | ConfigError
        try:
            self._job = assignment.adapter.job(work)
        except ConfigError as error:
            self._job = error

    def new_inbox(self) -> Inbox:
        return Inbox() if isinstance(self._job, ConfigError) else self._job.new_inbox()

    def let_go(self) -> None:
        self._is_clean = self._attendance.is_drained
        if not isinstance(self._job, ConfigError):
            self._job.let_go()

    async def admit(self, messages: Sequence[Message]) -> Admission:
        return await cast(Job, self._job).admit(messages)

    async def execute(self, host: JobHost) -> Finish:
        if isinstance(self._job, ConfigError):
            finish = handed_on(HandOn(problem=str(self._job)), self._job)
        else:
            finish = await self._job.execute(host)
        if finish.hand_on is None:
            return finish
        reason = replace(finish.hand_on, is_clean=self._is_clean)
        if misfit := self._attendance.misfit:
            reason = self._for_fitting_code(host.run, replace(reason, problem=str(misfit)), misfit)
        elif reason.problem:
            reason = self._for_fitting_code(host.run, reason, finish.outcome.error)
        return replace(finish, hand_on=reason)

    def _for_fitting_code(self, run: RunRow, reason: HandOn, error: BaseException | None) -> HandOn:
        """The run goes round the workers until one fits, at intervals that grow with the age of its problem."""
        self._assignment.obstacle = error
        if run.problem != reason.problem:
            log.warning("The run %r of %r stays queued: %s", run.id, run.name, reason.problem)
        age = time.time() - run.updated_at if run.problem else 0
        pause = min(max(age / 4, _SHORTEST_RETRY_SECONDS), _LONGEST_RETRY_SECONDS)
        return replace(
            reason,
            wake_at=time.time() + pause,
            has_done_nothing=not self._work.log.has_own_steps and not self._has_crashed_before,
            needs_caller=isinstance(error, NeedsContext),
        )
