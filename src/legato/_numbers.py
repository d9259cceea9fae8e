"""Numbers in JSON that have more digits than a `float` holds."""

from __future__ import annotations

import math
from decimal import Decimal
from typing import Self

_ALWAYS_FITS = 15  # characters, without an exponent


class LongNumber(float):
    """A `float` that remembers how it was written, so that JSON and a `Decimal` get all of its digits."""

    __slots__ = ("_text",)
    _text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number._text = text
        return number

    def __repr__(self) -> str:
        return self._text

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._text,)


def parse_number(text: str) -> float:
    """A JSON number that has a fraction or an exponent. It is a plain `float` unless that would change its value."""
    number = float(text)
    if len(text) <= _ALWAYS_FITS and "e" not in text.lower():
        return number
    shortest = repr(number)
    if shortest == text or not math.isfinite(number) or number == 0:
        return number
    return number if Decimal(shortest) == Decimal(text) else LongNumber(text)
