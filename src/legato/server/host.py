"""The server's agents and limits, and from a request's body to options that are safe to run with."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.requests import Request

from legato._checks import camel_case, suggest
from legato._tasks import call_off_loop
from legato.agent import Agent, runner_of
from legato.context import RequestContext
from legato.errors import ConfigError
from legato.memory import Memory
from legato.memory.serving import ServedMemory
from legato.run.config.merge import merge
from legato.run.config.plan import Plan
from legato.server.bodies import RunOptions, Sampling
from legato.server.gate import RESOURCE

_AS_GIVEN = {"instructions", "context", "run_id", "tool_choice", "save_per_step"}
_FREE_FORM = ("instructions", "context", "tool_choice", "client_tools", "structured_output")
_TOOL_KEYS = ("description", "parameters", "inputSchema", "input_schema")


def resource_of(request: Request, named: str | None) -> str | None:
    """The resource that acts: the authenticated one, which a request can repeat but not replace, or else the named."""
    fixed: str | None = request.scope.get(RESOURCE)
    if fixed and named and named != fixed:
        raise HTTPException(403, "The request names another resource than the one that is signed in.")
    return fixed or named


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Whatever is refused inside is this field's fault."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from None


@dataclass
class Host:
    """One application's agents and limits."""

    agents: Mapping[str, Agent]
    request_context: Callable[[Request], Any] | None
    max_steps: int
    max_runs: int
    running: int = 0

    def agent(self, name: str) -> Agent:
        """The agent of this id."""
        if name not in self.agents:
            raise HTTPException(404, f"There is no agent {name!r}. {suggest(name, self.agents)}")
        return self.agents[name]

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Held for the length of a run."""
        if self.running >= self.max_runs:
            raise HTTPException(429, f"The server is at its limit of {self.max_runs} runs.", {"retry-after": "1"})
        self.running += 1
        try:
            yield
        finally:
            self.running -= 1

    async def plan(self, agent: Agent, request: Request, body: RunOptions) -> Plan:
        """The plan for a body."""
        options: dict[str, Any] = body.model_dump(include=_AS_GIVEN) | _sampling(body)
        warnings = []
        if body.max_steps:
            options["max_steps"] = min(body.max_steps, self.max_steps)
            if body.max_steps > self.max_steps:
                warnings.append(f"maxSteps was lowered to {self.max_steps}, the server's cap.")
        if body.client_tools:
            tools = body.client_tools.items()
            options["client_tools"] = {
                name: {key: tool[key] for key in _TOOL_KEYS if key in tool} for name, tool in tools
            }
        if body.provider_options:
            options["provider_options"] = {
                name: given.model_dump(exclude_none=True) for name, given in body.provider_options.items()
            }
        if body.structured_output:
            options["structured_output"] = body.structured_output.model_dump(exclude_none=True, by_alias=True)
        elif (schema := body.experimental_output if body.output is None else body.output) is not None:
            options["structured_output"] = {"schema": schema}
        for name in _FREE_FORM:
            if options.get(name) is not None:
                with naming(
                    "output" if name == "structured_output" and not body.structured_output else camel_case(name)
                ):
                    merge(Plan(), {name: options[name]})
        # A request shows what memory and processors put in the prompt, which is not for end users.
        options["keep_requests"] = bool(body.keep_requests) and not request.scope.get(RESOURCE)
        options["memory"] = _memory(agent, request, body)
        options["request_context"] = await self._context(agent, request, body.request_context or {})
        plan = runner_of(agent).plan_call("generate", options)
        return replace(plan, warnings=tuple(warnings), resource=resource_of(request, None))

    async def _context(self, agent: Agent, request: Request, given: Mapping[str, Any]) -> Any:
        """The server's own context lies over the client's, and replaces it if it is not a mapping."""
        own = await call_off_loop(self.request_context, request) if self.request_context else None
        layers = [layer for layer in (runner_of(agent).plan.request_context, own) if layer is not None]
        if layers and not isinstance(layers[-1], Mapping):
            return layers[-1]
        mappings = [given, *(layer for layer in layers if isinstance(layer, Mapping))]
        return RequestContext(pair for mapping in mappings for pair in mapping.items())


def _sampling(body: RunOptions) -> dict[str, Any]:
    settings = body.model_dump(include=set(Sampling.model_fields), exclude_none=True)
    settings |= body.model_settings.model_dump(exclude_none=True) if body.model_settings else {}
    if "max_tokens" in settings:
        settings.setdefault("max_output_tokens", settings.pop("max_tokens"))
    return {"max_retries": settings.pop("max_retries", None), "model_settings": settings}


def _memory(agent: Agent, request: Request, body: RunOptions) -> dict[str, Any] | None:
    memory: dict[str, Any] = body.memory.model_dump(exclude_none=True) if body.memory else {"thread": body.thread_id}
    if "working_memory" in (overrides := memory.get("options", {})):
        overrides["working_memory"] = False
    # `lastMessages` would undo it too
    if isinstance(agent.memory, Memory) and ServedMemory(agent.memory).settings().read_only:
        overrides["read_only"] = True
    named = resource_of(request, body.resource_id)
    resource = resource_of(request, memory.get("resource")) or named
    return memory | {"resource": resource} if memory["thread"] else None
