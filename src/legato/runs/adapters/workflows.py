"""A workflow, as `Runs` uses it. A run is its start, which is its request, and the records in its journal."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from legato._checks import check_keywords
from legato._json import decode_as, dumps, jsonable
from legato.context import AbortSignal
from legato.errors import AbortError, ConfigError, ResumeError
from legato.loop.config.request import Admission
from legato.loop.contracts.runtime import Runtime
from legato.messages import Message
from legato.runs.adapters.contract import Call, Checked, Extras, Finish, Job, JobHost, Stored, fingerprint_of
from legato.runs.adapters.decisions import stored_answer
from legato.runs.adapters.reporting import report_status
from legato.runs.info import RunStatus, Wait
from legato.runs.journal import Ending, Opening, Outcome, Question, StoredError
from legato.runs.store.rows import RunRow, Texts
from legato.runs.store.waits import TakenAnswer
from legato.storage import Database
from legato.workflows.events import StepSuspended, WorkflowEvent
from legato.workflows.execution.answers import check_answers, invalid_answer
from legato.workflows.execution.execution import WorkflowExecution, new_start, read_result, report_cancel
from legato.workflows.graph.changes import check_fit
from legato.workflows.graph.nodes import Graph
from legato.workflows.records.journal import Journal
from legato.workflows.records.outcomes import Failed
from legato.workflows.records.outcomes import Outcome as StepOutcome
from legato.workflows.records.progress import Failure, Progress, Record, Start, StepAnswer
from legato.workflows.records.result import Suspension
from legato.workflows.values.value import Value
from legato.workflows.workflow import StartOptions

_STATUSES: dict[str, RunStatus] = {
    "suspended": "waiting",
    "cancelled": "stopped",
    "failed": "failed",
    "waiting": "running",
}
_TAKES_NO_MESSAGES = "A workflow takes no messages. Answer its waits instead."


class WorkflowAdapter:
    """See `Adapter`."""

    kind: Literal["workflow"] = "workflow"
    is_durable = False

    def __init__(self, graph: Graph) -> None:
        graph.check_not_empty()
        self.graph = graph
        self.name = graph.id

    def call(self, input: Any, options: Mapping[str, Any]) -> Call:
        """See `Adapter`."""
        check_keywords("start", options, StartOptions.__annotations__, {"initial_state": "Use state=."})
        start = new_start(
            self.graph,
            input,
            state=options.get("state"),
            run_id=options.get("run_id"),
            resource=options.get("resource"),
            tenant=options.get("tenant"),
        )
        job = WorkflowJob(self.graph, Progress(start), (), options.get("request_context"), options.get("abort_signal"))
        return Call(
            adapter=self,
            job=job,
            run_id=start.run_id,
            resource=start.resource,
            tenant=start.tenant,
            texts=Texts(request=dumps(start)),
            fingerprint=fingerprint_of_start(start),
        )

    def check_answers(self, stored: Stored, given: Sequence[tuple[Wait, object]], extras: Extras) -> Checked:
        """See `Adapter`."""
        if extras.results:
            raise ResumeError(_TAKES_NO_MESSAGES)
        checked = check_answers(self.graph, progress_of(stored), [(wait.call_id, answer) for wait, answer in given])
        pairs = zip(given, checked, strict=True)
        return Checked({wait.id: stored_answer(answer, data) for (wait, answer), data in pairs}, extras)

    def continuation(self, stored: Stored, answers: Sequence[TakenAnswer], extras: Extras) -> WorkflowJob:
        """See `Adapter`."""
        progress = progress_of(stored)
        check_fit(self.graph, progress)
        return WorkflowJob(self.graph, progress, step_answers(answers), extras.request_context, None)

    async def admit(self, stored: Stored, messages: Sequence[Message], request_context: Any) -> Admission:
        """See `Adapter`."""
        raise ConfigError(_TAKES_NO_MESSAGES)

    async def outcome(self, stored: Stored, ending: Ending) -> Outcome:
        """See `Adapter`."""
        return await workflow_outcome(self.graph, stored, ending)

    def keeps_threads_in(self, database: Database) -> bool:
        """See `Adapter`. A workflow has no thread."""
        return False

    async def waiting_in_thread(self, run: RunRow) -> None:
        """See `Adapter`. A workflow has no thread."""

    async def tidy(self, stored: Stored, sent: Sequence[Admission], call_ids: Sequence[str]) -> None:
        """See `Adapter`. A workflow has no thread."""

    async def report(self, stored: Stored) -> None:
        """See `Adapter`."""
        if stored.texts.request and stored.run.status == "stopped":
            await report_cancel(self.graph, decode_as(Start, stored.texts.request), resource=stored.run.resource)
        report_status(self.graph.run_logs, stored.run)

    def report_part(self, run: RunRow, opening: Opening | None) -> None:
        """See `Adapter`."""
        if opening:
            report_status(self.graph.run_logs, run, opening.key)


class Stop(Struct, frozen=True, omit_defaults=True):
    """Where a workflow's leg stopped. The records say so too, but only to a reader whose graph is the same."""

    output: Value | None = None
    failure: Failure | None = None
    warnings: list[str] = []

    @classmethod
    def of(cls, outcome: StepOutcome, warnings: list[str]) -> Stop:
        """The stop of a run that has come to this outcome."""
        failure = outcome.failure if isinstance(outcome, Failed) else None
        return cls(outcome if isinstance(outcome, Value) else None, failure, warnings)

    @property
    def outcome(self) -> StepOutcome | None:
        """None for a run that had not ended."""
        return Failed(self.failure) if self.failure else self.output


