"""`DurableWorkflow`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, Generic, Literal, cast, get_args

from msgspec.structs import replace
from typing_extensions import TypeVar

from legato._checks import as_list, check_type
from legato.durable.adapters.contexts import check_request_context
from legato.durable.adapters.workflows import DurableWorkflowAdapter
from legato.durable.calls import DurableRuns, RunSummary, parse_status
from legato.durable.checkpoints.log import parse_record
from legato.durable.engine.executor import DbosExecutor
from legato.durable.schedules import Schedule, Scheduled, workflow_firing
from legato.durable.streams import Begin, DurableStream, StreamedWorkflowRun
from legato.errors import NotWaitingError, ResumeError
from legato.loop.contracts.pause import Approve, Deny, answer_value
from legato.observing.log.log import RunLog
from legato.runs.adapters.contract import Adapter, Call, Extras, fingerprint_of
from legato.runs.adapters.workflows import progress_of
from legato.runs.executor import Handle
from legato.runs.reading import standing_of_workflow
from legato.runs.store.rows import RunRow
from legato.workflows import Suspension, Workflow, WorkflowResult, WorkflowStream
from legato.workflows.execution.answers import check_answers, make_answer
from legato.workflows.records.progress import StepAnswer
from legato.workflows.workflow import logged_to

InputT = TypeVar("InputT", default=Any)
OutputT = TypeVar("OutputT", default=Any)
Status = Literal["queued", "running", "waiting", "suspended", "success", "failed", "tripwire", "cancelled"]
Answers = Sequence[tuple[str | Suspension | None, object]]


class DurableWorkflow(Scheduled, Generic[InputT, OutputT]):
    """A workflow whose runs are checkpointed in `sqlite:///path.db` or `postgresql://...`, one database to a process.

    A `run_id` names one of the workflow's runs for good. Starting it again gives the stored result, or goes on
    from the finished steps if its process died. Workers know the workflow by its id, and fire its `schedules`.
    """

    def __init__(
        self, flow: Workflow[InputT, OutputT], database_url: str, *, schedules: Sequence[Schedule] = ()
    ) -> None:
        check_type("flow", flow, Workflow, "a Workflow")
        self.flow = flow
        self._adapter = DurableWorkflowAdapter(flow.graph)
        self.schedules: tuple[Schedule, ...] = tuple(as_list(schedules))
        for schedule in self.schedules:
            workflow_firing(self._adapter, schedule)
        self._runs = DurableRuns(self._adapter, database_url, lambda run: run.workflow_status)

    def __repr__(self) -> str:
        return f"DurableWorkflow({self.flow!r}, {self._runs.executor.url!r})"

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
        call = self._call(input, run_id, state, request_context, resource, tenant)
        return await self._result(await self._runs.service.start(call))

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
        """`start`, with the run's events from its start. Leaving the block stops nothing."""
        call = self._call(input, run_id, state, request_context, resource, tenant)
        return self._stream(call.run_id, partial(self._runs.service.start, call), is_answer=False)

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
        check_request_context(request_context, for_workers=True)
        call = self._call(input, run_id, state, None, resource, tenant)
        await self._runs.service.start(call, is_for_workers=True)
        return call.run_id

    # Answering

    async def resume(
        self, data: object, *, run_id: str, at: str | Suspension | None = None, request_context: Any = None
    ) -> WorkflowResult[OutputT]:
        """Answer the suspension `at`, and go on in this process. Repeating an answer gives the run as it stands."""
        return await self._result(await self._answer([(at, data)], run_id, request_context), is_answer=True)

    async def resume_many(
        self, answers: Mapping[str, object], *, run_id: str, request_context: Any = None
    ) -> WorkflowResult[OutputT]:
        """Answer several suspensions, each under its id, and go on. If any answer is invalid, none takes effect."""
        check_type("answers", answers, Mapping, "a dict by suspension id")
        return await self._result(await self._answer(list(answers.items()), run_id, request_context), is_answer=True)

    def resume_stream(
        self, data: object, *, run_id: str, at: str | Suspension | None = None, request_context: Any = None
    ) -> WorkflowStream[OutputT]:
        """`resume`, with events."""
        return self._stream(run_id, partial(self._answer, [(at, data)], run_id, request_context), is_answer=True)

    async def enqueue_resume(self, data: object, *, run_id: str, at: str | Suspension | None = None) -> None:
        """`resume`, for the workers."""
        await self._answer([(at, data)], run_id, None, is_for_workers=True)

    # Reading

    async def status(self, run_id: str) -> Status | None:
        """`queued`, `running`, `waiting` (in a sleep), or the result's status; None for a run that is not known."""
        run = await self._runs.find(run_id)
        return cast(Status, run.workflow_status) if run else None

    async def wait(self, run_id: str, *, timeout: float | None = None) -> WorkflowResult[OutputT]:
        """The run's result once it has ended or is suspended; after `timeout` seconds, `TimeoutError`."""
        return cast("WorkflowResult[OutputT]", await self._runs.wait(run_id, timeout))

    async def result(self, run_id: str) -> WorkflowResult[OutputT] | None:
        """The run as it stands, without waiting; None for a run that is not known."""
        run = await self._runs.find(run_id)
        return await standing_of_workflow(self._runs.service.store, run) if run else None

    async def summary(self, run_id: str) -> RunSummary | None:
        """What `runs` lists of one run; None for a run that is not known."""
        run = await self._runs.find(run_id)
        return self._runs.summary_of(run) if run else None

    async def runs(
        self, *, status: Status | None = None, resource: str | None = None, limit: int = 100
    ) -> list[RunSummary]:
        """This workflow's runs, newest first."""
        found = await self._runs.select(resource, limit, workflow_status=parse_status(status, get_args(Status)))
        return [self._runs.summary_of(run) for run in found]

    # Stopping and deleting

    async def cancel(self, run_id: str) -> None:
        """Stop a run for good, in whichever process, also if it is suspended or asleep. An ended run stays as it is."""
        await self._runs.service.stop(await self._runs.known(run_id))

    async def delete(self, run_id: str) -> None:
        """Delete a run, and stop it if it is under way. Its `run_id` is then free."""
        await self._runs.delete(run_id)

    async def purge(self, *, older_than: timedelta) -> int:
        """Delete this workflow's runs that ended longer ago than that. Runs that wait stay. Gives how many."""
        return await self._purge(older_than)

    def for_runs(self, server_log: RunLog | None = None) -> tuple[Adapter, DbosExecutor]:
        """For `Runs` and the server, which call this themselves."""
        return DurableWorkflowAdapter(logged_to(self.flow, server_log).graph), DbosExecutor(self._runs.executor.url)

    def _call(
        self,
        input: object,
        run_id: str | None,
        state: Mapping[str, Any] | None,
        request_context: Any,
        resource: str | None,
        tenant: str | None,
    ) -> Call:
        check_request_context(request_context)
        options = {"run_id": run_id, "state": state, "request_context": request_context}
        return self._adapter.call(input, {**options, "resource": resource, "tenant": tenant})

    def _stream(self, run_id: str, begin: Begin, *, is_answer: bool) -> WorkflowStream[OutputT]:
        async def read(handle: Handle) -> WorkflowResult[Any]:
            return await standing_of_workflow(self._runs.service.store, await self._runs.service.refreshed(handle.run))

        end = partial(self._result, is_answer=is_answer)
        return DurableStream(StreamedWorkflowRun(self._runs, run_id, begin, end, read))

    async def _result(self, handle: Handle, *, is_answer: bool = False) -> WorkflowResult[OutputT]:
        ending, outcome = await self._runs.outcome(handle)
        if is_answer and ending.refusal:  # A guard or a sub-agent can refuse an answer only as the run goes on.
            raise ResumeError(ending.refusal)
        return cast("WorkflowResult[OutputT]", outcome.unwrap())

    async def _answer(self, given: Answers, run_id: str, context: Any, *, is_for_workers: bool = False) -> Handle:
        """The same answer again goes on with the run as it stands."""
        check_request_context(context)
        run = await self._runs.known(run_id)
        extras = Extras(request_context=context)
        new = await self._new_answers(run, given)
        if not new:
            handle = await self._runs.service.go_on(run, extras, is_for_workers=is_for_workers)
            return handle._replace(leg_number=run.leg)
        try:
            return await self._runs.service.answer(run, new, extras=extras, is_for_workers=is_for_workers)
        except NotWaitingError:
            if await self._new_answers(run, list(new.items())) == new:
                await self._explain_refusal(await self._runs.service.refreshed(run), given)
                raise
        return await self._answer(list(new.items()), run_id, context, is_for_workers=is_for_workers)

    async def _new_answers(self, run: RunRow, given: Answers) -> dict[str, object]:
        """By the id of their suspension, those of the answers that the run has not had."""
        if not given:
            raise ResumeError("Give at least one answer.")
        named = [(at.id if isinstance(at, Suspension) else at, data) for at, data in given]
        earlier = await self._runs.given_answers(run, [at.strip() for at, _ in named if isinstance(at, str)] or None)
        new = {}
        for at, data in named:
            wanted = at.strip() if isinstance(at, str) else await self._only_suspension(run, earlier, given)
            if wanted not in earlier:
                new[wanted] = data
            elif not self._is_repeat(parse_record(StepAnswer, earlier[wanted]), data):
                raise ResumeError(f"The suspension {wanted!r} has been given a different answer already.")
        return new

    async def _only_suspension(self, run: RunRow, earlier: Mapping[str, Any], given: Answers) -> str:
        """A caller that crashed after its answer had taken effect calls again, and then means that answer."""
        [info] = await self._runs.service.describe([run])
        if len(info.waits) == 1:
            return info.waits[0].call_id
        if not info.waits and earlier and (run.is_active or run.is_retryable):
            return list(earlier)[-1]
        await self._explain_refusal(run, given)
        raise ResumeError(f"The run {run.id!r} is not suspended, so it cannot be resumed.")

    async def _explain_refusal(self, run: RunRow, given: Answers) -> None:
        """Raise what a plain workflow raises for these answers."""
        progress = progress_of(await self._runs.service.store.stored(run))
        progress.is_cancelled = run.status == "stopped"
        check_answers(self.flow.graph, progress, given)

    def _is_repeat(self, stored: StepAnswer, data: object) -> bool:
        if stored.verdict is None and isinstance(data, Approve | Deny):  # A question takes a decision as yes or no.
            data = answer_value(data)
        with suppress(ResumeError):
            again = replace(make_answer(self.flow.graph, stored.id, data), by=stored.by)
            return fingerprint_of([again])("") == fingerprint_of([stored])("")  # In JSON, true is not 1.
        return False
