"""The terms of a text, for full-text search."""

from __future__ import annotations

import functools

import snowballstemmer

from legato._words import words_of

_LONGEST_STEMMED = 30
_QUERY_CHARACTERS = 4000
_QUESTION_WORDS = """a about an and any are as at be been by can could did do does for from had has have he her hers him
his how i if in is it its may me might my of on or s she should so t that the their them there these they this those to
was we were what when where which who whom whose why will with would you your 的 了 吗 呢 什 么 什么 哪 是 我 你"""
_STOP_WORDS = frozenset(_QUESTION_WORDS.split())


def terms(text: str) -> list[str]:
    """The terms that a text is found by, with repeats."""
    return [_stem(word) for word in words_of(text)]


def shortened_query(query: str) -> str:
    """The part of a query that a search uses."""
    return query.strip()[:_QUERY_CHARACTERS]


def query_terms(query: str) -> set[str]:
    """The terms to look for. The words that any question has are left out, unless the query has no others."""
    words = words_of(query)
    telling_words = [word for word in words if word not in _STOP_WORDS]
    return {_stem(word) for word in telling_words or words}


@functools.lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    if len(word) > _LONGEST_STEMMED:
        return word
    is_cyrillic = "\u0430" <= word[0] <= "\u044f"
    stemmer = snowballstemmer.stemmer("russian" if is_cyrillic else "english")  # holds state, so it is not shared
    return str(stemmer.stemWord(word))
