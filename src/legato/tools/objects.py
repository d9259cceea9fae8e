"""What is inside an object that is not JSON data: its fields, its picture or its text."""

from __future__ import annotations

import dataclasses
import io
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import msgspec

from legato._checks import as_list
from legato._frames import as_record, libraries_of
from legato.messages import File

_JSON_SCALARS = (str, int, float, bool, type(None))
_MAX_QUICK_VALUES = 500
_PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")


def picture_of(value: Any) -> File | None:
    """A Pillow image or a Matplotlib figure as a PNG file."""
    libraries = libraries_of(value)
    buffer = io.BytesIO()
    if "PIL" in libraries and hasattr(value, "getpixel"):
        image = value if value.mode in _PNG_MODES else value.convert("RGB")
        image.save(buffer, format="PNG")
    elif "matplotlib" in libraries and hasattr(value, "savefig"):
        value.savefig(buffer, format="png")
    else:
        return None
    return File.from_bytes("image/png", buffer.getvalue())


def declared_fields(value: Any, convert: Callable[[Any], Any]) -> Any:
    """The content of a model, a struct, a dataclass, a mapping or a database row.

    Any other value is returned as it is. pydantic calls `convert` for the values that it does not know.
    """
    kind = type(value)
    if hasattr(kind, "__pydantic_serializer__"):
        return _pydantic_fields(value, convert)
    if isinstance(value, msgspec.Struct):
        return _struct_fields(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Sequence):
        # `_fields` is public in spite of its underscore, on named tuples and on SQLAlchemy's rows.
        labels = getattr(value, "_fields", None)
        if labels is not None:
            return as_record(labels, value)
        if hasattr(kind, "keys"):
            return as_record(value.keys(), value)  # type: ignore[attr-defined]
    is_like_mapping = hasattr(kind, "keys") and hasattr(kind, "__getitem__") and not has_own_text(value)
    if isinstance(value, Mapping) or is_like_mapping:
        return {key: value[key] for key in list(value.keys())}
    if hasattr(kind, "to_dict"):
        return value.to_dict()
    if hasattr(kind, "raise_for_status") and hasattr(value, "status_code"):
        # An HTTP response. Its other attributes lead to the request, which holds the credentials.
        return {"status_code": value.status_code, "body": value.content}
    return value


def is_quick_to_read(value: object) -> bool:
    """Whether `value` is a dataclass, or a small pydantic model that holds only scalars, lists, dicts and models."""
    if not _is_pydantic(value):
        return dataclasses.is_dataclass(type(value))
    values = [value]
    for current in values:  # The list grows while it is read.
        if type(current) in _JSON_SCALARS:
            continue
        inner = _values_inside(current)
        if inner is None or len(values) + len(inner) > _MAX_QUICK_VALUES:
            return False
        values += inner
    return True


def _is_pydantic(value: object) -> bool:
    return hasattr(type(value), "__pydantic_serializer__")


def _values_inside(value: object) -> Collection[object] | None:
    """None means that reading `value` may run code that blocks."""
    if type(value) is list or type(value) is tuple:
        return value
    if type(value) is dict:
        return value.values()
    if _is_pydantic(value) and hasattr(value, "__dict__"):
        return vars(value).values()
    return None


def _pydantic_fields(model: Any, convert: Callable[[Any], Any]) -> Any:
    serializer = model.__pydantic_serializer__
    try:
        return serializer.to_python(model, mode="json", by_alias=True, fallback=convert)
    except ValueError:  # a field holds bytes that are not text
        return serializer.to_python(model, by_alias=True)


def _struct_fields(struct: msgspec.Struct) -> dict[str, Any]:
    config = struct.__struct_config__
    fields: dict[str, Any] = {}
    if config.tag_field:
        fields[config.tag_field] = config.tag
    for field in msgspec.structs.fields(struct):
        value = getattr(struct, field.name)
        is_omitted = value is msgspec.UNSET or (config.omit_defaults and value is field.default)
        if not is_omitted:
            fields[field.encode_name] = value
    return fields


def has_own_text(value: object) -> bool:
    """Whether the class of `value` defines `__str__`."""
    return type(value).__str__ is not object.__str__


def public_attributes(value: object) -> dict[str, Any]:
    """The attributes that an object stores under public names, or shows through a property of the same name."""
    stored = list(getattr(value, "__dict__", ()))
    for base in type(value).__mro__:
        slots = vars(base).get("__slots__", ())
        stored += [name for name in as_list(slots) if isinstance(name, str) and hasattr(value, name)]
    names = [name for name in stored if not name.startswith("_")]
    names += [name for name in _property_names(value) if f"_{name}" in stored]
    return {name: getattr(value, name) for name in names}


def public_properties(value: object) -> dict[str, Any]:
    """The values of all properties, for an object that has no public attributes."""
    return {name: getattr(value, name) for name in _property_names(value)}


def _property_names(value: object) -> list[str]:
    names = []
    for base in type(value).__mro__:
        for name, member in vars(base).items():
            if isinstance(member, property) and not name.startswith("_"):
                names.append(name)
    return names
