"""Executing a workflow's job, and reading how its run stands."""

from __future__ import annotations

from typing import Any

from legato.durable.checkpointing import journal_for
from legato.durable.engine import Database, Job, RunningJob
from legato.durable.engine.executions import off_loop
from legato.durable.engine.job import WAKINGS
from legato.durable.journal import stored_records
from legato.durable.workflows.records import (
    Output,
    answers_of,
    input_id_of,
    output_of,
    position_of,
    refusal_input,
    request_of,
    status_of,
)
from legato.workflows import WorkflowResult
from legato.workflows.execution.execution import WorkflowExecution
from legato.workflows.graph.nodes import Graph
from legato.workflows.records.progress import Progress


class WorkflowHost:
    """Executes the jobs of one workflow."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    async def execute(self, job: RunningJob) -> Output:
        """See `Host`."""
        return await self._stop_at(job, await self._run(job))

    async def _run(self, job: RunningJob) -> WorkflowResult[Any]:
        request = request_of(job.stored)
        execution = WorkflowExecution(
            self._graph,
            Progress(request.start),
            answers=answers_of(job.stored).values(),
            journal=journal_for(job.log, job_key=request.key),
            request_context=job.request_context if request.needs_context else None,
            abort_signal=job.signal,
            resource=request.resource,
        )
        # A replay keeps the key, so that observers record it once.
        execution.view.key = f"{request.key}-{job.stored.attributes.get(WAKINGS, 0)}"
        result = await execution.run(job.sink)
        for suspension_id, reason in execution.view.refusals.items():
            await off_loop(_take_back, job.database, job.stored, suspension_id, reason)
        job.signal.raise_if_aborted()
        return result

    async def _stop_at(self, job: RunningJob, result: WorkflowResult[Any]) -> Output:
        header = job.stored.header
        if result.wake_at is not None and not header.needs_context:  # A worker could not go on without the context.
            await off_loop(job.database.wake_later, job.stored.id, header, result.wake_at)
        return Output(
            status=result.status,
            warnings=result.warnings,
            is_open=result.status in ("suspended", "waiting"),
            wake_at=result.wake_at,
            inputs_seen=len(job.stored.inputs),
        )


class CallersHost(WorkflowHost):
    """A caller's own host. It keeps its latest result, which saves reading the records again."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._latest: tuple[Output, WorkflowResult[Any]] | None = None

    async def _stop_at(self, job: RunningJob, result: WorkflowResult[Any]) -> Output:
        output = await super()._stop_at(job, result)
        self._latest = (output, result)
        return output

    def result_for(self, job: Job) -> WorkflowResult[Any] | None:
        """The result of a job that has ended, if this host took the job to that end."""
        if self._latest is None or not job.has_output or job.was_cancelled:
            return None
        output, result = self._latest
        return result if output == output_of(job) else None


def _take_back(database: Database, job: Job, suspension_id: str, reason: str) -> None:
    """Make room for a better answer. Arguments that a guard refused must not stay in the database either."""
    input_id = input_id_of(suspension_id)
    if input_id in job.inputs:
        refusal = refusal_input(position_of(job, suspension_id), reason)
        database.replace_input(job.id, (input_id, job.inputs[input_id]), refusal)


def read_progress(database: Database, job: Job) -> Progress:
    """The job's run, by the records that are stored now. This blocks."""
    checkpoints: dict[str, Any] = {}
    for step in database.steps(job.id):
        checkpoints.update(step.output or {})
    progress = Progress(request_of(job).start)
    for record in stored_records(checkpoints):
        progress.apply(record)
    progress.is_cancelled = status_of(job) == "cancelled"
    return progress
