"""Making an agent the active one: at the start of a run, and at a handoff."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from legato._tasks import maybe_await
from legato.loop.config.merge import merge
from legato.loop.config.plan import AnyTool, Plan
from legato.loop.config.values import parse_instructions
from legato.loop.contracts.events import Handoff
from legato.loop.parts.agent import ActiveAgent, StepPlan, check_active_tools, findable_tools, select_tools
from legato.loop.state import Run
from legato.loop.steps.readmission import readmit
from legato.messages import ToolResult
from legato.models.resolve import parse_models
from legato.tools import Tool
from legato.tools.tool import name_for_delegate, parse_tools

_TOOLS_FUNCTION = "tools is a function of the request context (a single tool goes in a list), and its result"


async def resolve_path(run: Run, path: Sequence[str]) -> ActiveAgent:
    """The agent that these handoffs lead to. If one of them no longer exists, it is the agent that was called."""
    plan = run.plan
    for name in path:
        targets = {target.agent_name: target for target in await _handoff_targets(run, plan)}
        if name not in targets:
            first = run.plan.agent_name
            run.warn(f"The conversation was with the agent {name!r}, which no longer exists, so {first!r} answers.")
            return await _resolve(run, run.plan, ())
        plan = targets[name]
    if path and plan.output and not run.plan.output:
        run.warn(f"The schema of the agent {plan.agent_name!r} was ignored: after a handoff, only the call's applies.")
    if path:
        plan = merge(plan, run.plan.handoff_options)
    return await _resolve(run, plan, tuple(path))


async def _resolve(run: Run, plan: Plan, path: tuple[str, ...]) -> ActiveAgent:
    """Call the agent's functions of the request context."""
    context = run.request_context
    models = parse_models(await maybe_await(plan.model(context))) if callable(plan.model) else plan.model

    tools: list[AnyTool] = list(plan.tools)
    for function in plan.tool_functions:
        tools += parse_tools(_TOOLS_FUNCTION, await maybe_await(function(context)) or ())
    handoffs = {}
    for target in await _handoff_targets(run, plan):
        tool = _handoff_tool(target.agent_name, target.description)
        handoffs[tool.name] = target
        tools.append(tool)
    tools += _tools_of_the_call(run, plan)
    if not run.plan.handoffs:  # In a team, a name may be that of another agent's tool.
        check_active_tools(tools, plan.active_tools)
    offered, provider_tools = select_tools(tools, plan.active_tools)
    for tool in offered.values():
        for warning in tool.warnings:
            run.warn(warning, logged=False)

    instructions = plan.instructions
    if callable(instructions):
        instructions = parse_instructions(await maybe_await(instructions(context)))
    step = StepPlan(
        models=run.runtime.choose_models(models),
        instructions=instructions,
        tools=offered,
        provider_tools=provider_tools,
        settings=plan.settings,
        headers=plan.headers,
        provider_options=plan.provider_options,
        findable=findable_tools(tools, plan.active_tools),
    )
    return ActiveAgent(plan=plan, path=path, step=step, all_tools=tools, handoffs=handoffs)


def _tools_of_the_call(run: Run, plan: Plan) -> list[AnyTool]:
    """Memory's tools, and the toolsets and client tools. Those of the call stay through every handoff."""
    tools: list[AnyTool] = list(run.thread.turn.tools) if run.thread else []
    for toolset in {**plan.toolsets, **run.plan.toolsets}.values():
        tools += toolset
    tools += run.plan.client_tools or plan.client_tools
    return tools


async def _handoff_targets(run: Run, plan: Plan) -> Sequence[Plan]:
    if plan.handoffs is None:
        return ()
    targets: Sequence[Plan] = await plan.handoffs(run.request_context)
    return targets


@lru_cache(maxsize=1024)
def _handoff_tool(name: str, purpose: str | None) -> Tool:
    """Cached, because every run of a team needs these tools, and making a tool is slow."""

    async def transfer() -> str:
        return f"The conversation is now with the agent {name!r}, which answers from here on."

    description = f"Hand the conversation over to the agent {name!r}. {purpose or ''}".strip()
    tool_name = name_for_delegate("transfer_to_", name)
    return Tool(name=tool_name, description=description, execute=transfer, idempotent=True)


async def accept_handoff(run: Run, results: Sequence[ToolResult]) -> ActiveAgent | None:
    """The agent that takes over, if one of a step's calls was a handoff that succeeded.

    That agent's input guards check the run's input first. The thread's next save stores the change of agent.
    """
    current = run.agent
    accepted = [result for result in results if result.tool_name in current.handoffs and not result.is_error]
    if not accepted:
        return None
    name = current.handoffs[accepted[0].tool_name].agent_name
    agent = await resolve_path(run, _path_to(name, current.path, run.plan.agent_name))
    await readmit(run, agent)
    if run.thread:
        run.thread.turn.agent_path = agent.path
    return agent


def hand_over(run: Run, agent: ActiveAgent) -> None:
    """Let `agent` answer from the next step on."""
    run.exits.emit(Handoff(agent.plan.agent_name, previous_name=run.agent_name))
    run.activate(agent)


def _path_to(name: str, path: tuple[str, ...], first_name: str) -> tuple[str, ...]:
    """The path after a handoff to `name`. Handing back shortens the path, so that it cannot grow without end."""
    if name == first_name:
        return ()
    if name in path:
        return path[: path.index(name) + 1]
    return (*path, name)
