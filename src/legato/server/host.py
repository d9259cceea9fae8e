"""`Host`: what an application serves, and under which rules. Every router is made from one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

from legato._checks import suggest
from legato._tasks import call_off_loop
from legato.agent import Agent
from legato.agent.runner import Runner
from legato.context import RequestContext
from legato.runlog import RunLog
from legato.runs.adapters.agents import AgentAdapter
from legato.runs.adapters.workflows import WorkflowAdapter
from legato.runs.info import RunInfo
from legato.runs.store.rows import RunRow
from legato.server.access.caller import caller_of
from legato.server.access.permissions import Permissions, refusal
from legato.server.agents.served import ServedAgent
from legato.server.serving import Serving
from legato.workflows import Workflow

T = TypeVar("T")


class HostedWorkflow(NamedTuple):
    """A workflow, and how `Runs` uses it."""

    flow: Workflow
    adapter: WorkflowAdapter


@dataclass(frozen=True)
class Host:
    """One application's agents, workflows and rules."""

    serving: Serving
    adapters: Mapping[str, AgentAdapter]
    workflows: Mapping[str, HostedWorkflow]
    run_log: RunLog | None
    request_context: Callable[[Request], Any] | None
    resume_context: Callable[[RunInfo], Any] | None
    max_steps: int
    has_end_users: bool
    """Whether callers are people whom `authenticate` tells apart. They must not see requests, or each other's runs."""
    permissions: Permissions

    @property
    def agents(self) -> dict[str, Agent[Any]]:
        """The agents by their ids."""
        return {name: adapter.agent for name, adapter in self.adapters.items()}

    def agent(self, agent_id: str) -> Agent[Any]:
        """The agent with this id. Raises a 404 if there is none."""
        return _find("agent", agent_id, self.adapters).agent

    def served_agent(self, agent_id: str, request: Request) -> ServedAgent:
        """The agent with this id, for the request's caller."""
        adapter = _find("agent", agent_id, self.adapters)
        return ServedAgent(self.serving, adapter, self.permissions, caller_of(request), self.context_without_caller)

    def workflow(self, workflow_id: str) -> HostedWorkflow:
        """The workflow with this id. Raises a 404 if there is none."""
        return _find("workflow", workflow_id, self.workflows)

    @property
    def logs(self) -> list[RunLog]:
        """The server's run log, and then those of its agents and workflows."""
        of_workflows = (log for hosted in self.workflows.values() for log in hosted.adapter.graph.run_logs)
        found = (self.run_log, *(agent.run_log for agent in self.agents.values()), *of_workflows)
        return list(dict.fromkeys(log for log in found if log is not None))

    def first_log(self) -> RunLog:
        """The first of `logs`. Raises a 404 if there is none."""
        if not self.logs:
            raise HTTPException(404, "This server has no run log. Use `legato dev`, or create_app(run_log=...).")
        return self.logs[0]

    async def flushed_log(self) -> RunLog:
        """`first_log`, once it has the runs that have just ended."""
        log = self.first_log()
        await log.flush(scores=False)
        return log

    def runner(self, agent: Agent[Any]) -> Runner:
        """What starts the agent's runs on this server."""
        return self.adapters[agent.name].runner

    async def context_for(self, request: Request, sent: Mapping[str, Any] | None, default: Any = None) -> Any:
        """A run's request context: what the client `sent`, under an agent's `default`, under the server's own."""
        if sent and not self.permissions.request_context:
            raise refusal("requestContext", "set it", "request_context")
        own = await call_off_loop(self.request_context, request) if self.request_context else None
        return _layered(sent, default, own)

    def default_context(self, run: RunRow) -> Any:
        """The request context that a run's agent has by itself."""
        return self.adapters[run.name].runner.plan.request_context if run.kind == "agent" else None

    async def context_without_caller(self, run: RunRow) -> Any:
        """The request context of a run that goes on without its own caller."""
        own = None
        if self.resume_context:
            [info] = await self.serving.service.describe([run])
            own = await call_off_loop(self.resume_context, info)
        return _layered(None, self.default_context(run), own)


def _layered(sent: Mapping[str, Any] | None, default: Any, own: Any) -> Any:
    """A context that is not a mapping replaces those under it."""
    uppermost = default if own is None else own
    if uppermost is not None and not isinstance(uppermost, Mapping):
        return uppermost
    context = RequestContext()
    for layer in (sent, default, own):
        if isinstance(layer, Mapping):
            context.update(layer)
    return context


def _find(kind: str, name: str, served: Mapping[str, T]) -> T:
    if name not in served:
        raise HTTPException(404, f"There is no {kind} {name!r}. {suggest(name, served)}".strip())
    return served[name]
