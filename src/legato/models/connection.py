"""A provider's address and credentials."""

from __future__ import annotations

import os
from collections.abc import Mapping

from legato.errors import ConfigError, ModelError
from legato.models.http import Endpoint, Limits, check_base_url, parse_headers
from legato.models.providers import Provider

_SHORTEST_SECRET = 6


class Connection:
    """Where and as whom to connect. The environment is read at first use, so tests need no key."""

    def __init__(
        self,
        provider: Provider,
        base_url: str | None,
        api_key: str | None,
        headers: Mapping[str, str | None] | None,
        timeout: float,
        limits: Limits,
        *,
        direct: bool = False,
    ) -> None:
        self.provider, self.limits = provider, limits
        self._base_url, self._timeout, self._direct = (base_url or "").strip(), timeout, direct
        if self._base_url:
            check_base_url(self._base_url)
        self._given_headers = parse_headers(headers or {})
        self._key_header = None if api_key is None else _key_header(provider.key_header, api_key)
        self._headers: dict[str, str] | None = None
        self._endpoints: dict[str, Endpoint] = {}

    @property
    def base_url(self) -> str:
        """The address that was given, or else the environment's, or else the provider's own."""
        if not self._base_url:
            variable = self.provider.base_url_variable
            found = os.environ.get(variable or "", "").strip() or self.provider.base_url
            if not found:
                raise ConfigError(f"{self.provider.name} needs an address: pass base_url= or set {variable}.")
            check_base_url(found)
            self._base_url = found
        return self._base_url

    def endpoint(self, path: str) -> Endpoint:
        """The endpoint for a path under the base URL."""
        if path not in self._endpoints:
            limit = self.limits.response_bytes
            self._endpoints[path] = Endpoint(self.base_url, path, self._timeout, limit, direct=self._direct)
        return self._endpoints[path]

    def headers(self, own: Mapping[str, str]) -> dict[str, str]:
        """The headers for a request that has `own` too. Raises `ConfigError` if there is no key."""
        if self._headers is None:
            provider = self.provider
            found = {name: os.environ.get(variable) or None for name, variable in provider.header_variables.items()}
            key = self._find_key() if self._key_header is None else self._key_header
            headers = {"content-type": "application/json", **parse_headers(found), **(key or {}), **self._given_headers}
            if key is None and provider.key_variables and not provider.key_optional:
                if not {"authorization", provider.key_header} & {*headers, *own}:
                    raise ConfigError(
                        f"{provider.name} needs an API key: set {provider.key_variables[0]}, or pass api_key= to "
                        'get_model(). For a server that takes no key, pass api_key="".'
                    )
                return {**headers, **own}
            self._headers = headers
        return {**self._headers, **own} if own else self._headers

    def _find_key(self) -> dict[str, str] | None:
        for variable in self.provider.key_variables:
            if key := os.environ.get(variable, "").strip():
                return _key_header(
                    "authorization" if variable.endswith("AUTH_TOKEN") else self.provider.key_header, key
                )
        return None


def _key_header(name: str, key: str) -> dict[str, str]:
    key = key.strip()
    return parse_headers({name: f"Bearer {key}" if name == "authorization" else key}) if key else {}


def name_and_scrub(error: ModelError, name: str, headers: Mapping[str, str]) -> None:
    """Put the model's name in an error, and take out any credential that the server echoed."""
    message = f"{name}: {error}"
    for header, value in headers.items():
        secret = value.rpartition(" ")[2]
        if len(secret) >= _SHORTEST_SECRET and header not in ("content-type", "anthropic-version"):
            message = message.replace(secret, "[redacted]")
    error.args = (message,)
