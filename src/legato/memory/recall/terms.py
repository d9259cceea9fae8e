"""The terms of a text, for full-text search."""

from __future__ import annotations

import functools
import re
import unicodedata

import snowballstemmer

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: words are not set apart, so characters and pairs stand in.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
)
_MARKS = "\u0900-\u0963\u0966-\u0dff"  # the vowel signs of Indic scripts are not \w
_WORD = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_MARKS}])+)")
_ASCII_WORD = re.compile("[a-z0-9]+")
# With the vowel marks of Hebrew and Arabic, which writers mostly leave out.
_ACCENTS = dict.fromkeys(code for code in range(0x300, 0x700) if unicodedata.category(chr(code)) == "Mn")
_LONGEST_STEMMED = 30
_QUESTION_WORDS = """a about an and any are as at be been by can could did do does for from had has have he her hers him
his how i if in is it its may me might my of on or s she should so t that the their them there these they this those to
was we were what when where which who whom whose why will with would you your 的 了 吗 呢 什 么 什么 哪 是 我 你"""
_NOT_SEARCHED = frozenset(_QUESTION_WORDS.split())


@functools.lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    """A stemmer holds state, so each call has its own."""
    language = "russian" if "\u0430" <= word[0] <= "\u044f" else "english"
    return word if len(word) > _LONGEST_STEMMED else str(snowballstemmer.stemmer(language).stemWord(word))


def _words(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    apart = unicodedata.normalize("NFKD", text).casefold().replace("\u0438\u0306", "\u0439")  # short i is a letter
    plain = unicodedata.normalize("NFC", apart.translate(_ACCENTS))
    words = []
    for run, word in _WORD.findall(plain):
        words += [word] if word else [*run, *map(str.__add__, run, run[1:])]
    return words


def terms(text: str) -> list[str]:
    """What a message is found by."""
    return list(map(_stem, _words(text)))


def query_terms(query: str) -> set[str]:
    """What to look for: without the words that any question has, unless it has no others."""
    words = _words(query)
    return {_stem(word) for word in [word for word in words if word not in _NOT_SEARCHED] or words}
