"""Posting to one URL, within limits, and with errors that hold no secret."""

from __future__ import annotations

import contextlib
import io
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode, urlsplit

from legato.errors import ConfigError, ModelError
from legato.models.transport.failures import http_error, provider_error
from legato.models.transport.pool import get_pool
from legato.models.transport.watchdog import WaitLimit

if TYPE_CHECKING:
    import ssl

    import aiohttp
    from yarl import URL

_CONNECT_SECONDS = 30
_LARGE_BODY_BYTES = 1024 * 1024
_MAX_ERROR_BYTES = 256 * 1024


def check_base_url(base_url: str) -> None:
    """Refuse an address that is not plain HTTP or HTTPS. The address stays out of the error: it may hold a secret."""
    try:
        url = urlsplit(base_url)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ConfigError("base_url must be a URL that starts with http:// or https://.")
    if url.username or url.password:
        raise ConfigError("base_url holds a user name or password. Pass api_key= or headers= instead.")


def join_url(base_url: str, path: str) -> URL:
    """`path`, which is already escaped, under `base_url`. A base URL that ends with the path does not get it twice."""
    from yarl import URL

    base = URL(base_url)
    path, _, query = path.partition("?")
    prefix = base.raw_path.rstrip("/").removesuffix(path)
    # A space is written %20, because servers that check a signature disagree about what + means.
    query = urlencode(list(base.update_query(query).query.items()), quote_via=quote)
    return URL.build(
        scheme=base.scheme, authority=base.raw_authority, path=prefix + path, query_string=query, encoded=True
    )


class Endpoint:
    """One URL to post to."""

    def __init__(
        self, url: URL, *, proxy: URL | None, ssl_context: ssl.SSLContext | None, timeout: float, max_bytes: int
    ) -> None:
        import aiohttp

        self.url = url
        self._proxy = proxy
        self._ssl_context = ssl_context
        self._silence_seconds = timeout
        self._connect_timeout = aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS)
        self._connect_timeout_error = aiohttp.ServerTimeoutError
        # aiohttp raises RuntimeError for a read after it has hung up on a chunk that it could not parse.
        self._connection_errors = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, RuntimeError)
        self._max_bytes = max_bytes

    async def post(
        self, headers: Mapping[str, str], body: bytes, on_reply: Callable[[Mapping[str, str]], None]
    ) -> AsyncGenerator[bytes]:
        """Yield the body of a successful reply as it arrives. Closing the generator early closes the connection.

        `on_reply` is given the reply's headers, whatever the status.
        """
        pool = await get_pool()
        silence_limit = WaitLimit(pool.watchdog, self._silence_seconds)
        try:
            with silence_limit:
                response = await pool.session.post(
                    self.url,
                    data=body if len(body) < _LARGE_BODY_BYTES else io.BytesIO(body),  # aiohttp sends a file in pieces
                    headers=headers,
                    proxy=self._proxy,
                    ssl=self._ssl_context or True,
                    timeout=self._connect_timeout,
                    allow_redirects=False,
                )
            async with response:
                on_reply(response.headers)
                if response.status >= 300:
                    raise http_error(response.status, response.headers, await _read_error_body(response, silence_limit))
                if (response.content_length or 0) > self._max_bytes:
                    raise self._too_large()
                received = 0
                has_all_arrived = False
                while not has_all_arrived:
                    has_all_arrived = response.content.is_eof()
                    if has_all_arrived:
                        chunk = response.content.read_nowait()
                    else:
                        with silence_limit:
                            chunk = await response.content.readany()
                    received += len(chunk)
                    if received > self._max_bytes:
                        raise self._too_large()
                    if chunk:
                        yield chunk
        except TimeoutError as error:
            said = f"no data from {self.url.origin()} in time (see timeout=)."
            was_sent = not isinstance(error, self._connect_timeout_error)
            raise ModelError(said, retryable=True, timed_out=was_sent) from None
        except self._connection_errors as error:
            # Not chained: aiohttp's errors carry the request's headers and the proxy's password.
            raise self._connection_error(error) from None

    def _too_large(self) -> ModelError:
        return ModelError(f"the reply is over the limit of {self._max_bytes:,} bytes (see Limits).")

    def _connection_error(self, error: Exception) -> ModelError:
        import aiohttp

        origin = self.url.origin()
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return provider_error(f"the proxy refused to connect to {origin}.", error.status)
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return ModelError(
                f"the certificate of {origin} is not trusted ({error.certificate_error}). If your company has its own "
                "certificate authority, set SSL_CERT_FILE to that authority's file, or pass ssl_context=."
            )
        if isinstance(error, aiohttp.ClientConnectorError):
            cause = str(error)
        else:  # the text of other errors may quote the request
            cause = str(getattr(error, "message", None) or getattr(error, "strerror", None) or "")
        return ModelError(
            f"the connection to {origin} failed or was cut off ({type(error).__name__}: {cause}).",
            retryable=not isinstance(error, aiohttp.ClientSSLError | aiohttp.InvalidURL),
        )


async def _read_error_body(response: aiohttp.ClientResponse, limit: WaitLimit) -> bytes:
    import aiohttp

    body = b""
    with contextlib.suppress(aiohttp.ClientError, TimeoutError, RuntimeError), limit:  # the status says enough
        while len(body) < _MAX_ERROR_BYTES:
            chunk = await response.content.readany()
            if not chunk:
                break
            body += chunk
    return body
