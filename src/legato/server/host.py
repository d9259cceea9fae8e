"""`Host`: what an application serves, and under which rules. Every router is made from one."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.requests import Request

from legato._checks import suggest
from legato._tasks import call_off_loop
from legato.agent import Agent, runner_of
from legato.agent.runner import Runner
from legato.context import RequestContext
from legato.runlog import RunLog
from legato.server.access.permissions import Permissions, refusal
from legato.server.gate import RESOURCE_KEY
from legato.server.limits import Limits

T = TypeVar("T")


def signed_in(request: Request) -> str | None:
    """The resource that `authenticate` gave. None means that the caller is trusted with every resource."""
    resource: str | None = request.scope.get(RESOURCE_KEY)
    return resource


def resource_of(request: Request, named: str | None) -> str | None:
    """The resource that is signed in, or else `named`. A request can repeat the first, but not replace it."""
    resource = signed_in(request)
    if resource and named and named != resource:
        raise HTTPException(403, "The request names another resource than the one that is signed in.")
    return resource or named


@dataclass(frozen=True)
class Host:
    """One application's agents, workflows and rules."""

    agents: Mapping[str, Agent[Any]]
    workflows: Mapping[str, Any]
    run_log: RunLog | None
    limits: Limits
    request_context: Callable[[Request], Any] | None
    max_steps: int
    has_end_users: bool
    """Whether callers are people whom `authenticate` tells apart. They must not see requests, or each other's runs."""
    permissions: Permissions
    on_grace: list[Callable[[], None]] = field(default_factory=list)
    """What routers want called when `legato serve` begins to wait for its requests, to end those that only watch."""
    on_shutdown: list[Callable[[], Awaitable[object]]] = field(default_factory=list)
    """What routers want awaited, in order, once no request is left."""

    def agent(self, agent_id: str) -> Agent[Any]:
        """The agent with this id. Raises a 404 if there is none."""
        return _find("agent", agent_id, self.agents)

    def workflow(self, workflow_id: str) -> Any:
        """The workflow with this id. Raises a 404 if there is none."""
        return _find("workflow", workflow_id, self.workflows)

    def runner(self, agent: Agent[Any]) -> Runner:
        """What starts the agent's runs on this server. It is looked up for each request, since an agent can change."""
        runner = runner_of(agent)
        return runner if self.run_log is None else replace(runner, server_log=self.run_log)

    async def context_for(self, request: Request, sent: Mapping[str, Any] | None, default: Any = None) -> Any:
        """A run's request context: what the client `sent`, under an agent's `default`, under the server's own.

        A context that is not a mapping replaces those under it.
        """
        if sent and not self.permissions.request_context:
            raise refusal("requestContext", "set it", "request_context")
        own = await call_off_loop(self.request_context, request) if self.request_context else None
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
