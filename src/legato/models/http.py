"""HTTP for the adapters: a connection pool for each event loop, proxies, limits, and errors without secrets."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import io
import re
from collections.abc import AsyncGenerator, Awaitable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from legato._checks import check_number, check_type
from legato._json import MAX_DEPTH
from legato.errors import ConfigError, ModelError
from legato.models.failures import http_error

if TYPE_CHECKING:
    import aiohttp

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_NOT_IN_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_CONNECT_SECONDS = 30
_LARGE_BODY = 1024 * 1024
_MAX_ERROR_BYTES = 256 * 1024
_pools: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[None]]] = {}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one reply may hold. Past any of these it is a `ModelError`."""

    response_bytes: int = 64 * 1024 * 1024
    json_depth: int = MAX_DEPTH
    tool_calls: int = 1000

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_number(name, value, 1, whole=True)


def parse_headers(given: Mapping[str, str | None]) -> dict[str, str]:
    """Headers with lower-case names and no None values. One that could smuggle in another is refused."""
    check_type("headers", given, Mapping, "a dict of strings")
    headers = {}
    for name, value in given.items():
        if not isinstance(name, str) or not _HEADER_NAME.fullmatch(name.strip(" ")):
            raise ConfigError(f"{name!r} is not a header name. Use letters, digits and hyphens, with no line break.")
        if value is not None:
            check_type(f"The header {name!r}", value, str, "a string")
            if _NOT_IN_HEADER.search(value):
                raise ConfigError(f"The header {name!r} holds a line break or a control character. Remove it.")
            headers[name.strip().lower()] = value.strip()
    return headers


def check_base_url(base_url: str) -> None:
    """Refuse an address that is not plain HTTP or HTTPS. It stays out of the error: it may hold a secret."""
    try:
        url = urlsplit(base_url)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ConfigError("base_url must be a URL that starts with http:// or https://.")
    if url.username or url.password:
        raise ConfigError("base_url holds a user name or password. Pass api_key= or headers= instead.")


class Endpoint:
    """One URL to post JSON to."""

    def __init__(self, base_url: str, path: str, timeout: float, max_bytes: int, *, direct: bool = False) -> None:
        from urllib.request import getproxies, proxy_bypass

        import aiohttp
        from yarl import URL

        base = URL(base_url)
        path, _, query = path.partition("?")
        self.url = base.with_path(base.raw_path.rstrip("/").removesuffix(path) + path, encoded=True)
        self.url = self.url.with_query(base.query).update_query(query)
        # Looked up once: aiohttp's own lookup costs a hop to a thread for every request.
        proxies = {} if direct else getproxies()
        proxy = proxies.get(base.scheme) or proxies.get("all")
        self._proxy = None
        if proxy and not proxy_bypass(f"{base.host}:{base.port}"):
            self._proxy = URL(proxy if "://" in proxy else f"http://{proxy}")
        self._timeout = aiohttp.ClientTimeout(None, sock_connect=min(timeout, _CONNECT_SECONDS), sock_read=timeout)
        self._max_bytes = max_bytes

    async def post(self, headers: Mapping[str, str], body: bytes) -> AsyncGenerator[bytes]:
        """Yield the body of a successful reply as it arrives. Closing this early closes the connection."""
        import aiohttp

        pool = _pools.get(asyncio.get_running_loop())
        session = pool[0] if pool else await _open_pool()
        try:
            small = len(body) < _LARGE_BODY
            sending = session.post(
                self.url,
                data=body if small else io.BytesIO(body),  # so that aiohttp sends it in pieces
                headers=headers,
                proxy=self._proxy,
                timeout=self._timeout,
                allow_redirects=False,
            )
            async with sending if small else await self._in_time(sending) as response:
                if response.status >= 300:
                    raise http_error(response.status, response.headers, await _error_body(response))
                received, content = 0, response.content
                while (response.content_length or received) <= self._max_bytes:
                    if not (chunk := await content.readany()):
                        return
                    if (received := received + len(chunk)) > self._max_bytes:
                        break
                    yield chunk
                raise ModelError(f"the reply is over the limit of {self._max_bytes:,} bytes (see Limits).")
        except TimeoutError:
            raise ModelError(f"no data from {self.url.origin()} in time (see timeout=).", retryable=True) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # Not chained, and not quoted whole: aiohttp's errors carry the request's headers and the proxy's password.
            cause = getattr(error, "message", None) or getattr(error, "strerror", None) or ""
            cause = error if isinstance(error, aiohttp.ClientConnectorError) else str(cause)[:200]
            raise ModelError(
                f"the connection to {self.url.origin()} failed or was cut off ({type(error).__name__}: {cause}).",
                retryable=not isinstance(error, aiohttp.ClientSSLError | aiohttp.InvalidURL),
            ) from None

    async def _in_time(self, sending: Awaitable[aiohttp.ClientResponse]) -> aiohttp.ClientResponse:
        """aiohttp's clock starts once the body is sent, which is never if the server stops reading a large one."""
        async with asyncio.timeout(self._timeout.sock_read):
            return await sending


async def _error_body(response: aiohttp.ClientResponse) -> bytes:
    import aiohttp

    body = b""
    with contextlib.suppress(aiohttp.ClientError):  # the status says enough
        while len(body) < _MAX_ERROR_BYTES and (chunk := await response.content.readany()):
            body += chunk
    return body


async def _open_pool() -> aiohttp.ClientSession:
    import aiohttp

    loop = asyncio.get_running_loop()
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar())

    async def close_with_the_loop() -> AsyncGenerator[None]:
        # A loop closes its suspended async generators as it shuts down: the one hook that needs no task.
        try:
            yield
        finally:
            _pools.pop(loop, None)
            await session.close()

    _drop_pools(only_closed=True)
    _pools[loop] = session, (closer := close_with_the_loop())
    await anext(closer)
    return session


@atexit.register
def _drop_pools(*, only_closed: bool = False) -> None:
    """Let go, without a warning, of pools whose loop was closed or left without being shut down."""
    for loop, (session, closer) in list(_pools.items()):
        if loop.is_closed() or not (only_closed or loop.is_running()):
            if session.connector:
                session.connector._close()
            session.detach()
            with contextlib.suppress(StopIteration):
                closer.aclose().send(None)
