"""Where a number starts and ends in lower-case text, with its sign, its decimals and its magnitude."""

from __future__ import annotations

import re

from legato._words import UNSPACED

_CURRENCY_SIGNS = r"$\u00a2-\u00a5\u20a0-\u20cf"
_CURRENCY_CODES = "usd|eur|gbp|jpy|cny|rmb|chf|cad|aud|nzd|hkd|sgd|inr|krw|brl|mxn|zar|sek|nok|dkk|pln|czk|rub"
_CURRENCY = rf"(?:[a-z]{{0,2}}[{_CURRENCY_SIGNS}]|(?:{_CURRENCY_CODES}) ?)"  # such as US$
_SPACE_AT_SIGN = re.compile(rf"(?<=\d) (?=[%{_CURRENCY_SIGNS}])|(?<=[{_CURRENCY_SIGNS}]) (?=\d)")
_AMOUNT = re.compile(rf"{_CURRENCY}?\.?\d")
_NEGATIVE_AMOUNT = re.compile(f"-{_AMOUNT.pattern}")

_DASH_BEFORE = re.compile(rf"-{_CURRENCY}?$")
# A dash after one of these marks a range, as in 3-5 or 3月-5月, and is no minus sign.
_RANGE_START = re.compile(rf"(?:[^\W{UNSPACED}]|[.%{_CURRENCY_SIGNS}]|\d[{UNSPACED}]{{1,2}})$")
# The start of a longer number: its digits so far, a bare decimal point, or the base of a power.
_DIGITS_BEFORE = re.compile(r"(?:\d[.,'^\u066b\u066c]|(?<![\w.])\.)$")

_DIGITS_AFTER = re.compile(r"[.,'^\u066b\u066c]?\d|[\u00b2\u00b3\u00b9\u2070-\u2079\u00bc-\u00be\u2150-\u215e]")
_PADDED_TO_CENTS = re.compile(r"(?<![\d.,])[\d,]+(?:\.00?|\.\d0)$")  # 42.0, 42.00 or 4.50
_ZEROS = re.compile(r"\.?0+")
_MAGNITUDE = re.compile(r" ?(?:thousand|million|billion|trillion)\b|[百千万萬亿億]")
_MONEY = re.compile(rf"{_CURRENCY}[\d.,]+$")
_MAGNITUDE_OF_MONEY = re.compile(r"(?:k|m|mn|b|bn)\b")  # Elsewhere these letters are units, as in 5m.
_FRACTION = re.compile(r"(?<![\w/])\d+/\d+(?![\d/])")  # A date has three parts.


def join_signs(text: str) -> str:
    """Take away the space between a number and its currency or percent sign."""
    return _SPACE_AT_SIGN.sub("", text)


def cuts_number(before: str, phrase: str, after: str) -> bool:
    """Whether a number at either end of the phrase goes on in the text around it."""
    if _starts_earlier(before, phrase):
        return True
    if phrase[-1].isdecimal() and _ends_later(before + phrase, after):
        return True
    edges = (len(before), len(before) + len(phrase))
    fractions = _FRACTION.finditer(before + phrase + after)
    return any(fraction.start() < edge < fraction.end() for fraction in fractions for edge in edges)


def _starts_earlier(before: str, phrase: str) -> bool:
    if _NEGATIVE_AMOUNT.match(phrase):
        return before[-1:].isdecimal()  # the end of a range
    if not _AMOUNT.match(phrase):
        return False
    if dash := _DASH_BEFORE.search(before):
        return not _RANGE_START.search(before[: dash.start()])
    return _DIGITS_BEFORE.search(before) is not None


def _ends_later(so_far: str, after: str) -> bool:
    zeros = _ZEROS.match(after)
    if zeros and _PADDED_TO_CENTS.search(so_far + zeros[0]):  # These zeros change nothing.
        so_far, after = so_far + zeros[0], after[zeros.end() :]
    if _DIGITS_AFTER.match(after) or _MAGNITUDE.match(after):
        return True
    return bool(_MAGNITUDE_OF_MONEY.match(after) and _MONEY.search(so_far))
