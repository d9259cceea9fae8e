"""One connection to an MCP server. Everything here runs on the event loop that all connections share."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import mcp
from mcp import types
from mcp.client import MCPMessage, SendNext, Transport
from mcp.client.subscriptions import ListenNotSupportedError

from legato._tasks import log
from legato.tools.mcp.failures import has_lost_session, unreachable, was_never_sent
from legato.tools.mcp.listing import fetch_pages, tolerate_faulty_schemas
from legato.tools.mcp.requests import Request, Requests, current_request
from legato.tools.mcp.transports import Server

T = TypeVar("T")


class InputRequired(Exception):
    """From protocol version 2026-07-28: the server ended a call with questions, and wants it again with the answers."""

    def __init__(self, result: types.InputRequiredResult) -> None:
        self.result = result


class Connection:
    """A session with a server, and the server's list of tools. A connection that has ended is never opened again."""

    def __init__(self, server: Server, timeout: float) -> None:
        self.requests = Requests(timeout)
        self._server = server
        self._timeout = timeout
        self._client: asyncio.Future[mcp.Client] = asyncio.get_running_loop().create_future()
        self._is_streamable = False
        self._closing = asyncio.Event()
        self._retiring: asyncio.Task[None] | None = None
        self._tools: list[types.Tool] = []
        self._tools_expire_at = -math.inf
        self._misses_changes = False
        self._changes = 0
        self._listing = asyncio.Lock()
        # The SDK's client has to be opened and closed by one task, which belongs to no request and no run.
        self.owner = asyncio.create_task(self._hold_open(), context=contextvars.Context())

    @property
    def has_ended(self) -> bool:
        """Whether the connection takes no more requests."""
        return self._closing.is_set() or self.owner.done() or self._retiring is not None

    async def close(self) -> None:
        """Disconnect, and stop a server that was started."""
        self._closing.set()
        if not self._client.done():
            self.owner.cancel()
        await asyncio.wait([self.owner])
        self._fail_waiters(ConnectionAbortedError())  # In case the owner was cancelled before it began.

    def retire(self) -> None:
        """Take no more requests, and close once those that are under way have ended."""

        async def close_when_idle() -> None:
            await self.requests.wait_until_idle()
            await self.close()

        self._retiring = self._retiring or asyncio.create_task(close_when_idle())

    async def send(self, request: Request, work: Callable[[mcp.Client], Awaitable[T]]) -> T:
        """Do `work` with the SDK's client. Raises `ToolError` if there is no connection, and else the SDK's errors."""
        if self._client.done() and not self._client.exception() and self._has_unnamed_questions():
            await self.requests.give_way(request)
        with self.requests.track(request):
            client = await asyncio.shield(self._client)
            try:
                return await work(client)
            except mcp.MCPError as error:
                # Over Streamable HTTP, each request has its own stream, which can break alone.
                is_broken = isinstance(error, mcp.ConnectionClosedError) and not self._is_streamable
                if is_broken or has_lost_session(request, error) or was_never_sent(request, error):
                    self.retire()
                raise

    async def list_tools(self, client: mcp.Client) -> list[types.Tool]:
        """The server's tools. They are fetched again only if they may have changed."""
        asked_at = time.monotonic()
        async with self._listing:
            if self._tools_expire_at > asked_at:
                return self._tools
            started_at, changes = time.monotonic(), self._changes
            pages = await fetch_pages(client.list_tools)
            self._tools = list({tool.name: tool for page in pages for tool in page.tools}.values())
            if changes == self._changes:
                self._tools_expire_at = started_at + self._lifetime(client, pages)
            return self._tools

    def _lifetime(self, client: mcp.Client, pages: list[types.ListToolsResult]) -> float:
        """The seconds for which a list of tools holds, unless the server announces a change."""
        if _is_modern(client):
            return 0 if self._misses_changes else min(page.ttl_ms for page in pages) / 1000
        capability = client.server_capabilities.tools
        return math.inf if capability and capability.list_changed else 0

    def _has_unnamed_questions(self) -> bool:
        return not self._is_streamable and not _is_modern(self._client.result())

    async def _hold_open(self) -> None:
        try:
            async with contextlib.AsyncExitStack() as stack:
                client, self._is_streamable = await self._server.connect(stack, self._open_client)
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
            elicitation_callback=self._on_question,
            middleware=[tolerate_faulty_schemas, _raise_questions],
            cache=None,
            # A result that breaks the tool's own output schema is still the result of a call that ran.
            validate_tool_results=False,
        )

    def _fail_waiters(self, cause: BaseException) -> None:
        if not self._client.done():
            self._client.set_exception(unreachable(cause))
            self._client.exception()  # Marks it as seen, in case nobody waits.

    async def _on_question(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        return await self.requests.route(params)

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._note_change()

    def _note_change(self) -> None:
        self._changes += 1
        self._tools_expire_at = -math.inf

    async def _watch_for_changes(self, client: mcp.Client) -> None:
        """Subscribe to changes of the tool list, and only then hand out the client, so that no change is missed."""
        capability = client.server_capabilities.tools
        try:
            if capability and capability.list_changed:
                async with client.listen(tools_list_changed=True) as changes:
                    self._client.set_result(client)
                    async for _ in changes:
                        self._note_change()
                self._misses_changes = True
        except ListenNotSupportedError:
            pass  # Before protocol version 2026-07-28, changes arrive without a subscription.
        except Exception as error:
            log.debug("An MCP server's subscription ended with %s", type(error).__name__)
            self._misses_changes = True
        self._note_change()
        if not self._client.done():
            self._client.set_result(client)


def _is_modern(client: mcp.Client) -> bool:
    return (client.protocol_version or "") >= "2026-07-28"


async def _raise_questions(message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
    """Middleware for the SDK, which would keep the call waiting here until its questions are answered."""
    result = await send(message)
    request = current_request.get()
    if message.method == "tools/call" and request and request.run_id and result.get("inputRequests"):
        raise InputRequired(types.InputRequiredResult.model_validate(result))
    return result


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
