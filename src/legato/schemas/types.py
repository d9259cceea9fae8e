"""Python types as JSON Schema, through pydantic. Imported only when a type is first used."""

from __future__ import annotations

import functools
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

import typing_extensions
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from legato._json import dumps_for_wire
from legato.errors import SchemaError
from legato.schemas.digits import DECIMAL, has_long_number, spell_out
from legato.schemas.problems import validation_error
from legato.schemas.walk import Json

_UNUSABLE = (PydanticUserError, PydanticUndefinedAnnotation, TypeError, NameError, AttributeError)


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # they only repeat the field's name, and cost tokens


class _WithDecimalsMarked(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> Json:
        return dict(DECIMAL)


def describe_type(kind: Any) -> tuple[Json, Callable[[Any], Any]]:
    """The JSON Schema of `kind`, and a function that validates JSON data as one."""
    try:
        adapter, json = _build(kind)
    except _UNUSABLE as error:
        first_line = str(error).strip().partition("\n")[0]
        cause = first_line.partition(". Set `arbitrary")[0]  # pydantic's advice does not help here
        path = [getattr(kind, "__name__", repr(kind)), *_unusable_field(kind, set())]
        raise SchemaError(
            f"{'.'.join(path)} cannot be described in JSON Schema. "
            f"Use JSON types, pydantic models, dataclasses, TypedDicts or enums. ({cause})"
        ) from error

    def check(data: Any) -> Any:
        text = json_for(adapter, data)
        try:
            return adapter.validate_json(text)
        except ValidationError as error:
            raise validation_error((found["loc"], found["msg"]) for found in error.errors()) from None
        except Exception as error:
            raise ValueError(f"a validator raised {type(error).__name__}") from error

    return json, check


def json_for(adapter: TypeAdapter[Any], data: Any) -> bytes:
    """JSON data as the text from which this adapter reads every digit."""
    if has_long_number(data):
        marked = _marked_schema(adapter)
        data = spell_out(marked, [marked], data)
    return dumps_for_wire(data)


@functools.lru_cache(maxsize=512)
def _marked_schema(adapter: TypeAdapter[Any]) -> Json:
    return adapter.json_schema(schema_generator=_WithDecimalsMarked)


def _build(kind: Any) -> tuple[TypeAdapter[Any], Json]:
    adapter: TypeAdapter[Any] = TypeAdapter(with_modern_typed_dicts(kind, {}))
    return adapter, adapter.json_schema(schema_generator=_WithoutFieldTitles)


def _unusable_field(kind: Any, seen: set[int]) -> list[str]:
    """The path to the first field that pydantic cannot describe; its own error names only the type."""
    seen.add(id(kind))
    members = [("", member) for member in typing.get_args(kind)]
    if isinstance(kind, type):
        try:
            members += typing.get_type_hints(kind).items()
        except _UNUSABLE:
            return []
    for name, member in members:
        if id(member) in seen or name.startswith(("_", "model_config")):
            continue
        try:
            _build(member)
        except _UNUSABLE:
            rest = _unusable_field(member, seen)
            return [name, *rest] if name else rest
    return []


def with_modern_typed_dicts(kind: Any, copies: dict[Any, Any]) -> Any:
    """`kind`, with a `typing_extensions` copy of each `typing.TypedDict`, which pydantic refuses before Python 3.12."""
    if sys.version_info >= (3, 12):
        return kind
    if typing.is_typeddict(kind):
        return _copy_typed_dict(kind, copies)
    members = typing.get_args(kind)
    new_members = tuple(with_modern_typed_dicts(member, copies) for member in members)
    if new_members == members:
        return kind
    origin = typing.get_origin(kind)
    if origin is types.UnionType:
        origin = typing.Union
    if len(new_members) == 1:
        return origin[new_members[0]]
    return origin[new_members]


def _copy_typed_dict(kind: Any, copies: dict[Any, Any]) -> Any:
    if kind in copies:
        return copies[kind]
    hints = typing.get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
    make_typed_dict: Any = typing_extensions.TypedDict
    copy = make_typed_dict(kind.__name__, dict.fromkeys(hints, Any))
    copies[kind] = copy  # before the fields are copied, since a field may refer back to the type
    copy.__doc__ = kind.__doc__
    copy.__required_keys__ = kind.__required_keys__
    copy.__annotations__ = {name: with_modern_typed_dicts(hint, copies) for name, hint in hints.items()}
    return copy
