"""A call's options as JSON. A type, a function or a tool is stored as the name that imports it."""

from __future__ import annotations

import enum
import functools
import importlib
import inspect
import operator
import types
import typing
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from legato._checks import snake_case
from legato._json import jsonable
from legato.errors import ConfigError, OptionError
from legato.tools import Tool

_NEVER_STORED = {
    "abort_signal": "Stop a durable run with cancel().",
    "headers": "They may hold a key. Give them to get_model().",
}


def store_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Raises `OptionError`, naming the option that cannot be stored."""
    return {name: _store(value, name) for name, value in sorted(options.items()) if value is not None}


def store_plain_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Like `store_options`, but leaves out each entry that holds a function or a live object, at any depth."""
    stored = {}
    for name, value in options.items():
        with suppress(OptionError):
            stored[name] = _store_plain(value, name)
    return {name: value for name, value in stored.items() if value is not None}


def _store_plain(value: Any, where: str) -> Any:
    if isinstance(value, list | tuple):
        return [_store_plain(item, where) for item in value]
    if isinstance(value, Mapping) and not where.endswith((".headers", ".fallback_value")):
        entries = {}
        for key, item in value.items():
            with suppress(OptionError):
                entries[str(key)] = _store_plain(item, f"{where}.{key}")
        return {"dict": entries}
    if inspect.isroutine(value) or (isinstance(value, Tool) and value.execute):
        raise OptionError(f"{where} is a function.")
    return _store(value, where)


def _store(value: Any, where: str) -> Any:
    """`where` is the value's place among the options, such as `model_settings.headers`."""
    option = where.partition(".")[0]
    name = snake_case(where.rpartition(".")[2])
    if name in _NEVER_STORED and option in (name, "model_settings"):
        raise OptionError(f"{where} cannot be stored for a durable run. {_NEVER_STORED[name]}")
    if name == "fallback_value":
        value = jsonable(value)

    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, enum.Enum):
        return {"enum": _store(type(value), where), "member": value.name}
    if isinstance(value, list | tuple):
        return [_store(item, where) for item in value]
    if isinstance(value, Mapping):
        return {"dict": {str(key): _store(item, f"{where}.{key}") for key, item in value.items()}}
    if isinstance(value, Tool) and value.execute is None:
        return _store({"name": value.name, "description": value.description, "parameters": value.parameters}, where)
    return _store_generic_type(value, where) or {"import": _import_path(value, where)}


def _store_generic_type(value: Any, where: str) -> dict[str, Any] | None:
    """A type such as `list[X]` or `X | Y`, by its parts. Gives None for any other value."""
    origin = typing.get_origin(value)
    arguments = typing.get_args(value)
    if origin in (typing.Union, types.UnionType):
        members = [None if member is type(None) else member for member in arguments]
        return {"union": _store(members, where)}
    # `typing` does not see through pydantic's generic models. Pydantic documents this attribute for that.
    pydantic_generic = vars(value).get("__pydantic_generic_metadata__") if isinstance(value, type) else None
    if pydantic_generic:
        origin, arguments = pydantic_generic["origin"], pydantic_generic["args"]
    if origin is None:
        return None
    return {"generic": _store(origin, where), "of": _store(arguments, where)}


def _import_path(value: Any, where: str) -> str:
    if value is ...:
        return "builtins:Ellipsis"
    source = value.execute if isinstance(value, Tool) else value
    path = f"{getattr(source, '__module__', '')}:{getattr(source, '__qualname__', '')}"
    with suppress(ConfigError):
        if _import(path) is value:
            return path
    raise OptionError(
        f"{where} holds a {type(value).__name__} that cannot be stored for a durable run. "
        "Give it to the Agent, or use a type or a function that is defined at the top of a module."
    )


def imports_from_main(stored: Any) -> bool:
    """Whether a stored option imports from `__main__`, which is another module in every program."""
    match stored:
        case {"import": str(path)}:
            return path.startswith("__main__:")
        case {"dict": items} | (dict() as items):
            return any(imports_from_main(item) for item in items.values())
        case list():
            return any(imports_from_main(item) for item in stored)
    return False


def load_options(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The options again."""
    return {name: _load(value) for name, value in stored.items()}


def _load(stored: Any) -> Any:
    match stored:
        case list():
            return [_load(item) for item in stored]
        case {"dict": items}:
            return load_options(items)
        case {"union": members}:
            return functools.reduce(operator.or_, _load(members))
        case {"generic": origin, "of": members}:
            return _load(origin)[tuple(_load(members))]
        case {"enum": kind, "member": name}:
            return _load(kind)[name]
        case {"import": path}:
            return _import(path)
    return stored


def _import(path: str) -> Any:
    module, _, name = path.partition(":")
    try:
        return operator.attrgetter(name)(importlib.import_module(module))
    except (ImportError, AttributeError, ValueError):
        raise ConfigError(f"The run needs {path}, which cannot be imported here.") from None
