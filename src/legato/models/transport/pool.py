"""One pool of HTTP connections for each event loop. The pool closes when its loop shuts down."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import socket
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from msgspec import Struct

from legato._forks import at_fork, leave_to_parent
from legato.models.transport.watchdog import Watchdog

if TYPE_CHECKING:
    import aiohttp

# A reply that is not streamed can be silent for minutes, and NAT gateways forget a connection that is silent so long.
_KEEPALIVE_SECONDS = 60


class Pool(Struct, frozen=True):
    """What the requests of one event loop share."""

    session: aiohttp.ClientSession
    watchdog: Watchdog
    closer: AsyncGenerator[None]


_pools: dict[asyncio.AbstractEventLoop, Pool] = {}


async def get_pool() -> Pool:
    """The running loop's pool."""
    loop = asyncio.get_running_loop()
    pool = _pools.get(loop)
    if pool is not None:
        return pool

    import aiohttp

    _release_pools_of_closed_loops()
    connector = aiohttp.TCPConnector(limit=0, socket_factory=_open_socket)
    session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
    pool = Pool(session, Watchdog(loop), closer=_close_at_shutdown(loop, session))
    _pools[loop] = pool
    await anext(pool.closer)
    return pool


def _open_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    family, kind, protocol, _, _ = address
    opened = socket.socket(family, kind, protocol)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # macOS calls the first option by the second name
        if hasattr(socket, name):
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE_SECONDS)
    return opened


async def _close_at_shutdown(loop: asyncio.AbstractEventLoop, session: aiohttp.ClientSession) -> AsyncGenerator[None]:
    """A loop closes its suspended async generators as it shuts down. No other hook works without a task."""
    try:
        yield
    finally:
        _pools.pop(loop, None)
        await session.close()


def _release_pools_of_closed_loops() -> None:
    """Close the sessions of loops that were closed without being shut down, so that aiohttp does not warn."""
    for loop in list(_pools):
        if not loop.is_closed():
            continue
        pool = _pools.pop(loop, None)  # another thread may have come first
        if pool is not None:
            # A session has nothing to wait for on a closed loop, so one step finishes the coroutine.
            with contextlib.suppress(StopIteration):
                pool.closer.aclose().send(None)


@atexit.register
def _close_abandoned_pools() -> None:
    _release_pools_of_closed_loops()
    for loop, pool in list(_pools.items()):
        # Running a loop that has tasks would also resume the program's abandoned work.
        if not loop.is_running() and not asyncio.all_tasks(loop):
            loop.run_until_complete(pool.closer.aclose())


def _leave_pools_to_parent() -> None:
    leave_to_parent(*_pools.values())
    _pools.clear()


at_fork(after_in_child=_leave_pools_to_parent)
