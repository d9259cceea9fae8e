"""Numbers in the attributes of a file. An odd number must not cost the whole document."""

from __future__ import annotations

import re

_WHOLE_NUMBER = re.compile(r"\s*([-+]?\d{1,9})")
_WIDEST_SPAN = 1000  # as in browsers


def whole_number(value: object, default: int) -> int:
    """The number that a value starts with, as a browser reads it, or else the default."""
    digits = _WHOLE_NUMBER.match(str(value))
    return int(digits[1]) if digits else default


def column_count(value: object) -> int:
    """How many columns a cell takes."""
    return min(max(whole_number(value, 1), 1), _WIDEST_SPAN)
