"""The inbox of approvals and questions, across threads and workflows."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec.structs import replace

from legato._json import dumps
from legato.memory.serving import is_served
from legato.memory.tables.paging import grouped
from legato.runs.adapters.agents import pending_call
from legato.runs.adapters.contract import Extras
from legato.runs.adapters.workflows import progress_of
from legato.runs.info import Wait
from legato.runs.store.rows import RunRow
from legato.runs.store.waits import WaitFilter
from legato.server import reply_models
from legato.server.access.caller import Caller, caller_of, for_staff, may_answer
from legato.server.agents.pauses import decision_for
from legato.server.bodies import DecisionBody
from legato.server.data import Data
from legato.server.host import Host
from legato.server.replies import Json
from legato.workflows.records.keys import key_of_suspension, path_of

_MESSAGES_SHOWN = 20


def approval_routes(host: Host) -> APIRouter:
    """The router."""
    router = APIRouter(prefix="/api/approvals", tags=["approvals"])
    service = host.serving.service

    @router.get("", summary="List what the caller may answer, oldest first", response_model=reply_models.Approvals)
    async def list_approvals(
        request: Request,
        decided: Annotated[bool, Query(description="List what has been decided instead, newest first")] = False,
        tenant: Annotated[str | None, Query(alias="tenantId", max_length=256)] = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 200,
    ) -> Response:
        found = await waits_for(host, caller_of(request), tenant=tenant, decided=decided, limit=limit)
        return Json({"approvals": [_wait_data(host, wait) for wait in found]})

    @router.get(
        "/{wait_id}",
        summary="Show one, with the conversation that led to it",
        response_model=reply_models.ApprovalDetails,
    )
    async def show_approval(wait_id: str, request: Request) -> Response:
        wait, run = await _known_wait(host, request, wait_id)
        background = {"conversation": await _conversation(host, wait, run), "input": await _input_of(host, run)}
        return Json(_wait_data(host, wait) | background)

    @router.post("/{wait_id}", summary="Answer one, and let its run go on", response_model=reply_models.Accepted)
    async def answer_approval(wait_id: str, body: DecisionBody, request: Request) -> Response:
        caller = caller_of(request)
        wait, run = await _known_wait(host, request, wait_id)
        if not may_answer(caller, wait):
            raise for_staff(wait)
        decision = decision_for(pending_call(wait), body.model_dump(exclude_unset=True))
        if wait.approver:
            request_context = await host.context_without_caller(run)
        else:
            host.permissions.check_decision("answer", decision)
            request_context = await host.context_for(request, None, host.default_context(run))
        by = caller.resource if caller else body.by
        await service.answer(run, {wait.id: decision}, by=by, extras=Extras(request_context=request_context))
        return Json({"accepted": True, "runId": run.id})

    @router.delete("/{wait_id}", summary="Withdraw one's own, and stop its run", response_model=reply_models.Stopped)
    async def withdraw_approval(wait_id: str, request: Request) -> Response:
        caller = caller_of(request)
        wait, run = await _known_wait(host, request, wait_id)
        if caller and caller.resource != wait.resource:
            raise HTTPException(403, "Only the run's own resource can withdraw it. Staff deny it instead.")
        return Json({"stopped": await service.stop(run)})

    return router


async def waits_for(
    host: Host, caller: Caller | None, *, tenant: str | None = None, decided: bool = False, limit: int = 200
) -> list[Wait]:
    """What the caller may answer, oldest first, or what has been decided, newest first."""
    found: list[Wait] = []
    for wanted in _filters(caller, tenant, decided=decided):
        found += await host.serving.service.waits(replace(wanted, is_decided=decided), limit=limit)
    found.sort(key=lambda wait: wait.answered_at or wait.created_at, reverse=decided)
    return [wait for wait in found if _is_served(host, wait)][:limit]


def _filters(caller: Caller | None, tenant: str | None, *, decided: bool) -> list[WaitFilter]:
    """Together they match what `may_answer` allows."""
    if caller is None:
        return [WaitFilter(tenant=tenant or None)]
    as_staff = WaitFilter(
        tenant=caller.tenant,
        has_no_tenant=caller.tenant is None,
        approvers=sorted(caller.roles),
        other_than=caller.resource,
    )
    own = WaitFilter(resource=caller.resource, has_no_approver=True)
    return [*([as_staff] if caller.roles else []), *([] if decided else [own])]


def _is_served(host: Host, wait: Wait) -> bool:
    return wait.kind != "client-tool" and (wait.name in host.agents or wait.name in host.workflows)


async def _known_wait(host: Host, request: Request, wait_id: str) -> tuple[Wait, RunRow]:
    """A wait that is the caller's own, or theirs to answer. Any other is answered like one that does not exist."""
    caller = caller_of(request)
    found = await host.serving.service.find_wait(wait_id)
    if found and _is_served(host, found[0]):
        if may_answer(caller, found[0]) or (caller and caller.resource == found[0].resource):
            return found
    raise HTTPException(404, "Nothing waits under this id: it was never asked, or is answered already.")


async def _conversation(host: Host, wait: Wait, run: RunRow) -> list[Data]:
    """What was said up to the call. The thread's later turns are none of the approver's business."""
    memory = host.agents[run.name].memory if run.kind == "agent" else None
    if not (run.thread and run.resource and is_served(memory)):
        return []
    said: list[Data] = []
    for group in grouped(await memory.messages(run.thread, resource=run.resource)):
        for message in group:
            if message.text and message.role in ("user", "assistant"):
                said.append({"role": message.role, "text": message.text})
            if any(f"{wait.call_id}:".startswith(f"{call.tool_call_id}:") for call in message.tool_calls):
                return said[-_MESSAGES_SHOWN:]
    return []


async def _input_of(host: Host, run: RunRow) -> Any:
    """What a workflow's run was started with."""
    if run.kind != "workflow":
        return None
    stored = await host.serving.service.store_of(run).stored(run, through_leg=0)
    return progress_of(stored).start.input.as_json()


def _step_of(host: Host, wait: Wait) -> str | None:
    if wait.name not in host.workflows or wait.name in host.agents:
        return None
    return ".".join(path_of(key_of_suspension(wait.call_id)))


def _wait_data(host: Host, wait: Wait) -> dict[str, Any]:
    return {
        "id": wait.id,
        "runId": wait.run_id,
        "name": wait.name,
        "kind": wait.kind,
        "toolCallId": wait.call_id,
        "step": _step_of(host, wait),
        "toolName": wait.tool_name,
        "args": wait.args,
        "argsText": None if wait.args is None else dumps(wait.args),
        "payload": wait.payload,
        "answerSchema": wait.answer_schema,
        "approver": wait.approver,
        "threadId": wait.thread,
        "resourceId": wait.resource,
        "tenantId": wait.tenant,
        "createdAt": wait.created_at,
        "decision": wait.decision,
        "editedArgsText": None if wait.edited_args is None else dumps(wait.edited_args),
        "reason": wait.reason,
        "answeredBy": wait.answered_by,
        "answeredAt": wait.answered_at,
        "problem": wait.problem,
    }
