"""The routes for the AI SDK's `useChat`."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from legato.memory.serving import ThreadAddress, is_served
from legato.server import openapi, reply_models
from legato.server.access.caller import resource_of
from legato.server.agents import chats
from legato.server.bodies import ChatBody, StopBody
from legato.server.host import Host
from legato.server.planning import plan_run, system_messages
from legato.server.replies import Json

ResourceId = Annotated[str | None, Query(alias="resourceId", max_length=256)]


def chat_routes(host: Host) -> APIRouter:
    """The router."""
    router = APIRouter(prefix="/api/agents", tags=["agents"])

    @router.post(
        "/{agent_id}/chat",
        summary="Answer useChat, with the AI SDK's UI message stream",
        openapi_extra=openapi.streams("text/event-stream"),
    )
    async def chat(agent_id: str, body: ChatBody, request: Request) -> Response:
        agent = host.served_agent(agent_id, request)
        if agent.adapter.agent.memory and not body.memory and resource_of(request, body.resource_id):
            body.thread_id = body.thread_id or body.id
        if body.tools:
            body.client_tools = {**body.tools, **(body.client_tools or {})}
        asked = await plan_run(host, agent, request, body)
        system = system_messages(host, body.system)
        post = chats.Post(body.messages, body.trigger, body.message_id, system, bool(body.keep_requests))
        return await chats.answer_post(agent, asked, post)

    @router.get(
        "/{agent_id}/chat/{chat_id:path}/stream",
        summary="Send the reply that is under way again, from its beginning, for useChat's resume",
        responses={204: {"description": "No reply is under way."}},
        openapi_extra=openapi.streams("text/event-stream"),
    )
    async def resume(agent_id: str, chat_id: str, request: Request, named: ResourceId = None) -> Response:
        address = await find_thread(host, agent_id, request, chat_id, named)
        if address is None:
            return Response(status_code=204)
        return await chats.resume_chat(host.served_agent(agent_id, request), address)

    @router.post(
        "/{agent_id}/chat/{chat_id:path}/stop",
        summary="Stop the reply that is under way",
        response_model=reply_models.Stopped,
    )
    async def stop(agent_id: str, chat_id: str, request: Request, body: StopBody | None = None) -> Response:
        body = body or StopBody()
        address = await find_thread(host, agent_id, request, chat_id, body.resource_id)
        agent = host.served_agent(agent_id, request)
        return Json({"stopped": address is not None and await chats.stop_chat(agent, address, body.run_id)})

    return router


async def find_thread(
    host: Host, agent_id: str, request: Request, thread: str, named: str | None
) -> ThreadAddress | None:
    """The caller's thread with this id. A trusted caller that names no resource acts as the thread's owner."""
    memory = host.agent(agent_id).memory
    resource = resource_of(request, named)
    if resource is None and is_served(memory):
        resource = await memory.served.owner_of(thread)
    return ThreadAddress(thread, resource) if resource else None
