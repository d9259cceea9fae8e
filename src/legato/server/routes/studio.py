"""What only the studio needs. These routes change with the page, and are no part of the public API."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec.structs import replace

from legato._json import to_data
from legato.agent import Agent
from legato.memory.serving import ServedMemory, is_served
from legato.runlog import RunLog, RunRecord, Span
from legato.server.access.caller import resource_of, signed_in
from legato.server.bodies import Body
from legato.server.host import Host
from legato.server.protocols.markdown import render_markdown
from legato.server.protocols.studio_messages import THREAD_START, as_studio_messages
from legato.server.replies import Json

_PER_PAGE = 50


class MarkdownBody(Body):
    """Text to render."""

    text: str


def studio_routes(host: Host) -> APIRouter:
    """The router."""
    router = APIRouter(prefix="/api/studio", include_in_schema=False)

    @router.get("")
    async def describe_server(request: Request) -> Response:
        logged_agents = [name for name, agent in host.agents.items() if _shows_runs(host, [agent.run_log])]
        logged_workflows = [
            name for name, each in host.workflows.items() if _shows_runs(host, each.flow.graph.run_logs)
        ]
        return Json(
            {
                "signedIn": signed_in(request),
                "agentsWithThreads": [name for name, agent in host.agents.items() if _keeps_threads(agent)],
                "agentsWithRunLog": logged_agents,
                "workflowsWithRunLog": logged_workflows,
                "hasRunLog": _run_log(host) is not None,
                "allowsRequestContext": host.permissions.request_context,
                "allowsEditedArguments": host.permissions.edited_arguments,
            }
        )

    @router.post("/markdown")
    async def markdown(body: MarkdownBody) -> Response:
        return Json({"html": await asyncio.to_thread(render_markdown, body.text)})

    @router.get("/messages")
    async def list_messages(
        request: Request,
        agent: str,
        thread: str,
        resource: str | None = None,
        page: Annotated[int, Query(ge=0, le=2**31)] = 0,
    ) -> Response:
        memory = host.agent(agent).memory
        acting_resource = resource_of(request, resource)
        if not is_served(memory) or not acting_resource:
            raise HTTPException(400, "A thread needs an agent that has memory, and a resource.")
        return Json(await _read_page(memory, thread, acting_resource, page))

    @router.get("/run")
    async def outline_run(run: str) -> Response:
        """Every request repeats the conversation before it, so all of a long run's text would be many megabytes."""
        record = await _read_run(host, run)
        return Json(replace(record, spans=_without_text(record.spans)).to_dict())

    @router.get("/span")
    async def show_span(run: str, number: Annotated[int, Query(ge=1)]) -> Response:
        spans = list((await _read_run(host, run)).walk())
        if number > len(spans):
            raise HTTPException(404, f"The run has only {len(spans)} spans.")
        return Json(to_data(replace(spans[number - 1], spans=[])))

    return router


def _run_log(host: Host) -> RunLog | None:
    """The log that the runs view reads. End users get none, since a log has prompts and other people's runs."""
    if host.has_end_users:
        return None
    logs = [host.run_log, *(agent.run_log for agent in host.agents.values())]
    return next((log for log in logs if log is not None), None)


def _shows_runs(host: Host, own_logs: Sequence[RunLog | None]) -> bool:
    """Whether the runs view has the runs of an agent or a workflow that writes to these logs."""
    shown = _run_log(host)
    return shown is not None and any(log and shown.shares_database_with(log) for log in (host.run_log, *own_logs))


async def _read_run(host: Host, run_id: str) -> RunRecord:
    log = _run_log(host)
    if log is None:
        raise HTTPException(404, "This server shows no run log.")
    await log.flush(scores=False)
    record = await log.run(run_id)
    if record is None:
        raise HTTPException(404, f"There is no run {run_id!r} in the log.")
    return record


def _without_text(spans: list[Span]) -> list[Span]:
    return [replace(span, input=None, output=None, request=None, spans=_without_text(span.spans)) for span in spans]


def _keeps_threads(agent: Agent[Any]) -> bool:
    return is_served(agent.memory) and not agent.memory.served.settings().read_only


async def _read_page(memory: ServedMemory, thread_id: str, resource: str, page: int) -> dict[str, Any]:
    """Page 0 has the newest messages. `earlier` counts the messages before the page."""
    served = memory.served
    thread = await memory.thread(thread_id, resource=resource)
    groups, total, pending = await served.message_page(thread_id, resource=resource, page=page, per_page=_PER_PAGE)
    earlier = max(total - (page + 1) * _PER_PAGE, 0)
    message_ids = [message.id for group in groups for message in group]
    if earlier == 0:
        message_ids.append(THREAD_START)
    endings = await served.endings_following(thread_id, message_ids, resource=resource)
    return {
        "thread": thread and {"title": thread.title, "agent": thread.agent},
        "messages": await asyncio.to_thread(as_studio_messages, groups, pending, endings),
        "total": total,
        "earlier": earlier,
        "perPage": _PER_PAGE,
    }
