"""Whether a text has a phrase as whole words and numbers, so that 142 does not count as 42."""

from __future__ import annotations

import re
import unicodedata

from legato._words import UNSPACED

_IS_UNSPACED = re.compile(f"[{UNSPACED}]")
_HAN_NUMERALS = "零一二两三四五六七八九十百千万萬亿億"
_HAN_NEGATIONS = "不非无無未没沒"
# Scripts without spaces give few signs of where a word ends. These pairs of characters are inside one word.
_JOINED_WITHOUT_SPACES = re.compile(
    f"[{_HAN_NUMERALS}]{{2}}|[{_HAN_NEGATIONS}][\u3400-\u9fff]|[\u30a1-\u30fa\u30fc]{{2}}"
)
_HANGUL_PAIR = re.compile("[\uac00-\ud7af]{2}")
_CURRENCY_SIGNS = r"$\u00a2-\u00a5\u20a0-\u20cf"
_CURRENCY = rf"(?:[a-z]{{0,2}}[{_CURRENCY_SIGNS}] ?)?"  # such as US$
_AMOUNT = re.compile(rf"{_CURRENCY}\.?\d")
_NEGATIVE_AMOUNT = re.compile(f"-{_AMOUNT.pattern}")
_RANGE_START = rf"[\w.%{_CURRENCY_SIGNS}]"  # After one of these, a dash is no minus sign.
# The start of a longer number: its digits so far, a bare decimal point, or a minus sign.
_NUMBER_BEFORE = re.compile(rf"(\d[.,'\u066b\u066c]|(?<![\w.])\.|(?<!{_RANGE_START})-{_CURRENCY})$")
# More of the same number. The zeros of 42.00 change nothing.
_NUMBER_AFTER = re.compile(r"\d|(?!\.00?(?!\d))[.,'\u066b\u066c]\d")
_NEGATION_AFTER = re.compile(r"'t\b")


def has_phrase(text: str, phrase: str) -> bool:
    """Whether `phrase` is in `text`, and is not only a piece of a longer word or number. Both have plain marks."""
    if not phrase:
        return True
    start = text.find(phrase)
    while start >= 0:
        end = start + len(phrase)
        if _starts_here(text[max(0, start - 6) : start], phrase) and _ends_here(phrase[-1], text[end : end + 4]):
            return True
        start = text.find(phrase, start + 1)
    return False


def _starts_here(before: str, phrase: str) -> bool:
    if not before:
        return True
    if _AMOUNT.match(phrase) and _NUMBER_BEFORE.search(before):
        return False
    if _NEGATIVE_AMOUNT.match(phrase) and before[-1].isdecimal():  # the end of a range
        return False
    first = phrase[0]
    # Korean puts spaces between words, but joins its particles to a word's end. So only a word's start is plain.
    return not _are_joined(before[-1], first) and not _HANGUL_PAIR.match(before[-1] + first)


def _ends_here(last: str, after: str) -> bool:
    if not after:
        return True
    if last.isdecimal():  # A unit may follow at once, as in 42km.
        return not _NUMBER_AFTER.match(after)
    return not _are_joined(last, after[0]) and not _NEGATION_AFTER.match(after)


def _are_joined(left: str, right: str) -> bool:
    """Whether two neighbouring characters belong to one word."""
    if unicodedata.category(right) in ("Mn", "Mc"):  # a vowel sign or an accent
        return _is_in_words(left)
    if _IS_UNSPACED.search(left + right):
        return _JOINED_WITHOUT_SPACES.match(left + right) is not None
    return _is_in_words(left) and _is_in_words(right)


def _is_in_words(character: str) -> bool:
    return character.isalnum() or unicodedata.category(character) in ("Mn", "Mc")
