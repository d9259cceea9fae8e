"""A user's values as the JSON data that metadata and filters are made of."""

from __future__ import annotations

from typing import Any

from legato._json import check_depth, whole_data

_MAX_DEPTH = 20


def as_metadata(value: object) -> Any:
    """The value as JSON data. Raises `ValueError` if it has no such form."""
    check_depth(value, _MAX_DEPTH)
    return whole_data(value)
