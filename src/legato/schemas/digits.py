"""Giving all digits of a number to the fields that can hold them. Pydantic reads a JSON fraction as a `float`."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from legato._numbers import LongNumber
from legato.schemas.readings import field_schemas, item_schemas, options_of
from legato.schemas.walk import Json

DECIMAL: Json = {"type": "decimal"}
"""Marks a `Decimal` in the schemas that `spell_out` takes. JSON Schema has no word for one."""


def has_long_number(value: Any) -> bool:
    """Whether JSON data holds a number that a `float` would round."""
    if isinstance(value, dict):
        return any(map(has_long_number, value.values()))
    if isinstance(value, list):
        return any(map(has_long_number, value))
    return type(value) is LongNumber


def spell_out(root: Json, schemas: list[Any], value: Any) -> Any:
    """`value` with its long numbers as text where a `Decimal` is expected, and as integers where an `int` is."""
    options = options_of(root, schemas)
    if isinstance(value, list):
        return [spell_out(root, item_schemas(options, index), item) for index, item in enumerate(value)]
    if isinstance(value, dict):
        return {key: spell_out(root, field_schemas(options, key), item) for key, item in value.items()}
    if type(value) is not LongNumber:
        return value
    types = [option.get("type") for option in options]
    exact = Decimal(repr(value))
    if DECIMAL["type"] in types:
        return repr(value)
    if "integer" in types and "number" not in types:
        return int(exact) if exact == exact.to_integral_value() else repr(value)  # as text, a fraction is refused
    return value
