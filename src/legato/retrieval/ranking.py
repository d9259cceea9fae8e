"""Scores by words (BM25) and by meaning (cosine), and their sum."""

from __future__ import annotations

import math
import re
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from legato.retrieval.embedding import Floats, call_for_list
from legato.retrieval.terms import query_terms, terms

Reranker = Callable[[str, list[str]], Any]

Warn = Callable[[str], object]
RERANKED_CANDIDATES = 50
_SATURATION = 1.2  # BM25's k1
_LENGTH_DISCOUNT = 0.4  # BM25's b. A long text says more, so its length counts for little.
_NON_LATIN_LETTER = re.compile(r"[^\W\d\x00-\u024f]")
_UNREAD_SCRIPT_WEIGHT = 0.25
_BYTES_PER_TERM = 200  # its string, its array and its entry in the dict
_BYTES_PER_POSTING = 9  # two integers, and the array's spare room


def rarity(*, texts_with_term: int, all_texts: int) -> float:
    """A term's weight in BM25: its inverse document frequency."""
    return math.log(1 + (all_texts - texts_with_term + 0.5) / (texts_with_term + 0.5))


def bm25(counts: Floats, lengths: Floats, *, mean_length: float, texts_with_term: int, all_texts: int) -> Floats:
    """One term's score in some texts, given how often each text has the term, and how many terms each text has."""
    weight = rarity(texts_with_term=texts_with_term, all_texts=all_texts)
    relative_lengths = lengths / max(mean_length, 1)
    damping = _SATURATION * (1 - _LENGTH_DISCOUNT + _LENGTH_DISCOUNT * relative_lengths)
    return np.asarray(weight * counts / (counts + damping), np.float32)


class TermIndex:
    """An inverted index held in memory. Texts are numbered from 0, in the order in which they are added."""

    def __init__(self) -> None:
        self._lengths = array("i")
        self._postings: dict[str, array[int]] = {}  # for each term: a text's number, its count, the next number...
        self._posting_count = 0

    @property
    def nbytes(self) -> int:
        """An estimate of the memory that the index takes."""
        return len(self._postings) * _BYTES_PER_TERM + self._posting_count * _BYTES_PER_POSTING

    def add(self, text: str) -> None:
        """Index the next text."""
        number = len(self._lengths)
        counts = Counter(terms(text))
        for term, count in counts.items():
            if term not in self._postings:
                self._postings[term] = array("i")
            self._postings[term].extend((number, count))
        self._posting_count += len(counts)
        self._lengths.append(counts.total())

    def scores(self, query: str, is_live: NDArray[np.bool_]) -> Floats:
        """Each text's BM25 score. A text that is not live scores 0, and counts in no statistic."""
        lengths = np.array(self._lengths, np.float32)
        live_count = int(np.count_nonzero(is_live))
        mean_length = float(lengths[is_live].sum()) / max(live_count, 1)
        total = np.zeros(len(lengths), np.float32)
        for term in sorted(query_terms(query) & self._postings.keys()):
            numbers, counts = np.array(self._postings[term]).reshape(-1, 2).T
            kept = is_live[numbers]
            numbers = numbers[kept]
            total[numbers] += bm25(
                counts[kept].astype(np.float32),
                lengths[numbers],
                mean_length=mean_length,
                texts_with_term=len(numbers),
                all_texts=live_count,
            )
        return total


def cosines_of(vectors: Floats, query: Floats) -> Floats:
    """The cosine of each row with the query. All are unit vectors."""
    # A matrix product would wake the threads of BLAS, which then spin for longer than the work takes.
    return np.asarray(np.vecdot(vectors, query))


def meaning_weight(query: str, *, english_only: bool) -> float:
    """How much meaning counts beside words. It counts for less in a script that the embedder cannot read."""
    if english_only and _NON_LATIN_LETTER.search(query):
        return _UNREAD_SCRIPT_WEIGHT
    return 1.0


def hybrid_scores(by_words: Floats, by_meaning: Floats | None, weight: float) -> Floats:
    """The sum of the two scores, each standardised over the candidates. `weight` is from `meaning_weight`."""
    total = _standardise(by_words)
    if by_meaning is not None:
        total += weight * _standardise(by_meaning)
    return total


def _standardise(scores: Floats) -> Floats:
    spread = max(float(scores.std()), 1e-6)
    return np.asarray((scores - scores.mean()) / spread, np.float32)


def best_positions(scores: Floats, count: int) -> list[int]:
    """The positions of the `count` highest scores, best first. A score of minus infinity is never chosen."""
    if len(scores) == 0:
        return []
    candidates = np.argpartition(-scores, min(count, len(scores) - 1))[:count].tolist()
    allowed = [position for position in candidates if scores[position] > -np.inf]
    return sorted(allowed, key=lambda position: -scores[position])


async def rerank(reranker: Reranker, query: str, texts: Sequence[str], warn: Warn) -> list[int]:
    """The positions of the texts, best first. If the reranker fails, there is a warning and the order stays."""
    positions = list(range(len(texts)))
    try:
        scores = [float(score) for score in await call_for_list(reranker, query, list(texts))]
        score_at = dict(zip(positions, scores, strict=True))
    except Exception as error:  # its text may hold secrets
        warn(f"The reranker failed with {type(error).__name__}, so the search kept its own order.")
        return positions
    return sorted(positions, key=lambda position: -score_at[position])
