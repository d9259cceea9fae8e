"""A client tool's results are the client's to invent, so it must not pass for a tool of the server."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any

from legato._tasks import maybe_await
from legato.errors import ConfigError
from legato.loop.config.plan import AnyTool, Plan
from legato.tools.tool import Tool, parse_tools


async def check_client_tools(names: Iterable[str], plan: Plan, others: Iterable[Plan]) -> None:
    """Refuse a name that the agent, an agent that it can hand over to, or one of the `others` has for a tool."""
    taken = await _names_in_team(plan, plan.request_context)
    for other in others:  # They may read the same thread later.
        taken |= _fixed_names(other)
    for name in names:
        if _plain(name) in taken:
            raise ConfigError(f"A tool of the server has the name {name!r}. Choose another.", field="clientTools")


async def _names_in_team(first: Plan, request_context: Any) -> set[str]:
    names: set[str] = set()
    team = [first]
    for plan in team:  # The list grows as handoffs are found.
        names |= _fixed_names(plan)
        for function in plan.tool_functions:
            tools = parse_tools("tools", await maybe_await(function(request_context)) or ())
            names |= _names_of(tools)
        for target in await plan.handoffs(request_context) if plan.handoffs else ():
            names.add(_plain(f"transfer_to_{target.agent_name}"))
            if all(target.agent_name != member.agent_name for member in team):
                team.append(target)
    return names


def _fixed_names(plan: Plan) -> set[str]:
    return _names_of(chain(plan.tools, *plan.toolsets.values()))


def _names_of(tools: Iterable[AnyTool]) -> set[str]:
    return {_plain(tool.name) for tool in tools if isinstance(tool, Tool)}


def _plain(name: str) -> str:
    """To a model, `verifyIdentity` and `verify_identity` are the same tool."""
    return "".join(filter(str.isalnum, name)).casefold()
