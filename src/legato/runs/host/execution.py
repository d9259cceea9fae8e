"""Executing one leg, from its place in the store to its ending."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from legato._tasks import log, run_to_completion
from legato.context import AbortSignal
from legato.errors import AbortError, LegatoError, MessageError, RunInterruptedError, StoreError
from legato.loop.config.request import Admission
from legato.loop.contracts.runtime import Runtime, current_runtime
from legato.loop.parts.inbox import Inbox, run_has_ended
from legato.messages import Message
from legato.runs.adapters.contract import Adapter, Extras, Finish, Job, JobHost
from legato.runs.host.attendance import Attendance, Holding
from legato.runs.host.host import Host
from legato.runs.host.leg import Leg
from legato.runs.host.places import Place, Places
from legato.runs.journal import Ending, Opening, Outcome, Question, StoredError
from legato.runs.store import erasing, lifecycle
from legato.runs.store.lifecycle import Begun, IfBusy, LegEnd
from legato.runs.store.quotas import Quota
from legato.runs.store.rows import RunRow
from legato.storage import Transaction
from legato.storage.copies import Deletion

OnEnd = Callable[[Leg], object]
_RETRY_SECONDS = 1.0
_BEHIND_SECONDS = 0.001


class Terms(Struct, frozen=True, kw_only=True):
    """How a leg is to be begun."""

    if_busy: IfBusy = "queue"
    attendance: Attendance | None = None
    """Set if a client of the server begins the leg."""
    is_for_workers: bool = False
    quotas: Sequence[Quota] = ()
    places: Places
    on_end: OnEnd

    def for_later_legs(self) -> Terms:
        """The terms of the legs that follow by themselves."""
        return replace(self, if_busy="queue", attendance=None)


class LegExecution:
    """See `JobHost`. `then` is called with the run once the leg's ending is stored."""

    def __init__(
        self,
        host: Host,
        begun: Begun,
        adapter: Adapter,
        job: Job,
        terms: Terms,
        place: Place,
        then: Callable[[Host, LegExecution, Begun], object],
        extras: Extras | None = None,
    ) -> None:
        attendance = terms.attendance or Attendance()
        self.leg = Leg(begun.run, adapter, job, attendance, extras or Extras(), host.schedule_tick)
        self.put = self.leg.recorder.put
        self.terms = terms
        self._host = host
        self._store = host.store
        self._neighbours = begun.neighbours
        self._place = place
        self._then = then
        place.is_kept = True
        self.task = host.add(self.leg, self._execute())

    # What the job may use

    @property
    def run(self) -> RunRow:
        return self.leg.run

    @property
    def signal(self) -> AbortSignal:
        return self.leg.signal

    @property
    def inbox(self) -> Inbox:
        return self.leg.inbox

    def runtime(self) -> Runtime:
        attendance = self.leg.attendance
        may_be_held = attendance.on_disconnect == "hold" or self.run.is_durable
        may_misfit = self.run.leg > 1
        return Holding(current_runtime(), attendance) if may_be_held or may_misfit else current_runtime()

    async def accept(self, guarded_input: str | None) -> bool:
        is_queued = self.run.status == "queued"
        if guarded_input is not None or (is_queued and self.run.leg == 1):
            accept = partial(
                lifecycle.accept,
                run=self.run,
                guarded_input=guarded_input,
                if_busy=self.terms.if_busy,
                keep=self._store.keep,
            )
            await self._store.change(self.run, accept)
        if is_queued:
            self.leg.is_accepted.set()
            await self._wait_for_turn()
        untidy = [other for other in self._neighbours if other.is_untidy]
        for other in untidy:
            await self._store.tidy(other)
        return is_queued or bool(untidy)

    async def _wait_for_turn(self) -> None:
        while True:
            begun = await self._store.change(
                self.run, partial(lifecycle.take_turn, run=self.run, keep=self._store.keep)
            )
            if begun.run.status == "running":
                break
            await self._host.next_change(begun.neighbours[0], of_status_only=True)
        self.leg.recorder.run = begun.run
        self._neighbours = begun.neighbours

    async def open(self, opening: Opening, *, is_input_kept: bool = False) -> None:
        recorder = self.leg.recorder
        if recorder.opening is not None:
            return
        if self.run.status == "running":
            await self._follow_thread()
        recorder.is_input_kept = is_input_kept
        recorder.open(opening)
        self.leg.is_accepted.set()

    async def _follow_thread(self) -> None:
        await self._store.follow_thread(self.leg.adapter, [run for run in self._neighbours if run.status == "waiting"])

    async def wait_for_room(self) -> None:
        recorder = self.leg.recorder
        self._host.hurry()
        await asyncio.sleep(0)
        while recorder.is_behind and recorder.opening is not None and not self.signal.aborted:  # noqa: ASYNC110
            await asyncio.sleep(_BEHIND_SECONDS)

    def record(self, text: str) -> None:
        self.leg.recorder.record(text)

    def ask(self, questions: Sequence[Question]) -> None:
        self.leg.recorder.ask(questions)
        self._host.hurry()  # The answer may come to another process.

    # The leg's course

    async def _execute(self) -> None:
        leg = self.leg
        try:
            finish = await leg.job.execute(self)
        except (Exception, asyncio.CancelledError) as error:
            finish = _failure(error if isinstance(error, Exception) else AbortError("its process is ending"))
        except (SystemExit, KeyboardInterrupt) as error:
            if not self.run.is_durable:  # On the engine's own thread, only a tool raises these.
                raise
            finish = _failure(error)
        leg.inbox.close()
        task = asyncio.current_task()
        if task and task.cancelling():  # The event loop is closing.
            leg.is_process_ending = leg.is_interrupted = True
        finish = self._as_it_counts(finish)
        leg.signal.abort("the run ended")  # This tells the sync tools that are still running.
        end = self._ending_transaction(finish)
        begun = None
        try:
            begun = await run_to_completion(partial(self._store_ending, end, finish))
        finally:
            self._place.give_back()
            self._host.remove(leg, begun.run if begun else None)
            self._publish(finish)
        if begun:
            self._then(self._host, self, begun)

    def _as_it_counts(self, finish: Finish) -> Finish:
        """What a job's finish means for the run, given how far the leg had come."""
        leg, error = self.leg, finish.outcome.error
        if finish.hand_on:
            return finish
        is_early = error is not None and leg.recorder.opening is None
        is_refusal = self.run.leg > 1 and isinstance(error, MessageError)
        if is_early and self.run.is_durable and not is_refusal:  # The run has been accepted, and can be tried again.
            leg.recorder.open(Opening())
            is_early = False
        is_stopped = finish.ending.status == "stopped" and not leg.is_interrupted
        if is_early and self.run.leg > 1 and not is_stopped:  # The answers had no effect, so they can be given again.
            return replace(finish, ending=replace(finish.ending, status="waiting"), questions=None, state=None)
        if is_early and (leg.is_accepted.is_set() or isinstance(error, AbortError)):
            leg.recorder.open(Opening())
        if leg.is_interrupted and (isinstance(error, AbortError) or finish.ending.status == "stopped"):
            error = RunInterruptedError()
            error.result = finish.outcome.result
            ending = replace(finish.ending, status="interrupted", error=StoredError.from_error(error))
            return replace(finish, outcome=Outcome(finish.outcome.result, error), ending=ending)
        return finish

    def _ending_transaction(self, finish: Finish) -> Callable[[Transaction], Begun | None]:
        run, keep = self.run, self._store.keep
        if finish.hand_on:
            progress = self.leg.recorder.progress()
            return partial(
                lifecycle.hand_on, progress=progress, reason=finish.hand_on, charges=finish.charges, keep=keep
            )
        if self.leg.recorder.opening is None and run.leg == 1:  # The caller gets the refusal, and there is no run.
            return partial(lifecycle.delete, run=replace(run, host=None))

        progress = self.leg.recorder.progress(finish.ending)
        # A client that keeps the conversation sends its tools' results with all of it, which starts another run.
        is_with_client = self.terms.attendance is not None and run.thread is None and not run.is_durable
        kinds = {question.kind for question in finish.questions or ()}
        misfit = self.leg.attendance.misfit
        end = LegEnd(
            status=finish.ending.status,
            questions=finish.questions,
            state=finish.state,
            may_expire=is_with_client and kinds == {"client-tool"},
            has_unkept_input=finish.has_unkept_input,
            is_retryable=run.is_durable and finish.ending.status == "failed" and finish.ending.error is not None,
            is_tripped=run.kind == "workflow" and bool(finish.outcome.result and finish.outcome.result.tripwire),
            wake_at=finish.wake_at,
            charges=finish.charges,
            problem=str(misfit) if misfit else None,
        )

        def end_leg(db: Transaction) -> Begun | None:
            if finish.superseded_ids and run.resource:
                erasing.delete_copies(db, Deletion(run.resource, run.thread, finish.superseded_ids), spared_key=run.key)
            return lifecycle.end_leg(db, progress, end, keep)

        return end_leg

    async def _store_ending(self, end: Callable[[Transaction], Begun | None], finish: Finish) -> Begun | None:
        """While the process lives it keeps trying, since its heartbeat would keep the run `running` for ever."""
        while True:
            try:
                begun = await self._store.change(self.run, end)
                break
            except StoreError as error:
                log.error("The end of the run %s could not be stored: %s", self.run.id, error)
                self._publish(_failure(error) if finish.ending.status == "waiting" else finish)
                if self.leg.is_process_ending:
                    return None
                await asyncio.sleep(_RETRY_SECONDS)
        try:
            if begun and begun.run.status in ("queued", "interrupted") and begun.run.leg == self.run.leg:
                self.leg.adapter.report_part(begun.run, self.leg.recorder.opening)
            await self._bring_thread_in_line(begun, finish)
        except LegatoError as error:
            log.warning("The thread of the run %s could not be brought up to date: %s", self.run.id, error)
        return begun

    async def _bring_thread_in_line(self, begun: Begun | None, finish: Finish) -> None:
        if begun and begun.run.is_untidy:
            await self._store.tidy(begun.run, self.leg.adapter)
        if begun is None or self.run.thread is None or finish.hand_on:
            return
        if finish.questions is None and await self.leg.adapter.waiting_in_thread(begun.run) is not None:
            await self._store.follow_thread(self.leg.adapter, [begun.run])  # A direct call may have answered first.
        elif finish.superseded_ids:
            await self._follow_thread()

    def _publish(self, finish: Finish) -> None:
        recorder = self.leg.recorder
        if finish.hand_on:
            recorder.close(None, Outcome(None))
        elif recorder.outcome is None:
            recorder.close(None if recorder.opening is None else finish.ending, finish.outcome)
            self.terms.on_end(self.leg)
        self.leg.is_accepted.set()


def _failure(error: BaseException) -> Finish:
    return Finish(outcome=Outcome(None, error), ending=Ending("failed", error=StoredError.from_error(error)))


class Continuation(Job):
    """See `Job`. It reads what the earlier legs stored only once the leg is its host's, so nothing can come between."""

    def __init__(self, host: Host, begun: Begun, adapter: Adapter, extras: Extras) -> None:
        self._store = host.store
        self._begun = begun
        self._adapter = adapter
        self._extras = extras
        self._job: asyncio.Future[Job | None] = asyncio.get_running_loop().create_future()

    @property
    def abort_signal(self) -> AbortSignal | None:
        """See `Job`."""
        return (self._extras.options or {}).get("abort_signal")

    async def execute(self, host: JobHost) -> Finish:
        """See `Job`."""
        job = None
        try:
            job = self._adapter.continuation(
                await self._store.stored(self._begun.run), self._begun.answers, self._extras
            )
        finally:
            self._job.set_result(job)
        return await job.execute(host)

    async def admit(self, messages: Sequence[Message]) -> Admission:
        """See `Job`."""
        job = await asyncio.shield(self._job)
        if job is None:
            raise run_has_ended()
        return await job.admit(messages)
