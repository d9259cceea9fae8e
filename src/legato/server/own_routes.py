"""Helpers for `useChat` on routes of the application's own."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from starlette.exceptions import HTTPException
from starlette.responses import Response

from legato._checks import check_type
from legato._json import dumps, jsonable
from legato.agent import Agent
from legato.context import RequestContext
from legato.errors import ConfigError, LegatoError, OptionError, ThreadAccessError
from legato.loop.config.options import Options
from legato.loop.contracts.memory import parse_id
from legato.memory.serving import ServedMemory, ThreadAddress
from legato.memory.tables.paging import grouped
from legato.runs.adapters.agents import AgentAdapter
from legato.runs.executor import Durable
from legato.runs.host.attendance import OnDisconnect, parse_on_disconnect
from legato.runs.runs import adapter_for
from legato.runs.store.rows import RunRow
from legato.server.access.caller import ANONYMOUS, Caller
from legato.server.access.permissions import Permissions
from legato.server.agents import chats
from legato.server.agents.served import Asked, ServedAgent
from legato.server.gate import unauthorized
from legato.server.protocols.ui_messages import as_ui_message
from legato.server.replies import Json, explain
from legato.server.serving import Serving, shared_database
from legato.storage import DatabaseUrl, parse_database_url


async def chat_response(
    agent: Agent[Any] | Durable,
    messages: Sequence[Mapping[str, Any]],
    *,
    trigger: str | None = None,
    message_id: str | None = None,
    caller: Caller | None = None,
    runs: str | None = None,
    on_disconnect: OnDisconnect = "hold",
    allow_instructions: bool = False,
    allow_edited_arguments: bool = False,
    allow_history: bool = False,
    allow_cloud_files: bool = False,
    **options: Unpack[Options],
) -> Response:
    """The UI message stream that answers `useChat`'s `messages`, to return from a route of your own.

    It takes `generate`'s options. With `memory`, only the last message is read: the thread has the others. Pass
    on the body's `trigger` and `messageId`, so that editing a message or regenerating a reply changes the thread too.
    A `memory` whose resource is None is answered with 401, and another resource's thread with 403.

    `messages` count as an end user's. The `allow_` keywords, `runs` and `on_disconnect` are those of `create_app`.
    A call that has an approver can be answered only by a `caller` who is such staff.
    """
    memory = options.get("memory")
    if isinstance(memory, Mapping) and memory.get("resource", "") is None:
        return explain(unauthorized()).as_response()
    permissions = Permissions.granted(
        by_default=False,
        instructions=allow_instructions,
        edited_arguments=allow_edited_arguments,
        history=allow_history,
        cloud_files=allow_cloud_files,
    )
    serving, adapter = _serving_for(agent, runs, parse_on_disconnect(on_disconnect))
    plan = adapter.runner.plan_call("chat_response", options)
    if caller is not None:
        check_type("caller", caller, Caller, "a Caller")
    owner = plan.thread.resource if plan.thread else plan.resource
    if caller and owner in (None, caller.resource):  # The run is the caller's own.
        options = {"resource": caller.resource, "tenant": caller.tenant, **options}
        plan = adapter.runner.plan_call("chat_response", options)
    caller = caller or (Caller(owner) if owner else ANONYMOUS)
    served = ServedAgent(serving, adapter, permissions, caller, _no_context)
    asked = Asked(plan, options, dumps(jsonable(messages)).encode())
    try:
        return await chats.answer_post(served, asked, chats.Post(messages, trigger, message_id))
    except (LegatoError, HTTPException) as error:
        return explain(error).as_response()


async def resume_chat_response(
    agent: Agent[Any] | Durable, thread: str, *, resource: str | None, runs: str | None = None
) -> Response:
    """For `useChat`'s `resume: true`: the reply that is under way in a thread, from its beginning, or else a 204."""
    if resource is None:
        return explain(unauthorized()).as_response()
    return await chats.resume_chat(*_own_chat(agent, thread, resource, runs))


async def stop_chat_response(
    agent: Agent[Any] | Durable,
    thread: str,
    *,
    resource: str | None,
    run_id: str | None = None,
    runs: str | None = None,
) -> Response:
    """For a Stop button: stop the runs that are under way in a thread, or only the run with the id `run_id`."""
    if resource is None:
        return explain(unauthorized()).as_response()
    return Json({"stopped": await chats.stop_chat(*_own_chat(agent, thread, resource, runs), run_id)})


def _own_chat(agent: object, thread: str, resource: str, runs: str | None) -> tuple[ServedAgent, ThreadAddress]:
    serving, adapter = _serving_for(agent, runs, "hold")
    address = ThreadAddress(parse_id("thread", thread), parse_id("resource", resource))
    return ServedAgent(serving, adapter, Permissions(), Caller(resource), _no_context), address


def _serving_for(agent: object, runs: str | None, on_disconnect: OnDisconnect) -> tuple[Serving, AgentAdapter]:
    adapter, executor = adapter_for(agent)
    if not isinstance(adapter, AgentAdapter):
        raise OptionError(f"A chat needs an Agent or a DurableAgent, not {type(agent).__name__}.")
    serving = _serving_at(parse_database_url(runs) if runs else shared_database([adapter.agent]))
    serving.service.add(adapter, executor)
    return serving.with_policy(on_disconnect), adapter


@functools.lru_cache(maxsize=32)
def _serving_at(url: DatabaseUrl | None) -> Serving:
    return Serving(url)


async def _no_context(run: RunRow) -> RequestContext | None:
    """A durable run goes on only with a context, if it began with one."""
    return RequestContext() if run.is_durable else None


async def ui_messages(memory: ServedMemory, thread: str, *, resource: str | None) -> list[dict[str, Any]]:
    """A thread as the AI SDK's UI messages, for `useChat` to start from. Pending approvals can be answered.

    If a FastAPI route lets this function's refusals pass, its reply is 401 when `resource` is None, and 403 for another
    resource's thread. They are still a `ConfigError` and a `ThreadAccessError`.
    """
    if resource is None:
        raise _SignedOut
    try:
        pending = await memory.pending_tool_calls(thread, resource=resource)
        messages = await memory.messages(thread, resource=resource)
        run_ids = await memory.served.run_ids(thread, messages, resource=resource)
    except ThreadAccessError as error:
        raise _Forbidden(str(error)) from None
    return [as_ui_message(group, pending, run_ids) for group in grouped(messages)]


class _SignedOut(HTTPException, ConfigError):
    def __init__(self) -> None:
        super().__init__(401, "Nobody is signed in, and every thread belongs to a resource.")


class _Forbidden(HTTPException, ThreadAccessError):
    def __init__(self, message: str) -> None:
        super().__init__(403, message)
