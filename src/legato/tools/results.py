"""From what a tool returns to what the model reads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from legato._json import jsonable
from legato._tasks import maybe_await
from legato.messages import File, ToolCall, ToolResult


async def make_result(
    call: ToolCall, returned: Any, warn: Callable[[str], None], to_model_output: Callable[[Any], Any] | None = None
) -> ToolResult:
    """The result of `call`, whose tool returned `returned`. `warn` is told of whatever cannot be shown."""
    data = returned
    items = returned if isinstance(returned, list | tuple) else [returned]
    files = tuple(item for item in items if type(item) is File)
    if files:
        rest = [item for item in items if type(item) is not File]
        data = rest[0] if len(rest) == 1 else rest or "See the attached files."
    output = jsonable(data)
    model_output = jsonable(await maybe_await(to_model_output(returned))) if to_model_output else None
    return ToolResult(call.tool_call_id, call.tool_name, output, model_output=model_output, files=files)
