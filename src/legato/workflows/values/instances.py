"""Taking pydantic models, dataclasses and named tuples apart, and putting them together without running their code."""

from __future__ import annotations

import dataclasses
import functools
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
        others = {name: member for name, member in vars(value).items() if name not in fields}
        # Pydantic does not count a cached property as part of a model.
        uncached = {name: member for name, member in others.items() if not _is_cached(type(value), name)}
        return uncached | (value.__pydantic_private__ or {})
    state: Any = object.__getstate__(value)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    held = (in_dict or {}) | (in_slots or {})
    return {name: member for name, member in held.items() if name not in fields and not name.startswith("__")}


def _is_cached(kind: type, name: str) -> bool:
    return isinstance(getattr(kind, name, None), functools.cached_property)


def build(kind: Any, fields: Mapping[str, Any], unset: Collection[str]) -> Any:
    """An instance with these fields. Its validators, `__post_init__` and `model_post_init` have run once already."""
    if issubclass(kind, tuple):
        return tuple.__new__(kind, [fields[name] for name in kind._fields])
    instance = object.__new__(kind)
    if not isinstance(instance, BaseModel):
        set_attributes(instance, fields)
        return instance
    declared = kind.model_fields
    extra = {name: member for name, member in fields.items() if name not in declared}
    state = {
        "__dict__": {name: fields[name] for name in declared},
        "__pydantic_fields_set__": fields.keys() - unset,
        "__pydantic_extra__": extra if extra or kind.model_config.get("extra") == "allow" else None,
        "__pydantic_private__": {} if kind.__private_attributes__ else None,
    }
    set_attributes(instance, state)
    return instance


def set_attributes(instance: Any, attributes: Mapping[str, Any]) -> None:
    """Set attributes, even if the instance is frozen."""
    for name, member in attributes.items():
        if name in getattr(type(instance), "__private_attributes__", ()):
            instance.__pydantic_private__[name] = member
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
