"""An agent as Mastra's client describes one."""

from __future__ import annotations

from collections.abc import Iterable

from legato._json import dumps
from legato.loop.config.plan import Plan
from legato.loop.contracts.processor import id_of
from legato.models.contract import name_of
from legato.models.resolve import FromLegacy
from legato.server.data import Data
from legato.tools import Tool


def describe_agent(plan: Plan) -> Data:
    """What depends on the request context is left empty."""
    instructions = () if callable(plan.instructions) else plan.instructions
    return {
        "id": plan.agent_name,
        "name": plan.agent_name,
        "description": plan.description or "",
        "instructions": "\n\n".join(message.text for message in instructions),
        "tools": {tool.name: _describe_tool(tool) for tool in plan.tools if isinstance(tool, Tool)},
        **_describe_model(plan),
        "supportsMemory": plan.memory is not None,
        "inputProcessors": _describe_processors(plan.input_processors),
        "outputProcessors": _describe_processors(plan.output_processors),
        "agents": {},
        "workflows": {},
        "defaultOptions": {},
        "defaultGenerateOptionsLegacy": {},
    }


def _describe_model(plan: Plan) -> Data:
    if callable(plan.model) or not plan.model:
        return {"provider": "", "modelId": "", "modelVersion": "v2"}
    model = plan.model[0]
    provider, _, model_id = name_of(model).partition("/")
    version = "v1" if isinstance(model, FromLegacy) else "v2"
    return {"provider": provider, "modelId": model_id or provider, "modelVersion": version}


def _describe_tool(tool: Tool) -> Data:
    return {"id": tool.name, "description": tool.description, "inputSchema": dumps({"json": tool.parameters})}


def _describe_processors(processors: Iterable[object]) -> list[Data]:
    return [{"id": id_of(processor), "name": type(processor).__name__} for processor in processors]
