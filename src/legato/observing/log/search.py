"""Finding runs by the words of their questions and answers.

The index holds a digest of each word, and never the word. A full-text index keeps deleted entries until it next merges
its pages, and a deleted run's text must be gone at once.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from legato._words import words_of
from legato.storage import Transaction

IDS_IN_A_MICROSECOND = 1024
"""An entry's id is its run's start times this number, plus a count. So the index gives the newest runs first."""
POSTGRES_WORDS = "string_to_array(words, ' ') COLLATE \"C\""  # a query must spell this as the index does

_SHORTEST_STEM = 4
_LONGEST_STEMMED = 24
_MOST_CHARACTERS = 100_000


def indexed_words(texts: Iterable[str]) -> str:
    """What the index holds for these texts."""
    words = {word for text in texts for word in words_of(text[:_MOST_CHARACTERS])}
    return " ".join(map(_digests, words))


def wanted_words(query: str) -> list[str]:
    """What an entry must hold to match the query."""
    return [_digest(word) for word in dict.fromkeys(words_of(query))]


def texts_in(data: Any) -> Iterator[str]:
    """The texts of messages, or the strings and numbers of any other JSON data."""
    if isinstance(data, dict) and "role" in data and isinstance(data.get("parts"), list):
        for part in data["parts"]:
            if isinstance(part, dict) and part.get("type") == "text":
                yield str(part.get("text"))
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from texts_in(item)
    elif data is not None:
        yield str(data)


def add_to_index(db: Transaction, rows: Sequence[tuple[str, int, str]]) -> None:
    """Index runs by their key, their start and their `indexed_words`."""
    db.execute_many(
        "INSERT INTO legato_run_words (id, key, words) SELECT coalesce(max(id) + 1, $2), $1, $4 "
        "FROM legato_run_words WHERE id >= $2 AND id < $3",
        [
            (key, started_at * IDS_IN_A_MICROSECOND, (started_at + 1) * IDS_IN_A_MICROSECOND, words)
            for key, started_at, words in rows
            if words
        ],
    )


@functools.lru_cache(maxsize=20_000)
def _digests(word: str) -> str:
    """A word is also found by its beginning, so that `refund` finds `refunded`. An id or a number is not."""
    if not word.isalpha() or not _SHORTEST_STEM < len(word) <= _LONGEST_STEMMED:
        return _digest(word)
    return " ".join(_digest(word[:length]) for length in range(_SHORTEST_STEM, len(word) + 1))


def _digest(word: str) -> str:
    return hashlib.blake2b(word.encode(errors="surrogatepass"), digest_size=6).hexdigest()
