"""A provider's address and credentials, and the requests that are sent with them."""

from __future__ import annotations

import os
import re
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import TYPE_CHECKING

from legato._checks import check_type
from legato.errors import CredentialsError, ModelError
from legato.models.providers import Provider
from legato.models.transport.credentials import ApiKeyOption, Authorization, Cloud, Credentials, HeadersOption
from legato.models.transport.failures import find_request_id, text_to_show
from legato.models.transport.http import Endpoint, check_base_url, join_url
from legato.models.transport.limits import Limits
from legato.models.transport.network import default_ssl_context, find_proxy
from legato.models.transport.redaction import secrets_in

if TYPE_CHECKING:
    import ssl

_EXPIRED_TOKEN = r"ExpiredToken|token included in the request is expired"  # AWS says so with a 403


class Connection:
    """Where and as whom to connect. Nothing is looked up before the first request.

    `direct` ignores any proxy, for a server in this process.
    """

    def __init__(
        self,
        provider: Provider,
        *,
        timeout: float,
        limits: Limits,
        base_url: str | None = None,
        api_key: ApiKeyOption | None = None,
        headers: HeadersOption | None = None,
        cloud: Cloud | None = None,
        ssl_context: ssl.SSLContext | None = None,
        direct: bool = False,
    ) -> None:
        check_type("base_url", base_url or "", str, "a string")
        self.provider = provider
        self.limits = limits
        self._given_base_url = (base_url or "").strip()
        if self._given_base_url:
            check_base_url(self._given_base_url)
        self._credentials = Credentials(provider, api_key=api_key, headers=headers)
        self._cloud = cloud
        self._timeout = timeout
        self._ssl_context = ssl_context
        self._direct = direct
        self._base_url: str | None = None
        self._endpoints: dict[str, Endpoint] = {}

    async def prepare(self, path_under: Callable[[str], str], body: bytes, headers: Mapping[str, str]) -> HttpRequest:
        """A request that is ready to send. `path_under` gives the path for a base URL.

        Raises `CredentialsError` if the key, the address, or what the cloud needs is missing.
        """
        headers = await self._credentials.headers(headers)
        has_key = self._credentials.has_key(headers)
        if not has_key and self._cloud is None:
            self._credentials.check_key_is_optional()
        if self._base_url is None:
            self._base_url = await self._find_base_url(has_key=has_key)
        endpoint = self._endpoint(self._base_url, path_under(self._base_url))
        if has_key or self._cloud is None:
            return HttpRequest(endpoint, headers, body)
        authorization = await self._cloud.authorize(endpoint.url, headers, body)
        return HttpRequest(endpoint, {**headers, **authorization.headers}, body, authorization)

    async def _find_base_url(self, *, has_key: bool) -> str:
        provider = self.provider
        from_environment = os.environ.get(provider.base_url_variable or "", "").strip()
        base_url = self._given_base_url or from_environment or provider.base_url
        if self._cloud is not None:
            base_url = await self._cloud.base_url(base_url, has_key=has_key)
        if not base_url:
            or_variable = f" or set {provider.base_url_variable}" if provider.base_url_variable else ""
            raise CredentialsError(f"{provider.name} needs an address: pass base_url={or_variable}.")
        check_base_url(base_url)
        return base_url

    def _endpoint(self, base_url: str, path: str) -> Endpoint:
        endpoint = self._endpoints.get(path)
        if endpoint is not None:
            return endpoint
        url = join_url(base_url, path)
        ssl_context = self._ssl_context
        if ssl_context is None and url.scheme == "https":
            ssl_context = default_ssl_context(self._cloud.ca_bundle if self._cloud else None)
        endpoint = Endpoint(
            url,
            # Looked up once, because aiohttp's own lookup costs a hop to a thread for every request.
            proxy=None if self._direct else find_proxy(url),
            ssl_context=ssl_context,
            timeout=self._timeout,
            max_bytes=self.limits.response_bytes,
        )
        self._endpoints[path] = endpoint
        return endpoint


class HttpRequest:
    """One request, with its credentials."""

    def __init__(
        self, endpoint: Endpoint, headers: dict[str, str], body: bytes, authorization: Authorization | None = None
    ) -> None:
        self.headers = headers
        self._endpoint = endpoint
        self._body = body
        self._authorization = authorization
        self._reply_headers: Mapping[str, str] = {}

    @property
    def host(self) -> str | None:
        """The host that the request goes to."""
        return self._endpoint.url.host

    @property
    def port(self) -> int | None:
        """The port that the request goes to."""
        return self._endpoint.url.port

    def send(self) -> AsyncGenerator[bytes]:
        """Yield the body of a successful reply as it arrives. Closing the generator early closes the connection."""
        return self._endpoint.post(self.headers, self._body, self._keep_reply_headers)

    def _keep_reply_headers(self, headers: Mapping[str, str]) -> None:
        self._reply_headers = headers

    def report_failure(self, error: ModelError, model_name: str) -> None:
        """Make an error of this request fit to show: with the model's name and the request's id, and no credential.

        If the provider refused a cached token, the token is discarded and the error becomes retryable.
        """
        secrets = secrets_in(self.headers, self._endpoint.url.raw_path, self._endpoint.url.raw_query_string)
        authorization = self._authorization
        if authorization is not None:
            secrets += authorization.secrets
            if authorization.discard_token is not None and _refuses_token(error):
                authorization.discard_token()
                error.retryable = True
        error.request_id = find_request_id(self._reply_headers) or error.request_id
        error.args = (f"{model_name}: {text_to_show(error, secrets)}",)


def _refuses_token(error: ModelError) -> bool:
    return error.status == 401 or (error.status == 403 and re.search(_EXPIRED_TOKEN, str(error)) is not None)
