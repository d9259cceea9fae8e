"""Taking checked values out of the dicts that messages arrive as."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from legato._checks import snake_case
from legato._json import check_depth, jsonable
from legato.errors import MessageError

Fields = dict[str, Any]


def parse_fields(value: object, what: str) -> Fields:
    """A dict with snake_case keys. `what` names the value in the error."""
    if not isinstance(value, Mapping):
        raise MessageError(f"{what} must be a dict, not {type(value).__name__}.")
    return {snake_case(str(key)): item for key, item in value.items()}


def get_string(fields: Fields, key: str, default: str | None = None) -> str:
    """The string under `key`. Without a default, the key is required."""
    value = fields.get(key)
    if value is None:
        value = default
    if not isinstance(value, str):
        raise MessageError(f"{key!r} must be a string, not {type(value).__name__}.")
    return value


def get_list(fields: Fields, key: str) -> Sequence[Any]:
    """The list under `key`, which may be left out."""
    value = fields.get(key) or ()
    if not isinstance(value, list | tuple):
        raise MessageError(f"{key!r} must be a list, not {type(value).__name__}.")
    return value


def parse_data(value: object) -> Any:
    """A user's own value as JSON data, with its keys unchanged."""
    check_depth(value)
    return jsonable(value)
