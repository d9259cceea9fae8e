"""The routes under `/api/memory`."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from legato._checks import as_list
from legato._json import dumps, loads
from legato.memory import Memory, Thread
from legato.memory.serving import ServedMemory, ThreadQuery
from legato.messages.parts import new_id
from legato.server.bodies import MessageIds, NewThread, ThreadUpdate
from legato.server.host import Host, resource_of
from legato.server.protocols.stored import as_mastra_message, as_ui_message
from legato.server.replies import Json

AgentId = Annotated[str | None, Query(alias="agentId")]
Page = Annotated[int, Query(ge=0, le=2**31)]
PerPage = Annotated[Annotated[int, Query(ge=1, le=2**31)] | Literal["false"], Query(alias="perPage")]


@dataclass
class _Asker:
    """Without `authenticate`, a client that names no resource acts as the owner of the thread that it names."""

    memory: Memory
    resource: str | None

    async def thread(self, thread_id: str, resource: str | None = None) -> Thread:
        resource = resource or self.resource or await ServedMemory(self.memory).owner_of(thread_id)
        if not resource or not (thread := await self.memory.thread(thread_id, resource=resource)):
            raise HTTPException(404, f"There is no thread {thread_id!r}.")
        return thread


def memory_routes(host: Host) -> APIRouter:
    """The router."""
    router = APIRouter(prefix="/api/memory", tags=["memory"])

    def memory_of(agent_id: str | None) -> Memory | None:
        agents = [host.agent(agent_id)] if agent_id else host.agents.values()
        return next((agent.memory for agent in agents if isinstance(agent.memory, Memory)), None)

    async def asking(
        request: Request, agent_id: AgentId = None, named: Annotated[str | None, Query(alias="resourceId")] = None
    ) -> _Asker:
        if (memory := memory_of(agent_id)) is None:
            raise HTTPException(400, "The agent has no memory.")
        return _Asker(
            memory, resource_of(request, None if named == "undefined" else named)
        )  # as the client spells none

    Asker = Annotated[_Asker, Depends(asking)]

    @router.get("/status", summary="Whether an agent has memory")
    async def status(agent_id: AgentId = None) -> Response:
        return Json({"result": True, "memoryType": "local"} if memory_of(agent_id) else {"result": False})

    @router.get("/threads", summary="List a resource's threads, the latest used first")
    async def list_threads(
        asker: Asker,
        page: Page = 0,
        per_page: PerPage = 100,
        metadata: Annotated[str, Query(description="A JSON object, whose entries a thread has to have")] = "{}",
        field: Annotated[Literal["createdAt", "updatedAt"], Query(alias="orderBy[field]")] = "updatedAt",
        direction: Annotated[Literal["ASC", "DESC"], Query(alias="orderBy[direction]")] = "DESC",
    ) -> Response:
        resource, size, wanted = _required(asker.resource), _size(per_page), _json_object("metadata", metadata)
        if wanted or (field, direction) != ("updatedAt", "DESC"):
            found = [t for t in await asker.memory.threads(resource=resource) if wanted.items() <= t.metadata.items()]
            found.sort(key=lambda thread: _as_json(thread)[field], reverse=direction == "DESC")
            total, found = len(found), found[page * size : (page + 1) * size]
        else:
            served = ServedMemory(asker.memory)
            found, total = await served.thread_page(ThreadQuery(), resource=resource, page=page, per_page=size)
        return Json({"threads": [*map(_as_json, found)], **_paging(total, page, per_page)})

    @router.post("/threads", summary="Create a thread")
    async def create_thread(asker: Asker, body: NewThread, request: Request) -> Response:
        resource = _required(resource_of(request, body.resource_id) or asker.resource)
        about: Any = {"resource": resource, "title": body.title, "metadata": body.metadata}
        return Json(_as_json(await asker.memory.create_thread(body.thread_id or new_id(), **about)))

    @router.get("/threads/{thread_id:path}/messages", summary="List messages; page 0 has the latest")
    async def list_messages(
        asker: Asker,
        thread_id: str,
        request: Request,
        page: Page = 0,
        per_page: PerPage = 40,
        order: Annotated[str, Query(alias="orderBy")] = "",
    ) -> Response:
        if unsupported := request.query_params.keys() & {"filter", "include"}:
            raise HTTPException(400, f"{min(unsupported)}: it is not supported. Ask for pages, and pick from those.")
        thread, size = await asker.thread(thread_id), _size(per_page)
        shown, total, pending = await ServedMemory(asker.memory).message_page(
            thread_id, resource=thread.resource, page=page, per_page=size, from_newest="ASC" not in order.upper()
        )
        return Json(
            {
                "messages": [as_mastra_message(group, thread) for group in shown],
                "uiMessages": [as_ui_message(group, pending) for group in shown],
                **_paging(total, page, per_page),
            }
        )

    @router.get("/threads/{thread_id:path}/working-memory", summary="Read the working memory")
    async def working_memory(asker: Asker, thread_id: str) -> Response:
        memory, settings = asker.memory, ServedMemory(asker.memory).settings().working_memory
        resource = asker.resource or (await asker.thread(thread_id)).resource
        exists = await memory.thread(thread_id, resource=resource) is not None
        scope = settings.scope if settings else "resource"
        document = await memory.working_memory(resource=resource, thread=thread_id if scope == "thread" else None)
        template = None
        if settings and settings.schema:
            template = {"format": "json", "content": dumps(settings.schema.json)}
        elif settings:
            template = {"format": "markdown", "content": settings.template}
        return Json(
            {
                "workingMemory": document if document is None or isinstance(document, str) else dumps(document),
                "source": scope,
                "workingMemoryTemplate": template,
                "threadExists": exists,
            }
        )

    @router.get("/threads/{thread_id:path}", summary="Read a thread")
    async def read_thread(asker: Asker, thread_id: str) -> Response:
        return Json(_as_json(await asker.thread(thread_id)))

    @router.patch("/threads/{thread_id:path}", summary="Rename a thread, or merge into its metadata")
    async def update_thread(asker: Asker, thread_id: str, body: ThreadUpdate, request: Request) -> Response:
        thread = await asker.thread(thread_id, resource_of(request, body.resource_id))
        about: Any = {"resource": thread.resource, "title": body.title, "metadata": body.metadata}
        return Json(_as_json(await asker.memory.update_thread(thread_id, **about)))

    @router.delete("/threads/{thread_id:path}", summary="Delete a thread")
    async def delete_thread(asker: Asker, thread_id: str) -> Response:
        await asker.memory.delete_thread(thread_id, resource=(await asker.thread(thread_id)).resource)
        return Json({"result": "Thread deleted"})

    @router.post("/messages/delete", summary="Delete messages, each with the steps that it shows")
    async def delete_messages(asker: Asker, body: MessageIds) -> Response:
        ids = {getattr(each, "id", each) for each in as_list(body.message_ids)}
        served, places = ServedMemory(asker.memory), set()
        for message_id in ids:
            found = await served.threads_with_message(message_id, resource=asker.resource)
            if len(found) > 1:
                raise HTTPException(409, f"Several threads have a message {message_id!r}, so nothing was deleted.")
            places.update(found)
        count = 0
        for thread, resource in places:
            doomed = await served.ids_shown_as(thread, ids, resource=resource)
            count += await asker.memory.delete_messages(thread, doomed, resource=resource)
        return Json({"success": True, "message": f"{count} deleted"})

    return router


def _required(resource: str | None) -> str:
    if not resource:
        raise HTTPException(400, "resourceId: every thread belongs to a resource, so name one.")
    return resource


def _json_object(name: str, text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := loads(text), dict):
            return value
    raise HTTPException(400, f"{name}: it must be a JSON object.")


def _size(per_page: int | str) -> int:
    return per_page if isinstance(per_page, int) else 2**31


def _paging(total: int, page: int, per_page: int | str) -> dict[str, Any]:
    shown = per_page if isinstance(per_page, int) else False
    return {"total": total, "page": page, "perPage": shown, "hasMore": (page + 1) * _size(per_page) < total}


def _as_json(thread: Thread) -> dict[str, Any]:
    times = {"createdAt": thread.created_at, "updatedAt": thread.updated_at}
    return {"id": thread.id, "resourceId": thread.resource, "title": thread.title, "metadata": thread.metadata, **times}
