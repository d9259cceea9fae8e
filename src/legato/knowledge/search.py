"""From a query to hits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from legato._json import decode_as
from legato.errors import ModelError
from legato.knowledge.documents import Details
from legato.knowledge.mirror import Mirror, VectorStoreError
from legato.knowledge.passages import Passage, stored_term
from legato.knowledge.postgres import PostgresFinder
from legato.knowledge.results import Hit
from legato.knowledge.schema import NOT_EMBEDDED
from legato.knowledge.scope import CandidateFinder, Scope, Statistics, read_statistics
from legato.knowledge.sql import id_list
from legato.knowledge.sqlite import OwnerIndex, SqliteFinder
from legato.knowledge.vectorizer import Vectorizer
from legato.knowledge.vectors import Vector, decode_vectors
from legato.retrieval.cache import IndexCache
from legato.retrieval.embedding import Floats
from legato.retrieval.ranking import (
    RERANKED_CANDIDATES,
    Reranker,
    Warn,
    best_positions,
    bm25,
    cosines_of,
    hybrid_scores,
    meaning_weight,
    rerank,
)
from legato.retrieval.terms import query_terms, shortened_query
from legato.retrieval.writer import HURRIED
from legato.storage import Database, Transaction, from_key

_CANDIDATES = 100  # by words, and as many by meaning
_NEIGHBOUR_SHARE = 0.2  # an answer often runs on into the next passage


@dataclass(frozen=True, kw_only=True)
class _Search:
    scope: Scope
    terms: set[str]
    vector: Vector | None
    meaning_weight: float
    count: int
    proposed: set[int] | None
    """What the user's vector store found, if it was of use."""


class _Candidate(NamedTuple):
    id: int
    terms: str
    embedder: str | None
    embedding: bytes | None


class Searcher:
    """Searches a database. No text of the documents is kept in this process."""

    def __init__(
        self,
        database: Database,
        vectorizer: Vectorizer,
        *,
        mirror: Mirror | None,
        reranker: Reranker | None,
        cache_bytes: int,
    ) -> None:
        self._database = database
        self._vectorizer = vectorizer
        self._mirror = mirror
        self._reranker = reranker
        self._cache = IndexCache[OwnerIndex](cache_bytes)

    async def search(self, query: str, scope: Scope, limit: int, warn: Warn) -> list[Hit]:
        """The best passages of the scope, best first."""
        query = shortened_query(query)
        if not query or limit == 0:
            return []
        count = limit if self._reranker is None else max(limit, RERANKED_CANDIDATES)
        vector = await self._embed(query, scope, warn)
        search = _Search(
            scope=scope,
            terms={stored_term(term) for term in query_terms(query)},
            vector=vector,
            meaning_weight=meaning_weight(query, english_only=self._vectorizer.english_only),
            count=count,
            proposed=await self._ask_store(scope, vector, max(count, _CANDIDATES), warn),
        )
        # In a lane, one search at a time uses the cache, and no transaction is older than what the cache holds.
        lane = "cache" if self._database.url.is_sqlite else None
        hits, warnings = await self._database.read(partial(self._find, search=search), lane=lane)
        for warning in warnings:
            warn(warning)
        if self._reranker is not None and hits:
            order = await rerank(self._reranker, query, [hit.text for hit in hits], warn)
            # The scores stay where they are, so that they still fall from the first hit to the last.
            hits = [replace(hits[position], score=hit.score) for position, hit in zip(order, hits, strict=True)]
        return hits[:limit]

    async def _embed(self, query: str, scope: Scope, warn: Warn) -> Vector | None:
        """Embed the query, and the passages that have no vectors yet. Returns the query's vector, if there is one."""
        vector = None
        try:
            vector = await self._vectorizer.embed_query(query)
            for owner in scope.owners:
                await self._vectorizer.catch_up(owner, HURRIED)
        except ModelError as error:
            warn(f"The embedder failed, so the search used words alone where it had no vectors: {error}")
        return vector

    async def _ask_store(self, scope: Scope, vector: Vector | None, count: int, warn: Warn) -> set[int] | None:
        if self._mirror is None or vector is None:
            return None
        try:
            return await self._mirror.nearest(scope, vector, count)
        except VectorStoreError as error:
            warn(f"{error} The search used the database's vectors instead.")
            return None

    def _find(self, db: Transaction, search: _Search) -> tuple[list[Hit], list[str]]:
        """The hits, and any warnings."""
        warnings = _warnings(db, search)
        statistics = read_statistics(db, search.scope.owners, search.terms)
        finder: CandidateFinder
        if db.dialect.name == "sqlite":
            finder = SqliteFinder(db, search.scope, statistics, self._cache)
        else:
            finder = PostgresFinder(db, search.scope, statistics)
        count = max(search.count, _CANDIDATES)
        # The database alone decides what a search may find, whatever a store proposes.
        by_meaning = search.scope.among(db, search.proposed) if search.proposed else set()
        if search.vector is not None and not by_meaning:
            by_meaning = set(finder.by_meaning(search.vector, count))
            if by_meaning and search.proposed is not None:
                warnings.append("The vector store found nothing. If it has lost its vectors, give it a new name.")
        return _rank(db, by_meaning.union(finder.by_words(count)), search, statistics), warnings


