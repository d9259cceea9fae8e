"""Tools as Converse's tool specifications."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from legato.models.wire import Json
from legato.schemas import Schema, dialects
from legato.schemas.walk import is_recursive, map_children, resolve

_MAX_INLINED_NODES = 5000  # definitions that use each other can grow exponentially when they are written out


class _TooLargeError(Exception):
    pass


def tool_spec(name: str, description: str, parameters: Json) -> Json:
    """One tool. Converse refuses an empty description."""
    spec: Json = {"name": name, "inputSchema": {"json": parameters}}
    if description.strip():
        spec["description"] = description
    return {"toolSpec": spec}


def specs_for_past_calls(turns: list[Json]) -> list[Json]:
    """A stand-in for each tool that the turns call. Converse refuses calls in a prompt that offers no tools."""
    names = [block["toolUse"]["name"] for turn in turns for block in turn["content"] if "toolUse" in block]
    description = "This tool is no longer available. Do not call it."
    return [tool_spec(name, description, {"type": "object", "properties": {}}) for name in dict.fromkeys(names)]


@functools.lru_cache(maxsize=2048)
def fit_parameters(schema: Schema, *, references: bool) -> tuple[Json, Mapping[str, str]]:
    """A tool's parameters as a plain object, and the wire name of each argument whose own name is refused."""
    parameters, renamed = dialects.anthropic_parameters(schema)
    parameters = {"properties": {}, **parameters, "type": "object"}
    parameters.pop("$schema", None)
    return (parameters if references else _inline_references(parameters)), renamed


def _inline_references(root: Json) -> Json:
    """The schema with each reference replaced by its target, if that is possible."""
    node_count = 0

    def inline(node: Json) -> Json:
        nonlocal node_count
        node_count += 1
        if node_count > _MAX_INLINED_NODES:
            raise _TooLargeError
        if "$ref" not in node:
            return map_children(node, inline)
        siblings = {key: value for key, value in node.items() if key != "$ref"}
        return inline(resolve(root, node["$ref"]) | siblings)

    if is_recursive(root):
        return root
    try:
        return inline({key: value for key, value in root.items() if key not in ("$defs", "definitions")})
    except _TooLargeError:
        return root
