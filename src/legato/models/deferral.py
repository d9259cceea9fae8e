"""What a provider needs to keep searchable tools out of its prompt, so that finding one leaves its cache whole."""

from __future__ import annotations

from collections.abc import Callable

from legato.models.capabilities import Capabilities
from legato.models.contract import ModelRequest
from legato.models.fitting import CallIdRule
from legato.models.wire import Json
from legato.tools import Tool
from legato.tools.searchable import SearchTool, names_in, search_among


class Deferral:
    """How one request's tools are sent."""

    def __init__(self, search: SearchTool, shown: dict[str, Tool], loads: dict[str, list[str]]) -> None:
        self.search = search
        self.shown = shown
        """The tools that are sent as usual. A found tool is among them if its search has left the prompt."""
        self.loads = loads
        """By the id of each search's call, as the provider gets it: the tools that its result loads."""

    def deferred(self, encode: Callable[[Tool], Json]) -> list[Json]:
        """The other tools of the search, in the provider's form."""
        return [encoded for name, encoded in self.search.encoded(encode).items() if name not in self.shown]


def deferral_of(request: ModelRequest, capabilities: Capabilities, call_id: CallIdRule) -> Deferral | None:
    """None if the request has no search, or has to do without the provider's help."""
    search = search_among(request.tools) if capabilities.defers_tools else None
    if search is None or not search.catalog or request.required_tool:
        return None
    offered = {tool.name: tool for tool in request.tools}
    loads = {}
    for message in request.messages:
        for result in message.tool_results:
            if names := [name for name in names_in(result) if name in offered and name in search.catalog]:
                loads[call_id.fit(result.tool_call_id)] = names
    loaded = {name for names in loads.values() for name in names}
    return Deferral(search, {name: tool for name, tool in offered.items() if name not in loaded}, loads)
