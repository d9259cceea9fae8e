"""Mastra's routes under `/api/agents`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from pydantic import AwareDatetime

from legato.agent import Agent, legacy
from legato.errors import ConfigError
from legato.loop.config.plan import Plan
from legato.loop.config.request import NewRun
from legato.loop.contracts.pause import check_pending_answers
from legato.memory.serving import WaitingRun, is_served
from legato.messages import parse_messages
from legato.server import openapi, reply_models
from legato.server.access.caller import resource_of
from legato.server.agents.pauses import Waiting, not_pending
from legato.server.agents.served import Asked, MakeView, ServedAgent
from legato.server.agents.views import EventStream, WholeResult
from legato.server.bodies import ApprovalBody, ResumeBody, RunBody, RunOptions
from legato.server.data import Data
from legato.server.host import Host
from legato.server.planning import plan_run, system_messages
from legato.server.protocols.data_stream import DataStream
from legato.server.protocols.mastra_agents import describe_agent
from legato.server.protocols.mastra_result import encode_legacy_result, encode_result, pending_data
from legato.server.protocols.mastra_stream import MastraStream
from legato.server.replies import Json, blaming


class _Format(NamedTuple):
    """One way to send a run, and what the OpenAPI document says of the reply."""

    make_view: MakeView
    documentation: dict[str, Any]
    is_streamed: bool
    is_legacy: bool = False


_GENERATE = _Format(partial(WholeResult, encode_result), {"response_model": reply_models.RunResult}, is_streamed=False)
_GENERATE_LEGACY = _Format(
    partial(WholeResult, encode_legacy_result),
    {"response_model": reply_models.LegacyRunResult},
    is_streamed=False,
    is_legacy=True,
)
_STREAM = _Format(
    partial(EventStream, MastraStream), {"openapi_extra": openapi.streams("text/event-stream")}, is_streamed=True
)
_STREAM_LEGACY = _Format(
    partial(EventStream, DataStream), {"openapi_extra": openapi.streams("text/plain")}, is_streamed=True, is_legacy=True
)


def agent_routes(host: Host) -> APIRouter:
    """The router."""
    router = APIRouter(prefix="/api/agents", tags=["agents"])

    @router.get("", summary="Describe every agent", response_model=dict[str, reply_models.AgentInfo])
    async def list_agents() -> Response:
        return Json({name: _describe(host, agent) for name, agent in host.agents.items()})

    @router.get("/{agent_id}", summary="Describe an agent", response_model=reply_models.AgentInfo)
    async def get_agent(agent_id: str) -> Response:
        return Json(_describe(host, host.agent(agent_id)))

    @router.get(
        "/{agent_id}/suspended-runs",
        summary="List the runs that wait in a resource's threads",
        response_model=reply_models.SuspendedRuns,
    )
    async def list_suspended_runs(
        agent_id: str,
        request: Request,
        named: Annotated[str | None, Query(alias="resourceId")] = None,
        thread_id: Annotated[str | None, Query(alias="threadId")] = None,
        since: Annotated[AwareDatetime | None, Query(alias="fromDate")] = None,
        until: Annotated[AwareDatetime | None, Query(alias="toDate")] = None,
        page: Annotated[int, Query(ge=0)] = 0,
        per_page: Annotated[int, Query(alias="perPage", ge=1)] = 100,
    ) -> Response:
        runs = await _waiting_runs(host.agent(agent_id), resource_of(request, named), thread_id)
        if since:
            runs = [run for run in runs if run.since >= since]
        if until:
            runs = [run for run in runs if run.since <= until]
        shown = runs[page * per_page : (page + 1) * per_page]
        return Json({"runs": [_waiting_run_data(run) for run in shown], "total": len(runs)})

    def add(path: str, summary: str, make_endpoint: Callable[[Host, _Format], Any], format: _Format) -> None:
        endpoint = make_endpoint(host, format)
        router.post(f"/{{agent_id}}/{path}", name=path, summary=summary, **format.documentation)(endpoint)

    approve = partial(_approval_endpoint, is_approved=True)
    decline = partial(_approval_endpoint, is_approved=False)
    add("generate", "Run, and give the result", _run_endpoint, _GENERATE)
    add("generate-legacy", "Run by the legacy policy, and give the result", _run_endpoint, _GENERATE_LEGACY)
    add("stream", "Run, as server-sent events", _run_endpoint, _STREAM)
    add("stream-legacy", "Run by the legacy policy, as AI SDK 4's data stream", _run_endpoint, _STREAM_LEGACY)
    add("approve-tool-call", "Approve a waiting call, and stream the rest", approve, _STREAM)
    add("approve-tool-call-generate", "Approve a waiting call, and give the result", approve, _GENERATE)
    add("decline-tool-call", "Decline a waiting call, and stream the rest", decline, _STREAM)
    add("decline-tool-call-generate", "Decline a waiting call, and give the result", decline, _GENERATE)
    add("resume-stream", "Answer a waiting call, and stream the rest", _resume_endpoint, _STREAM)
    add("resume-generate", "Answer a waiting call, and give the result", _resume_endpoint, _GENERATE)
    return router


def _describe(host: Host, agent: Agent[Any]) -> Data:
    """End users who may not replace the instructions learn nothing of how the agent is made."""
    plan = host.runner(agent).plan
    if host.has_end_users and not host.permissions.instructions:
        plan = Plan(agent_name=plan.agent_name, description=plan.description, memory=plan.memory)
    return describe_agent(plan)


async def _waiting_runs(agent: Agent[Any], resource: str | None, thread_id: str | None) -> list[WaitingRun]:
    if not is_served(agent.memory):
        return []
    runs = await agent.memory.served.waiting_runs(resource=resource, thread=thread_id)
    return [run for run in runs if run.agent in (None, agent.name)]


def _waiting_run_data(run: WaitingRun) -> Data:
    return {
        "runId": run.run_id,
        "status": "suspended",
        "threadId": run.address.thread,
        "resourceId": run.address.resource,
        "suspendedAt": run.since,
        "toolCalls": [pending_data(call) for call in run.pending],
    }


def _run_endpoint(host: Host, format: _Format) -> Callable[..., Any]:
    async def run(agent_id: str, body: RunBody, request: Request) -> Response:
        agent = host.served_agent(agent_id, request)
        asked = await _asked(host, agent, request, body, format)
        messages = [*system_messages(host, body.system), *parse_messages(body.messages)]
        return await agent.start(asked, NewRun(asked.plan, messages), format.make_view)

    return run


def _approval_endpoint(host: Host, format: _Format, *, is_approved: bool) -> Callable[..., Any]:
    async def decide(agent_id: str, body: ApprovalBody, request: Request) -> Response:
        agent = host.served_agent(agent_id, request)
        asked = await _asked(host, agent, request, body, format)
        waiting = await _find_waiting(agent, asked, body)
        approval = {"approved": is_approved, "reason": body.reason, "args": body.args}
        decisions = {body.tool_call_id: waiting.approval(body.tool_call_id, approval)}
        return await agent.answer(asked, waiting, decisions, (), format.make_view)

    return decide


def _resume_endpoint(host: Host, format: _Format) -> Callable[..., Any]:
    async def resume(agent_id: str, body: ResumeBody, request: Request) -> Response:
        agent = host.served_agent(agent_id, request)
        asked = await _asked(host, agent, request, body, format)
        waiting = await _find_waiting(agent, asked, body)
        call_id = body.tool_call_id or _only_waiting_call(waiting)
        with blaming("resumeData"):
            decisions = {call_id: waiting.answer(call_id, body.resume_data)}
            check_pending_answers(waiting.calls, decisions, ())
        return await agent.answer(asked, waiting, decisions, (), format.make_view)

    return resume


async def _asked(host: Host, agent: ServedAgent, request: Request, body: RunOptions, format: _Format) -> Asked:
    asked = await plan_run(host, agent, request, body)
    plan = legacy.with_legacy_policy(asked.plan) if format.is_legacy else asked.plan
    return Asked(plan, asked.options, asked.body, format.is_legacy, format.is_streamed)


async def _find_waiting(agent: ServedAgent, asked: Asked, body: ApprovalBody | ResumeBody) -> Waiting:
    if not asked.plan.uses_thread and not body.run_id:
        raise ConfigError("Field required, unless memory names the thread", field="runId")
    return await agent.pauses.find(asked.plan, body.run_id, body.tool_call_id)


def _only_waiting_call(waiting: Waiting) -> str:
    call_ids = [call.tool_call_id for call in waiting.calls if call.needs_approval]
    if len(call_ids) == 1:
        return call_ids[0]
    if not waiting.waits:
        raise not_pending()
    raise ConfigError("Field required, unless exactly one call waits", field="toolCallId")
