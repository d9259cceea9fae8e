"""The declared type of a step's input, output or answer."""

from __future__ import annotations

import functools
import typing
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from legato._json import jsonable
from legato.schemas import schema_of
from legato.schemas.problems import validation_error
from legato.schemas.types import json_for, with_modern_typed_dicts
from legato.workflows.values.value import store

_ANYTHING = (Any, object, typing.NoReturn, typing.Never)


class ValueType:
    """Accepts any value. The subclasses accept less."""

    annotation: Any = Any

    @property
    def json_schema(self) -> dict[str, Any]:
        """The type as JSON Schema."""
        return {}

    def validate(self, value: Any, *, strict: bool = False) -> Any:
        """The value as this type. Raises `ValueError`. With `strict`, text such as "5" is not read as a number."""
        return value


ANY = ValueType()


class DescribedType(ValueType):
    """A type for forms and models to read. The step that has this type checks its input by itself."""

    def __init__(self, json_schema: dict[str, Any]) -> None:
        self._json_schema = json_schema

    @property
    def json_schema(self) -> dict[str, Any]:
        return self._json_schema


class _JsonSchemaType(ValueType):
    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._schema = schema_of(schema)

    @property
    def json_schema(self) -> dict[str, Any]:
        return self._schema.json

    def validate(self, value: Any, *, strict: bool = False) -> Any:
        return self._schema.validate(jsonable(value))


class _PythonType(ValueType):
    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self._schema = schema_of(annotation)  # Refuses a type that cannot be stored, and names the field at fault.
        self._adapter: TypeAdapter[Any] = TypeAdapter(with_modern_typed_dicts(annotation, {}))

    @property
    def json_schema(self) -> dict[str, Any]:
        return self._schema.json

    def validate(self, value: Any, *, strict: bool = False) -> Any:
        try:
            return self._adapter.validate_python(value, strict=strict or None, by_name=True)
        except ValidationError as error:
            problems = error.errors()
        try:  # JSON data for a strict type, or a model of another class with the same fields.
            text = json_for(self._adapter, _as_data(value))
            return self._adapter.validate_json(text, strict=strict or None, by_name=True)
        except ValidationError as error:
            problems = error.errors()
        except ValueError:
            pass
        raise validation_error((problem["loc"], problem["msg"]) for problem in problems)


def _as_data(value: Any) -> Any:
    """The value as JSON data. Unlike `jsonable` alone, this never makes text of an unknown object."""
    store(value)
    return jsonable(value)


def value_type(annotation: Any) -> ValueType:
    """The `ValueType` for a Python type or a JSON Schema. Raises `SchemaError`."""
    if isinstance(annotation, Mapping):
        return _JsonSchemaType(annotation)
    if annotation in _ANYTHING or isinstance(annotation, typing.TypeVar):
        return ANY
    annotation = type(None) if annotation is None else annotation
    try:
        return _python_type(annotation)
    except TypeError:  # `Annotated` may hold something that cannot be a cache's key.
        return _PythonType(annotation)


_python_type = functools.lru_cache(maxsize=512)(_PythonType)
