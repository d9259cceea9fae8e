"""`MCPToolset`: a server's tools, for any event loop."""

from __future__ import annotations

import asyncio
import atexit
import concurrent.futures
import functools
import os
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Literal, TypeVar

import httpx2
import mcp
from mcp import types

from legato._checks import as_list, check_number, check_type, parse_choice
from legato._forks import at_fork, leave_to_parent
from legato._tasks import start_loop
from legato.errors import ConfigError, ToolError
from legato.tools.mcp.connection import Connection
from legato.tools.mcp.listing import Names, describe, is_for_model, parse_input_schema
from legato.tools.mcp.results import parse_result
from legato.tools.mcp.transports import CommandServer, HTTPServer
from legato.tools.tool import ApprovalRule, Tool

T = TypeVar("T")

_EXIT_GRACE_SECONDS = 10
_open_connections: set[Connection] = set()
_loop_lock = threading.Lock()


@functools.cache
def _start_mcp_loop() -> asyncio.AbstractEventLoop:
    return start_loop("legato-mcp")


def _mcp_loop() -> asyncio.AbstractEventLoop:
    """A connection belongs to one event loop, while an agent serves any loop. So connections have their own loop."""
    with _loop_lock:  # `functools.cache` alone lets threads that arrive together each start a loop
        return _start_mcp_loop()


def _start_anew_after_fork() -> None:
    """A forked child lacks the thread of its parent's loop, so the child makes its own loop and connections."""
    global _loop_lock
    _loop_lock = threading.Lock()
    _start_mcp_loop.cache_clear()
    leave_to_parent(*_open_connections)
    _open_connections.clear()


at_fork(after_in_child=_start_anew_after_fork)


async def _on_mcp_loop(work: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, _mcp_loop()))


class MCPToolset:
    """The tools of the server at an http(s) URL, or of the server that a command with `args` starts.

    Give the toolset as an agent's `tools`, or enter it with `async with` for a list of tools. It connects at first
    use, and again after the server has gone away. A call is never repeated.

    A command gets `env` and few other variables. A URL gets `headers` and `auth`, such as the SDK's OAuth provider.
    `transport` is `http` (Streamable HTTP), `sse`, or `auto`, which tries them in that order. `prefix` goes before each
    tool's name. `requires_approval` is true, or a function of a tool's name and arguments. With `instructions=True`,
    the server's instructions go into the system prompt.
    """

    def __init__(
        self,
        server: str,
        args: Sequence[str | os.PathLike[str]] = (),
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        auth: httpx2.Auth | None = None,
        transport: Literal["auto", "http", "sse"] = "auto",
        timeout: float = 120,
        prefix: str = "",
        requires_approval: bool | Callable[[str, dict[str, Any]], Any] = False,
        instructions: bool = False,
    ) -> None:
        check_type("An MCP server", server, str, "a URL or a command")
        check_type("auth", auth, (httpx2.Auth, type(None)), "an httpx2.Auth, such as the MCP SDK's OAuth provider")
        check_type("instructions", instructions, bool, "True or False")
        check_number("timeout", timeout, 0.001)
        transport_name = parse_choice("transport", transport, ("auto", "http", "sse"))
        server = server.strip()
        self._server: CommandServer | HTTPServer
        if server.lower().startswith(("http://", "https://")):
            self._server = HTTPServer(server, headers=dict(headers or {}), auth=auth, transport=transport_name)
        elif auth is not None or transport_name != "auto":
            raise ConfigError("auth= and transport= need a server at a URL. Give a command its secrets in env=.")
        else:
            parameters = mcp.StdioServerParameters(
                command=server,
                args=[os.fspath(argument) for argument in as_list(args)],
                env=dict(env or {}),
                cwd=os.fspath(cwd) if cwd else None,
            )
            self._server = CommandServer(parameters)
        self._timeout = timeout
        self._requires_approval = requires_approval
        self._sends_instructions = instructions
        self._names = Names(prefix)
        # These are used only on the connections' loop, so they need no lock.
        self._connection: Connection | None = None
        self._listed: list[types.Tool] = []
        self._tools: list[Tool] = []

    async def __call__(self, request_context: object = None) -> list[Tool]:
        """The server's tools as they are now. Raises `ToolError` if the server cannot be reached."""
        return list(await _on_mcp_loop(self._current_tools()))

    async def __aenter__(self) -> list[Tool]:
        return await self()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Disconnect, and stop a server that was started. A program exits cleanly without this."""
        await _on_mcp_loop(self._disconnect())

    def _connect(self) -> Connection:
        if self._connection is not None and (self._connection.has_ended or self._connection not in _open_connections):
            _open_connections.discard(self._connection)
            self._connection = None
        if self._connection is None:
            self._connection = Connection(self._server, self._timeout)
            _open_connections.add(self._connection)
        return self._connection

    async def _disconnect(self) -> None:
        connection = self._connection
        if connection is not None and connection in _open_connections:
            await connection.close()
            _open_connections.discard(connection)

    async def _current_tools(self) -> list[Tool]:
        previous = self._connection
        connection = self._connect()
        try:
            listed = await connection.list_tools()
        except ToolError:
            was_lost_while_idle = connection is previous and connection.was_lost
            if not was_lost_while_idle:
                raise
            connection = self._connect()
            listed = await connection.list_tools()
        if listed is not self._listed:
            instructions = await connection.instructions() if self._sends_instructions else None
            self._tools = [self._make_tool(tool, instructions) for tool in listed if is_for_model(tool)]
            self._listed = listed
        return self._tools

    def _make_tool(self, listed: types.Tool, instructions: str | None) -> Tool:
        async def execute(**arguments: Any) -> Any:
            return await _on_mcp_loop(self._call(listed.name, arguments))

        schema, warnings = parse_input_schema(listed)
        tool: Tool = Tool(
            name=self._names.name_for(listed.name),
            description=describe(listed),
            parameters=schema,
            execute=execute,
            requires_approval=self._approval_rule(listed.name),
        )
        tool.warnings = warnings
        tool.instructions = instructions
        return tool

    def _approval_rule(self, name: str) -> ApprovalRule:
        if callable(self._requires_approval):
            return functools.partial(self._requires_approval, name)
        return self._requires_approval

    async def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        return parse_result(await self._connect().call_tool(name, arguments))


@atexit.register
def _close_all() -> None:
    closing = [asyncio.run_coroutine_threadsafe(each.close(), _mcp_loop()) for each in _open_connections.copy()]
    concurrent.futures.wait(closing, _EXIT_GRACE_SECONDS)
