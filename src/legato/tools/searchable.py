"""Tools that a model has to find before it can call them. What it has found follows from the messages."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from legato.messages import Message, ToolResult
from legato.tools.context import ToolContext
from legato.tools.tool import Tool

SEARCH_TOOLS = "search_tools"
MAX_FOUND = 100
"""The most found tools that are offered at once. Those that were found first give way."""

Ranking = Callable[[str, Collection[str], Callable[[str], None]], Awaitable[Sequence[Tool]]]
"""Gives the best tools for a query, among those with these names. The last argument takes warnings."""

_DESCRIPTION = (
    "Find more tools. You have many that are not shown yet, so search before you say that you cannot do something. "
    "The tools that this finds can be called from your next reply on."
)
_PARAMETERS = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "What you want to do, in a few words."}},
    "required": ["query"],
    "additionalProperties": False,
}


class SearchTool(Tool):
    """The tool `search_tools`, with the tools that it can find."""

    def __init__(self, catalog: Mapping[str, Tool], rank: Ranking) -> None:
        async def search_tools(query: str, context: ToolContext[Any]) -> dict[str, list[str]]:
            return {"tools": [tool.name for tool in await rank(query, catalog.keys(), context.warn)]}

        super().__init__(execute=search_tools, parameters=_PARAMETERS, description=_DESCRIPTION, idempotent=True)
        self.catalog = catalog
        self.warnings = tuple(dict.fromkeys(warning for tool in catalog.values() for warning in tool.warnings))
        self._rank = rank
        self._encoded: dict[object, Any] = {}

    @functools.lru_cache(maxsize=64)  # noqa: B019 (making a tool is slow, and an agent lives as long as its program)
    def among(self, names: tuple[str, ...]) -> SearchTool:
        """This search, over only the tools that have these names."""
        return SearchTool({name: tool for name, tool in self.catalog.items() if name in names}, self._rank)

    def encoded(self, encode: Callable[[Tool], Any]) -> Mapping[str, Any]:
        """The catalog in a provider's form, by name. It is made once, and the caller must not change it."""
        if encode not in self._encoded:
            self._encoded[encode] = {name: encode(tool) for name, tool in self.catalog.items()}
        by_name: Mapping[str, Any] = self._encoded[encode]
        return by_name


def search_among(tools: Iterable[object]) -> SearchTool | None:
    """The search, if it is one of these tools."""
    return next((tool for tool in tools if isinstance(tool, SearchTool)), None)


def names_in(result: ToolResult) -> list[str]:
    """The tools that a call found, if it was a search."""
    is_search = result.tool_name == SEARCH_TOOLS and isinstance(result.output, dict)
    names = result.output.get("tools") if is_search else None
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def found_after(earlier: Sequence[str], messages: Iterable[Message]) -> list[str]:
    """The names that were found earlier, and then those that these messages add."""
    found = list(earlier)
    for message in messages:
        if message.role != "tool":
            continue
        if latest := dict.fromkeys(name for result in message.tool_results for name in names_in(result)):
            found += [name for name in latest if name not in found]
            surplus = [name for name in found if name not in latest][: max(len(found) - MAX_FOUND, 0)]
            found = [name for name in found if name not in surplus]
    return found
