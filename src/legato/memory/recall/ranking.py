"""How well each message bears on a query."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from legato.memory.recall.index import Index
from legato.memory.recall.terms import query_terms

_SATURATION, _LENGTH_DISCOUNT = 1.2, 0.4  # BM25's k1 and b; a long message says more, so length counts for little
# Talk stays on its subject: a message gets a share of the scores one and two places away, and of its thread's best.
_NEIGHBOUR_SHARES, _THREAD_SHARE = (0.4, 0.25), 0.4


def scores(index: Index, query: str, vector: Any, vector_weight: float, allowed: Any) -> Any:
    """A score for each message, in the order of `index.order`. That of a row that is not `allowed` is -inf."""
    own = _standardised(_by_words(index, query))
    if vector is not None:
        own += vector_weight * _standardised(_by_meaning(index, vector))
    own, allowed, threads = own[index.order], allowed[index.order], np.array(index.threads)[index.order]
    best_of_thread = np.maximum.reduceat(own, np.flatnonzero(np.diff(threads, prepend=-1)))
    total = own + _THREAD_SHARE * best_of_thread[threads]
    for distance, share in enumerate(_NEIGHBOUR_SHARES, 1):
        together = threads[distance:] == threads[:-distance]
        total[distance:] += share * together * own[:-distance]
        total[:-distance] += share * together * own[distance:]
    total[np.where(allowed, own, -np.inf).argmax()] = np.inf  # no neighbour comes before the best match itself
    return np.where(allowed, total, -np.inf)


def _by_words(index: Index, query: str) -> Any:
    """BM25, with the statistics of this resource alone."""
    lengths = np.array(index.lengths, np.float32)
    damping = _SATURATION * (1 - _LENGTH_DISCOUNT + _LENGTH_DISCOUNT * lengths / max(lengths.mean(), 1))
    total = np.zeros(len(lengths), np.float32)
    for term in query_terms(query) & index.postings.keys():
        rows, counts = np.array(index.postings[term]).reshape(-1, 2).T
        rarity = math.log(1 + (len(lengths) - len(rows) + 0.5) / (len(rows) + 0.5))
        total[rows] += rarity * counts / (counts + damping[rows])
    return total


def _by_meaning(index: Index, vector: Any) -> Any:
    """The cosine of each message's nearest piece. A message without a vector gets the mean."""
    cosines = index.vectors[: len(index.vector_rows)] @ vector
    best = np.full(len(index.seqs), -np.inf, np.float32)
    np.maximum.at(best, np.array(index.vector_rows), cosines)
    return np.where(np.isfinite(best), best, cosines.mean())


def _standardised(values: Any) -> Any:
    return (values - values.mean()) / max(values.std(), 1e-6)
