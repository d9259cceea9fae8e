"""From a model's name and the user's options to a connection."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from legato._checks import check_number, check_type, parse_keys, suggest
from legato.errors import ConfigError
from legato.models.capabilities import Capabilities
from legato.models.clouds.options import CloudOptions
from legato.models.providers import PROVIDERS, Provider
from legato.models.transport.connection import Connection
from legato.models.transport.credentials import ApiKeyOption, Cloud, HeadersOption
from legato.models.transport.limits import Limits

if TYPE_CHECKING:
    import ssl

_PROVIDER_FIELDS = frozenset(each.name for each in dataclasses.fields(Provider))
_CAPABILITY_FIELDS = frozenset(Capabilities.__struct_fields__)


class ConnectionOptions(Struct, frozen=True, kw_only=True):
    """The options that `get_model` and `get_embedder` share."""

    base_url: str | None
    api_key: ApiKeyOption | None
    headers: HeadersOption | None
    timeout: float
    limits: Limits
    cloud: CloudOptions
    ssl_context: ssl.SSLContext | None

    def __repr__(self) -> str:
        return "ConnectionOptions(...)"  # The fields hold secrets.

    def __post_init__(self) -> None:
        check_number("timeout", self.timeout, 0.001)
        check_type("limits", self.limits, Limits, "a Limits")
        if self.ssl_context is not None:
            import ssl

            check_type("ssl_context", self.ssl_context, ssl.SSLContext, "an ssl.SSLContext")
        if self.api_key is not None and self.cloud.credentials is not None:
            raise ConfigError("Pass api_key= or credentials=, not both.")


def split_name(name: str) -> tuple[str, str]:
    """The provider, in lower case, and the model, in a name of the form `provider/model`."""
    provider, _, model = name.partition("/")
    return provider.strip().lower(), model.strip()


def find_provider(name: str, model: str, quirks: Mapping[str, Any] | None = None) -> Provider:
    """The row of the provider that serves a model, with the user's overrides."""
    if not model:
        raise ConfigError(f"Write a model as 'provider/name', such as 'openai/gpt-5-mini' or 'local', not {name!r}.")
    provider = PROVIDERS.get(name)
    if provider is None:
        raise ConfigError(f"Unknown provider {name!r}. {suggest(name, [*PROVIDERS, 'local'])}")
    if provider.cloud == "google" and "claude" in model.lower():
        provider = dataclasses.replace(provider, protocol="anthropic", family="anthropic")
    if quirks:
        return _with_quirks(provider, quirks)
    return provider


def _with_quirks(provider: Provider, quirks: Mapping[str, Any]) -> Provider:
    given = parse_keys("quirks", quirks, _PROVIDER_FIELDS | _CAPABILITY_FIELDS)
    fields = {name: value for name, value in given.items() if name in _PROVIDER_FIELDS}
    capabilities = {name: value for name, value in given.items() if name in _CAPABILITY_FIELDS}
    provider = dataclasses.replace(provider, **fields)
    return dataclasses.replace(provider, capabilities={**provider.capabilities, **capabilities})


def connect(provider: Provider, model: str, options: ConnectionOptions) -> Connection:
    """The connection for a provider's model."""
    if options.cloud.credentials is not None:  # what the user passes comes before a key in the environment
        provider = dataclasses.replace(provider, key_variables=())
    return Connection(
        provider,
        base_url=options.base_url,
        api_key=options.api_key,
        headers=options.headers,
        timeout=options.timeout,
        limits=options.limits,
        cloud=_cloud_of(provider, model, options),
        ssl_context=options.ssl_context,
    )


def _cloud_of(provider: Provider, model: str, options: ConnectionOptions) -> Cloud | None:
    """Each cloud is imported at first use, which keeps `import legato` quick."""
    if provider.cloud == "aws":
        from legato.models.clouds.aws import Aws

        return Aws(options.cloud, options.timeout, model)
    if provider.cloud == "azure":
        from legato.models.clouds.azure import Azure

        return Azure(options.cloud, options.timeout, provider.protocol)
    if provider.cloud == "google":
        from legato.models.clouds.google import Google

        return Google(options.cloud, options.timeout, provider.protocol)
    options.cloud.check_only(provider.name)
    return None
