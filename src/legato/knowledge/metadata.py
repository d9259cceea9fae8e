"""A user's values as the JSON data that metadata and filters are made of."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from legato._json import check_depth, jsonable

_MAX_DEPTH = 20


def as_metadata(value: object) -> Any:
    """The value as JSON data. Raises `ValueError` if it has no such form."""
    check_depth(value, _MAX_DEPTH)
    _check_no_repr(value)
    return jsonable(value)


def _check_no_repr(value: object) -> None:
    """Refuse an object that has no other JSON form than its `repr`."""
    if isinstance(value, Mapping):
        _check_no_repr(list(value.values()))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            _check_no_repr(item)
    elif jsonable(value) == repr(value):
        raise ValueError(f"it holds a value of type {type(value).__name__}.")
