"""Mastra's routes under `/api/workflows`. The routes that end in `-async` are those that wait for the result."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Query, Request, Response

from legato.runs.info import RunStatus
from legato.server import openapi
from legato.server.access.caller import resource_of
from legato.server.host import Host
from legato.server.logs import current_labels, labels_of
from legato.server.replies import Json
from legato.server.responses import FollowingResponse, RunResponse
from legato.server.workflows.bodies import ResumeWorkflowBody, StartWorkflowBody, WorkflowBody
from legato.server.workflows.served import ServedWorkflow, Work
from legato.server.workflows.views import Records, WholeWorkflowResult

RunId = Annotated[str, Query(alias="runId", min_length=1, max_length=256)]
NewRunId = Annotated[str | None, Query(alias="runId", max_length=256)]
Lookup = Callable[[str], ServedWorkflow]
Respond = Callable[[Work], Awaitable[Response]]

_MAX_PAGE_SIZE = 1000
_ALL_STATUSES = ("reserved", *get_args(RunStatus))


def workflow_routes(host: Host) -> APIRouter:
    """The router."""
    router = APIRouter(prefix="/api/workflows", tags=["workflows"])
    served = {name: ServedWorkflow(host, workflow) for name, workflow in host.workflows.items()}

    def find(workflow_id: str) -> ServedWorkflow:
        host.workflow(workflow_id)  # Raises the 404.
        return served[workflow_id]

    @router.get("", summary="Describe every workflow")
    async def list_workflows() -> Response:
        return Json({name: workflow.describe() for name, workflow in served.items()})

    @router.get("/{workflow_id}", summary="Describe a workflow")
    async def get_workflow(workflow_id: str) -> Response:
        return Json(find(workflow_id).describe())

    _add_running_routes(router, host, find)
    _add_stored_run_routes(router, find)
    return router


def _add_running_routes(router: APIRouter, host: Host, find: Lookup) -> None:
    streams: dict[str, Any] = {"openapi_extra": openapi.streams("text/plain")}

    async def whole(work: Work) -> Response:
        return RunResponse(host.serving, work.labels, WholeWorkflowResult(work.encoder), work.begin)

    async def streamed(work: Work) -> Response:
        return RunResponse(host.serving, work.labels, Records(work.encoder), work.begin)

    def at_once(message: str) -> Respond:
        async def respond(work: Work) -> Response:
            token = current_labels.set(work.labels)  # The run's task keeps them.
            try:
                await work.begin(None)
            finally:
                current_labels.reset(token)
            return Json({"message": message, "runId": work.labels.run_id})

        return respond

    def add(path: str, summary: str, endpoint: Callable[..., Any], **documentation: Any) -> None:
        router.post(f"/{{workflow_id}}/{path}", name=f"workflow-{path}", summary=summary, **documentation)(endpoint)

    add("start-async", "Start a run, and give its result", _start_endpoint(find, whole))
    add("stream", "Start a run, and stream it", _start_endpoint(find, streamed), **streams)
    add("start", "Start a run in the background", _start_endpoint(find, at_once("Workflow run started")))
    add("resume-async", "Answer a suspension, and give the result", _resume_endpoint(find, whole))
    add("resume-stream", "Answer a suspension, and stream the rest", _resume_endpoint(find, streamed), **streams)
    for path in ("resume", "resume-no-wait"):
        add(path, "Answer a suspension in the background", _resume_endpoint(find, at_once("Workflow run resumed")))
    add("restart-async", "Go on with an interrupted durable run, and give its result", _restart_endpoint(find, whole))
    add(
        "restart",
        "Go on with an interrupted durable run in the background",
        _restart_endpoint(find, at_once("Workflow run restarted")),
    )

    @router.post("/{workflow_id}/create-run", summary="Reserve a run's id")
    async def create_workflow_run(
        workflow_id: str, request: Request, body: StartWorkflowBody | None = None, run_id: NewRunId = None
    ) -> Response:
        run = await find(workflow_id).create(request, run_id, body or StartWorkflowBody())
        return Json({"runId": run.id})

    @router.post("/{workflow_id}/observe", summary="Follow a run that another request started", **streams)
    async def observe_workflow_run(
        workflow_id: str, request: Request, run_id: RunId, offset: Annotated[int, Query(ge=0)] = 0
    ) -> Response:
        workflow = find(workflow_id)
        run = await workflow.own_run(request, run_id)
        view = Records(workflow.encoder(request, run.id), offset)
        return FollowingResponse(host.serving, labels_of(run), view, await host.serving.service.latest_resume(run))


def _start_endpoint(find: Lookup, respond: Respond) -> Callable[..., Any]:
    async def start(
        workflow_id: str, request: Request, body: StartWorkflowBody | None = None, run_id: NewRunId = None
    ) -> Response:
        return await respond(await find(workflow_id).start(request, run_id, body or StartWorkflowBody()))

    return start


def _resume_endpoint(find: Lookup, respond: Respond) -> Callable[..., Any]:
    async def resume(workflow_id: str, request: Request, body: ResumeWorkflowBody, run_id: RunId) -> Response:
        return await respond(await find(workflow_id).resume(request, run_id, body))

    return resume


def _restart_endpoint(find: Lookup, respond: Respond) -> Callable[..., Any]:
    async def restart(workflow_id: str, request: Request, run_id: RunId, body: WorkflowBody | None = None) -> Response:
        return await respond(await find(workflow_id).restart(request, run_id, body or WorkflowBody()))

    return restart


def _add_stored_run_routes(router: APIRouter, find: Lookup) -> None:
    @router.get("/{workflow_id}/runs", summary="List a workflow's runs, newest first")
    async def list_workflow_runs(
        workflow_id: str,
        request: Request,
        page: Annotated[int, Query(ge=0)] = 0,
        per_page: Annotated[int | None, Query(alias="perPage", ge=1, le=_MAX_PAGE_SIZE)] = None,
        limit: Annotated[str, Query(pattern=r"^(false|[1-9][0-9]{0,8})$")] = "100",
        offset: Annotated[int, Query(ge=0)] = 0,
        status: str | None = None,
        resource_id: Annotated[str | None, Query(alias="resourceId")] = None,
        from_date: Annotated[datetime | None, Query(alias="fromDate")] = None,
        to_date: Annotated[datetime | None, Query(alias="toDate")] = None,
        summary: bool = False,
    ) -> Response:
        workflow = find(workflow_id)
        wanted = workflow.filter(
            resource=resource_of(request, resource_id or None),
            statuses=_ALL_STATUSES,
            workflow_status=_own_word(status),
            since=_seconds(from_date),
            until=_seconds(to_date),
        )
        size = per_page or (_MAX_PAGE_SIZE if limit == "false" else min(int(limit), _MAX_PAGE_SIZE))
        found = await workflow.service.select(wanted, limit=size, offset=min(offset + page * size, 2**31))
        runs = [await workflow.list_entry(request, run, is_summary=summary) for run in found]
        return Json({"runs": runs, "total": await workflow.service.count(wanted)})

    @router.post("/{workflow_id}/runs/{run_id:path}/cancel", summary="Cancel a run")
    async def cancel_workflow_run(workflow_id: str, run_id: str, request: Request) -> Response:
        workflow = find(workflow_id)
        await workflow.service.stop(await workflow.own_run(request, run_id))
        return Json({"message": "Workflow run cancelled"})

    @router.get("/{workflow_id}/runs/{run_id:path}", summary="Show a run as it stands")
    async def get_workflow_run(workflow_id: str, run_id: str, request: Request) -> Response:
        workflow = find(workflow_id)
        return Json(await workflow.details(request, await workflow.own_run(request, run_id)))

    @router.delete("/{workflow_id}/runs/{run_id:path}", summary="Cancel a run, and delete it")
    async def delete_workflow_run(workflow_id: str, run_id: str, request: Request) -> Response:
        workflow = find(workflow_id)
        await workflow.service.delete(await workflow.own_run(request, run_id))
        return Json({"message": "Workflow run deleted"})


def _own_word(status: str | None) -> str | None:
    """Mastra spells one status differently."""
    return status.strip().lower().replace("canceled", "cancelled") if status else None


def _seconds(moment: datetime | None) -> float | None:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() if moment else None
