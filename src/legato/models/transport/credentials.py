"""Who a request is from: API keys, users' functions, and the contract for a cloud's own credentials."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

from legato._checks import check_type
from legato._tasks import call_off_loop
from legato.errors import CredentialsError
from legato.models.providers import Provider
from legato.models.transport.headers import key_headers, parse_headers

if TYPE_CHECKING:
    from yarl import URL

T = TypeVar("T")
Headers = Mapping[str, str | None]
ApiKeyOption = str | Callable[[], str | Awaitable[str]]
HeadersOption = Headers | Callable[[], Headers | Awaitable[Headers]]

# These variables hold a bearer token, whichever header carries the provider's API keys.
_TOKEN_VARIABLE_ENDINGS = ("AUTH_TOKEN", "_AD_TOKEN")


class Authorization:
    """The headers for one request."""

    def __init__(self, headers: Mapping[str, str], secrets: tuple[str, ...] = ()) -> None:
        self.headers = headers
        self.secrets = secrets
        """What must stay out of errors, beside the values of the headers."""
        self.discard_token: Callable[[], None] | None = None
        """Set when the headers rest on a cached token. After a call, the next request gets a new token."""


class Cloud(Protocol):
    """A cloud's way to find its address and to authorize a request."""

    ca_bundle: str | None
    """A file of certificate authorities that the cloud's own tools are set to trust."""

    async def base_url(self, given: str | None, *, has_key: bool) -> str:
        """The base URL, from the address that the user gave, if any. `has_key` says that `authorize` is not needed."""

    async def authorize(self, url: URL, headers: Mapping[str, str], body: bytes) -> Authorization:
        """The headers that prove who sends this request."""


class Credentials:
    """A model's key and headers. The environment is read at first use, so a model can be built without a key.

    The first source wins: a header that the user gave, `api_key`, the key's environment variables.
    """

    def __init__(self, provider: Provider, *, api_key: ApiKeyOption | None, headers: HeadersOption | None) -> None:
        self._provider = provider
        self._key_function = api_key if callable(api_key) else None
        self._headers_function = headers if callable(headers) else None
        self._given_headers = {} if callable(headers) else parse_headers(headers or {})
        self._key_headers: dict[str, str] | None = None
        if api_key is not None and not callable(api_key):
            check_type("api_key", api_key, str, "a string, or a function that returns a string")
            self._key_headers = key_headers(provider.key_header, api_key)
        self._fixed_headers: dict[str, str] | None = None

    async def headers(self, request_headers: Mapping[str, str]) -> dict[str, str]:
        """All the headers for one request but a cloud's. Each of the user's functions is called once."""
        headers = self._read_fixed_headers()
        if self._key_function is not None:
            headers = {**headers, **await self._ask_for_key(self._key_function), **self._given_headers}
        if self._headers_function is not None:
            headers = {**headers, **parse_headers(await self._ask("headers", self._headers_function))}
        return {**headers, **request_headers}

    def has_key(self, headers: Mapping[str, str]) -> bool:
        """Whether a request with these headers has a key, or the user said with `api_key=""` that it needs none."""
        return self._key_headers is not None or "authorization" in headers or self._provider.key_header in headers

    def check_key_is_optional(self) -> None:
        """Raise `CredentialsError` if the provider takes no request without a key."""
        provider = self._provider
        if provider.key_variables and not provider.key_optional:
            raise CredentialsError(
                f"{provider.name} needs an API key: set {provider.key_variables[0]}, or pass api_key= to "
                'get_model(). For a server that takes no key, pass api_key="".'
            )

    def _read_fixed_headers(self) -> dict[str, str]:
        if self._fixed_headers is not None:
            return self._fixed_headers
        if self._key_headers is None and self._key_function is None:
            self._key_headers = self._find_key_in_environment()
        variables = self._provider.header_variables
        from_environment = {name: os.environ.get(variable) or None for name, variable in variables.items()}
        headers = {
            "content-type": "application/json",
            **parse_headers(from_environment),
            **(self._key_headers or {}),
            **self._given_headers,
        }
        if self._key_headers is not None:  # until there is a key, each request looks for one again
            self._fixed_headers = headers
        return headers

    def _find_key_in_environment(self) -> dict[str, str] | None:
        for variable in self._provider.key_variables:
            key = os.environ.get(variable, "").strip()
            if not key:
                continue
            if variable.endswith(_TOKEN_VARIABLE_ENDINGS):
                return key_headers("authorization", key)
            return key_headers(self._provider.key_header, key)
        return None

    async def _ask_for_key(self, function: Callable[[], str | Awaitable[str]]) -> dict[str, str]:
        key = await self._ask("api_key", function)
        if not isinstance(key, str) or not key.strip():
            found = "a blank string" if isinstance(key, str) else type(key).__name__
            raise CredentialsError(f"The api_key function of {self._provider.name} must return a key, not {found}.")
        return key_headers(self._provider.token_header or self._provider.key_header, key)

    async def _ask(self, option: str, function: Callable[[], T | Awaitable[T]]) -> T:
        try:
            return cast(T, await call_off_loop(function))
        except CredentialsError:
            raise
        except Exception as error:
            # The text of the exception stays out of the message, which is stored and sent to clients.
            message = f"The {option} function of {self._provider.name} raised {type(error).__name__}."
            raise CredentialsError(message) from error