async def workflow_outcome(
    graph: Graph | None, stored: Stored, ending: Ending, answered: Collection[str] = ()
) -> Outcome:
    """What a leg gave or raised. Without the `graph`, its values are plain data, and its steps are not listed."""
    if ending.error:
        return Outcome(None, ending.error.to_error())
    stop = msgspec.convert(ending.result or {}, Stop)
    progress = progress_of(stored)
    progress.is_cancelled = ending.status == "stopped"
    result = await read_result(graph, progress, answered, stop.outcome)
    result.warnings = stop.warnings or result.warnings
    return Outcome(result)


def fingerprint_of_start(start: Start) -> Callable[[str], str]:
    """See `Call.fingerprint`."""
    return fingerprint_of([start.input.data, {key: value.data for key, value in start.state.items()}])


def step_answers(answers: Sequence[TakenAnswer]) -> list[StepAnswer]:
    """The answers as a workflow takes them."""
    return [replace(msgspec.convert(answer.data, StepAnswer), by=answer.by) for answer in answers]


def progress_of(stored: Stored) -> Progress:
    """The run, by the records in its journal."""
    if stored.texts.request is None:
        raise ResumeError(f"The run {stored.run.id!r} never began, or its records have been deleted.")
    progress = Progress(decode_as(Start, stored.texts.request))
    for text in stored.records:
        for record in sorted(decode_as(list[Record], text), key=lambda record: record.number):
            progress.apply(record)
    return progress


def question_of(suspension: Suspension) -> Question:
    """What a suspension asks."""
    payload = jsonable(suspension.payload)
    call = payload if _is_call(payload) else {}
    return Question(
        call_id=suspension.id,
        kind="question" if suspension.kind == "question" else "approval",
        tool_name=call.get("tool_name"),
        args=call.get("args"),
        payload=payload,
        answer_schema=suspension.answer_schema,
        approver=suspension.approver,
    )


def _is_call(payload: Any) -> bool:
    """A step's own question may be any JSON, so a call's keys alone do not make a call."""
    if not isinstance(payload, dict):
        return False
    return isinstance(payload.get("tool_name"), str) and isinstance(payload.get("args"), dict)


class WorkflowJob(Journal, Job):
    """See `Job`. For the workflow, this is the journal and the sink."""

    def __init__(
        self,
        graph: Graph,
        progress: Progress,
        answers: Sequence[StepAnswer],
        request_context: Any,
        abort_signal: AbortSignal | None,
    ) -> None:
        self._abort_signal = abort_signal
        self._graph = graph
        self._progress = progress
        self._answers = answers
        self._request_context = request_context

    @property
    def abort_signal(self) -> AbortSignal | None:
        """See `Job`."""
        return self._abort_signal

    async def execute(self, host: JobHost) -> Finish:
        """See `Job`."""
        self._host = host
        execution = WorkflowExecution(
            self._graph,
            self._progress,
            answers=self._answers,
            journal=self,
            request_context=self._request_context,
            abort_signal=host.signal,
            tenant=host.run.tenant,
            runtime=self._runtime(),
        )
        execution.view.key = self._key_for(host.run)
        await host.accept(None)
        await host.open(Opening(key=execution.view.key))
        try:
            result = await execution.run(self)
        except asyncio.CancelledError:
            error = AbortError("its process is ending")
            return Finish(outcome=Outcome(None, error), ending=Ending("failed", error=StoredError.from_error(error)))
        refusals = execution.view.refusals if result.status == "suspended" else {}
        refusal = next((str(invalid_answer(*refused)) for refused in refusals.items()), None)
        status = _STATUSES.get(result.status, "finished")
        return Finish(
            outcome=Outcome(result),
            ending=Ending(status, Stop.of(execution.outcome, result.warnings), refusal=refusal),
            questions=[question_of(suspension) for suspension in result.suspended],
            wake_at=result.wake_at,
        )

    def _key_for(self, run: RunRow) -> str:
        return run.leg_key

    def _runtime(self) -> Runtime:
        return self._host.runtime()

    async def admit(self, messages: Sequence[Message]) -> Admission:
        """See `Job`."""
        raise ConfigError(_TAKES_NO_MESSAGES)

    async def save(self, record: Record) -> None:
        """See `Journal`."""
        self._host.record(dumps(record))

    def put(self, event: WorkflowEvent) -> bool:
        """See `WorkflowSink`. A step that is suspended can be answered while other steps go on."""
        if isinstance(event, StepSuspended):
            self._host.ask([question_of(suspension) for suspension in event.suspended])
        return self._emit(event)

    def _emit(self, event: WorkflowEvent) -> bool:
        return self._host.put(event)

    async def wait_for_room(self) -> None:
        """See `WorkflowSink`."""
        await self._host.wait_for_room()
