"""A toolset's connections, one for each set of credentials, and the event loop that they live on."""

from __future__ import annotations

import asyncio
import atexit
import concurrent.futures
import functools
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import mcp

from legato._forks import at_fork, leave_to_parent
from legato._tasks import start_loop
from legato.tools.mcp.connection import Connection
from legato.tools.mcp.failures import failed_read, has_lost_session
from legato.tools.mcp.requests import Request
from legato.tools.mcp.transports import Server

T = TypeVar("T")

_MAX_CONNECTIONS = 100
_EXIT_GRACE_SECONDS = 10
_open_connections: set[Connection] = set()
_loop_lock = threading.Lock()


class Connections:
    """Is used only on the connections' loop, so it needs no lock."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._by_server: dict[Server, Connection] = {}  # The one that was used last comes last.
        self._open: set[Connection] = set()  # Also those that have ended, but still have requests under way.

    def get(self, server: Server) -> Connection:
        """The connection to `server`. Two servers that differ in any header never share a connection."""
        connection = self._by_server.pop(server, None)
        if connection is None or connection.has_ended or connection not in _open_connections:
            self._make_room()
            connection = Connection(server, self._timeout)
            self._keep_while_open(connection)
        self._by_server[server] = connection
        return connection

    async def read(self, server: Server, work: Callable[[Connection, mcp.Client], Awaitable[T]]) -> T:
        """Make a request that changes nothing. It is sent once more if the connection was lost while idle."""
        may_resend = True
        while True:
            connection, request = self.get(server), Request()
            try:
                return await connection.send(request, functools.partial(work, connection))
            except (mcp.MCPError, ValueError, RuntimeError) as error:
                was_lost = isinstance(error, mcp.ConnectionClosedError) or has_lost_session(request, error)
                if not (may_resend and was_lost):
                    raise failed_read(request, error) from None
                may_resend = False

    async def close(self) -> None:
        """Close every connection."""
        await asyncio.gather(*[connection.close() for connection in self._open & _open_connections])

    def _keep_while_open(self, connection: Connection) -> None:
        def drop(_: object) -> None:
            self._open.discard(connection)
            _open_connections.discard(connection)

        self._open.add(connection)
        _open_connections.add(connection)
        connection.owner.add_done_callback(drop)

    def _make_room(self) -> None:
        excess = len(self._by_server) + 1 - _MAX_CONNECTIONS
        idle = [server for server, connection in self._by_server.items() if connection.requests.is_idle]
        for server in idle[: max(excess, 0)]:
            connection = self._by_server.pop(server)
            if connection in _open_connections:
                connection.retire()


async def on_mcp_loop(work: Coroutine[Any, Any, T]) -> T:
    """A connection belongs to one event loop, while an agent serves any loop. So connections have their own loop."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, _mcp_loop()))


def _mcp_loop() -> asyncio.AbstractEventLoop:
    with _loop_lock:  # `functools.cache` alone lets threads that arrive together each start a loop.
        return _start_mcp_loop()


@functools.cache
def _start_mcp_loop() -> asyncio.AbstractEventLoop:
    return start_loop("legato-mcp")


def _start_anew_after_fork() -> None:
    """A forked child lacks the thread of its parent's loop, so the child makes its own loop and connections."""
    global _loop_lock
    _loop_lock = threading.Lock()
    _start_mcp_loop.cache_clear()
    leave_to_parent(*_open_connections)
    _open_connections.clear()


at_fork(after_in_child=_start_anew_after_fork)


@atexit.register
def _close_all() -> None:
    closing = [asyncio.run_coroutine_threadsafe(each.close(), _mcp_loop()) for each in _open_connections.copy()]
    concurrent.futures.wait(closing, _EXIT_GRACE_SECONDS)
