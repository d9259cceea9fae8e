"""One served workflow: who may touch which run, and what each request does."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request

from legato.messages.parts import new_id
from legato.server.host import Host, resource_of, signed_in
from legato.server.logs import RunLabels
from legato.server.protocols.mastra_workflows import (
    Data,
    Encoder,
    check_step_ids,
    describe_workflow,
    spelled,
    step_graph,
)
from legato.server.workflows.bodies import ResumeWorkflowBody, StartWorkflowBody, WorkflowBody
from legato.server.workflows.feeds import Feed, Feeds
from legato.server.workflows.jobs import Observation, Work
from legato.server.workflows.stores import (
    DurableStore,
    MemoryStore,
    RunRow,
    RunStore,
    already_started,
    not_restartable,
    not_suspended,
)
from legato.workflows import Workflow, WorkflowStream
from legato.workflows.events import WorkflowFinished, WorkflowStarted
from legato.workflows.execution.answers import check_answer
from legato.workflows.execution.execution import new_start
from legato.workflows.records.keys import key_of_suspension, parse_key
from legato.workflows.records.progress import parse_snapshot
from legato.workflows.workflow import logged_to


class ServedWorkflow:
    """A run belongs to one resource, as a thread does. Every method checks that before it does anything."""

    def __init__(self, host: Host, workflow: Any) -> None:
        self.store: RunStore
        if isinstance(workflow, Workflow):
            self.store = MemoryStore(logged_to(workflow, host.run_log))
        else:
            self.store = DurableStore(workflow, host.run_log)
        self.store.flow.graph.check_not_empty()
        check_step_ids(self.store.flow.graph)
        self._host = host
        self._flow = self.store.flow
        self._feeds = Feeds()
        host.on_grace.append(self._feeds.close)

    def describe(self) -> Data:
        """Mastra's description, with the graph in Legato's own terms beside it."""
        return describe_workflow(self._flow.graph) | {
            "graph": self._flow.describe(),
            "isDurable": self.store.is_durable,
        }

    async def own_run(self, request: Request, run_id: str, named_resource: str | None = None) -> RunRow:
        """The run, if the caller may touch it. Raises a 404 or a 403."""
        resource = resource_of(request, named_resource)
        row = await self.store.find(run_id)
        if row is None:
            raise HTTPException(404, "Workflow run not found")
        return _owned(row, resource)

    async def create(self, request: Request, run_id: str | None, named_resource: str | None) -> RunRow:
        """The caller's run with this id. It is created if there is none."""
        resource = resource_of(request, named_resource)
        run_id = run_id or new_id()
        row = await self.store.find(run_id)
        if row is None:
            self._feeds.drop(run_id)  # The feed of an earlier run with this id may be another resource's.
            row = self.store.create(run_id, resource)
        return _owned(row, resource)

    async def start(self, request: Request, run_id: str | None, body: StartWorkflowBody) -> Work:
        """The work of starting a run."""
        permissions = self._host.permissions
        permissions.check_state("initialState", body.initial_state)
        permissions.check_data("initialState", body.initial_state)
        permissions.check_data("inputData", body.input_data)
        request_context = await self._host.context_for(request, body.request_context)
        resource = resource_of(request, body.resource_id)
        run_id = run_id or new_id()
        reserved = await self.store.find(run_id)
        planned = _owned(reserved, resource) if reserved else RunRow(run_id, resource)
        if planned.status != "pending":
            raise already_started(run_id)

        async def open_stream() -> WorkflowStream:
            # The input is checked first, so that a refused start leaves no run behind.
            start = new_start(self._flow.graph, body.input_data, state=body.initial_state, run_id=run_id)
            row = await self.create(request, run_id, body.resource_id)
            if row.status != "pending":
                raise already_started(run_id)
            return self.store.start(row, start, request_context)

        return Work(self._labels(planned), self._encoder(request, planned), self._feeds, open_stream)

    async def resume(self, request: Request, run_id: str, body: ResumeWorkflowBody) -> Work:
        """The work of answering a suspension."""
        request_context = await self._host.context_for(request, body.request_context)
        row = await self.own_run(request, run_id, body.resource_id)

        async def open_stream() -> WorkflowStream:
            # The id is fixed before any wait for the run, so that a repeated request cannot answer a later question.
            result = await self.store.result(run_id)
            if result is None or not result.suspended:
                raise not_suspended()
            suspension = body.find(result.suspended)
            answer = body.answer_to(suspension)
            self._host.permissions.check_decision("resumeData", answer)
            check_answer(self._flow.graph, parse_snapshot(result.snapshot), answer, suspension.id)
            return self.store.resume(row, answer, suspension.id, request_context)

        return Work(self._labels(row), self._encoder(request, row), self._feeds, open_stream)

    async def restart(self, request: Request, run_id: str, body: WorkflowBody) -> Work:
        """The work of going on with a durable run whose process has ended. A run that still executes is waited for."""
        request_context = await self._host.context_for(request, body.request_context)
        row = await self.own_run(request, run_id, body.resource_id)

        async def open_stream() -> WorkflowStream:
            result = await self.store.result(run_id)
            if not self.store.is_durable or result is None or row.status not in ("queued", "running", "waiting"):
                raise not_restartable()
            return self.store.start(row, parse_snapshot(result.snapshot).start, request_context)

        return Work(self._labels(row), self._encoder(request, row), self._feeds, open_stream)

    async def observe(self, request: Request, run_id: str, offset: int) -> Observation:
        """The job that follows a run. Of a run whose events this process does not have, it shows how the run stands."""
        row = await self.own_run(request, run_id)
        feed = self._feeds.get(run_id)
        if feed is None:
            feed = Feed()
            if result := await self.store.result(run_id):
                feed.add(WorkflowStarted(self._flow.id, run_id))
                feed.add(WorkflowFinished(result))
            feed.leave()
        return Observation(self._labels(row), self._encoder(request, row), feed, offset)

    async def delete(self, request: Request, run_id: str) -> None:
        """Stop a run, and remove it."""
        await self.store.delete(await self.own_run(request, run_id))
        self._feeds.drop(run_id)

    async def details(self, request: Request, row: RunRow) -> Data:
        """The reply to `runById()`."""
        details = {
            **self._heading(row),
            "status": spelled(row.status),
            "steps": {},
            "serializedStepGraph": step_graph(self._flow.graph),
            "suspendedPaths": {},
            "activeStepsPath": {},
            "waitingPaths": {},
            "resumeLabels": {},
        }
        result = await self.store.result(row.run_id)
        if result is None:
            return details
        if row.status == "running" and result.status == "waiting":
            details["status"] = "waiting"
        firsts = [
            (suspension.path[0], parse_key(key_of_suspension(suspension.id))[0]) for suspension in result.suspended
        ]
        details["suspendedPaths"] = {step_id: [part.position] for step_id, part in firsts}
        return details | self._encoder(request, row).stored(result)

    async def list_entry(self, request: Request, row: RunRow, *, is_summary: bool) -> Data:
        """A run in the reply to `runs()`. Its `snapshot` is Mastra's view of a run, and cannot be resumed from."""
        snapshot: Data = {"runId": row.run_id, "status": spelled(row.status), "timestamp": round(row.updated_at * 1000)}
        if not is_summary:
            details = await self.details(request, row)
            snapshot["context"] = {"input": details.pop("payload", None), **details.pop("steps")}
            snapshot["value"] = details.pop("state", {})
            snapshot |= {key: value for key, value in details.items() if key not in self._heading(row)}
        return self._heading(row) | {"snapshot": snapshot}

    def _heading(self, row: RunRow) -> Data:
        return {
            "runId": row.run_id,
            "workflowName": self._flow.id,
            "resourceId": row.resource,
            "createdAt": _iso(row.created_at),
            "updatedAt": _iso(row.updated_at),
        }

    def _labels(self, row: RunRow) -> RunLabels:
        return RunLabels(row.run_id, self._flow.id, resource=row.resource)

    def _encoder(self, request: Request, row: RunRow) -> Encoder:
        shows_errors = signed_in(request) is None
        return Encoder(self._flow.id, row.run_id, shows_errors=shows_errors, shows_state=self._host.permissions.state)


def _owned(row: RunRow, resource: str | None) -> RunRow:
    if resource is not None and row.resource != resource:
        raise HTTPException(403, f"The run {row.run_id!r} belongs to another resource.")
    return row


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
