"""The ways to reach an MCP server: a command's standard streams, Streamable HTTP, and the older SSE transport."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import httpx2
import mcp
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from legato.errors import ConfigError, OptionError
from legato.tools.mcp.requests import current_request

_MAX_EVENT_BYTES = 64 * 1024 * 1024
_HTTP_TIMEOUT_SECONDS = 30
_SSE_IDLE_SECONDS = 365 * 24 * 3600  # the SDK's five minutes would end the session of an agent that is not in use
# By the specification, a server that has only the SSE transport answers a POST with one of these statuses.
_SSE_ONLY_STATUSES = (400, 404, 405)

# Opens a transport, runs the handshake, and gives the client.
OpenClient = Callable[[Transport, str], contextlib.AbstractAsyncContextManager[mcp.Client]]


class Connected(NamedTuple):
    """The SDK's client, and whether it speaks Streamable HTTP."""

    client: mcp.Client
    is_streamable: bool = False


class Refused(Exception):
    """An HTTP server answered with an error status."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status


@dataclass(frozen=True, eq=False)
class CommandServer:
    """A server that a command starts."""

    parameters: mcp.StdioServerParameters = field(repr=False)

    async def connect(self, stack: contextlib.AsyncExitStack, open_client: OpenClient) -> Connected:
        """Start the server. It is stopped when `stack` closes."""
        transport = stdio_client(self.parameters, sys.__stderr__ or sys.stderr)  # a notebook's stderr is no real file
        return Connected(await stack.enter_async_context(open_client(transport, "auto")))


@dataclass(frozen=True, repr=False)
class HTTPServer:
    """A server at a URL. `transport` is `http`, `sse` or `auto`."""

    url: str
    headers: tuple[tuple[str, str], ...]
    auth: httpx2.Auth | None = field(hash=False)
    transport: str

    async def connect(self, stack: contextlib.AsyncExitStack, open_client: OpenClient) -> Connected:
        """Connect to the server, until `stack` closes."""
        if self.transport != "sse":
            try:
                client = await stack.enter_async_context(self._over_streamable_http(open_client))
                return Connected(client, is_streamable=True)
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
        return Connected(await stack.enter_async_context(open_client(transport, "legacy")))

    @contextlib.asynccontextmanager
    async def _over_streamable_http(self, open_client: OpenClient) -> AsyncIterator[mcp.Client]:
        last_status = 0  # the SDK's errors do not carry the status

        async def note_status(response: httpx2.Response) -> None:
            nonlocal last_status
            last_status = response.status_code
            if (request := current_request.get()) and response.request.method == "POST":
                request.http_status = response.status_code
                request.has_session = "mcp-session-id" in response.request.headers

        http = httpx2.AsyncClient(
            headers=dict(self.headers),
            auth=self.auth,
            timeout=httpx2.Timeout(_HTTP_TIMEOUT_SECONDS, read=None),
            limits=httpx2.Limits(max_connections=None),  # A call that waits for a person keeps its connection.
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


Server = CommandServer | HTTPServer


def parse_headers(headers: object) -> tuple[tuple[str, str], ...]:
    """Headers in a form that can be compared. Their values stay out of the errors."""
    if not isinstance(headers, Mapping):
        raise OptionError(
            f"headers must be a dict of strings, or a function that gives one, not {type(headers).__name__}."
        )
    parsed = []
    for name, value in headers.items():
        if not isinstance(name, str) or not isinstance(value, str):
            raise OptionError(f"The header {name!r} must be a string, not {type(value).__name__}.")
        if not (value.isascii() and value.strip().isprintable()):
            raise ConfigError(f"The header {name!r} may hold only printable ASCII characters.")
        parsed.append((name.strip().lower(), value.strip()))
    return tuple(sorted(parsed))
