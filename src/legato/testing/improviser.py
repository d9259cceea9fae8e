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
_DEEPEST = 6


class Improviser:
    """Its arguments fit their schemas, but for patterns, and are otherwise nothing that a tool expects."""

    name = "improviser"

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng

    async def respond(self, request: ModelRequest) -> AsyncIterator[ModelEvent]:
        """Yield a whole reply."""
        rng, parts = self._rng, list[Part]()
        tools = [tool for tool in request.tools if request.required_tool in (None, tool.name)]
        eagerness = {"required": 1, "none": 0}.get(
            request.tool_choice, 0.3 if request.messages[-1].tool_results else 0.9
        )
        if tools and rng.random() < eagerness:
            chosen = rng.choices(tools, k=rng.randint(1, 2))
            parts += [ToolCall("", tool.name, self._value(tool.parameters, tool.parameters, 0)) for tool in chosen]
        elif request.output:
            parts.append(Text(dumps(self._value(request.output.rooted, request.output.rooted, 0))))
        else:
            parts.append(Text("This answer is made up for a test."))
        yield ModelResponse(tuple(parts), usage=Usage(10, 5))

    def _value(self, root: Json, schema: object, depth: int) -> Any:
        """Lists are as short as they may be, so a guard that asks for findings gets none."""
        node = self._rng.choice([*alternatives(root, schema)] or [{}])
        if "const" in node or node.get("enum"):
            return node["const"] if "const" in node else self._rng.choice(node["enum"])
        kinds = node.get("type", "string")
        match kinds if isinstance(kinds, str) else kinds[0]:
            case "object" if depth < _DEEPEST:
                fields = node.get("properties", {})
                return {name: self._value(root, fields.get(name), depth + 1) for name in node.get("required", ())}
            case "array" if depth < _DEEPEST:
                items = node.get("prefixItems") or [node.get("items")] * node.get("minItems", 0)
                return [self._value(root, item, depth + 1) for item in items]
            case "integer" | "number":
                low = node.get("minimum", node.get("exclusiveMinimum", -1) + 1)
                return min(
                    math.ceil(low) + self._rng.randrange(3),
                    node.get("maximum", node.get("exclusiveMaximum", math.inf) - 1),
                )
            case "boolean":
                return self._rng.random() < 0.5
            case "string":
                made_up = "example".ljust(node.get("minLength", 0), "x")[: node.get("maxLength")]
                return _FORMATS.get(node.get("format", ""), made_up)
        return None
