"""Reading the arguments of `Agent(...)`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from legato._checks import check_type, snake_case
from legato._tasks import in_thread, maybe_await
from legato.errors import ConfigError, OptionError
from legato.loop.config.merge import check_options
from legato.loop.config.plan import AnyTool, FromContext, Plan
from legato.loop.contracts.memory import ThreadMemory
from legato.tools import Tool
from legato.tools.tool import split_tools

if TYPE_CHECKING:
    from legato.runlog import RunLog


def parse_default_options(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """`default_options`, with snake_case keys."""
    check_type("default_options", given or {}, Mapping, "a dict of generate()'s options")
    options = {snake_case(name): value for name, value in (given or {}).items()}
    check_options("Agent(default_options=...) takes generate()'s options, and generate", options)
    return options


def check_memory(memory: ThreadMemory | None) -> ThreadMemory | None:
    """Refuse anything but a memory or None."""
    if memory is not None and not hasattr(memory, "open_turn"):
        raise OptionError("memory must be a Memory, such as Memory('sqlite:///chat.db'). A thread goes in the call.")
    return memory


def check_run_log(run_log: RunLog | None) -> RunLog | None:
    """Refuse anything but a run log or None. Only a program that has a log imports its package."""
    if run_log is None:
        return None
    from legato.observing.log.log import check_run_log

    return check_run_log(run_log)


def parse_own_tools(
    tools: object, agents: object, tools_of_agents: Callable[[object], list[Tool]]
) -> tuple[list[AnyTool], list[FromContext]]:
    """The tools that are known now, and the functions of the request context that give the others."""
    known, functions = split_tools("tools", () if tools is None else tools)
    if callable(agents):

        async def delegation_tools(request_context: Any) -> list[Tool]:
            return tools_of_agents(await maybe_await(agents(request_context)) or ())

        functions.append(delegation_tools)
    elif agents is not None:
        known += tools_of_agents(agents)
    return known, functions


def workspace_tools(workspace: Any) -> Sequence[Tool]:
    """The tools of a workspace."""
    if not hasattr(workspace, "tools"):
        raise OptionError("workspace must be a Workspace, such as legato.workspace.Workspace('project/').")
    return list(workspace.tools)


def skill_tools(folders: Any) -> Sequence[Tool]:
    """The tools for the skills in these folders."""
    from legato.workspace.skills import skill_tools

    return skill_tools(folders)


def tools_from_context(choose: Callable[[Any], Any], tools_of: Callable[[Any], Sequence[Tool]]) -> FromContext:
    """A function of the request context that gives the tools of the workspace, or the skills, that `choose` gives."""

    async def tools(request_context: Any) -> Sequence[Tool]:
        part = await maybe_await(choose(request_context))
        return [] if part is None else await in_thread(tools_of, part)  # Skills are read from the disk.

    return tools


def parse_handoffs(own_name: str, handoffs: object, plans_of: Callable[[object], list[Plan]]) -> FromContext | None:
    """A function of the request context that gives the plans of the agents to hand over to."""
    if handoffs is None:
        return None
    if not callable(handoffs) and not _check_names(own_name, plans_of(handoffs)):
        return None

    async def plans(request_context: Any) -> list[Plan]:
        agents = await maybe_await(handoffs(request_context)) if callable(handoffs) else handoffs
        return _check_names(own_name, plans_of(agents or ()))

    return plans


def _check_names(own_name: str, plans: list[Plan]) -> list[Plan]:
    """A thread remembers its agent by name, so the names in a team have to differ."""
    names = {own_name}
    for plan in plans:
        if plan.agent_name in names:
            raise ConfigError(f"Two agents of a team are named {plan.agent_name!r}. Give each agent its own name=.")
        names.add(plan.agent_name)
    return plans
