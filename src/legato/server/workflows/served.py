"""One served workflow: who may touch which run, and what each request does."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request

from legato.errors import NotWaitingError, RunIdTakenError
from legato.messages.parts import new_id
from legato.runs.adapters.contract import Extras
from legato.runs.executor import Handle
from legato.runs.host.attendance import Attendance
from legato.runs.reading import standing_of_workflow
from legato.runs.store.rows import Filter, RunRow
from legato.server.access.caller import caller_of, for_staff, may_answer, resource_of, signed_in, tenant_of
from legato.server.data import Data
from legato.server.host import Host, HostedWorkflow
from legato.server.logs import RunLabels, labels_of
from legato.server.protocols.mastra_workflows import (
    WorkflowEncoder,
    check_step_ids,
    describe_workflow,
    spelled,
    step_graph,
)
from legato.server.workflows.bodies import ResumeWorkflowBody, StartWorkflowBody, WorkflowBody
from legato.server.workflows.conflicts import already_started, not_restartable, not_suspended
from legato.workflows.records.keys import key_of_suspension, parse_key

MAX_OPEN_RUNS_PER_RESOURCE = 1000


class Work(NamedTuple):
    """A leg that a client has asked for. Without an attendance, it goes on whether or not the client stays."""

    labels: RunLabels
    encoder: WorkflowEncoder
    begin: Callable[[Attendance | None], Awaitable[Handle]]


class ServedWorkflow:
    """A run belongs to one resource, as a thread does. Every method checks that before it does anything."""

    def __init__(self, host: Host, workflow: HostedWorkflow) -> None:
        check_step_ids(workflow.flow.graph)
        self.service = host.serving.service
        self._host = host
        self._flow, self._adapter = workflow

    def describe(self) -> Data:
        """Mastra's description, with the graph in Legato's own terms beside it."""
        own = {"graph": self._flow.describe(), "isDurable": self._adapter.is_durable}
        return describe_workflow(self._flow.graph) | own

    def filter(self, **fields: Any) -> Filter:
        """A filter among this workflow's runs."""
        return Filter(name=self._flow.id, kind="workflow", is_durable=self._adapter.is_durable, **fields)

    async def _find(self, run_id: str) -> RunRow | None:
        return await self.service.find(run_id, name=self._flow.id, kind="workflow")

    async def _known_run(self, run_id: str) -> RunRow:
        run = await self._find(run_id)
        if run is None:
            raise HTTPException(404, "Workflow run not found")
        return run

    async def own_run(self, request: Request, run_id: str, named_resource: str | None = None) -> RunRow:
        """The run, if the caller may touch it. Raises a 404 or a 403."""
        resource = resource_of(request, named_resource)
        return _owned(await self._known_run(run_id), resource)

    async def create(self, request: Request, run_id: str | None, body: WorkflowBody) -> RunRow:
        """The caller's run with this id. The id is reserved if there is none."""
        resource, tenant = resource_of(request, body.resource_id), tenant_of(request, body.tenant_id)
        await self._check_open_runs(resource)
        return _owned(await self.service.reserve(self._adapter, run_id or new_id(), resource, tenant), resource)

    async def _check_open_runs(self, resource: str | None) -> None:
        if resource is None:
            return
        count = await self.service.count(self.filter(resource=resource, statuses=("reserved", "queued", "waiting")))
        if count >= MAX_OPEN_RUNS_PER_RESOURCE:
            raise HTTPException(429, f"This resource has {count} open runs. Finish or cancel some of them.")

    async def start(self, request: Request, run_id: str | None, body: StartWorkflowBody) -> Work:
        """The work of starting a run."""
        permissions = self._host.permissions
        permissions.check_state("initialState", body.initial_state)
        permissions.check_data("initialState", body.initial_state)
        permissions.check_data("inputData", body.input_data)
        request_context = await self._host.context_for(request, body.request_context)
        resource, tenant = resource_of(request, body.resource_id), tenant_of(request, body.tenant_id)
        reserved = await self._find(run_id) if run_id else None
        if reserved is None:
            await self._check_open_runs(resource)
        elif _owned(reserved, resource).status == "reserved":
            resource, tenant = reserved.resource, tenant or reserved.tenant
        else:
            raise already_started(reserved.id)
        labels = RunLabels(run_id or new_id(), self._flow.id, resource=resource)

        async def begin(attendance: Attendance | None) -> Handle:
            options = {"run_id": labels.run_id, "state": body.initial_state, "request_context": request_context}
            call = self._adapter.call(body.input_data, {**options, "resource": resource, "tenant": tenant})
            try:
                handle = await self.service.start(call, attendance=self._held(attendance))
            except RunIdTakenError:
                raise already_started(labels.run_id) from None
            if handle.is_repeat:
                raise already_started(labels.run_id)
            return handle

        return Work(labels, self.encoder(request, labels.run_id), begin)

    def _held(self, attendance: Attendance | None) -> Attendance | None:
        """To make a workflow durable is to ask that it goes on without its caller."""
        return None if self._adapter.is_durable else attendance

    async def resume(self, request: Request, run_id: str, body: ResumeWorkflowBody) -> Work:
        """The work of answering a suspension: by the run's own resource, or by the staff whom it waits for."""
        own_context = await self._host.context_for(request, body.request_context)
        caller, run = caller_of(request), await self._known_run(run_id)
        [info] = await self.service.describe([run])
        waits = {wait.call_id: wait for wait in info.waits}
        for_caller = {id for id, wait in waits.items() if wait.approver and caller and may_answer(caller, wait)}
        if not for_caller:
            _owned(run, resource_of(request, body.resource_id))

        async def begin(attendance: Attendance | None) -> Handle:
            # The id is fixed before any wait for the run, so that a repeated request cannot answer a later question.
            result = await standing_of_workflow(self.service.store_of(run), run) if waits else None
            suspended = [each for each in (result.suspended if result else ()) if each.id in (for_caller or waits)]
            if not suspended:
                raise not_suspended()
            suspension = body.find(suspended)
            wait, answer = waits[suspension.id], body.answer_to(suspension)
            if not may_answer(caller, wait):
                raise for_staff(wait)
            request_context = own_context
            if wait.approver:
                request_context, attendance = await self._host.context_without_caller(run), None
            else:
                self._host.permissions.check_decision("resumeData", answer)
            extras = Extras(request_context=request_context)
            try:
                return await self.service.answer(
                    run, {wait.id: answer}, by=signed_in(request), extras=extras, attendance=self._held(attendance)
                )
            except NotWaitingError:
                raise not_suspended() from None

        return Work(labels_of(run), self.encoder(request, run.id), begin)

    async def restart(self, request: Request, run_id: str, body: WorkflowBody) -> Work:
        """The work of going on with a durable run whose process has ended. A run that still executes is waited for."""
        request_context = await self._host.context_for(request, body.request_context)
        run = await self.own_run(request, run_id, body.resource_id)

        async def begin(_: Attendance | None) -> Handle:
            if not run.is_durable or not run.is_active:
                raise not_restartable()
            handle = await self.service.go_on(run, Extras(request_context=request_context))
            return handle._replace(leg_number=run.leg)

        return Work(labels_of(run), self.encoder(request, run.id), begin)

    async def details(self, request: Request, run: RunRow) -> Data:
        """The reply to `runById()`."""
        details = {
            **self._heading(run),
            "status": spelled(run.workflow_status),
            "steps": {},
            "serializedStepGraph": step_graph(self._flow.graph),
            "suspendedPaths": {},
            "activeStepsPath": {},
            "waitingPaths": {},
            "resumeLabels": {},
            **({"problem": run.problem} if run.problem else {}),
        }
        if not run.has_begun:
            return details
        result = await standing_of_workflow(self.service.store_of(run), run)
        if run.status == "running" and result.status == "waiting":
            details["status"] = "waiting"
        firsts = [
            (suspension.path[0], parse_key(key_of_suspension(suspension.id))[0]) for suspension in result.suspended
        ]
        details["suspendedPaths"] = {step_id: [part.position] for step_id, part in firsts}
        return details | self.encoder(request, run.id).stored(result)

    async def list_entry(self, request: Request, run: RunRow, *, is_summary: bool) -> Data:
        """A run in the reply to `runs()`. Its `snapshot` is Mastra's view of a run, and cannot be resumed from."""
        snapshot = {"runId": run.id, "status": spelled(run.workflow_status), "timestamp": round(run.updated_at * 1000)}
        if not is_summary:
            details = await self.details(request, run)
            snapshot["context"] = {"input": details.pop("payload", None), **details.pop("steps")}
            snapshot["value"] = details.pop("state", {})
            snapshot |= {key: value for key, value in details.items() if key not in self._heading(run)}
        return self._heading(run) | {"snapshot": snapshot}

    def _heading(self, run: RunRow) -> Data:
        return {
            "runId": run.id,
            "workflowName": self._flow.id,
            "resourceId": run.resource,
            "createdAt": _iso(run.created_at),
            "updatedAt": _iso(run.updated_at),
        }

    def encoder(self, request: Request, run_id: str) -> WorkflowEncoder:
        """What spells a run for the request's caller."""
        shows_errors, shows_state = signed_in(request) is None, self._host.permissions.state
        return WorkflowEncoder(self._flow.id, run_id, shows_errors=shows_errors, shows_state=shows_state)


def _owned(run: RunRow, resource: str | None) -> RunRow:
    if resource is not None and run.resource != resource:
        raise HTTPException(403, f"The run {run.id!r} belongs to another resource.")
    return run


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
