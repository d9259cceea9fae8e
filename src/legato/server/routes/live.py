"""Mastra's routes for a run that is under way: following it, adding to it and stopping it."""

import time
from functools import partial
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

from legato.errors import ConfigError, MessageError, RunEndedError
from legato.loop.config.request import NewRun
from legato.loop.parts.inbox import parse_sent
from legato.memory.serving import ThreadAddress, is_served
from legato.messages import Message
from legato.runs.executor import Handle
from legato.runs.store.rows import RunRow
from legato.server import openapi, reply_models
from legato.server.access.caller import resource_of, signed_in
from legato.server.access.vetting import vet_run
from legato.server.agents.chats import current_run, runs_to_stop
from legato.server.agents.following import Observation, Subscription
from legato.server.bodies import (
    AbortThreadBody,
    HistorySize,
    MemoryBody,
    ObserveBody,
    RunOptions,
    SendBody,
    SubscribeBody,
)
from legato.server.data import Data
from legato.server.host import Host
from legato.server.logs import RunLabels
from legato.server.planning import plan_run
from legato.server.protocols.mastra_memory import as_mastra_message
from legato.server.protocols.mastra_result import chunk_data
from legato.server.replies import Json
from legato.server.responses import FollowingResponse
from legato.server.routes.chat import find_thread
from legato.server.routes.memory import save_guarded


def live_routes(host: Host) -> APIRouter:
    """The router."""
    router = APIRouter(prefix="/api/agents/{agent_id}", tags=["agents"])
    service = host.serving.service
    streams = openapi.streams("text/event-stream")

    @router.post("/observe", summary="Follow a run from any chunk, in any process", openapi_extra=streams)
    async def observe(agent_id: str, body: ObserveBody, request: Request) -> Response:
        handle = Handle(await _own_run(host, agent_id, request, body.run_id), leg_number=1, after=0)
        return await host.served_agent(agent_id, request).follow(handle, partial(Observation, offset=body.offset))

    @router.post("/runs/{run_id:path}/abort", summary="Stop a run", response_model=reply_models.Aborted)
    async def abort_run(agent_id: str, run_id: str, request: Request) -> Response:
        return Json({"aborted": await service.stop(await _own_run(host, agent_id, request, run_id))})

    @router.post("/threads/abort", summary="Stop the run that has a thread", response_model=reply_models.Aborted)
    async def abort_thread(agent_id: str, body: AbortThreadBody, request: Request) -> Response:
        address = await find_thread(host, agent_id, request, body.thread_id, body.resource_id)
        active = await runs_to_stop(service, address, body.expected_run_id) if address else []
        current = current_run(active)
        if current is None or body.expected_run_id not in (None, current.id):
            return Json({"aborted": False})
        for queued in reversed(active) if body.clear_pending_signals else ():
            if queued is not current:
                await service.stop(queued)
        return Json({"aborted": await service.stop(current)})

    @router.post("/threads/subscribe", summary="Follow every run of a thread", openapi_extra=streams)
    async def subscribe(agent_id: str, body: SubscribeBody, request: Request) -> Response:
        address = await _known_thread(host, agent_id, request, body.thread_id, body.resource_id)
        place = RunRow(
            key="", id="", name=agent_id, kind="agent", status="reserved", created_at=time.time(), **address._asdict()
        )
        first = [await _history(host, agent_id, address, body)] if body.with_initial_history else []
        view = Subscription(first, shows_status=body.with_run_status)
        return FollowingResponse(host.serving, RunLabels("", agent_id, *address), view, Handle(place, 1, 0))

    @router.post(
        "/send-message",
        summary="Add a message to the run under way, or else start a run",
        response_model=reply_models.Accepted,
    )
    async def send_message(agent_id: str, body: SendBody, request: Request) -> Response:
        return Json({"accepted": True, "runId": await _send(host, agent_id, request, body, joins=True)})

    @router.post("/queue-message", summary="Start a run once the thread is free", response_model=reply_models.Accepted)
    async def queue_message(agent_id: str, body: SendBody, request: Request) -> Response:
        return Json({"accepted": True, "runId": await _send(host, agent_id, request, body, joins=False)})

    return router


