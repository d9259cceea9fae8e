"""Answering the AI SDK's `useChat`: on Legato's own route, and from a route of the user's."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Unpack

from fastapi import APIRouter, Request, Response
from msgspec.structs import replace
from starlette.exceptions import HTTPException

from legato._json import dumps, jsonable
from legato.agent import Agent, runner_of
from legato.errors import ConfigError, LegatoError, MessageError, ThreadAccessError
from legato.loop.config.options import Options
from legato.loop.config.plan import Plan
from legato.loop.config.request import NewRun, RunRequest
from legato.memory.serving import ServedMemory
from legato.memory.tables.paging import grouped
from legato.messages import Message
from legato.server import openapi
from legato.server.access.permissions import Permissions
from legato.server.access.vetting import vet_run
from legato.server.agent_job import StreamedRun
from legato.server.bodies import ChatBody
from legato.server.gate import unauthorized
from legato.server.host import Host, resource_of, signed_in
from legato.server.jobs import JobResponse
from legato.server.limits import Limits
from legato.server.pauses import HeldPause, OwnPauses
from legato.server.planning import plan_run, system_messages
from legato.server.protocols.ui_messages import as_ui_message
from legato.server.protocols.ui_stream import UiStream
from legato.server.protocols.ui_transcript import UiMessage, approval_responses, parse_last_message, parse_transcript
from legato.server.replies import explain
from legato.server.turns import last_message_run


class _Post(NamedTuple):
    """What `useChat` says about the conversation."""

    transcript: Sequence[UiMessage]
    trigger: str | None
    message_id: str | None
    system: Sequence[Message] = ()


class _ChatRun(NamedTuple):
    """The run that a post asks for."""

    request: RunRequest
    continues_message: bool
    """Whether the run adds to the transcript's last message, which is then the assistant's."""
    held: HeldPause | None = None


def chat_routes(host: Host) -> APIRouter:
    """The router."""
    router = APIRouter(prefix="/api/agents", tags=["agents"])

    @router.post(
        "/{agent_id}/chat",
        summary="Answer useChat, with the AI SDK's UI message stream",
        openapi_extra=openapi.streams("text/event-stream"),
    )
    async def chat(agent_id: str, body: ChatBody, request: Request) -> Response:
        agent = host.agent(agent_id)
        if agent.memory and not body.memory and resource_of(request, body.resource_id):
            body.thread_id = body.thread_id or body.id
        if body.tools:
            body.client_tools = {**body.tools, **(body.client_tools or {})}
        plan = await plan_run(host, agent, request, body)
        pauses = OwnPauses(agent, signed_in(request))
        post = _Post(body.messages, body.trigger, body.message_id, system_messages(host, body.system))
        run = await _chat_run(plan, post, pauses)
        vetted = await vet_run(host.permissions, run.request, await request.body())
        encoder = partial(UiStream, continues=run.continues_message, shows_steps=bool(body.keep_requests))
        job = StreamedRun(host.runner(agent), vetted, pauses, run.held, host.permissions, encoder)
        return JobResponse(job, host.limits)

    @router.get(
        "/{agent_id}/chat/{chat_id:path}/stream",
        status_code=204,
        summary="Tell useChat that there is no stream to reconnect to: a run ends with its connection",
    )
    async def reconnect(agent_id: str, chat_id: str) -> Response:
        host.agent(agent_id)
        return Response(status_code=204)

    return router


async def chat_response(
    agent: Agent[Any],
    messages: Sequence[Mapping[str, Any]],
    *,
    trigger: str | None = None,
    message_id: str | None = None,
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

    `messages` count as an end user's. The `allow_` keywords grant what they grant in `create_app`.
    """
    memory = options.get("memory")
    if isinstance(memory, Mapping) and memory.get("resource", "") is None:
        return explain(unauthorized()).as_response()
    runner = runner_of(agent)
    plan = runner.plan_call("chat_response", options)
    pauses = OwnPauses(agent, owner=None)
    permissions = Permissions.granted(
        by_default=False,
        instructions=allow_instructions,
        edited_arguments=allow_edited_arguments,
        history=allow_history,
        cloud_files=allow_cloud_files,
    )
    try:
        run = await _chat_run(plan, _Post(messages, trigger, message_id), pauses)
        vetted = await vet_run(permissions, run.request, dumps(jsonable(messages)).encode())
    except (LegatoError, HTTPException) as error:
        return explain(error).as_response()
    encoder = partial(UiStream, continues=run.continues_message, shows_steps=False)
    return JobResponse(StreamedRun(runner, vetted, pauses, run.held, permissions, encoder), Limits())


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


def _reply_before_last(transcript: Sequence[UiMessage]) -> list[Message]:
    """That reply may have the result of a client tool. Nothing else in it matters, so it may be unreadable."""
    try:
        return parse_transcript(transcript[-2:-1])
    except MessageError:
        return []


async def _chat_run(plan: Plan, post: _Post, pauses: OwnPauses) -> _ChatRun:
    last = parse_last_message(post.transcript)
    if last[0].role == "user":
        if plan.uses_thread:
            is_edit, regenerates = post.message_id == last[0].id, post.trigger == "regenerate-message"
            ending = [*_reply_before_last(post.transcript), *last]
            run = await last_message_run(plan, ending, is_edit=is_edit, regenerates=regenerates)
        else:
            run = NewRun(plan, parse_transcript(post.transcript))
        return _ChatRun(replace(run, messages=[*post.system, *run.messages]), continues_message=False)

    responses = approval_responses(post.transcript[-1])
    if not responses and not plan.uses_thread:  # The transcript has all that is needed, client tools' results too.
        return _ChatRun(NewRun(plan, [*post.system, *parse_transcript(post.transcript)]), continues_message=True)

    run_id = responses[0].run_id if responses else None
    paused = await pauses.find(replace(plan, run_id=run_id or plan.run_id), run_id)
    for response in responses:
        response.check_shown(paused.call(response.call_id))
    decisions = {response.call_id: paused.approval(response.call_id, response.approval) for response in responses}
    results = paused.awaited([result for message in last for result in message.tool_results])
    if not decisions and not results:
        raise MessageError("The last message is neither the user's, nor an answer to a call that is waiting.")
    return _ChatRun(paused.resume(decisions, results), continues_message=True, held=paused.held)
