"""The terms of a text, for full-text search."""

from __future__ import annotations

import functools
import itertools
import re
import unicodedata

import snowballstemmer

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul. Their words are not set apart, so characters and pairs stand in.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
)
_INDIC_SIGNS = "\u0900-\u0963\u0966-\u0dff"  # \w does not match the vowel signs of Indic scripts
_WORD = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_INDIC_SIGNS}])+)")
_ASCII_WORD = re.compile("[a-z0-9]+")
# Accents, and the vowel marks of Hebrew and Arabic, which writers mostly leave out.
_REMOVE_MARKS = dict.fromkeys(code for code in range(0x300, 0x700) if unicodedata.category(chr(code)) == "Mn")
_LONGEST_STEMMED = 30
_QUESTION_WORDS = """a about an and any are as at be been by can could did do does for from had has have he her hers him
his how i if in is it its may me might my of on or s she should so t that the their them there these they this those to
was we were what when where which who whom whose why will with would you your 的 了 吗 呢 什 么 什么 哪 是 我 你"""
_STOP_WORDS = frozenset(_QUESTION_WORDS.split())


def terms(text: str) -> list[str]:
    """The terms that a text is found by, with repeats."""
    return [_stem(word) for word in _words(text)]


def query_terms(query: str) -> set[str]:
    """The terms to look for. The words that any question has are left out, unless the query has no others."""
    words = _words(query)
    telling_words = [word for word in words if word not in _STOP_WORDS]
    return {_stem(word) for word in telling_words or words}


def _words(text: str) -> list[str]:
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


@functools.lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    if len(word) > _LONGEST_STEMMED:
        return word
    is_cyrillic = "\u0430" <= word[0] <= "\u044f"
    stemmer = snowballstemmer.stemmer("russian" if is_cyrillic else "english")  # holds state, so it is not shared
    return str(stemmer.stemWord(word))