async def _own_run(host: Host, agent_id: str, request: Request, run_id: str) -> RunRow:
    """Another resource's run is answered like a run that does not exist."""
    run = await host.serving.service.find(run_id, name=host.agent(agent_id).name, kind="agent")
    if run is None or signed_in(request) not in (None, run.resource):
        raise HTTPException(404, f"There is no run {run_id!r}.")
    return run


async def _known_thread(host: Host, agent_id: str, request: Request, thread: str, named: str | None) -> ThreadAddress:
    memory = host.agent(agent_id).memory
    if memory is None:
        raise ConfigError("The agent has no memory, and so no threads.", field="threadId")
    address = await find_thread(host, agent_id, request, thread, named)
    if address is None:
        raise ConfigError("every thread belongs to a resource, so name one.", field="resourceId")
    if is_served(memory):
        await memory.thread(thread, resource=address.resource)  # Refuses another resource's thread.
    return address


async def _history(host: Host, agent_id: str, address: ThreadAddress, body: SubscribeBody) -> Data:
    memory = host.agent(agent_id).memory
    payload: Data = {"messages": [], "hasMore": False}
    thread = await memory.thread(address.thread, resource=address.resource) if is_served(memory) else None
    if thread and is_served(memory):
        wanted = body.with_initial_history
        size = (wanted if isinstance(wanted, HistorySize) else HistorySize.model_construct()).per_page
        page = await memory.served.message_page(thread.id, resource=thread.resource, page=0, per_page=size)
        payload = {
            "messages": [as_mastra_message(group, thread, {}) for group in page.groups],
            "hasMore": page.total > size,
        }
    running = [run.id for run in await host.serving.service.in_thread(*address) if run.status == "running"]
    return chunk_data("", "thread-history", {**payload, "activeRunId": next(iter(running), None)})


async def _send(host: Host, agent_id: str, request: Request, body: SendBody, *, joins: bool) -> str:
    """Gives the id of the run that answers the message, or an empty id if no run does."""
    service, agent = host.serving.service, host.served_agent(agent_id, request)
    address, active = await _target(host, agent_id, request, body)
    options = (body.if_idle and body.if_idle.stream_options) or RunOptions.model_construct()
    memory = MemoryBody(thread=address.thread, resource=address.resource) if address else None
    asked = await plan_run(host, agent, request, options.model_copy(update={"memory": memory}))
    messages = (await vet_run(host.permissions, NewRun(asked.plan, _messages_in(body.message)), b"")).messages

    choice = body.if_active if active else body.if_idle
    if choice and choice.behavior in ("persist", "discard"):
        if choice.behavior == "persist" and address and is_served(asked.plan.memory):
            await save_guarded(host, request, asked.plan.memory, agent_id, address, list(messages))
        return active.id if active else ""
    try:
        if active and joins:
            await service.send(active, messages, asked.plan.request_context)
            return active.id
    except RunEndedError:
        pass  # The run ended a moment ago, or is held. A new run takes its place.
    if address is None:
        raise MessageError("The run has ended, or waits, and it has no thread in which another could start.")
    call, _ = await agent.call_for(asked, NewRun(asked.plan, messages))
    return (await service.start(call)).run.id


async def _target(
    host: Host, agent_id: str, request: Request, body: SendBody
) -> tuple[ThreadAddress | None, RunRow | None]:
    """The thread that a message is for, and the run that is under way there."""
    if body.run_id:
        run = await _own_run(host, agent_id, request, body.run_id)
        resource_of(request, body.resource_id)
        address = ThreadAddress(run.thread, run.resource) if run.thread and run.resource else None
        return address, run if run.is_active else None
    if not body.thread_id:
        raise ConfigError("Field required, unless runId names a run", field="threadId")
    address = await _known_thread(host, agent_id, request, body.thread_id, body.resource_id)
    runs = [run for run in await host.serving.service.in_thread(*address) if run.name == agent_id]
    return address, current_run(runs)


def _messages_in(message: Any) -> list[Message]:
    """Mastra's message is a string, a list of parts, or an object that has either as its `contents`."""
    contents = message.get("contents") if isinstance(message, dict) else message
    return parse_sent([{"role": "user", "content": contents}])
