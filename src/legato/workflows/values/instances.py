"""Taking pydantic models, dataclasses and named tuples apart, and putting them together without validation."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import zlib
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import BaseModel


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a pydantic model, a dataclass or a named tuple. None for any other value."""
    if isinstance(value, BaseModel):
        return {name: getattr(value, name) for name in type(value).model_fields} | (value.model_extra or {})
    if dataclasses.is_dataclass(type(value)):
        names = [field.name for field in dataclasses.fields(value)]
        return {name: getattr(value, name) for name in names if hasattr(value, name)}  # `init=False` may leave one out.
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    return None


def attributes_of(value: Any, fields: Collection[str]) -> dict[str, Any]:
    """What an instance holds besides its fields, such as private attributes."""
    if isinstance(value, BaseModel):
        names = [name for name in (*vars(value), *value.__private_attributes__) if name not in fields]
        # Pydantic does not count a cached property as part of a model.
        uncached = [name for name in names if not _is_cached(type(value), name)]
        return {name: getattr(value, name) for name in uncached if hasattr(value, name)}
    state: Any = object.__getstate__(value)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    held = (in_dict or {}) | (in_slots or {})
    return {name: member for name, member in held.items() if name not in fields and not name.startswith("__")}


def _is_cached(kind: type, name: str) -> bool:
    return isinstance(getattr(kind, name, None), functools.cached_property)


def build(kind: Any, fields: Mapping[str, Any], unset: Collection[str]) -> Any:
    """An instance with these fields. Its validators and `__post_init__` have run once already."""
    if issubclass(kind, tuple):
        return tuple.__new__(kind, [fields[name] for name in kind._fields])
    if issubclass(kind, BaseModel):
        return _build_model(kind, fields, unset)
    instance = object.__new__(kind)
    set_attributes(instance, fields)
    for name in kind.__dataclass_fields__.keys() - fields.keys():
        if name in _required_fields(kind):
            raise ValueError(f"{kind.__name__}.{name} is missing")
    return instance


@functools.lru_cache(maxsize=512)
def _required_fields(kind: Any) -> frozenset[str]:
    """The fields of a dataclass that its constructor demands, and that every instance therefore has."""
    parameters = inspect.signature(kind).parameters.values()
    demanded = {parameter.name for parameter in parameters if parameter.default is parameter.empty}
    return frozenset(field.name for field in dataclasses.fields(kind) if field.name in demanded)


def _build_model(kind: type[BaseModel], fields: Mapping[str, Any], unset: Collection[str]) -> BaseModel:
    """Pydantic always calls `model_post_init`. It gets a copy of the fields, and its changes to them are dropped."""
    scratch = copy.deepcopy(fields) if has_set_up(kind) else fields
    keywords = {name: member for name, member in scratch.items() if name != "cls"}  # The method's own parameter.
    model = kind.model_construct(**keywords).model_copy(update=fields)
    model.model_fields_set.intersection_update(fields.keys() - unset)
    for name in kind.model_fields:  # A dump lists the fields in this order, which an alias may have changed.
        vars(model)[name] = vars(model).pop(name)
    return model


def has_set_up(kind: type) -> bool:
    """Whether this is a model with a `model_post_init`, which pydantic also gives to one with private attributes."""
    return issubclass(kind, BaseModel) and kind.model_post_init is not BaseModel.model_post_init


def set_attributes(instance: Any, attributes: Mapping[str, Any]) -> None:
    """Set attributes, even if the instance is frozen."""
    for name, member in attributes.items():
        if name in getattr(type(instance), "__private_attributes__", ()):
            setattr(instance, name, member)
        else:
            object.__setattr__(instance, name, member)


@functools.lru_cache(maxsize=512)
def checksum_of(kind: Any) -> int:
    """A number that changes when the class's fields, their types or a model's private attributes change."""
    declared: list[object]
    if issubclass(kind, BaseModel):
        declared = [(name, field.annotation) for name, field in kind.model_fields.items()]
        declared += sorted(kind.__private_attributes__)
    elif dataclasses.is_dataclass(kind):
        declared = [(field.name, field.type) for field in dataclasses.fields(kind)]
    else:
        declared = list(getattr(kind, "_fields", ()))
    return zlib.crc32(ascii(declared).encode())
