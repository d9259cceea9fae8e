"""Where a served workflow's runs are kept: in this process, or in a durable workflow's database."""

from __future__ import annotations

import asyncio
import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from starlette.exceptions import HTTPException

from legato.context import RequestContext
from legato.errors import ResumeError
from legato.runlog import RunLog
from legato.workflows import Workflow, WorkflowResult, WorkflowStream
from legato.workflows.events import WorkflowSink, WorkflowStarted
from legato.workflows.execution.answers import check_answer, invalid_answer
from legato.workflows.execution.execution import WorkflowExecution, read_result, report_cancel
from legato.workflows.records.progress import Progress, Start, parse_snapshot
from legato.workflows.workflow import logged_to

if TYPE_CHECKING:  # A server that has no durable workflow does not need DBOS.
    from legato.durable import DurableWorkflow
    from legato.durable.calls import RunSummary

MAX_KEPT_RUNS = 10_000
MAX_OPEN_RUNS_PER_RESOURCE = 1000
OPEN_STATUSES = ("queued", "running", "waiting", "suspended")


class Conflict(HTTPException):
    """The run is not in a state that allows the request. `code` is Mastra's name for that state."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(409, message)
        self.code = code


def already_started(run_id: str) -> Conflict:
    """The refusal of a second start."""
    return Conflict(f"The run {run_id!r} was started or cancelled already.", "WORKFLOW_RUN_ALREADY_STARTED")


def not_restartable() -> Conflict:
    """The refusal of a restart."""
    return Conflict("Only a durable run that is under way can be restarted.", "WORKFLOW_RUN_NOT_ACTIVE")


def not_suspended() -> Conflict:
    """The refusal of a resume."""
    return Conflict("This workflow run was not suspended", "WORKFLOW_RUN_NOT_SUSPENDED")


@dataclass(eq=False)
class RunRow:
    """What a list shows of a run. The status `pending` means created, and not yet started."""

    run_id: str
    resource: str | None
    status: str = "pending"
    created_at: float = field(default_factory=time.time)
    updated_at: float = field(default_factory=time.time)


class RunStore(ABC):
    """The runs of one workflow. Runs that are only created are always kept in this process."""

    is_durable: bool

    def __init__(self, flow: Workflow) -> None:
        self.flow = flow
        self._rows: dict[str, RunRow] = {}

    def create(self, run_id: str, resource: str | None) -> RunRow:
        """Give the id to this resource, unless the id is taken. The oldest run that is not open makes room."""
        if run_id in self._rows:
            return self._rows[run_id]
        if resource and len(self._rows) >= MAX_OPEN_RUNS_PER_RESOURCE:
            own = [row for row in self._rows.values() if row.resource == resource and row.status in OPEN_STATUSES]
            if len(own) >= MAX_OPEN_RUNS_PER_RESOURCE:
                raise HTTPException(429, f"This resource has {len(own)} open runs. Finish or cancel some of them.")
        if len(self._rows) >= MAX_KEPT_RUNS:
            oldest = next((row for row in self._rows.values() if row.status not in OPEN_STATUSES), None)
            if oldest is None:
                raise HTTPException(429, f"The server holds {MAX_KEPT_RUNS} open runs. A DurableWorkflow holds more.")
            self.forget(oldest.run_id)
        row = self._rows[run_id] = RunRow(run_id, resource)
        return row

    def forget(self, run_id: str) -> None:
        """Drop what this process holds of a run."""
        self._rows.pop(run_id, None)

    async def find(self, run_id: str) -> RunRow | None:
        """The run with this id."""
        return self._rows.get(run_id)

    async def rows(self, resource: str | None) -> list[RunRow]:
        """The runs of one resource or of all, newest first."""
        return [row for row in reversed(self._rows.values()) if resource in (None, row.resource)]

    @abstractmethod
    async def result(self, run_id: str) -> WorkflowResult[Any] | None:
        """The run as it stands, or None if it has not started."""

    @abstractmethod
    def start(self, row: RunRow, start: Start, request_context: Any) -> WorkflowStream:
        """The stream that starts a created run, or goes on with a durable run."""

    @abstractmethod
    def resume(self, row: RunRow, data: object, at: str, request_context: Any) -> WorkflowStream:
        """The stream that answers one suspension."""

    @abstractmethod
    async def cancel(self, row: RunRow) -> None:
        """Stop a run. A run that has ended stays as it is."""

    async def delete(self, row: RunRow) -> None:
        """Stop a run, and remove it."""
        await self.cancel(row)
        self.forget(row.run_id)


@dataclass(eq=False)
class _HeldRun:
    """The part of a plain workflow's run that a list does not show."""

    progress: Progress | None = None
    execution: WorkflowExecution | None = None
    """Set while the run is executing."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Lets one request at a time execute the run, so that answers which arrive together all take effect."""
    queued_answers: dict[_Turn, str] = field(default_factory=dict)
    """For each resume that waits for the lock, the id of the suspension that it answers."""

    @property
    def answered(self) -> set[str]:
        """The ids of the suspensions whose answer is under way."""
        executing = self.execution.view.answers if self.execution else ()
        return {*executing, *self.queued_answers.values()}


