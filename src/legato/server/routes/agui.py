"""The route for AG-UI's clients, such as CopilotKit."""

from collections.abc import Sequence
from functools import partial

from fastapi import APIRouter, Request, Response
from msgspec.structs import replace

from legato.errors import MessageError
from legato.loop.config.request import NewRun
from legato.loop.contracts.pause import Decision, Deny
from legato.memory.serving import is_served
from legato.messages.quoting import quoted
from legato.server import openapi
from legato.server.access.caller import resource_of
from legato.server.agents.pauses import Waiting
from legato.server.agents.served import Asked, MakeView, ServedAgent
from legato.server.agents.shared_state import AguiView
from legato.server.agents.turns import whole_transcript_run
from legato.server.bodies import RunOptions
from legato.server.host import Host
from legato.server.planning import plan_run
from legato.server.protocols.agui_input import (
    AguiBody,
    AguiMessage,
    AguiProps,
    AguiResume,
    own_messages,
    parse_agui_messages,
)

_NO_PARAMETERS = {"type": "object", "properties": {}}


def agui_routes(host: Host) -> APIRouter:
    """The router."""
    router = APIRouter(prefix="/api/agents", tags=["agents"])

    @router.post(
        "/{agent_id}/ag-ui",
        summary="Answer an AG-UI client, such as CopilotKit",
        openapi_extra=openapi.streams("text/event-stream"),
    )
    async def run_agui(agent_id: str, body: AguiBody, request: Request) -> Response:
        agent = host.served_agent(agent_id, request)
        options = _run_options(body, request, has_memory=agent.adapter.agent.memory is not None)
        if body.state and not _has_own_state(agent, options):
            options.context = [
                *(options.context or ()),
                f"The state that the page shares with you:\n{quoted(body.state)}",
            ]
        if options.run_id and await host.serving.service.find(options.run_id, kind="agent"):
            options.run_id = None  # To this client, the id is only a label, and the transcript says what is new.
        asked = await plan_run(host, agent, request, options, keeps_context=True)
        make_view = partial(AguiView, thread_id=body.thread_id, run_id=body.run_id, state=body.state)
        return await _respond(agent, asked, own_messages(body.messages), body.resume or [], make_view)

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


def _has_own_state(agent: ServedAgent, options: RunOptions) -> bool:
    """Working memory is in the prompt already, and the client's copy of it may be older."""
    memory = agent.adapter.agent.memory
    return bool(options.thread_id and is_served(memory) and memory.served.settings().working_memory)


async def _respond(
    agent: ServedAgent, asked: Asked, messages: Sequence[AguiMessage], answers: Sequence[AguiResume], view: MakeView
) -> Response:
    plan = asked.plan
    is_new_question = bool(messages) and messages[-1].role == "user"
    if is_new_question and any(answer.status == "resolved" for answer in answers):
        raise MessageError("A new message denies the calls that wait. Send the answers to the interrupts first.")
    if not plan.uses_thread and (is_new_question or not answers):
        if not messages:
            raise MessageError("There is no message to answer.")
        return await agent.start(asked, NewRun(plan, parse_agui_messages(messages)), view)
    if is_new_question:
        transcript = parse_agui_messages(messages)
        system = [message for message in transcript if message.role == "system"]
        run = await whole_transcript_run(plan, [message for message in transcript if message.role != "system"])
        return await agent.start(asked, replace(run, messages=[*system, *run.messages]), view)

    paused = await agent.pauses.find(plan, _run_id_in(answers[0].interrupt_id) if answers else None)
    decisions = dict(_decision(paused, answer) for answer in answers)
    tool_messages = parse_agui_messages([message for message in messages if message.role == "tool"])
    results = paused.awaited([result for message in tool_messages for result in message.tool_results])
    return await agent.answer(asked, paused, decisions, results, view)


def _run_id_in(interrupt_id: str) -> str:
    return interrupt_id.rpartition("::")[0]


def _decision(paused: Waiting, answer: AguiResume) -> tuple[str, Decision]:
    call_id = answer.interrupt_id.rpartition("::")[2]
    return call_id, Deny() if answer.status == "cancelled" else paused.answer(call_id, answer.payload)
