"""Whether a text has a phrase as whole words and numbers, so that 142 does not count as 42."""

from __future__ import annotations

import re
import unicodedata

from legato._words import UNSPACED
from legato.scorers.amounts import cuts_number, join_signs

_IS_UNSPACED = re.compile(f"[{UNSPACED}]")
_HAN_NUMERALS = "零一二两三四五六七八九十百千万萬亿億"
_HAN_NEGATIONS = "不非无無未没沒"
# Scripts without spaces give few signs of where a word ends. These pairs of characters are inside one word.
_JOINED_WITHOUT_SPACES = re.compile(
    f"[{_HAN_NUMERALS}]{{2}}|[{_HAN_NEGATIONS}][\u3400-\u9fff]|[\u30a1-\u30fa\u30fc]{{2}}"
)
_HANGUL_PAIR = re.compile("[\uac00-\ud7af]{2}")
_NEGATION_AFTER = re.compile(r"'t\b")
_CONTEXT = 40  # characters on each side of a match, which tell whether it goes on


def has_phrase(text: str, phrase: str) -> bool:
    """Whether `phrase` is in `text`, and is not only a piece of a longer word or number. Both have plain marks."""
    if not phrase:
        return True
    text, phrase = join_signs(text), join_signs(phrase)
    start = text.find(phrase)
    while start >= 0:
        end = start + len(phrase)
        before, after = text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT]
        if not (_cuts_word(before, phrase, after) or cuts_number(before, phrase, after)):
            return True
        start = text.find(phrase, start + 1)
    return False


def _cuts_word(before: str, phrase: str, after: str) -> bool:
    first, last = phrase[0], phrase[-1]
    # Korean puts spaces between words, but joins its particles to a word's end. So only a word's start is plain.
    if before and (_are_joined(before[-1], first) or _HANGUL_PAIR.match(before[-1] + first)):
        return True
    if not after or last.isdecimal():  # A unit may follow a number at once, as in 42km.
        return False
    return _are_joined(last, after[0]) or _NEGATION_AFTER.match(after) is not None


def _are_joined(left: str, right: str) -> bool:
    """Whether two neighbouring characters belong to one word."""
    if unicodedata.category(right) in ("Mn", "Mc"):  # a vowel sign or an accent
        return _is_in_words(left)
    if _IS_UNSPACED.search(left + right):
        return _JOINED_WITHOUT_SPACES.match(left + right) is not None
    return _is_in_words(left) and _is_in_words(right)


def _is_in_words(character: str) -> bool:
    return character.isalnum() or unicodedata.category(character) in ("Mn", "Mc")