class _HeldResumption(WorkflowExecution):
    """Raises for a refused answer even after other work. The server holds the run, so that work is not lost."""

    def _check_result(self, result: WorkflowResult[Any]) -> None:
        if self.view.refusals and result.status == "suspended":
            raise invalid_answer(*next(iter(self.view.refusals.items())))


class _Turn:
    """One request's execution of a held run, for a stream to run once the earlier requests have finished."""

    def __init__(self, row: RunRow, held: _HeldRun, prepare: Callable[[], WorkflowExecution]) -> None:
        self.run_id = row.run_id
        self._row = row
        self._held = held
        self._prepare = prepare
        self._execution: WorkflowExecution | None = None
        self._is_withdrawn = False

    def cancel(self, reason: object = None) -> None:
        self._is_withdrawn = True
        if self._execution:
            self._execution.cancel(reason)

    async def run(self, sink: WorkflowSink | None = None) -> WorkflowResult[Any]:
        held = self._held
        async with held.lock:
            if self._is_withdrawn:
                raise HTTPException(499, "The client left before its turn came.")
            execution = self._execution = held.execution = self._prepare()
            held.progress = execution.view.progress
            _set_status(self._row, "running")
            status = "failed"
            try:
                result = await execution.run(sink)
                status = result.status
                return result
            except ResumeError:
                status = "suspended"
                raise
            finally:
                held.execution = None
                _set_status(self._row, status)


class _AnswerTurn(_Turn):
    """The turn of a resume. If other steps still run, the answer is accepted at once, and takes effect after them."""

    def __init__(self, row: RunRow, held: _HeldRun, prepare: Callable[[], WorkflowExecution], at: str) -> None:
        super().__init__(row, held, prepare)
        self._at = at

    def cancel(self, reason: object = None) -> None:
        self._held.queued_answers.pop(self, None)
        super().cancel(reason)

    async def run(self, sink: WorkflowSink | None = None) -> WorkflowResult[Any]:
        held = self._held
        if self._at in held.answered:
            raise not_suspended()
        if sink and held.progress and held.lock.locked():
            held.queued_answers[self] = self._at
            sink.put(WorkflowStarted(held.progress.start.workflow_id, self.run_id))
        try:
            return await super().run(sink)
        finally:
            held.queued_answers.pop(self, None)


def _set_status(row: RunRow, status: str) -> None:
    row.status = status
    row.updated_at = time.time()


