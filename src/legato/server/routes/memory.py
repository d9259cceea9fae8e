"""Mastra's routes under `/api/memory`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from msgspec.structs import replace

from legato._checks import as_list
from legato._json import dumps, loads
from legato.errors import ConfigError
from legato.loop.config.request import NewRun
from legato.loop.contracts.pause import PendingCall
from legato.memory import Thread
from legato.memory.serving import Lookups, ServedMemory, ThreadAddress, ThreadQuery, is_served
from legato.memory.tables.paging import grouped
from legato.messages import Message, ToolCall, parse_messages
from legato.messages.parts import new_id
from legato.server import reply_models
from legato.server.access.caller import resource_of, tenant_of
from legato.server.access.permissions import refusal
from legato.server.access.vetting import vet_run
from legato.server.bodies import CloneBody, MessageIds, NewThread, SavedMessages, ThreadUpdate, WorkingMemoryBody
from legato.server.data import Data
from legato.server.host import Host
from legato.server.protocols.mastra_memory import as_mastra_message, config_data, template_data, thread_data
from legato.server.protocols.ui_messages import as_ui_message
from legato.server.replies import Json

_ALL = 2**31

AgentId = Annotated[str | None, Query(alias="agentId")]
ResourceId = Annotated[str | None, Query(alias="resourceId")]
Page = Annotated[int, Query(ge=0, le=_ALL)]
PerPage = Annotated[Annotated[int, Query(ge=1, le=_ALL)] | Literal["false"], Query(alias="perPage")]


class _Paging(NamedTuple):
    """The page that a client asks for. `perPage=false` asks for everything."""

    page: int
    per_page: int | str

    @property
    def size(self) -> int:
        return self.per_page if isinstance(self.per_page, int) else _ALL

    def data(self, total: int) -> Data:
        per_page = self.per_page if isinstance(self.per_page, int) else False
        return {"total": total, "page": self.page, "perPage": per_page, "hasMore": (self.page + 1) * self.size < total}


@dataclass
class _Access:
    """Who asks, and of which memory. A trusted caller that names no resource acts as the owner of the thread."""

    request: Request
    memory: ServedMemory
    agent_id: str | None
    resource: str | None

    @property
    def served(self) -> Lookups:
        return self.memory.served

    @property
    def tenant(self) -> str | None:
        """Whatever creates a thread names this, or else forgetting the tenant would miss the thread."""
        return tenant_of(self.request, None)

    def required_resource(self, named: str | None = None) -> str:
        resource = resource_of(self.request, named) or self.resource
        if not resource:
            raise ConfigError("every thread belongs to a resource, so name one.", field="resourceId")
        return resource

    async def thread(self, thread_id: str, named: str | None = None) -> Thread:
        resource = resource_of(self.request, named) or self.resource or await self.served.owner_of(thread_id)
        thread = await self.memory.thread(thread_id, resource=resource) if resource else None
        if thread is None:
            raise HTTPException(404, f"There is no thread {thread_id!r}.")
        return thread


def _memory_of(host: Host, agent_id: str | None) -> ServedMemory | None:
    """The agent's memory or, without an id, that of the first agent that has one."""
    agents = [host.agent(agent_id)] if agent_id else host.agents.values()
    for agent in agents:
        if is_served(agent.memory):
            return agent.memory
    return None


def memory_routes(host: Host) -> APIRouter:
    """The router. A thread's id may hold slashes, so the longer paths have to come first."""
    router = APIRouter(prefix="/api/memory", tags=["memory"])

    async def find_access(request: Request, agent_id: AgentId = None, named: ResourceId = None) -> _Access:
        memory = _memory_of(host, agent_id)
        if memory is None:
            raise HTTPException(400, "The agent has no memory.")
        if named == "undefined":  # This is how Mastra's client spells a missing resource.
            named = None
        return _Access(request, memory, agent_id, resource_of(request, named))

    _add_settings_routes(router, host)
    _add_message_routes(router, host, find_access)
    _add_working_memory_routes(router, host, find_access)
    _add_thread_routes(router, host, find_access)
    return router


def _add_settings_routes(router: APIRouter, host: Host) -> None:
    @router.get("/status", summary="Whether an agent has memory", response_model=reply_models.MemoryStatus)
    async def status(agent_id: AgentId = None) -> Response:
        return Json({"result": True, "memoryType": "local"} if _memory_of(host, agent_id) else {"result": False})

    @router.get("/config", summary="Which of memory's features are on", response_model=reply_models.MemoryConfig)
    async def config(agent_id: AgentId = None) -> Response:
        memory = _memory_of(host, agent_id)
        return Json({"config": config_data(memory.served.settings()) if memory else None})


