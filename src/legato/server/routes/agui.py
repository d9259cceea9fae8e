"""The route for AG-UI's clients, such as CopilotKit."""

from collections.abc import Sequence
from functools import partial

from fastapi import APIRouter, Request, Response
from msgspec.structs import replace

from legato.errors import MessageError
from legato.loop.config.plan import Plan
from legato.loop.config.request import NewRun, RunRequest
from legato.loop.contracts.pause import Decision, Deny
from legato.server import openapi
from legato.server.access.vetting import vet_run
from legato.server.agent_job import StreamedRun
from legato.server.bodies import RunOptions
from legato.server.host import Host, resource_of, signed_in
from legato.server.jobs import JobResponse
from legato.server.pauses import HeldPause, OwnPauses, PausedRun
from legato.server.planning import plan_run
from legato.server.protocols.agui_input import (
    AguiBody,
    AguiMessage,
    AguiProps,
    AguiResume,
    own_messages,
    parse_agui_messages,
)
from legato.server.protocols.agui_stream import AguiStream
from legato.server.turns import whole_transcript_run

_NO_PARAMETERS = {"type": "object", "properties": {}}
_STATE_WARNING = "AG-UI's shared state was ignored. Pass what the model should know as context."


def agui_routes(host: Host) -> APIRouter:
    """The router."""
    router = APIRouter(prefix="/api/agents", tags=["agents"])

    @router.post(
        "/{agent_id}/ag-ui",
        summary="Answer an AG-UI client, such as CopilotKit",
        openapi_extra=openapi.streams("text/event-stream"),
    )
    async def run_agui(agent_id: str, body: AguiBody, request: Request) -> Response:
        agent = host.agent(agent_id)
        options = _run_options(body, request, has_memory=agent.memory is not None)
        plan = await plan_run(host, agent, request, options, keeps_context=True)
        if body.state:
            plan = replace(plan, warnings=(*plan.warnings, _STATE_WARNING))
        pauses = OwnPauses(agent, signed_in(request))
        run, held = await _run_request(plan, own_messages(body.messages), body.resume or [], pauses)
        run = await vet_run(host.permissions, run, await request.body())
        encoder = partial(AguiStream, thread_id=body.thread_id)
        return JobResponse(StreamedRun(host.runner(agent), run, pauses, held, host.permissions, encoder), host.limits)

    return router


def _run_options(body: AguiBody, request: Request, *, has_memory: bool) -> RunOptions:
    props = body.forwarded_props or AguiProps.model_construct()
    uses_thread = has_memory and resource_of(request, props.resource_id) is not None
    tools = {}
    for tool in body.tools:
        tools[tool.name] = {"description": tool.description, "parameters": tool.parameters or _NO_PARAMETERS}
    # The page's context has the standing of the user's words, not of instructions.
    context = [f"{entry.description}:\n{entry.value}" for entry in body.context]
    return RunOptions.model_construct(
        run_id=body.run_id,
        thread_id=body.thread_id if uses_thread else None,
        resource_id=props.resource_id,
        request_context=props.request_context,
        client_tools=tools,
        context=context or None,
    )


async def _run_request(
    plan: Plan, messages: Sequence[AguiMessage], answers: Sequence[AguiResume], pauses: OwnPauses
) -> tuple[RunRequest, HeldPause | None]:
    is_new_question = bool(messages) and messages[-1].role == "user"
    if is_new_question and any(answer.status == "resolved" for answer in answers):
        raise MessageError("A new message denies the calls that wait. Send the answers to the interrupts first.")
    if not plan.uses_thread and (is_new_question or not answers):
        if not messages:
            raise MessageError("There is no message to answer.")
        return NewRun(plan, parse_agui_messages(messages)), None
    if is_new_question:
        transcript = parse_agui_messages(messages)
        system = [message for message in transcript if message.role == "system"]
        run = await whole_transcript_run(plan, [message for message in transcript if message.role != "system"])
        return replace(run, messages=[*system, *run.messages]), None

    paused = await pauses.find(plan, _run_id_in(answers[0].interrupt_id) if answers else None)
    decisions = dict(_decision(paused, answer) for answer in answers)
    tool_messages = parse_agui_messages([message for message in messages if message.role == "tool"])
    results = paused.awaited([result for message in tool_messages for result in message.tool_results])
    if not decisions and not results:
        raise MessageError("The last message is neither the user's, nor an answer to a call that is waiting.")
    return paused.resume(decisions, results), paused.held


def _run_id_in(interrupt_id: str) -> str:
    return interrupt_id.rpartition("::")[0]


def _decision(paused: PausedRun, answer: AguiResume) -> tuple[str, Decision]:
    call_id = answer.interrupt_id.rpartition("::")[2]
    return call_id, Deny() if answer.status == "cancelled" else paused.answer(call_id, answer.payload)
