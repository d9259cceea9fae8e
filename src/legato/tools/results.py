"""From what a tool returns to what the model reads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from legato._tasks import maybe_await
from legato.messages import ToolCall, ToolResult
from legato.tools.iterators import read_if_lazy


async def make_result(
    call: ToolCall, returned: Any, warn: Callable[[str], None], to_model_output: Callable[[Any], Any] | None = None
) -> ToolResult:
    """The result of `call`, whose tool returned `returned`. `warn` is told of whatever cannot be shown."""
    if to_model_output is None and type(returned) is str:
        return ToolResult(call.tool_call_id, call.tool_name, returned)

    from legato.tools.conversion import Converted, convert_output  # loaded with the first result that is not text

    returned = await read_if_lazy(returned)
    # With `to_model_output`, the model sees what that function returns, so nested files stay in the whole output.
    whole = await convert_output(returned, files=(), attach_nested_files=to_model_output is None)
    short = Converted(files=whole.files)
    if to_model_output is not None:
        shortened = await read_if_lazy(await maybe_await(to_model_output(returned)))
        short = await convert_output(shortened, files=whole.files, attach_nested_files=True)
    for problem in dict.fromkeys([*whole.problems, *short.problems]):
        warn(f"Part of the result of {call.tool_name!r} cannot be shown: {problem}.")
    new_sources = [source for source in short.sources if source not in whole.sources]
    return ToolResult(
        tool_call_id=call.tool_call_id,
        tool_name=call.tool_name,
        output=whole.data,
        model_output=short.data,
        files=tuple(short.files),
        sources=(*whole.sources, *new_sources),
    )
