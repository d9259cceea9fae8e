"""`DurableWorkflow`."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Generic, get_args

from typing_extensions import TypeVar

from legato._checks import as_list, check_number, check_type
from legato._tasks import uninterrupted
from legato.durable import calls
from legato.durable.calls import RunSummary
from legato.durable.engine import Caller, Database, Engine, Job, engine_for, parse_durable_url
from legato.durable.relay import Relay
from legato.durable.workflows.answers import StoredAnswer, store_answer
from legato.durable.workflows.host import CallersHost, read_progress
from legato.durable.workflows.records import (
    UNSETTLED,
    Request,
    Status,
    answers_of,
    job_id_of,
    job_prefix,
    output_of,
    request_of,
    status_of,
)
from legato.durable.workflows.schedule import Schedule, firing_of
from legato.durable.workflows.stream import DurableStream, StreamedRun
from legato.errors import OptionError
from legato.storage import as_key
from legato.workflows import Suspension, Workflow, WorkflowResult, WorkflowStream
from legato.workflows.events import WorkflowEvent, WorkflowStarted
from legato.workflows.execution.execution import new_start, read_result, report_cancel

InputT = TypeVar("InputT", default=Any)
OutputT = TypeVar("OutputT", default=Any)

_OVER = ("success", "failed", "tripwire", "cancelled")
_SHORTEST_POLL_SECONDS = 0.1
_LONGEST_POLL_SECONDS = 1.0


class DurableWorkflow(Generic[InputT, OutputT]):
    """A workflow whose runs are checkpointed in `sqlite:///path.db` or `postgresql://...`, one database to a process.

    A `run_id` names one of the workflow's runs for good. Starting it again gives the stored result, or goes on
    from the finished steps if its process died. Workers know the workflow by its id, and fire its `schedules`.
    """

    def __init__(
        self, flow: Workflow[InputT, OutputT], database_url: str, *, schedules: Sequence[Schedule] = ()
    ) -> None:
        check_type("flow", flow, Workflow, "a Workflow")
        flow.graph.check_not_empty()
        self.flow = flow
        self.schedules: tuple[Schedule, ...] = tuple(as_list(schedules))
        for schedule in self.schedules:
            firing_of(flow.graph, schedule)
        self._url = parse_durable_url(database_url)

    def __repr__(self) -> str:
        return f"DurableWorkflow({self.flow!r}, {self._url!r})"

    # Starting

    async def start(
        self,
        input: InputT | None = None,
        *,
        run_id: str | None = None,
        state: Mapping[str, Any] | None = None,
        request_context: Any = None,
        resource: str | None = None,
        tenant: str | None = None,
    ) -> WorkflowResult[OutputT]:
        """`Workflow.start`, in this process. Cancelling the caller does not stop the run; `cancel` does."""
        request = self._request(input, run_id, state, request_context, resource, tenant)
        return await self._start(request, request_context, None)

    def stream(
        self,
        input: InputT | None = None,
        *,
        run_id: str | None = None,
        state: Mapping[str, Any] | None = None,
        request_context: Any = None,
        resource: str | None = None,
        tenant: str | None = None,
    ) -> WorkflowStream[OutputT]:
        """`start`, with the events of the steps that execute in this process. Leaving the block stops nothing."""
        request = self._request(input, run_id, state, request_context, resource, tenant)
        return self._stream(request.start.run_id, partial(self._start, request, request_context))

    async def enqueue(
        self,
        input: InputT | None = None,
        *,
        run_id: str | None = None,
        state: Mapping[str, Any] | None = None,
        request_context: None = None,
        resource: str | None = None,
        tenant: str | None = None,
    ) -> str:
        """Leave a run for the workers, and give its `run_id`. A worker cannot be given a request context."""
        calls.check_request_context(request_context, for_workers=True)
        request = self._request(input, run_id, state, None, resource, tenant)
        job = await self._engine.enqueue(request.to_job())
        _check_same_run(request, job)
        await self._engine.enqueue_again(job)
        return request.start.run_id

    # Answering

    async def resume(
        self, data: object, *, run_id: str, at: str | Suspension | None = None, request_context: Any = None
    ) -> WorkflowResult[OutputT]:
        """Answer the suspension `at`, and go on in this process. Repeating an answer gives the run as it stands."""
        return await self._resume(data, run_id, at, request_context, None)

    def resume_stream(
        self, data: object, *, run_id: str, at: str | Suspension | None = None, request_context: Any = None
    ) -> WorkflowStream[OutputT]:
        """`resume`, with events."""
        return self._stream(run_id, partial(self._resume, data, run_id, at, request_context))

    async def enqueue_resume(self, data: object, *, run_id: str, at: str | Suspension | None = None) -> None:
        """`resume`, for the workers."""
        answer = await self._answer(data, run_id, at, None)
        await self._engine.enqueue_again(answer.job)

    # Reading

    async def status(self, run_id: str) -> Status | None:
        """`queued`, `running`, `waiting` (in a sleep), or the result's status; None for a run that is not known."""
        job = await self._find(run_id)
        return status_of(job) if job else None

    async def wait(self, run_id: str, *, timeout: float | None = None) -> WorkflowResult[OutputT]:
        """The run's result once it has ended or is suspended; after `timeout` seconds, `TimeoutError`."""
        job = await self._known(run_id)
        async with calls.waiting_for(run_id, timeout):
            while status_of(job) in UNSETTLED:
                job = await self._look_again(job) if job.has_ended else await self._engine.ending(job)
        return await self._final_result(job)

    async def result(self, run_id: str) -> WorkflowResult[OutputT] | None:
        """The run as it stands, without waiting; None for a run that is not known."""
        job = await self._find(run_id)
        return await self._read_result(job) if job else None

    async def summary(self, run_id: str) -> RunSummary | None:
        """What `runs` lists of one run; None for a run that is not known."""
        job = await self._find(run_id)
        return _summary_of(job) if job else None

    async def runs(
        self, *, status: Status | None = None, resource: str | None = None, limit: int = 100
    ) -> list[RunSummary]:
        """This workflow's runs, newest first."""
        check_number("limit", limit, 1, whole=True)
        wanted = calls.parse_status(status, get_args(Status))
        return await self._engine.call(_list_runs, self.flow.id, wanted, resource, limit)

    # Stopping and deleting

    async def cancel(self, run_id: str) -> None:
        """Stop a run for good, in whichever process, also if it is suspended or asleep. An ended run stays as it is."""
        job = await self._known(run_id)
        if job.has_output and not job.standby.is_open:
            return
        await self._engine.cancel(job)
        later = await self._find(run_id)
        if later and _was_idle_at_cancel(job, later):
            request = request_of(job)
            await report_cancel(self.flow.graph, request.start, resource=request.resource, key=f"{request.key}-cancel")

    async def delete(self, run_id: str) -> None:
        """Delete a run, and stop it if it is under way. Its `run_id` is then free."""
        if job := await self._find(run_id):
            await self._engine.call(_delete, job)

    async def purge(self, *, older_than: timedelta) -> int:
        """Delete this workflow's runs that ended longer ago than that. Runs that wait stay. Gives how many."""
        return await self._engine.call_at_length(_purge, self.flow.id, calls.cutoff_for(older_than))

    @property
    def _engine(self) -> Engine:
        return engine_for(self._url)

    def _request(
        self,
        input: object,
        run_id: str | None,
        state: Mapping[str, Any] | None,
        request_context: Any,
        resource: str | None,
        tenant: str | None,
    ) -> Request:
        calls.check_request_context(request_context)
        if resource is not None:
            check_type("resource", resource, str, "a string")
        start = new_start(self.flow.graph, input, state=state, run_id=run_id, tenant=tenant)
        return Request.new(start, resource=resource, needs_context=request_context is not None)

    async def _start(
        self, request: Request, request_context: Any, sink: Relay[WorkflowEvent] | None
    ) -> WorkflowResult[OutputT]:
        host = CallersHost(self.flow.graph)
        caller = Caller(host, request_context, sink)
        with self._engine.attending(caller):
            stored = await self._find(request.start.run_id)
            job = stored or await self._engine.start_here(request.to_job(), caller)
            _check_same_run(request, job)
            self._announce(request.start.run_id, sink)
            job = await self._settle_here(job, caller, retry=stored is not None)
        return host.result_for(job) or await self._final_result(job)

    async def _resume(
        self,
        data: object,
        run_id: str,
        at: str | Suspension | None,
        request_context: Any,
        sink: Relay[WorkflowEvent] | None,
    ) -> WorkflowResult[OutputT]:
        calls.check_request_context(request_context)
        host = CallersHost(self.flow.graph)
        caller = Caller(host, request_context, sink)

        async def answer_and_take() -> StoredAnswer:
            answer = await self._answer(data, run_id, at, request_context)
            if answer.job.is_due:
                await self._engine.take_here(answer.job, caller)
            return answer

        with self._engine.attending(caller):
            answer = await uninterrupted(answer_and_take())  # Nothing else would take up an answer that is only stored.
            self._announce(run_id, sink)
            job = await self._settle_here(answer.job, caller, retry=True)
        answer.raise_if_refused(job)
        return host.result_for(job) or await self._final_result(job)

    def _announce(self, run_id: str, sink: Relay[WorkflowEvent] | None) -> None:
        """Tell a stream that its request is stored. The next step may be hours away, or run in another process."""
        if sink:
            sink.put(WorkflowStarted(self.flow.id, run_id))

    async def _answer(
        self, data: object, run_id: str, at: str | Suspension | None, request_context: Any
    ) -> StoredAnswer:
        job = await self._known(run_id)
        header = job.header
        if header.needs_context and request_context is None:
            raise OptionError("This run has a request_context, which is never stored. Pass it to resume() again.")
        answer = await self._engine.call(store_answer, self.flow.graph, job, data, at)
        if not answer.job.has_ended and not header.needs_context:  # The execution under way may not have seen it.
            await self._engine.call(Database.wake_later, job.id, header, 0)
        return answer

    async def _settle_here(self, job: Job, caller: Caller, *, retry: bool) -> Job:
        """Take the run through its sleeps and its answers, until it has ended or is suspended."""
        job = await self._engine.finish_here(job, caller, retry=retry)
        while status_of(job) in UNSETTLED:
            if not job.is_due:
                job = await self._look_again(job)
            job = await self._engine.finish_here(job, caller, retry=False)
        return job

    async def _look_again(self, job: Job) -> Job:
        """Read a job that has stopped to wait, after a pause. A cancel or an answer may come before its time does."""
        remaining = (job.standby.wake_at or 0) - time.time()
        await asyncio.sleep(min(remaining, _LONGEST_POLL_SECONDS) if remaining > 0 else _SHORTEST_POLL_SECONDS)
        return await self._engine.existing(job.id)

    def _stream(
        self, run_id: str, execute: Callable[[Relay[WorkflowEvent]], Awaitable[WorkflowResult[OutputT]]]
    ) -> WorkflowStream[OutputT]:
        read = partial(self.result, run_id)
        return DurableStream(StreamedRun(self.flow.id, run_id, execute, read, stop=partial(self.cancel, run_id)))

    async def _find(self, run_id: str) -> Job | None:
        calls.check_run_id(run_id)
        return await self._engine.call(Database.job, job_id_of(self.flow.id, run_id))

    async def _known(self, run_id: str) -> Job:
        job = await self._find(run_id)
        if job is None:
            raise calls.no_such_run(run_id)
        return job

    async def _final_result(self, job: Job) -> WorkflowResult[OutputT]:
        """A step's failure is a result. The job itself fails only if the run could not go on, as with a new graph."""
        if job.has_failed:
            raise job.failure.to_error()
        return await self._read_result(job)

    async def _read_result(self, job: Job) -> WorkflowResult[OutputT]:
        progress = await self._engine.call(read_progress, job)
        result = await read_result(self.flow.graph, progress, answered=answers_of(job))
        if job.has_output:
            result.warnings = output_of(job).warnings
        return result


