"""What the server offers, and what the chat shows of a thread."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response

from legato.agent import Agent
from legato.memory.serving import ServedMemory, is_served
from legato.observing.log.log import database_of
from legato.runlog import RunLog
from legato.server.access.caller import resource_of, signed_in
from legato.server.bodies import Body
from legato.server.host import Host
from legato.server.protocols.markdown import render_markdown
from legato.server.protocols.studio_messages import THREAD_START, as_studio_messages
from legato.server.replies import Json
from legato.server.routes.studio.knowledge import search_tools

_PER_PAGE = 50


class MarkdownBody(Body):
    """Text to render."""

    text: str


def add_chat_routes(router: APIRouter, host: Host) -> None:
    """Add the routes."""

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
                "agentsWithFeedback": [name for name, each in host.agents.items() if host.run_log or each.run_log],
                "searches": [
                    {"agent": name, "tool": tool}
                    for name in (() if host.has_end_users else host.agents)
                    for tool in search_tools(host, name)
                ],
                "runLog": (log := _run_log(host)) and repr(database_of(log).url),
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
        # The runs are read first. One that ends in between is then in the thread, and following it finds nothing.
        runs = await host.serving.service.in_thread(thread, acting_resource)
        is_busy = any(run.is_active and run.name == agent for run in runs)
        return Json({**await _read_page(memory, thread, acting_resource, page), "isBusy": is_busy})


def _run_log(host: Host) -> RunLog | None:
    """The log that the runs view reads. End users get none, since a log has prompts and other people's runs."""
    return host.first_log() if host.logs and not host.has_end_users else None


def _shows_runs(host: Host, own_logs: Sequence[RunLog | None]) -> bool:
    """Whether the runs view has the runs of an agent or a workflow that writes to these logs."""
    shown = _run_log(host)
    return shown is not None and any(log and shown.shares_database_with(log) for log in (host.run_log, *own_logs))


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
