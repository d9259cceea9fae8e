"""A call's options as JSON. A type, a function or a tool is stored as the name that imports it."""

from __future__ import annotations

import enum
import functools
import importlib
import operator
import types
import typing
from collections.abc import Mapping
from typing import Any

from legato._checks import snake_case
from legato._json import jsonable
from legato.errors import ConfigError, OptionError
from legato.tools import Tool

_ADVICE = {
    "abort_signal": "Stop a durable run with cancel().",
    "headers": "They may hold a key. Give them to get_model().",
}


def store_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Raises `OptionError`, naming the option that cannot be stored."""
    return {name: _store(value, name) for name, value in sorted(options.items()) if value is not None}


def _store(value: Any, where: str) -> Any:
    name = snake_case(where.rpartition(".")[2])
    if name in _ADVICE and where.partition(".")[0] in (name, "model_settings"):
        raise OptionError(f"{where} cannot be stored for a durable run. {_ADVICE[name]}")
    if name == "fallback_value":
        value = jsonable(value)
    if value is None or type(value) in (str, int, float, bool):
        return value
    if value is ...:
        return {"import": "builtins:Ellipsis"}
    if isinstance(value, enum.Enum):
        return {"enum": _store(type(value), where), "member": value.name}
    if isinstance(value, list | tuple):
        return [_store(item, where) for item in value]
    if isinstance(value, Mapping):
        return {"dict": {str(key): _store(item, f"{where}.{key}") for key, item in value.items()}}
    if isinstance(value, Tool) and value.execute is None:
        return _store({"name": value.name, "description": value.description, "parameters": value.parameters}, where)
    if (origin := typing.get_origin(value)) in (typing.Union, types.UnionType):
        return {"union": [_store(None if member is type(None) else member, where) for member in typing.get_args(value)]}
    if origin:
        return {"generic": _store(origin, where), "of": _store(typing.get_args(value), where)}
    if isinstance(value, type) and (generic := vars(value).get("__pydantic_generic_metadata__")) and generic["origin"]:
        return {"generic": _store(generic["origin"], where), "of": _store(generic["args"], where)}
    source = value.execute if isinstance(value, Tool) else value
    path = f"{getattr(source, '__module__', '')}:{getattr(source, '__qualname__', '')}"
    try:
        if _imported(path) is value:
            return {"import": path}
    except ConfigError:
        pass
    raise OptionError(
        f"{where} holds a {type(value).__name__} that cannot be stored for a durable run. "
        "Give it to the Agent, or use a type or a function that is defined at the top of a module."
    )


def names_the_script(stored: Any) -> bool:
    """Whether a stored option imports from `__main__`, which is another module in every program."""
    match stored:
        case {"import": path}:
            return bool(path.startswith("__main__:"))
        case {"dict": items} | (dict() as items):
            return any(map(names_the_script, items.values()))
    return isinstance(stored, list) and any(map(names_the_script, stored))


def load_options(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The options again."""
    return {name: _load(value) for name, value in stored.items()}


def _load(stored: Any) -> Any:
    match stored:
        case list():
            return [*map(_load, stored)]
        case {"dict": items}:
            return load_options(items)
        case {"union": members}:
            return functools.reduce(operator.or_, _load(members))
        case {"generic": origin, "of": members}:
            return _load(origin)[tuple(_load(members))]
        case {"enum": kind, "member": name}:
            return _load(kind)[name]
        case {"import": path}:
            return _imported(path)
    return stored


def _imported(path: str) -> Any:
    module, _, name = path.partition(":")
    try:
        return operator.attrgetter(name)(importlib.import_module(module))
    except (ImportError, AttributeError, ValueError):
        raise ConfigError(f"The run needs {path}, which cannot be imported here.") from None
