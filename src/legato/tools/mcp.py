"""An MCP server's tools, through the official SDK."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import functools
import os
import sys
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from legato._checks import as_list, check_number, check_type, needs_extra
from legato._tasks import log, start_loop
from legato.errors import ConfigError, ToolError
from legato.messages import File
from legato.tools.tool import Tool, changed

with needs_extra("mcp"):
    import httpx2
    import mcp
    from mcp import types
    from mcp.client.stdio import stdio_client
    from mcp.client.streamable_http import streamable_http_client

__all__ = ["MCPToolset"]

T = TypeVar("T")
_MAX_EVENT_BYTES = 64 * 1024 * 1024
_MAX_PAGES = 1000
_connected: set[MCPToolset] = set()


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """The SDK's client lives and dies in one task, while an agent serves any loop. So clients have a loop apart."""
    return start_loop("legato-mcp")


async def _apart(work: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, _loop()))


class MCPToolset:
    """The tools of the server at an http(s) URL, or of one that a command with `args` starts.

    Give it as an agent's `tools`, or enter it with `async with` for a list of tools. It connects at first use, and
    again after the server has gone away; a call is never repeated. A command gets `env` and few other variables.
    `prefix` goes before each name, and `requires_approval` is true or a function of a tool's name and arguments.
    """

    def __init__(
        self,
        server: str,
        args: Sequence[str | os.PathLike[str]] = (),
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 120,
        prefix: str = "",
        requires_approval: bool | Callable[[str, dict[str, Any]], Any] = False,
    ) -> None:
        check_type("An MCP server", server, str, "a URL or a command")
        check_number("timeout", timeout, 0.001)
        self._server, self._headers, self._timeout = server.strip(), dict(headers or {}), timeout
        self._command = None
        if not self._server.lower().startswith(("http://", "https://")):
            arguments, folder = [*map(os.fspath, as_list(args))], os.fspath(cwd) if cwd else None
            self._command = mcp.StdioServerParameters(
                command=self._server, args=arguments, env=dict(env or {}), cwd=folder
            )
        self._prefix, self._approval = prefix, requires_approval
        self._owner: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[tuple[mcp.Client, list[Tool]]] | None = None
        self._closing = asyncio.Event()

    async def __call__(self, request_context: object = None) -> list[Tool]:
        """The server's tools. Raises `ToolError` if it cannot be reached."""
        return list((await _apart(self._connection()))[1])

    async def __aenter__(self) -> list[Tool]:
        return await self()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Disconnect, and stop a server that was started. A program exits cleanly without this."""
        await _apart(self._disconnect())

    async def _disconnect(self) -> None:
        owner, ready, self._owner = self._owner, self._ready, None
        if owner and ready:
            self._closing.set() if ready.done() else owner.cancel()
            await asyncio.wait([owner])
        _connected.discard(self)

    async def _connection(self) -> tuple[mcp.Client, list[Tool]]:
        if not self._ready or not self._owner or self._owner.done():
            self._ready, self._closing = asyncio.get_running_loop().create_future(), asyncio.Event()
            self._owner = asyncio.create_task(self._own(self._ready, self._closing))
            _connected.add(self)
        return await asyncio.shield(self._ready)

    async def _own(self, ready: asyncio.Future[tuple[mcp.Client, list[Tool]]], closing: asyncio.Event) -> None:
        cause: BaseException = ConnectionAbortedError()
        try:
            async with contextlib.AsyncExitStack() as stack:
                client = await stack.enter_async_context(await self._client(stack))
                ready.set_result((client, await self._list(client)))
                await closing.wait()
        except Exception as error:
            cause = error
        finally:
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            if not ready.done():  # the address and the SDK's words stay out: either may hold a key
                ready.set_exception(ToolError(f"The MCP server cannot be reached ({type(cause).__name__})."))
                ready.exception()

    async def _client(self, stack: contextlib.AsyncExitStack) -> mcp.Client:
        if self._command:
            return mcp.Client(
                stdio_client(self._command, sys.__stderr__ or sys.stderr), read_timeout_seconds=self._timeout
            )
        http = httpx2.AsyncClient(headers=self._headers, timeout=httpx2.Timeout(30, read=None))
        await stack.enter_async_context(http)
        transport = streamable_http_client(
            self._server, http_client=http, max_sse_event_size=_MAX_EVENT_BYTES, keep_open_on_network_error=True
        )
        return mcp.Client(transport, read_timeout_seconds=self._timeout)

    async def _list(self, client: mcp.Client) -> list[Tool]:
        tools: dict[str, Tool] = {}
        cursor = None
        for _ in range(_MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            for listed in page.tools:
                try:
                    tool = self._tool(listed)
                    if tool.name in tools:  # `a.b` and `a_b` have to be told apart in the letters that models allow
                        tool = changed(tool, name=f"{tool.name[:58]}_{len(tools)}")
                    tools[tool.name] = tool
                except ConfigError as error:
                    log.warning("An MCP tool was left out: %s", error)
            if not (cursor := page.next_cursor):
                return [*tools.values()]
        raise OverflowError("the list of tools does not end")

    def _tool(self, listed: types.Tool) -> Tool:
        async def execute(**arguments: Any) -> Any:
            return _read_result(await _apart(self._call(listed.name, arguments)))

        asks = self._approval
        return Tool(
            name=self._prefix + listed.name,
            description=listed.description or listed.title or "",
            parameters=listed.input_schema,
            execute=execute,
            requires_approval=functools.partial(asks, listed.name) if callable(asks) else asks,
        )

    async def _call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        client, _ = await self._connection()
        owner = self._owner
        try:
            return await client.call_tool(name, arguments)
        except mcp.RequestTimeoutError:
            raise ToolError(f"The MCP server gave no answer in {self._timeout:g} s; the outcome is unknown.") from None
        except (mcp.ConnectionClosedError, mcp.SessionNotFoundError):
            if owner is self._owner:
                await self._disconnect()
            raise ToolError("The MCP server went away; the outcome of the call is unknown.") from None
        except mcp.MCPError as error:
            raise ToolError(f"The MCP server refused the call: {error}") from None


def _read_result(result: types.CallToolResult) -> Any:
    texts, files = [], []
    for block in result.content:
        content = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(content, types.TextContent | types.TextResourceContents):
            texts.append(content.text)
        elif isinstance(content, types.ResourceLink):
            texts.append(f"{content.name}: {content.uri}")
        else:
            data = content.blob if isinstance(content, types.BlobResourceContents) else content.data
            files.append(File(content.mime_type or "application/octet-stream", data))
    if result.is_error:
        raise ToolError("\n".join(texts) or "The tool failed.")
    said = "\n".join(texts) if texts else result.structured_content
    return [*filter(None, [said]), *files] if files else said


@atexit.register
def _disconnect_all() -> None:
    for toolset in list(_connected):
        with contextlib.suppress(Exception):
            asyncio.run_coroutine_threadsafe(toolset._disconnect(), _loop()).result(10)
