"""How well each message bears on a query. The arrays here are in the order of `Index.order`."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from legato.memory.recall.index import Index
from legato.retrieval.embedding import Floats
from legato.retrieval.ranking import hybrid_scores
from legato.retrieval.vectors import Integers

# Talk stays on its subject, so a message gets a share of the scores one and two places away, and of its thread's best.
_NEIGHBOUR_SHARES = (0.4, 0.25)
_THREAD_SHARE = 0.4


def score_messages(
    index: Index, query: str, query_vector: Floats | None, *, meaning_weight: float, is_allowed: NDArray[np.bool_]
) -> Floats:
    """A score for each live message. A message that is not allowed scores minus infinity."""
    by_words = index.terms.scores(query, index.is_live)[index.order]
    by_meaning = None if query_vector is None else _cosines(index, query_vector)
    own = hybrid_scores(by_words, by_meaning, meaning_weight)
    total = _with_context(own, np.array(index.threads)[index.order])
    best_match = np.where(is_allowed, own, -np.inf).argmax()
    total[best_match] = np.inf  # no neighbour comes before the best match itself
    total[~is_allowed] = -np.inf
    return total


def _cosines(index: Index, query_vector: Floats) -> Floats | None:
    """The cosine of each message's nearest piece. A message without a vector gets the mean."""
    by_row = np.full(len(index.seqs), -np.inf, np.float32)
    np.maximum.at(by_row, index.vectors.ids, index.vectors.cosines(query_vector))
    cosines: Floats = by_row[index.order]
    has_vector = np.isfinite(cosines)
    if not has_vector.any():
        return None
    if not has_vector.all():
        cosines[~has_vector] = cosines[has_vector].mean()
    return cosines


def _with_context(own: Floats, threads: Integers) -> Floats:
    thread_starts = np.flatnonzero(np.diff(threads, prepend=-1))
    thread_lengths = np.diff(thread_starts, append=len(own))
    best_of_thread = np.repeat(np.maximum.reduceat(own, thread_starts), thread_lengths)
    total: Floats = own + np.float32(_THREAD_SHARE) * best_of_thread
    for distance, share in enumerate(_NEIGHBOUR_SHARES, 1):
        in_same_thread = threads[distance:] == threads[:-distance]
        total[distance:] += np.where(in_same_thread, share * own[:-distance], 0)
        total[:-distance] += np.where(in_same_thread, share * own[distance:], 0)
    return total
