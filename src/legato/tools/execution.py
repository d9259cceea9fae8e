"""Running a tool's function."""

from __future__ import annotations

import asyncio
import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from legato._tasks import is_async, maybe_await
from legato.errors import ToolError
from legato.tools.iterators import read_if_lazy, read_iterable
from legato.tools.threads import run_sync_call
from legato.tools.tool import Tool


async def execute_tool(tool: Tool, arguments: Mapping[str, Any]) -> Any:
    """What the tool's function returns, within the tool's time limit."""
    if tool.timeout is None:
        return await _call(tool, arguments)
    limit = asyncio.timeout(tool.timeout)
    try:
        async with limit:
            return await _call(tool, arguments)
    except TimeoutError:
        if not limit.expired():
            raise
    message = f"The tool {tool.name!r} timed out after {tool.timeout:g} s; its outcome is unknown."
    raise ToolError(message, outcome_unknown=True)


async def _call(tool: Tool, arguments: Mapping[str, Any]) -> Any:
    """A sync function runs in a thread.

    An iterator is read to its end here, since that is the tool's own work: its errors are the tool's errors, and
    the tool's timeout covers it.
    """
    function = tool.execute or tool  # calling a client tool raises the error that explains it
    if is_async(function):
        return await read_if_lazy(await function(**arguments))
    stop = threading.Event()
    work = functools.partial(_call_and_read, function, arguments, stop)
    try:
        returned = await run_sync_call(tool.name, getattr(function, "__qualname__", ""), work)
    finally:
        stop.set()
    return await read_if_lazy(await maybe_await(returned))


def _call_and_read(function: Callable[..., Any], arguments: Mapping[str, Any], stop: threading.Event) -> Any:
    """Both happen in one thread, because a database cursor may belong to the thread that opened it."""
    returned = function(**arguments)
    if isinstance(returned, Iterator):
        return read_iterable(returned, stop)
    return returned
