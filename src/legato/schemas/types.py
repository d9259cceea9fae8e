"""Python types as JSON Schema, through pydantic. Imported only when a type is first used."""

from __future__ import annotations

import sys
import types
import typing
from collections.abc import Callable
from typing import Any

import typing_extensions
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from legato.errors import SchemaError
from legato.schemas.schema import problems
from legato.schemas.walk import Json

_UNUSABLE = (PydanticUserError, PydanticUndefinedAnnotation, TypeError, NameError, AttributeError)


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # they only repeat the field's name, and cost tokens


def describe_type(kind: Any) -> tuple[Json, Callable[[str], Any]]:
    """The JSON Schema of `kind`, and a function that validates JSON text as one."""
    try:
        adapter, json = _build(kind)
    except _UNUSABLE as error:
        cause = str(error).strip().partition("\n")[0].partition(". Set `arbitrary")[0]
        raise SchemaError(
            f"{'.'.join([getattr(kind, '__name__', repr(kind)), *_unusable_field(kind, set())])} cannot be described "
            f"in JSON Schema. Use JSON types, pydantic models, dataclasses, TypedDicts or enums. ({cause})"
        ) from error

    def check(text: str) -> Any:
        try:
            return adapter.validate_json(text)
        except ValidationError as error:
            raise problems((found["loc"], found["msg"]) for found in error.errors()) from None
        except Exception as error:
            raise ValueError(f"a validator raised {type(error).__name__}") from error

    return json, check


def _build(kind: Any) -> tuple[TypeAdapter[Any], Json]:
    adapter: TypeAdapter[Any] = TypeAdapter(with_modern_typed_dicts(kind, {}))
    return adapter, adapter.json_schema(schema_generator=_WithoutFieldTitles)


def _unusable_field(kind: Any, seen: set[int]) -> list[str]:
    """The path to the first field that pydantic cannot describe; its own error names only the type."""
    seen.add(id(kind))
    members = [("", member) for member in typing.get_args(kind)]
    try:
        members += typing.get_type_hints(kind).items() if isinstance(kind, type) else ()
    except _UNUSABLE:
        return []
    for name, member in members:
        if id(member) not in seen and not name.startswith(("_", "model_config")):
            try:
                _build(member)
            except _UNUSABLE:
                return [*filter(None, [name]), *_unusable_field(member, seen)]
    return []


def with_modern_typed_dicts(kind: Any, twins: dict[Any, Any]) -> Any:
    """Before Python 3.12 pydantic refuses `typing.TypedDict`, so give it a `typing_extensions` twin."""
    if sys.version_info >= (3, 12):
        return kind
    if typing.is_typeddict(kind):
        if kind not in twins:
            hints = typing.get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
            make: Any = typing_extensions.TypedDict
            twin = twins[kind] = make(kind.__name__, dict.fromkeys(hints, Any))
            twin.__doc__, twin.__required_keys__ = kind.__doc__, kind.__required_keys__
            twin.__annotations__ = {name: with_modern_typed_dicts(hint, twins) for name, hint in hints.items()}
        return twins[kind]
    members = typing.get_args(kind)
    changed = tuple(with_modern_typed_dicts(member, twins) for member in members)
    if changed == members:
        return kind
    origin = typing.get_origin(kind)
    return (typing.Union if origin is types.UnionType else origin)[changed if len(changed) > 1 else changed[0]]
