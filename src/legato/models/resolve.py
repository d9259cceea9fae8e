"""From what users write as `model=` to adapters."""

from __future__ import annotations

import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

from legato._checks import check_type
from legato._tasks import call_off_loop
from legato.errors import ConfigError, OptionError
from legato.models.adapter import HttpModel, ResponsesForTools
from legato.models.capabilities import capabilities_of
from legato.models.clouds.options import CloudOptions
from legato.models.connect import ConnectionOptions, connect, find_provider, split_name
from legato.models.contract import LegacyModel, Model, ModelEvent, ModelRequest, ModelResponse, name_of, whole_reply
from legato.models.providers import Provider
from legato.models.transport.credentials import ApiKeyOption, HeadersOption
from legato.models.transport.limits import Limits

if TYPE_CHECKING:
    import ssl

OneModel = str | Model | LegacyModel
Models = OneModel | Sequence[OneModel]
ModelLike = Models | Callable[[Any], Models | Awaitable[Models]]

DEFAULT_TIMEOUT = 600.0


class _ParsedModels(tuple[Model, ...]):
    """What `parse_models` returns. The type tells `parse_models` that there is nothing left to check."""


def get_model(
    name: str,
    *,
    base_url: str | None = None,
    api_key: ApiKeyOption | None = None,
    headers: HeadersOption | None = None,
    timeout: float | None = None,
    limits: Limits | None = None,
    quirks: Mapping[str, Any] | None = None,
    region: str | None = None,
    project: str | None = None,
    credentials: object = None,
    ssl_context: ssl.SSLContext | None = None,
) -> Model:
    """The adapter for `"provider/model"`, or for `"local"`.

    Nothing is sent, and no key is looked for, until the first request.

    Args:
        name: The provider and the model.
        base_url: Replaces the provider's address.
        api_key: The key, or a sync or async function that is asked for the key before each request.
        headers: More HTTP headers, or a sync or async function that is asked for them before each request.
        timeout: The longest wait for the provider's next byte, 600 seconds by default.
        limits: What one reply may hold.
        quirks: Overrides fields of the provider's `Provider` row, and of the model's `Capabilities`.
        region: The region, for `bedrock` and `vertex`.
        project: The project, for `vertex`.
        credentials: Credentials of the cloud's own library, in place of those that the library would find.
        ssl_context: For a certificate authority of your own, or a client certificate.
    """
    check_type("A model's name", name, str, "a string such as 'openai/gpt-5-mini'")
    provider_name, model = split_name(name)
    options = ConnectionOptions(
        base_url=base_url,
        api_key=api_key,
        headers=headers,
        timeout=DEFAULT_TIMEOUT if timeout is None else timeout,
        limits=limits or Limits(),
        cloud=CloudOptions(region=region, project=project, credentials=credentials),
        ssl_context=ssl_context,
    )
    if provider_name == "local":
        from legato.models.local import LocalModel

        if base_url or api_key or headers or quirks or ssl_context:
            raise ConfigError(
                "A local model takes no base_url, api_key, headers, quirks or ssl_context. "
                "For a server, use openai-chat."
            )
        options.cloud.check_only("A local model")
        return LocalModel(model, options.timeout, options.limits)

    provider = find_provider(provider_name, model, quirks)
    return _http_model(provider, model.rstrip("/"), options)


def _http_model(provider: Provider, model: str, options: ConnectionOptions) -> Model:
    adapter = HttpModel(model, connect(provider, model, options))
    if provider.cloud != "azure" or provider.protocol != "chat":
        return adapter
    capabilities = capabilities_of(provider, model)
    if capabilities.effort_with_tools and not capabilities.tools_need_responses:
        return adapter
    on_responses = dataclasses.replace(provider, protocol="responses")
    return ResponsesForTools(
        chat=adapter,
        responses=HttpModel(model, connect(on_responses, model, options)),
        provider=provider,
        only_with_effort=not capabilities.tools_need_responses,
    )


def legacy(model: OneModel) -> LegacyModel:
    """The legacy (`"v1"`) form of a model."""
    return _AsLegacy(parse_models(model)[0])


def is_dynamic(model: object) -> bool:
    """Whether `model` is a function of the request context."""
    return callable(model) and not isinstance(model, type) and not _is_current(model) and not _has_legacy_methods(model)


def parse_model_option(given: Any) -> tuple[Model, ...] | Callable[[Any], Any]:
    """The models to try in order, or the function of the request context that will give them."""
    if is_dynamic(given):
        function: Callable[[Any], Any] = given
        return function
    return parse_models(given)


def parse_models(given: object) -> tuple[Model, ...]:
    """Current adapters for a model, or for a list of models."""
    if type(given) is _ParsedModels:
        return given
    models = given if isinstance(given, list | tuple) else [given]
    if not models:
        raise ConfigError("The list of models is empty. Give at least one.")
    return _ParsedModels(map(_parse_model, models))


def _parse_model(model: object) -> Model:
    if isinstance(model, str):
        return get_model(model)
    if _has_legacy_methods(model):
        return FromLegacy(model)
    if _is_current(model):
        return model
    raise OptionError(
        "A model is a name such as 'openai/gpt-5-mini', an adapter with respond(), or a legacy adapter with "
        f"specification_version = 'v1' and do_generate(); not {type(model).__name__}."
    )


def _is_current(model: object) -> TypeGuard[Model]:
    return hasattr(model, "respond") and not isinstance(model, type)


def _has_legacy_methods(model: object) -> TypeGuard[LegacyModel]:
    if isinstance(model, type):
        return False
    return getattr(model, "specification_version", None) == "v1" and hasattr(model, "do_generate")


class FromLegacy:
    """A legacy adapter as the loop sees it."""

    def __init__(self, model: LegacyModel) -> None:
        self.name = name_of(model)
        self._model = model

    async def respond(self, request: ModelRequest) -> AsyncIterator[ModelEvent]:
        """Yield the whole reply."""
        yield await call_off_loop(self._model.do_generate, dataclasses.replace(request, stream=False))


class _AsLegacy:
    specification_version = "v1"

    def __init__(self, model: Model) -> None:
        self.name = name_of(model)
        self._model = model

    async def do_generate(self, request: ModelRequest) -> ModelResponse:
        return await whole_reply(self._model, request)
