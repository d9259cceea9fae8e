"""A model that needs no script: it calls the tools that it is offered, and answers in the schema that it is given."""

from __future__ import annotations

import math
import random
from collections.abc import AsyncIterator
from typing import Any

from legato._json import dumps
from legato.messages import Part, Text, ToolCall
from legato.models import ModelEvent, ModelRequest, ModelResponse, Usage
from legato.schemas.walk import Json, alternatives

_FORMATS = {
    "date": "2026-01-02",
    "date-time": "2026-01-02T03:04:05Z",
    "time": "03:04:05",
    "duration": "PT1H",
    "email": "ada@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_MAX_DEPTH = 6


class Improviser:
    """Makes up replies. Their arguments fit the tools' schemas, apart from patterns, but mean nothing."""

    name = "improviser"

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng

    async def respond(self, request: ModelRequest) -> AsyncIterator[ModelEvent]:
        """Yield a whole reply."""
        tools = [tool for tool in request.tools if request.required_tool in (None, tool.name)]
        parts: list[Part] = []
        if tools and self._rng.random() < _chance_of_calls(request):
            for tool in self._rng.choices(tools, k=self._rng.randint(1, 2)):
                parts.append(ToolCall("", tool.name, self._value(tool.parameters, tool.parameters, depth=0)))
        elif request.output:
            schema = request.output.rooted
            parts.append(Text(dumps(self._value(schema, schema, depth=0))))
        else:
            parts.append(Text("This answer is made up for a test."))
        yield ModelResponse(tuple(parts), usage=Usage(10, 5))

    def _value(self, root: Json, schema: object, depth: int) -> Any:
        """A value that fits `schema`. Lists are as short as allowed, so a guard that asks for findings gets none."""
        node = self._rng.choice(list(alternatives(root, schema)) or [{}])
        if "const" in node:
            return node["const"]
        if node.get("enum"):
            return self._rng.choice(node["enum"])
        types = node.get("type", "string")
        match types if isinstance(types, str) else types[0]:
            case "object" if depth < _MAX_DEPTH:
                fields = node.get("properties", {})
                return {name: self._value(root, fields.get(name), depth + 1) for name in node.get("required", ())}
            case "array" if depth < _MAX_DEPTH:
                items = node.get("prefixItems") or [node.get("items")] * node.get("minItems", 0)
                return [self._value(root, item, depth + 1) for item in items]
            case "integer" | "number":
                return self._number(node)
            case "boolean":
                return self._rng.random() < 0.5
            case "string":
                return _string(node)
        return None

    def _number(self, node: Json) -> Any:
        lowest = node.get("minimum", node.get("exclusiveMinimum", -1) + 1)
        highest = node.get("maximum", node.get("exclusiveMaximum", math.inf) - 1)
        return min(math.ceil(lowest) + self._rng.randrange(3), highest)


def _chance_of_calls(request: ModelRequest) -> float:
    """After a tool has answered, the model is likelier to answer in words, so that most runs end."""
    if request.tool_choice == "required":
        return 1
    if request.tool_choice == "none":
        return 0
    return 0.3 if request.messages[-1].tool_results else 0.9


def _string(node: Json) -> str:
    if node.get("format") in _FORMATS:
        return _FORMATS[node["format"]]
    return "example".ljust(node.get("minLength", 0), "x")[: node.get("maxLength")]
