"""From the arguments that a model sent to those that a tool takes."""

from __future__ import annotations

from typing import Any

from legato.errors import ToolError
from legato.messages import ToolCall
from legato.tools.tool import Tool


def parse_arguments(tool: Tool, call: ToolCall) -> dict[str, Any]:
    """The keywords for the tool's function. Raises a `ToolError` that tells the model what to mend."""
    if call.invalid_args is not None:
        raise ToolError(f"The arguments for {tool.name!r} are not a valid JSON object. Call it again with valid JSON.")
    try:
        arguments = tool.schema.validate(call.args, convert=True)
    except ValueError as error:
        raise ToolError(f"The arguments for {tool.name!r} are invalid. {error}") from None
    if isinstance(arguments, dict):
        return arguments
    # `parameters=` was a pydantic model or a dataclass, whose fields are the keywords.
    names = getattr(type(arguments), "model_fields", None) or arguments.__dataclass_fields__
    return {name: getattr(arguments, name) for name in names}
