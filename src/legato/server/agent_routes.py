"""The routes under `/api/agents`."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from legato._json import dumps
from legato.agent import Agent, legacy, runner_of
from legato.messages import parse_messages
from legato.models.resolve import FromLegacy, name_of
from legato.run.config.merge import merge
from legato.run.config.request import NewRun, RunRequest, resumed_run
from legato.run.config.values import parse_instructions
from legato.run.contracts.pause import Approve, Deny
from legato.run.contracts.processor import id_of
from legato.server import approvals, mastra, openapi
from legato.server.blocks import EVENT_STREAM
from legato.server.bodies import ApprovalBody, ChatBody, RunBody
from legato.server.chat import answer_chat, rewind
from legato.server.host import Host, naming, resource_of
from legato.server.replies import Json, bad_request
from legato.server.running import RunResponse
from legato.tools import Tool

_RUNS: dict[str, tuple[str, dict[str, Any]]] = {
    "generate": ("Run, and give the result", {"whole": partial(mastra.whole, legacy=False)}),
    "generate-legacy": ("The same, by the legacy policy", {"whole": partial(mastra.whole, legacy=True)}),
    "stream": ("Run, as server-sent events", {"format": mastra.Chunks}),
    "stream-legacy": ("Run by the legacy policy, as AI SDK 4's data stream", {"format": mastra.DataStream}),
}


def agent_routes(host: Host) -> APIRouter:
    """The router."""
    router = APIRouter(prefix="/api/agents", tags=["agents"])

    @router.get("", summary="Describe every agent")
    async def list_agents() -> Response:
        return Json({name: _describe(agent) for name, agent in host.agents.items()})

    @router.get("/{agent_id}", summary="Describe an agent")
    async def describe_agent(agent_id: str) -> Response:
        return Json(_describe(host.agent(agent_id)))

    @router.post(
        "/{agent_id}/chat",
        summary="Answer useChat, with the AI SDK's UI message stream",
        openapi_extra=openapi.streams(EVENT_STREAM["content-type"]),
    )
    async def chat(agent_id: str, body: ChatBody, request: Request) -> Response:
        agent = host.agent(agent_id)
        if agent.memory and not body.memory and resource_of(request, body.resource_id):
            body.thread_id = body.thread_id or body.id
        plan = await rewind(await host.plan(agent, request, body), body.messages, body.trigger, body.message_id)
        owner = resource_of(request, None)
        return await answer_chat(agent, body.messages, plan, owner, host.slot, shows_steps=bool(body.keep_requests))

    for path in _RUNS:
        _add_run_route(router, host, path)
    for verb in ("approve", "decline"):
        _add_approval_route(router, host, verb, "stream")
        _add_approval_route(router, host, verb, "generate")
    return router


def _documented(path: str) -> dict[str, Any] | None:
    format = _RUNS[path][1].get("format")
    return openapi.streams(format.HEADERS["content-type"]) if format else None


def _add_run_route(router: APIRouter, host: Host, path: str) -> None:
    summary, spelling = _RUNS[path]

    @router.post(f"/{{agent_id}}/{path}", summary=summary, name=path, openapi_extra=_documented(path))
    async def run(agent_id: str, body: RunBody, request: Request) -> Response:
        agent = host.agent(agent_id)
        plan = await host.plan(agent, request, body)
        if path.endswith("legacy"):
            plan = legacy.with_legacy_policy(plan)
        with naming("system"):
            system = [*parse_instructions(body.system)]
        start = partial(NewRun, plan, system + parse_messages(body.messages))
        return RunResponse(agent, start, slot=host.slot, owner=resource_of(request, None), **spelling)


def _add_approval_route(router: APIRouter, host: Host, verb: str, like: str) -> None:
    path = f"{verb}-tool-call{'-generate' * (like == 'generate')}"

    @router.post(
        f"/{{agent_id}}/{path}",
        summary=f"{verb.title()} a waiting call, and go on as {like} does",
        name=path,
        openapi_extra=_documented(like),
    )
    async def answer(agent_id: str, body: ApprovalBody, request: Request) -> Response:
        agent, owner = host.agent(agent_id), resource_of(request, None)
        plan = await host.plan(agent, request, body)
        decisions: dict[str, Approve | Deny] = {
            body.tool_call_id: Approve() if verb == "approve" else Deny(body.reason)
        }
        run_id = body.run_id or ""
        if not plan.uses_thread:
            if not run_id:
                return bad_request({"runId": "Field required, unless memory names the thread"})
            plan = merge(plan, {"memory": await approvals.find_thread(agent, owner, run_id, body.tool_call_id)})

        def start() -> RunRequest:
            if plan.uses_thread:
                return resumed_run(plan, decisions, None)
            return approvals.resume_held(agent, owner, run_id, decisions, [], plan)

        return RunResponse(agent, start, slot=host.slot, owner=owner, **_RUNS[like][1])


def _describe(agent: Agent) -> dict[str, Any]:
    """What depends on the request context is left empty."""
    plan = runner_of(agent).plan
    model = () if callable(plan.model) else plan.model
    instructions = () if callable(plan.instructions) else plan.instructions
    tools = plan.tools
    provider, _, model_id = name_of(model[0]).partition("/") if model else ("", "", "")
    return {
        "id": agent.name,
        "name": agent.name,
        "description": "",
        "instructions": "\n\n".join(message.text for message in instructions),
        "tools": {
            tool.name: {
                "id": tool.name,
                "description": tool.description,
                "inputSchema": dumps({"json": tool.parameters}),
            }
            for tool in tools
            if isinstance(tool, Tool)
        },
        "provider": provider,
        "modelId": model_id or provider,
        "modelVersion": "v1" if model and isinstance(model[0], FromLegacy) else "v2",
        "supportsMemory": agent.memory is not None,
        **{
            f"{kind}Processors": [
                {"id": id_of(p), "name": type(p).__name__} for p in getattr(plan, f"{kind}_processors")
            ]
            for kind in ("input", "output")
        },
        **{name: {} for name in ("agents", "workflows", "defaultOptions", "defaultGenerateOptionsLegacy")},
    }
