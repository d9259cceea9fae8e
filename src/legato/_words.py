"""The words of a text, in any script."""

from __future__ import annotations

import itertools
import re
import unicodedata

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul. Their words are not set apart, so characters and pairs stand in.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
)
_INDIC_SIGNS = "\u0900-\u0963\u0966-\u0dff"  # \w does not match the vowel signs of Indic scripts
_WORD = re.compile(rf"([{UNSPACED}]+)|((?:[^\W_{UNSPACED}]|[{_INDIC_SIGNS}])+)")
_ASCII_WORD = re.compile("[a-z0-9]+")
# Accents, and the vowel marks of Hebrew and Arabic, which writers mostly leave out.
_REMOVE_MARKS = dict.fromkeys(code for code in range(0x300, 0x700) if unicodedata.category(chr(code)) == "Mn")


def words_of(text: str) -> list[str]:
    """The words in their order, in lower case and without accents."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    words: list[str] = []
    for unspaced_run, word in _WORD.findall(_fold(text)):
        if word:
            words.append(word)
        else:
            words.extend(unspaced_run)
            words.extend(first + second for first, second in itertools.pairwise(unspaced_run))
    return words


def _fold(text: str) -> str:
    """`text` in lower case and without accents."""
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    decomposed = decomposed.replace("\u0438\u0306", "\u0439")  # the Cyrillic short i is a letter of its own
    return unicodedata.normalize("NFC", decomposed.translate(_REMOVE_MARKS))