class MemoryStore(RunStore):
    """A plain workflow's runs. They end with the process."""

    is_durable = False

    def __init__(self, flow: Workflow) -> None:
        super().__init__(flow)
        self._held: dict[str, _HeldRun] = {}

    def forget(self, run_id: str) -> None:
        super().forget(run_id)
        self._held.pop(run_id, None)

    async def result(self, run_id: str) -> WorkflowResult[Any] | None:
        held = self._held.get(run_id)
        if held is None or held.progress is None:
            return None
        return await read_result(self.flow.graph, held.progress, held.answered)

    def start(self, row: RunRow, start: Start, request_context: Any) -> WorkflowStream:
        graph = self.flow.graph

        def prepare() -> WorkflowExecution:
            if row.status != "pending":
                raise already_started(row.run_id)
            return WorkflowExecution(graph, Progress(start), request_context=request_context, resource=row.resource)

        return WorkflowStream(_Turn(row, self._held.setdefault(row.run_id, _HeldRun()), prepare))

    def resume(self, row: RunRow, data: object, at: str, request_context: Any) -> WorkflowStream:
        graph = self.flow.graph
        held = self._held.get(row.run_id) or _HeldRun()

        def prepare() -> WorkflowExecution:
            if held.progress is None or row.status != "suspended":
                raise not_suspended()
            progress = parse_snapshot(held.progress.dump())  # An earlier request may still be reading the original.
            answers = [check_answer(graph, progress, data, at)]
            return _HeldResumption(
                graph, progress, answers=answers, request_context=request_context, resource=row.resource
            )

        return WorkflowStream(_AnswerTurn(row, held, prepare, at))

    async def cancel(self, row: RunRow) -> None:
        held = self._held.get(row.run_id) or _HeldRun()
        if held.execution:
            held.execution.cancel("a client cancelled it")
        async with held.lock:
            if row.status in ("pending", "suspended"):
                _set_status(row, "cancelled")
                if held.progress:
                    held.progress.is_cancelled = True
                    await report_cancel(self.flow.graph, held.progress.start, resource=row.resource)


class DurableStore(RunStore):
    """A `DurableWorkflow`'s runs. Every process that uses the database sees them."""

    is_durable = True

    def __init__(self, durable: DurableWorkflow, run_log: RunLog | None) -> None:
        super().__init__(logged_to(durable.flow, run_log))
        self._durable = copy.copy(durable)
        self._durable.flow = self.flow

    async def find(self, run_id: str) -> RunRow | None:
        summary = await self._durable.summary(run_id)
        if summary is None:
            return await super().find(run_id)
        self.forget(run_id)
        return _row_of(summary)

    async def rows(self, resource: str | None) -> list[RunRow]:
        return [_row_of(summary) for summary in await self._durable.runs(resource=resource, limit=MAX_KEPT_RUNS)]

    async def result(self, run_id: str) -> WorkflowResult[Any] | None:
        return await self._durable.result(run_id)

    def start(self, row: RunRow, start: Start, request_context: Any) -> WorkflowStream:
        is_empty = isinstance(request_context, RequestContext) and not request_context
        return self._durable.stream(
            start.input.load(),
            run_id=row.run_id,
            state={key: value.load() for key, value in start.state.items()},
            request_context=None if is_empty else request_context,  # Workers can take over only a run without one.
            resource=row.resource,
        )

    def resume(self, row: RunRow, data: object, at: str, request_context: Any) -> WorkflowStream:
        return self._durable.resume_stream(data, run_id=row.run_id, at=at, request_context=request_context)

    async def cancel(self, row: RunRow) -> None:
        if self._rows.get(row.run_id) is row:
            _set_status(row, "cancelled")
        else:
            await self._durable.cancel(row.run_id)

    async def delete(self, row: RunRow) -> None:
        is_stored = self._rows.get(row.run_id) is not row
        await super().delete(row)
        if is_stored:
            await self._durable.delete(row.run_id)


def _row_of(summary: RunSummary) -> RunRow:
    return RunRow(
        run_id=summary.run_id,
        resource=summary.resource,
        status=summary.status,
        created_at=summary.created_at.timestamp(),
        updated_at=summary.updated_at.timestamp(),
    )