def _add_thread_routes(router: APIRouter, host: Host, find_access: Any) -> None:
    Access = Annotated[_Access, Depends(find_access)]

    @router.get("/threads", summary="List a resource's threads", response_model=reply_models.ThreadPage)
    async def list_threads(
        access: Access,
        page: Page = 0,
        per_page: PerPage = 100,
        search: Annotated[str, Query(description="Words that the title has to contain")] = "",
        only_agent: Annotated[bool, Query(alias="onlyAgent", description="Leave out other agents' threads")] = False,
        metadata: Annotated[str, Query(description="A JSON object, whose entries a thread has to have")] = "{}",
        field: Annotated[Literal["createdAt", "updatedAt"], Query(alias="orderBy[field]")] = "updatedAt",
        direction: Annotated[Literal["ASC", "DESC"], Query(alias="orderBy[direction]")] = "DESC",
    ) -> Response:
        paging = _Paging(page, per_page)
        query = ThreadQuery(
            agent=access.agent_id if only_agent else None,
            search=search,
            order_by="created_at" if field == "createdAt" else "updated_at",
            descending=direction == "DESC",
        )
        threads, total = await _thread_page(access, query, paging, _parse_object("metadata", metadata))
        return Json({"threads": [thread_data(thread) for thread in threads], **paging.data(total)})

    @router.post("/threads", summary="Create a thread", response_model=reply_models.Thread)
    async def create_thread(access: Access, body: NewThread) -> Response:
        host.permissions.check_state("metadata", body.metadata)
        thread = await access.memory.create_thread(
            body.thread_id or new_id(),
            resource=access.required_resource(body.resource_id),
            tenant=access.tenant,
            title=body.title,
            metadata=body.metadata,
            agent=access.agent_id,
        )
        return Json(thread_data(thread))

    @router.post("/threads/{thread_id:path}/clone", summary="Copy a thread", response_model=reply_models.ClonedThread)
    async def clone_thread(access: Access, thread_id: str, body: CloneBody) -> Response:
        host.permissions.check_state("metadata", body.metadata)
        source = await access.thread(thread_id)
        resource = resource_of(access.request, body.resource_id) or source.resource
        clone_id = body.new_thread_id or new_id()
        if await access.memory.thread(clone_id, resource=resource):
            raise HTTPException(409, f"There is a thread {clone_id!r} already.")
        pending = await access.memory.pending_tool_calls(source.id, resource=source.resource)
        groups = grouped(
            _without_open_calls(await access.memory.messages(source.id, resource=source.resource), pending)
        )
        if body.options and body.options.message_limit:
            groups = groups[-body.options.message_limit :]
        clone = await access.memory.create_thread(
            clone_id,
            resource=resource,
            tenant=access.tenant,
            title=body.title or source.title,
            metadata={**source.metadata, **(body.metadata or {})},
            agent=source.agent,
        )
        copies = [replace(message, id=new_id()) for group in groups for message in group]
        if copies:
            await access.memory.append(clone.id, copies, resource=resource, tenant=access.tenant)
        shown = [as_mastra_message(group, clone, {}) for group in grouped(copies)]
        return Json({"thread": thread_data(clone), "clonedMessages": shown})

    @router.get("/threads/{thread_id:path}", summary="Read a thread", response_model=reply_models.Thread)
    async def read_thread(access: Access, thread_id: str) -> Response:
        return Json(thread_data(await access.thread(thread_id)))

    @router.patch(
        "/threads/{thread_id:path}",
        summary="Rename a thread, or merge into its metadata",
        response_model=reply_models.Thread,
    )
    async def update_thread(access: Access, thread_id: str, body: ThreadUpdate) -> Response:
        host.permissions.check_state("metadata", body.metadata)
        thread = await access.thread(thread_id, body.resource_id)
        updated = await access.memory.update_thread(
            thread_id, resource=thread.resource, title=body.title, metadata=body.metadata
        )
        return Json(thread_data(updated))

    @router.delete("/threads/{thread_id:path}", summary="Delete a thread", response_model=reply_models.Deleted)
    async def delete_thread(access: Access, thread_id: str) -> Response:
        thread = await access.thread(thread_id)
        service = host.serving.service
        for run in await service.in_thread(thread_id, thread.resource):
            if run.status == "waiting":  # Deleting it would leave it waiting in the run log.
                await service.stop(run)
        await access.memory.delete_thread(thread_id, resource=thread.resource)
        return Json({"result": "Thread deleted"})


