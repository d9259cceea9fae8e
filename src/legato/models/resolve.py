"""From what users write as `model=` to adapters."""

from __future__ import annotations

import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from legato._checks import check_number, check_type, parse_keys, suggest
from legato._tasks import call_off_loop
from legato.errors import ConfigError, ModelError, OptionError
from legato.models.adapter import HttpModel
from legato.models.connection import Connection
from legato.models.contract import LegacyModel, Model, ModelEvent, ModelRequest, ModelResponse
from legato.models.http import Limits
from legato.models.providers import PROVIDERS, Provider

OneModel = str | Model | LegacyModel
Models = OneModel | Sequence[OneModel]
ModelLike = Models | Callable[[Any], Models | Awaitable[Models]]

DEFAULT_TIMEOUT = 600.0


class _Adapters(tuple[Model, ...]):
    """Models that have been read, as an agent's have before its first run."""


def get_model(
    name: str,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    headers: Mapping[str, str | None] | None = None,
    timeout: float | None = None,
    limits: Limits | None = None,
    quirks: Mapping[str, Any] | None = None,
) -> Model:
    """The adapter for `"provider/model"`, or for `"local"`.

    `timeout` is the longest wait for the provider's next byte, 600 seconds by default. `quirks` overrides fields of
    the provider's `Provider` row. Nothing is sent, and no key is looked for, until the first request.
    """
    check_type("A model's name", name, str, "a string such as 'openai/gpt-5-mini'")
    provider, _, model = (word.strip() for word in name.partition("/"))
    timeout = DEFAULT_TIMEOUT if timeout is None else timeout
    check_number("timeout", timeout, 0.001)
    check_type("limits", limits := limits or Limits(), Limits, "a Limits")
    if provider.lower() == "local":
        from legato.models.local import LocalModel

        if base_url or api_key or headers or quirks:
            raise ConfigError(
                "A local model takes no base_url, api_key, headers or quirks. For a server, use openai-chat."
            )
        return LocalModel(model, timeout, limits)
    connection = connect(provider, model, base_url, api_key, headers, timeout, limits, quirks)
    return HttpModel(model.rstrip("/"), connection)


def connect(
    provider: str,
    model: str,
    base_url: str | None,
    api_key: str | None,
    headers: Mapping[str, str | None] | None,
    timeout: float,
    limits: Limits,
    quirks: Mapping[str, Any] | None = None,
) -> Connection:
    """The connection for a model of a provider that is given by name."""
    if not model:
        raise ConfigError(
            f"Write a model as 'provider/name', such as 'openai/gpt-5-mini' or 'local', not {provider!r}."
        )
    if (row := PROVIDERS.get(provider.lower())) is None:
        raise ConfigError(f"Unknown provider {provider!r}. {suggest(provider, [*PROVIDERS, 'local'])}")
    for option, value in (("base_url", base_url), ("api_key", api_key)):
        check_type(option, value or "", str, "a string")
    if quirks:
        row = dataclasses.replace(
            row, **parse_keys("quirks", quirks, [field.name for field in dataclasses.fields(Provider)])
        )
    return Connection(row, base_url, api_key, headers, timeout, limits)


def legacy(model: OneModel) -> LegacyModel:
    """The legacy (`"v1"`) form of a model."""
    return _AsLegacy(parse_models(model)[0])


def is_dynamic(model: object) -> bool:
    """Whether `model` is a function of the request context."""
    return callable(model) and not isinstance(model, type) and not _is_adapter(model)


def parse_models(given: object) -> tuple[Model, ...]:
    """Current adapters for a model, or for a list of them."""
    if type(given) is _Adapters:
        return given
    items: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if not items:
        raise ConfigError("The list of models is empty. Give at least one.")
    for item in items:
        if not isinstance(item, str) and not _is_adapter(item):
            raise OptionError(
                f"A model is a name such as 'openai/gpt-5-mini', an adapter with respond(), or a legacy adapter with "
                f"specification_version = 'v1' and do_generate(); not {type(item).__name__}."
            )
    return _Adapters(
        get_model(item) if isinstance(item, str) else FromLegacy(item) if _is_legacy(item) else item for item in items
    )


def name_of(model: object) -> str:
    """An adapter's `name`, or else its class's."""
    return getattr(model, "name", None) or type(model).__name__


async def whole_reply(model: Model, request: ModelRequest) -> ModelResponse:
    """A model's response, without its deltas."""
    async with aclosing(model.respond(request)) as events:  # type: ignore[type-var]
        async for event in events:
            if isinstance(event, ModelResponse):
                return event
    raise ModelError(f"{name_of(model)} ended without a ModelResponse.")


def _is_legacy(model: object) -> bool:
    return getattr(model, "specification_version", None) == "v1" and hasattr(model, "do_generate")


def _is_adapter(model: object) -> bool:
    return not isinstance(model, type) and (hasattr(model, "respond") or _is_legacy(model))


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
