"""Legato's `search_tools` as the client-side `tool_search` of Responses."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from legato._json import loads
from legato.messages import Message
from legato.models.deferral import Deferral
from legato.models.wire import Json
from legato.tools import Tool
from legato.tools.searchable import SEARCH_TOOLS

SEARCH_ID = "search_id"
"""Where a call keeps the id of its `tool_search_call`. A `function_call` with such an id would be refused."""


def encode_tools(deferral: Deferral, encode: Callable[[Tool], Json]) -> list[Json]:
    """The search, the tools that are shown, and the deferred tools."""
    search = deferral.search
    described = {"description": search.description, "parameters": search.parameters}
    return [
        *(encode(tool) for tool in deferral.shown.values() if tool is not search),
        {"type": "tool_search", "execution": "client", **described},
        *(tool | {"defer_loading": True} for tool in deferral.deferred(encode)),
    ]


def search_ids(messages: Sequence[Message], provider: str) -> dict[str, str]:
    """The provider's id for each search that it made, by the id of the call."""
    calls = (call for message in messages for call in message.tool_calls if call.tool_name == SEARCH_TOOLS)
    return {call.tool_call_id: item_id for call in calls if (item_id := call.data_for(provider).get(SEARCH_ID))}


def with_searches(
    items: list[Json], deferral: Deferral, encode: Callable[[Tool], Json], item_ids: dict[str, str]
) -> list[Json]:
    """The input items, with each search and its result in the provider's own form."""
    catalog = deferral.search.encoded(encode)
    search_calls = set()
    loaded: set[str] = set()
    changed: list[Json] = []
    for item in items:
        kind, call_id = item["type"], item.get("call_id", "")
        common = {"call_id": call_id, "execution": "client", "status": "completed"}
        if kind == "function_call" and item["name"] == SEARCH_TOOLS:
            search_calls.add(call_id)
            item = {"type": "tool_search_call", "arguments": loads(item["arguments"]), **common}
            if call_id in item_ids and changed and "id" in changed[-1]:  # A reply goes back with all its ids, or none.
                item["id"] = item_ids[call_id]
        elif kind == "function_call_output" and call_id in search_calls:
            names = deferral.loads.get(call_id, ())
            loaded.update(names)
            item = {"type": "tool_search_output", "tools": [catalog[name] for name in names], **common}
        elif kind == "function_call" and item["name"] in loaded:  # A loaded function has a namespace of its own name.
            item = item | {"namespace": item["name"]}
        changed.append(item)
    return changed