def _without_open_calls(messages: Sequence[Message], pending: Sequence[PendingCall]) -> list[Message]:
    """In a copy, a call without a result would wait for the client's result. Only a client tool's call may do that."""
    kept_ids = {result.tool_call_id for message in messages for result in message.tool_results}
    kept_ids.update(call.tool_call_id for call in pending if not call.needs_approval)
    copies = []
    for message in messages:
        parts = [part for part in message.parts if not isinstance(part, ToolCall) or part.tool_call_id in kept_ids]
        if parts:
            copies.append(message.with_parts(parts))
    return copies


async def _thread_page(
    access: _Access, query: ThreadQuery, paging: _Paging, metadata: Data
) -> tuple[Sequence[Thread], int]:
    resource = access.required_resource()
    if not metadata:
        return await access.served.thread_page(query, resource=resource, page=paging.page, per_page=paging.size)
    # The store cannot filter by metadata, so this reads all of the resource's threads.
    threads, _ = await access.served.thread_page(query, resource=resource, page=0, per_page=_ALL)
    matching = [thread for thread in threads if metadata.items() <= thread.metadata.items()]
    start = paging.page * paging.size
    return matching[start : start + paging.size], len(matching)


def _add_message_routes(router: APIRouter, host: Host, find_access: Any) -> None:
    Access = Annotated[_Access, Depends(find_access)]

    @router.get(
        "/threads/{thread_id:path}/messages",
        summary="List messages; page 0 has the latest",
        response_model=reply_models.MessagePage,
    )
    async def list_messages(
        access: Access,
        thread_id: str,
        page: Page = 0,
        per_page: PerPage = 40,
        order: Annotated[str, Query(alias="orderBy")] = "",
    ) -> Response:
        for name in ("filter", "include"):
            if name in access.request.query_params:
                raise ConfigError("it is not supported. Ask for pages, and pick from those.", field=name)
        thread = await access.thread(thread_id)
        paging = _Paging(page, per_page)
        groups, total, pending = await access.served.message_page(
            thread_id, resource=thread.resource, page=page, per_page=paging.size, from_newest="ASC" not in order.upper()
        )
        run_ids = await access.served.run_ids(thread_id, chain(*groups), resource=thread.resource)
        messages = [as_mastra_message(group, thread, run_ids) for group in groups]
        ui_messages = [as_ui_message(group, pending, run_ids) for group in groups]
        return Json({"messages": messages, "uiMessages": ui_messages, **paging.data(total)})

    @router.post("/save-messages", summary="Add messages to a thread", response_model=reply_models.SavedMessages)
    async def save_messages(access: Access, body: SavedMessages) -> Response:
        places = {
            (str(message.get("threadId") or ""), str(message.get("resourceId") or "")) for message in body.messages
        }
        if len(places) > 1:
            raise ConfigError("All must have the same threadId and resourceId.", field="messages")
        thread_id, named = places.pop()
        messages = parse_messages(body.messages)
        host.permissions.check_messages("messages", messages)
        if not host.permissions.history and any(message.role in ("assistant", "tool") for message in messages):
            raise refusal("messages", "save replies or tool results", "history")
        address = ThreadAddress(thread_id, access.required_resource(named))
        guarded = await save_guarded(host, access.request, access.memory, access.agent_id, address, messages)
        if guarded == messages:
            return Json({"messages": body.messages})
        thread = await access.thread(address.thread, address.resource)
        return Json({"messages": [as_mastra_message(group, thread, {}) for group in grouped(guarded)]})

    @router.post(
        "/messages/delete",
        summary="Delete messages, each with the steps that it shows",
        response_model=reply_models.Success,
    )
    async def delete_messages(access: Access, body: MessageIds) -> Response:
        ids = {each if isinstance(each, str) else each.id for each in as_list(body.message_ids)}
        places: set[ThreadAddress] = set()
        for message_id in ids:
            found = await access.served.threads_with_message(message_id, resource=access.resource)
            if len(found) > 1:
                raise HTTPException(409, f"Several threads have a message {message_id!r}, so nothing was deleted.")
            places.update(found)
        count = 0
        for thread, resource in places:
            stored_ids = await access.served.ids_shown_as(thread, ids, resource=resource)
            count += await access.memory.delete_messages(thread, stored_ids, resource=resource)
        return Json({"success": True, "message": f"{count} deleted"})

    @router.get("/search", summary="Search a resource's messages", response_model=reply_models.SearchResults)
    async def search(
        access: Access,
        query: Annotated[str, Query(alias="searchQuery")],
        thread_id: Annotated[str | None, Query(alias="threadId")] = None,
        limit: Annotated[int, Query(ge=1, le=100)] = 20,
    ) -> Response:
        resource = access.required_resource()
        if access.served.settings().semantic_recall is None:
            raise ConfigError("The agent's memory has no semantic_recall, so it cannot be searched.", field="agentId")
        found = await access.memory.recall(query, resource=resource, limit=limit, thread=thread_id)
        return Json({"results": [_hit_data(message) for message in found], "count": len(found), "query": query})


