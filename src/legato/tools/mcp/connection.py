"""One connection to an MCP server. Everything here runs on the event loop that all connections share."""

from __future__ import annotations

import asyncio
import contextlib
from typing import Any

import httpx2
import mcp
from mcp import types
from mcp.client import Transport
from mcp.client.subscriptions import ListenNotSupportedError

from legato._tasks import log
from legato.errors import ToolError
from legato.tools.mcp.listing import tolerate_faulty_schemas
from legato.tools.mcp.transports import CommandServer, HTTPServer, Refused

_MAX_PAGES = 1000
_GONE = (mcp.ConnectionClosedError, mcp.SessionNotFoundError)


class Connection:
    """A session with a server, and the server's list of tools. A connection that has ended is never opened again."""

    def __init__(self, server: CommandServer | HTTPServer, timeout: float) -> None:
        self.was_lost = False  # whether a request found that the server had gone away
        self._server = server
        self._timeout = timeout
        self._client: asyncio.Future[mcp.Client] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._tools: list[types.Tool] = []
        self._tools_are_stale = True
        self._misses_changes = False
        self._listing = asyncio.Lock()
        # The SDK's client has to be opened and closed by one task.
        self._owner = asyncio.create_task(self._hold_open())

    @property
    def has_ended(self) -> bool:
        """Whether the connection failed, was lost or was closed."""
        return self._closing.is_set() or self._owner.done()

    async def close(self) -> None:
        """Disconnect, and stop a server that was started."""
        self._closing.set()
        if not self._client.done():
            self._owner.cancel()
        await asyncio.wait([self._owner])
        self._fail_waiters(ConnectionAbortedError())  # in case the owner was cancelled before it began

    async def instructions(self) -> str | None:
        """What the server says about the use of its tools."""
        client = await asyncio.shield(self._client)
        return client.instructions

    async def list_tools(self) -> list[types.Tool]:
        """The server's tools. They are fetched again only if they may have changed."""
        client = await asyncio.shield(self._client)
        async with self._listing:
            if self._tools_are_stale or self._misses_changes:
                self._tools_are_stale = False  # before the request, so that a change during it is not missed
                try:
                    self._tools = await _fetch_tools(client)
                except asyncio.CancelledError:
                    self._tools_are_stale = True
                    raise
                except Exception as error:
                    self._tools_are_stale = True
                    if isinstance(error, _GONE):
                        self.was_lost = True
                        await self.close()
                    raise _unreachable(error) from None
            return self._tools

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Call a tool once. Raises `ToolError` if no result comes."""
        client = await asyncio.shield(self._client)
        try:
            return await client.call_tool(name, arguments)
        except mcp.RequestTimeoutError:
            message = f"The MCP server gave no answer in {self._timeout:g} s; the outcome is unknown."
            raise ToolError(message, outcome_unknown=True) from None
        except _GONE:
            self.was_lost = True
            await self.close()
            message = "The MCP server went away; the outcome of the call is unknown."
            raise ToolError(message, outcome_unknown=True) from None
        except mcp.MCPError as error:
            raise ToolError(f"The MCP server refused the call: {error}") from None
        except ValueError:
            message = "The MCP server ran the call, but its answer is not a valid MCP result."
            raise ToolError(message, outcome_unknown=True) from None

    async def _hold_open(self) -> None:
        try:
            async with contextlib.AsyncExitStack() as stack:
                client = await self._server.connect(stack, self._open_client)
                watcher = asyncio.create_task(self._watch_for_changes(client))
                stack.push_async_callback(_cancel, watcher)
                await self._closing.wait()
        except Exception as error:
            self._fail_waiters(error)
        finally:
            self._fail_waiters(ConnectionAbortedError())

    def _open_client(self, transport: Transport, mode: str) -> mcp.Client:
        return mcp.Client(
            transport,
            mode=mode,
            read_timeout_seconds=self._timeout,
            message_handler=self._on_message,
            middleware=[tolerate_faulty_schemas],
            cache=None,
            # A result that breaks the tool's own output schema is still the result of a call that ran.
            validate_tool_results=False,
        )

    def _fail_waiters(self, cause: BaseException) -> None:
        if not self._client.done():
            self._client.set_exception(_unreachable(cause))
            self._client.exception()  # marks it as seen, in case nobody waits

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_are_stale = True

    async def _watch_for_changes(self, client: mcp.Client) -> None:
        """Subscribe to changes of the tool list, and only then hand out the client, so that no change is missed."""
        capability = client.server_capabilities.tools
        try:
            if capability and capability.list_changed:
                async with client.listen(tools_list_changed=True) as changes:
                    self._client.set_result(client)
                    async for _ in changes:
                        self._tools_are_stale = True
                self._misses_changes = True
        except ListenNotSupportedError:
            pass  # before protocol version 2026-07-28, changes arrive without a subscription
        except Exception as error:
            log.debug("An MCP server's subscription ended with %s", type(error).__name__)
            self._misses_changes = True
        if not self._client.done():
            self._client.set_result(client)


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])


async def _fetch_tools(client: mcp.Client) -> list[types.Tool]:
    """All pages of the list. Only a missing cursor ends it, since an empty string is a cursor too."""
    tools: dict[str, types.Tool] = {}
    cursors: set[str | None] = {None}
    cursor = None
    for _ in range(_MAX_PAGES):
        try:
            page = await client.list_tools(cursor=cursor)
        except mcp.MCPError as error:
            if cursor == "" and not isinstance(error, (*_GONE, mcp.RequestTimeoutError)):
                return list(tools.values())  # this server did mean the empty cursor as the end
            raise
        for tool in page.tools:
            tools[tool.name] = tool
        cursor = page.next_cursor
        if cursor in cursors:  # the end, or a server that has started over
            return list(tools.values())
        cursors.add(cursor)
    raise ToolError(f"The MCP server's list of tools does not end after {_MAX_PAGES} pages.")


def _unreachable(cause: BaseException) -> ToolError:
    """The address and the SDK's own words stay out of the error, because either may hold a key."""
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]
    if isinstance(cause, ToolError):
        return cause
    if isinstance(cause, Refused):
        status = cause.status
    elif isinstance(cause, httpx2.HTTPStatusError):
        status = cause.response.status_code
    else:
        return ToolError(f"The MCP server cannot be reached ({type(cause).__name__}).")
    advice = " Check auth= or headers=." if status in (401, 403) else ""
    return ToolError(f"The MCP server cannot be reached (HTTP {status}).{advice}")
