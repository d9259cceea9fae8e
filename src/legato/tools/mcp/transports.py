"""The ways to reach an MCP server: a command's standard streams, Streamable HTTP, and the older SSE transport."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field

import httpx2
import mcp
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

_MAX_EVENT_BYTES = 64 * 1024 * 1024
_HTTP_TIMEOUT_SECONDS = 30
_SSE_IDLE_SECONDS = 365 * 24 * 3600  # the SDK's five minutes would end the session of an agent that is not in use
# By the specification, a server that has only the SSE transport answers a POST with one of these statuses.
_SSE_ONLY_STATUSES = (400, 404, 405)

# Opens a transport, runs the handshake, and gives the client.
OpenClient = Callable[[Transport, str], contextlib.AbstractAsyncContextManager[mcp.Client]]


class Refused(Exception):
    """An HTTP server answered the handshake with an error status."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status


@dataclass(frozen=True)
class CommandServer:
    """A server that a command starts."""

    parameters: mcp.StdioServerParameters = field(repr=False)

    async def connect(self, stack: contextlib.AsyncExitStack, open_client: OpenClient) -> mcp.Client:
        """Start the server. It is stopped when `stack` closes."""
        transport = stdio_client(self.parameters, sys.__stderr__ or sys.stderr)  # a notebook's stderr is no real file
        return await stack.enter_async_context(open_client(transport, "auto"))


@dataclass(frozen=True, repr=False)
class HTTPServer:
    """A server at a URL. `transport` is `http`, `sse` or `auto`."""

    url: str
    headers: Mapping[str, str]
    auth: httpx2.Auth | None
    transport: str

    async def connect(self, stack: contextlib.AsyncExitStack, open_client: OpenClient) -> mcp.Client:
        """Connect to the server, until `stack` closes."""
        if self.transport != "sse":
            try:
                return await stack.enter_async_context(self._over_streamable_http(open_client))
            except Refused as refusal:
                if self.transport == "http" or refusal.status not in _SSE_ONLY_STATUSES:
                    raise
        transport = sse_client(
            self.url,
            headers=dict(self.headers),
            timeout=_HTTP_TIMEOUT_SECONDS,
            sse_read_timeout=_SSE_IDLE_SECONDS,
            auth=self.auth,
            max_sse_event_size=_MAX_EVENT_BYTES,
        )
        return await stack.enter_async_context(open_client(transport, "legacy"))

    @contextlib.asynccontextmanager
    async def _over_streamable_http(self, open_client: OpenClient) -> AsyncIterator[mcp.Client]:
        last_status = 0  # the SDK's errors do not carry the status

        async def note_status(response: httpx2.Response) -> None:
            nonlocal last_status
            last_status = response.status_code

        http = httpx2.AsyncClient(
            headers=dict(self.headers),
            auth=self.auth,
            timeout=httpx2.Timeout(_HTTP_TIMEOUT_SECONDS, read=None),
            event_hooks={"response": [note_status]},
        )
        transport = streamable_http_client(
            self.url, http_client=http, max_sse_event_size=_MAX_EVENT_BYTES, keep_open_on_network_error=True
        )
        async with http, contextlib.AsyncExitStack() as stack:
            try:
                client = await stack.enter_async_context(open_client(transport, "auto"))
            except Exception as error:
                if last_status >= 400:
                    raise Refused(last_status) from error
                raise
            yield client