def _check_same_run(request: Request, job: Job) -> None:
    if not request.matches(request_of(job)):
        raise calls.id_in_use(request.start.run_id)


def _was_idle_at_cancel(before: Job, after: Job) -> bool:
    """Whether a cancel ended the run, but met no execution. An execution reports its cancel itself."""
    if before.was_cancelled or status_of(after) != "cancelled":
        return False
    return not before.is_running or after.has_output


def _summary_of(job: Job) -> RunSummary:
    request = request_of(job)
    return RunSummary(request.start.run_id, status_of(job), request.resource, job.created_at, job.updated_at)


def _list_runs(
    database: Database, workflow_id: str, status: str | None, resource: str | None, limit: int
) -> list[RunSummary]:
    jobs = database.scan(job_prefix(workflow_id), user=None if resource is None else as_key(resource))
    matching = (job for job in jobs if status in (None, status_of(job)))
    return [_summary_of(job) for job in itertools.islice(matching, limit)]


def _delete(database: Database, job: Job) -> None:
    database.delete_wake_tasks(job)
    database.delete([job])


def _purge(database: Database, workflow_id: str, before: datetime) -> int:
    def is_old(job: Job) -> bool:
        return status_of(job) in _OVER and job.updated_at <= before

    # Deleting during the scan would shift its pages.
    job_ids = [job.id for job in database.scan(job_prefix(workflow_id), end_time=before.isoformat()) if is_old(job)]
    count = 0
    for job_id in job_ids:
        job = database.job(job_id)
        if job and is_old(job):
            _delete(database, job)
            count += 1
    database.delete_fired_ticks(job_prefix(workflow_id), before)
    return count