async def save_guarded(
    host: Host,
    request: Request,
    memory: ServedMemory,
    agent_id: str | None,
    address: ThreadAddress,
    messages: list[Message],
) -> list[Message]:
    """Save messages, after the input guards of the agent that is named, or else of each agent with this memory."""
    agents = [host.agent(agent_id)] if agent_id else host.agents.values()
    for agent in agents:
        if agent.memory is not memory or all(message.role == "system" for message in messages):
            continue
        runner = host.runner(agent)
        options = {
            "memory": {**address._asdict(), "options": {"read_only": True}},
            "request_context": await host.context_for(request, None, runner.plan.request_context),
            "tenant": tenant_of(request, None),
        }
        plan = replace(runner.plan_call("generate", options), context=(), resource=address.resource)
        run = await vet_run(host.permissions, NewRun(plan, messages), b"")
        admission = await runner.prepare(run).admit()
        if admission.tripwire:
            raise ConfigError(f"A guard refused them. {admission.tripwire.reason}", field="messages")
        messages = list(admission.messages)
    await memory.append(address.thread, messages, resource=address.resource, tenant=tenant_of(request, None))
    return messages


def _hit_data(message: Message) -> Data:
    return {"id": message.id, "role": message.role, "content": message.text, "createdAt": message.created_at}


def _add_working_memory_routes(router: APIRouter, host: Host, find_access: Any) -> None:
    Access = Annotated[_Access, Depends(find_access)]
    path = "/threads/{thread_id:path}/working-memory"

    @router.get(path, summary="Read the working memory", response_model=reply_models.WorkingMemory)
    async def read_working_memory(access: Access, thread_id: str) -> Response:
        settings = access.served.settings().working_memory
        scope = settings.scope if settings else "resource"
        resource = access.resource or (await access.thread(thread_id)).resource
        thread = await access.memory.thread(thread_id, resource=resource)
        document = await access.memory.working_memory(
            resource=resource, thread=thread_id if scope == "thread" else None
        )
        return Json(
            {
                "workingMemory": document if document is None or isinstance(document, str) else dumps(document),
                "source": scope,
                "workingMemoryTemplate": template_data(settings),
                "threadExists": thread is not None,
            }
        )

    @router.post(path, summary="Replace the working memory", response_model=reply_models.Success)
    async def write_working_memory(access: Access, thread_id: str, body: WorkingMemoryBody) -> Response:
        if not host.permissions.instructions:  # The document goes into the system prompt.
            raise refusal("workingMemory", "set it", "instructions")
        settings = access.served.settings().working_memory
        if settings is None:
            raise ConfigError("The agent's memory has none.", field="workingMemory")
        thread = await access.thread(thread_id, body.resource_id)
        document: Any = body.working_memory
        if settings.schema:
            document = _parse_object("workingMemory", document)
            try:
                settings.schema.validate(document)
            except ValueError as error:
                raise ConfigError(f"{error}", field="workingMemory") from None
        owner = thread_id if settings.scope == "thread" else None
        await access.memory.set_working_memory(document, resource=thread.resource, thread=owner)
        return Json({"success": True})


def _parse_object(field: str, text: str) -> Data:
    with suppress(ValueError):
        value = loads(text)
        if isinstance(value, dict):
            return value
    raise ConfigError("it must be a JSON object.", field=field)