def _warnings(db: Transaction, search: _Search) -> list[str]:
    if search.vector is None:
        return []
    embedders: set[str | None] = set()
    for owner in search.scope.owners:
        sql = """SELECT (SELECT min(embedder) FROM legato_knowledge_passages WHERE owner = $1),
                        (SELECT max(embedder) FROM legato_knowledge_passages WHERE owner = $1)"""
        embedders.update(db.rows(sql, owner)[0])
    warnings = []
    if NOT_EMBEDDED in embedders:
        warnings.append("Some passages have no vectors yet, and are found by their words alone. A sync makes them.")
    if embedders - {None, NOT_EMBEDDED, search.vector.embedder}:
        warnings.append(
            f"The embedder changed to {from_key(search.vector.embedder)}, so older passages are found by their words "
            "alone. Run `legato knowledge reindex`, or Knowledge.reindex()."
        )
    return warnings


def _rank(db: Transaction, found: set[int], search: _Search, statistics: Statistics) -> list[Hit]:
    if not found:
        return []
    with_neighbours = {id + step for id in found for step in (-1, 0, 1)}
    if search.scope.is_by_passage:
        with_neighbours = search.scope.among(db, with_neighbours)
    candidates = _read_candidates(db, with_neighbours)
    scores = _scores(candidates, search, statistics)
    best = {candidates[position].id: float(scores[position]) for position in best_positions(scores, search.count)}
    return _read_hits(db, best)


def _read_candidates(db: Transaction, ids: set[int]) -> list[_Candidate]:
    sql = f"""SELECT p.id, terms, v.embedder, embedding
              FROM legato_knowledge_passages p LEFT JOIN legato_knowledge_vectors v ON v.id = p.id
              WHERE p.id IN {id_list(ids)} ORDER BY p.id"""
    return list(map(_Candidate._make, db.rows(sql)))


def _scores(candidates: Sequence[_Candidate], search: _Search, statistics: Statistics) -> Floats:
    """A score for each of the candidates, which are in the order of their ids."""
    by_words = _word_scores(candidates, statistics)
    has_vector = np.zeros(len(candidates), np.bool_)
    by_meaning = None
    if search.vector is not None:
        has_vector = np.array([candidate.embedder == search.vector.embedder for candidate in candidates])
        by_meaning = _cosines(candidates, has_vector, search.vector)
    own = hybrid_scores(by_words, by_meaning, search.meaning_weight)
    own -= own.min()  # so that having no neighbour is never better than having one

    follows_previous = np.diff([candidate.id for candidate in candidates]) == 1
    total = own.copy()
    total[1:] += _NEIGHBOUR_SHARE * np.where(follows_previous, own[:-1], 0)
    total[:-1] += _NEIGHBOUR_SHARE * np.where(follows_previous, own[1:], 0)
    total[own.argmax()] += 2 * _NEIGHBOUR_SHARE * own.max()  # no neighbour comes before the best match itself
    total[(by_words == 0) & ~has_vector] = -np.inf
    return total


def _word_scores(candidates: Sequence[_Candidate], statistics: Statistics) -> Floats:
    lengths = np.array([candidate.terms.count(" ") - 1 for candidate in candidates], np.float32)
    # One search of a long text costs much less than a search of each candidate.
    joined = "".join(candidate.terms for candidate in candidates)
    ends = np.cumsum([len(candidate.terms) for candidate in candidates])
    total = np.zeros(len(candidates), np.float32)
    for term, passages in statistics.passages_by_term.items():
        matches_before_ends = np.searchsorted(_offsets_of(f" {term} ", joined), ends)
        total += bm25(
            np.diff(matches_before_ends, prepend=0).astype(np.float32),
            lengths,
            mean_length=statistics.mean_length,
            texts_with_term=passages,
            all_texts=statistics.passages,
        )
    return total


def _offsets_of(wanted: str, text: str) -> list[int]:
    """Where each match starts. Matches may overlap, since two terms share the space between them."""
    offsets = []
    offset = text.find(wanted)
    while offset >= 0:
        offsets.append(offset)
        offset = text.find(wanted, offset + 1)
    return offsets


def _cosines(candidates: Sequence[_Candidate], has_vector: NDArray[np.bool_], query: Vector) -> Floats | None:
    """Each candidate's cosine with the query. A candidate without a vector gets the mean."""
    if not has_vector.any():
        return None
    stored = [candidates[position].embedding or b"" for position in np.flatnonzero(has_vector).tolist()]
    known = cosines_of(decode_vectors(stored), decode_vectors([query.data])[0])
    cosines = np.full(len(candidates), known.mean(), np.float32)
    cosines[has_vector] = known
    return cosines


def _read_hits(db: Transaction, scores: dict[int, float]) -> list[Hit]:
    sql = f"""SELECT id, body, (SELECT details FROM legato_knowledge_documents WHERE number = document)
              FROM legato_knowledge_passages WHERE id IN {id_list(scores)}"""
    hits = {}
    for id, body, stored_details in db.rows(sql):
        passage = decode_as(Passage, body)
        details = decode_as(Details, stored_details)
        hits[id] = Hit(
            document=details.id,
            text=passage.text,
            start=passage.start,
            end=passage.start + len(passage.text),
            score=scores[id],
            metadata=details.metadata,
            page=passage.page,
            sheet=passage.sheet,
            slide=passage.slide,
            heading=passage.headings[-1] if passage.headings else None,
            columns=passage.columns,
        )
    return [hits[id] for id in scores]
