"""`ToolSearch`."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any

from legato._checks import check_number, check_type, needs_extra
from legato._tasks import log, maybe_await
from legato.errors import OptionError
from legato.loop.parts.agent import index_tools
from legato.tools import Tool, ToolsLike
from legato.tools.searchable import MAX_FOUND, SearchTool
from legato.tools.tool import parse_tools, split_tools

if TYPE_CHECKING:
    from legato.retrieval.catalog import ToolVectors

_KEPT_CATALOGS = 32


class _Catalog:
    """Some tools, with their index and the tool that searches them."""

    def __init__(self, tools: tuple[Tool, ...], *, vectors: ToolVectors, limit: int) -> None:
        from legato.retrieval.catalog import ToolIndex

        by_name = index_tools(tools)
        self.index = ToolIndex(by_name, vectors)
        self.tool = SearchTool(by_name, functools.partial(self.index.best, limit=limit))


_WHERE = "ToolSearch's tools"


class ToolSearch:
    """Tools that stay out of the prompt until the model finds them. Pass it as `Agent(tool_search=)`.

    `tools` is what `Agent(tools=)` takes, a function of the request context too. One search gives `limit` tools.
    `embedder` is as for `Memory`, and by default runs in the process. This needs the `recall` extra.
    """

    def __init__(
        self,
        tools: ToolsLike | Callable[[Any], ToolsLike | Awaitable[ToolsLike]],
        *,
        limit: int = 5,
        embedder: object = None,
    ) -> None:
        check_number("limit", limit, 1, MAX_FOUND, whole=True)
        with needs_extra("recall"):
            from legato.retrieval.catalog import ToolVectors
        from legato.models.embeddings import get_embedder

        self._limit = limit
        vectors = ToolVectors(get_embedder("local") if embedder is None else embedder)
        self._catalog_of = functools.lru_cache(maxsize=_KEPT_CATALOGS)(
            functools.partial(_Catalog, vectors=vectors, limit=limit)
        )
        known, self._functions = split_tools(_WHERE, tools)
        self._known = _searchable(known)
        self._fixed = None if self._functions else self._catalog_of(self._known)

    async def find(self, query: str, *, limit: int | None = None, request_context: Any = None) -> list[Tool]:
        """The tools that the model would find with this query, best first."""
        check_type("query", query, str, "a string")
        limit = self._limit if limit is None else limit
        check_number("limit", limit, 1, whole=True)
        catalog = await self._catalog_for(request_context)
        return await catalog.index.best(query, catalog.tool.catalog.keys(), log.warning, limit=limit)

    async def tools_for(self, request_context: Any) -> list[Tool]:
        """The tool `search_tools`, as a run with this request context gets it. An agent calls this by itself."""
        return [(await self._catalog_for(request_context)).tool]

    async def _catalog_for(self, request_context: Any) -> _Catalog:
        if self._fixed:
            return self._fixed
        tools = self._known
        for function in self._functions:
            tools += _searchable(parse_tools(_WHERE, await maybe_await(function(request_context)) or ()))
        return self._catalog_of(tools)


def _searchable(given: Iterable[object]) -> tuple[Tool, ...]:
    tools = []
    for tool in given:
        if not isinstance(tool, Tool):
            raise OptionError("A provider's own tool cannot be searched for. Give it to Agent(tools=).")
        tools.append(tool)
    return tuple(tools)
