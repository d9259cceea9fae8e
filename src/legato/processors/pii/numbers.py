"""How numbers are written, and what the words around a number say about it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable

from legato.processors.matching.rules import CONTEXT_LENGTH

# Models and word processors write numbers with typographic spaces and dashes. These strings go into sets.
SPACES = " \xa0\u2009\u202f\u3000"
DASHES = "\\-\u2010\u2011\u2012\u2013\u2212\uff0d"
SEPARATORS = f"./(){SPACES}{DASHES}"
GAP = f"[{SPACES}{DASHES}]"

LONG_NUMBER = re.compile(rf"\d(?:[{SEPARATORS}]{{0,3}}+\d){{6}}")
"""The clue of the rules for numbers: seven digits."""

_AFTER_LENGTH = 24
_SHORTEST_NUMBER = 8
NUMBER_TAILS = (
    rf"[+(\d][\d{SEPARATORS}]{{0,5}}+",
    rf"[+(\d][\d{SEPARATORS}]{{6,64}}+[^\n]{{0,{_AFTER_LENGTH}}}+",
)
"""The start of a number; and a long number, until the words after it have arrived."""

_GAPS = frozenset(SPACES + DASHES.removeprefix("\\"))
_NOT_DIGITS = bytes(byte for byte in range(256) if byte not in b"0123456789")
_NOT_DIGITS_TO_SPACES = bytes.maketrans(_NOT_DIGITS, b" " * len(_NOT_DIGITS))


class Words:
    """Words to look for in any letter case. `then` is what has to follow the word."""

    def __init__(self, words: str, then: str = "(?![a-z])") -> None:
        # `re` skips quickly to a word's first letter, but not if a lookbehind comes first or the case is ignored.
        self._pattern = re.compile(f"(?:{words}){then}")

    def is_in(self, text: str) -> bool:
        """Whether one of the words is in the text, and not as the end of a longer word."""
        text = text.lower()
        match = self._pattern.search(text)
        while match and "a" <= text[match.start() - 1 : match.start()] <= "z":
            match = self._pattern.search(text, match.start() + 1)
        return match is not None


_IDENTIFIER_LABEL = Words(
    "order|invoice|inv|ord|tracking|ticket|receipt|shipment|transaction|serial|sku|isbn|ean|build|version",
    then=r"""(?:[ _-]?(?:id|no\.?|nr\.?|number|code|#)(?: is)?[ "':=#*]{0,6}|[ _-])\Z""",
)
_CURRENCY = r"[$€£¥₹₩₽円元]|(?<![A-Za-z])(?:USD|EUR|GBP|JPY|CHF|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr|zł)(?![A-Za-z])"
_CURRENCY_BEFORE = re.compile(rf"(?:{_CURRENCY})[{SPACES}]?\Z")
# A currency that is followed by a digit belongs to the next number.
_UNIT_AFTER = re.compile(rf"(?:,\d\d)?[{SPACES}]?(?:{_CURRENCY}|%|(?:euro|dollar|pound)s?\b|yen\b)(?![{SPACES}]?\d)")


def digits_of(text: str) -> str:
    """The digits of a text, in ASCII."""
    return unicodedata.normalize("NFKC", text).encode("ascii", "replace").translate(None, _NOT_DIGITS).decode()


def groups_of(text: str) -> list[str]:
    """The runs of digits in a text, in ASCII."""
    return (
        unicodedata.normalize("NFKC", text).encode("ascii", "replace").translate(_NOT_DIGITS_TO_SPACES).decode().split()
    )


def text_before(match: re.Match[str]) -> str:
    """The few words before a match."""
    return match.string[max(0, match.start() - CONTEXT_LENGTH) : match.start()]


def text_after(match: re.Match[str]) -> str:
    """The few words after a match, on the same line."""
    return match.string[match.end() : match.end() + _AFTER_LENGTH].partition("\n")[0]


def is_identifier(match: re.Match[str]) -> bool:
    """Whether a label such as "order no." stands directly before the number."""
    return _IDENTIFIER_LABEL.is_in(text_before(match))


def is_amount(match: re.Match[str]) -> bool:
    """Whether a currency or a percent sign stands next to the number."""
    return bool(_UNIT_AFTER.match(text_after(match)) or _CURRENCY_BEFORE.search(text_before(match)[-5:]))


def longest_valid_length(found: str, is_valid: Callable[[str], bool]) -> int:
    """The length of the longest valid start of `found` that ends with a group, or 0.

    A match may run on into the next number or word, so it is tried without its last groups too.
    """
    if is_valid(found):
        return len(found)
    for end in range(len(found) - 2, _SHORTEST_NUMBER - 1, -1):
        if found[end] in _GAPS and found[end - 1].isalnum() and is_valid(found[:end]):
            return end
    return 0
