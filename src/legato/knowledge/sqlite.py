"""Candidates on SQLite. It has no vector index, so the process holds the vectors of the owners that it searches."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from legato.knowledge.changes import Holdings
from legato.knowledge.filters import Filter, Subject
from legato.knowledge.owners import digest_of
from legato.knowledge.scope import Scope, Statistics
from legato.knowledge.sql import PASSAGE_SPAN, Parameters, in_document
from legato.knowledge.vectors import Vector, decode_vectors
from legato.knowledge.words import ids_with_term
from legato.retrieval.cache import IndexCache
from legato.retrieval.embedding import Floats
from legato.retrieval.ranking import best_positions, cosines_of, rarity
from legato.retrieval.vectors import BLOCK_ROWS, Flags, Integers, VectorIndex
from legato.storage import Transaction

_WORD_MATCHES = 30_000  # after so many matches of rarer terms, the commoner terms propose no candidates
_KEPT_SELECTIONS = 16
_FEW_DOCUMENTS = 200
_NO_IDS: Integers = np.empty(0, np.int64)


class _Selection(NamedTuple):
    """What a filter lets through: documents' numbers, or passages' ids if the filter tests a place."""

    keys: Integers
    last_document: int
    """The newest document that has been tested. A stored document never changes, so each is tested once."""


class _Batch(NamedTuple):
    ids: Integers
    vectors: Floats
    last_revision: int


class OwnerIndex:
    """What a process holds of one owner: the vectors of the documents that last changed by `revision`."""

    def __init__(self, holdings: Holdings) -> None:
        self.owner = holdings.owner
        self.salt = holdings.salt
        self.latest_revision = holdings.revision
        self.revision = 0
        self.vectors = VectorIndex()
        self._embedder: str | None = None
        self._selections: dict[bytes, _Selection] = {}

    @property
    def nbytes(self) -> int:
        """The memory that the index takes."""
        return self.vectors.nbytes + sum(selection.keys.nbytes for selection in self._selections.values())

    def follow_changes(self, db: Transaction, embedder: str, max_bytes: int) -> None:
        """Hold an embedder's vectors as they are now, as far as they fit."""
        if embedder != self._embedder or self.nbytes > max_bytes:
            self._embedder, self.revision, self.vectors = embedder, 0, VectorIndex()
        if self.revision == self.latest_revision:
            return
        self._remove_changed(db)
        for batch in self.read_changed(db, embedder, None):
            if self.nbytes + batch.vectors.nbytes + 2 * batch.ids.nbytes > max_bytes:
                self._remove_changed(db)
                return
            self.vectors.add(batch.ids, batch.vectors)
            self.revision = batch.last_revision - 1  # the last document may go on in the next batch
        self.revision = self.latest_revision

    def _remove_changed(self, db: Transaction) -> None:
        if self.vectors.nbytes > 0:
            sql = "SELECT group_concat(document) FROM legato_knowledge_changes WHERE owner = $1 AND revision > $2"
            changed = _parse_ids(db.value(sql, self.owner, self.revision))
            self.vectors.remove(np.isin(self.vectors.ids // PASSAGE_SPAN, changed))

    def read_changed(self, db: Transaction, embedder: str, where: Filter | None) -> Iterator[_Batch]:
        """The vectors of the documents that changed after `revision`, in the order of the changes."""
        parameters = Parameters()
        sql = f"""SELECT id, embedding, revision
                  FROM legato_knowledge_changes c CROSS JOIN legato_knowledge_vectors v ON {in_document("c.document")}
                  WHERE c.owner = {parameters.add(self.owner)} AND revision > {self.revision:d}
                      AND embedder = {parameters.add(embedder)}
                      AND {"TRUE" if where is None else where.sql(parameters, Subject("c.document", "v.id"))}
                  ORDER BY revision"""
        rows = iter(db.execute(sql, *parameters.values))
        while batch := list(itertools.islice(rows, BLOCK_ROWS)):
            ids, embeddings, revisions = zip(*batch, strict=True)
            yield _Batch(np.array(ids, np.int64), decode_vectors(embeddings), revisions[-1])

    def select(self, db: Transaction, where: Filter) -> Integers:
        """The keys of what passes a filter. Those of removed documents may be among them."""
        name = hashlib.sha256(repr(where).encode()).digest()
        keys, last_document = self._selections.pop(name, _Selection(_NO_IDS, 0))
        new_documents = "FROM legato_knowledge_documents WHERE owner = $1 AND number > $2"
        sql = f"""SELECT (SELECT max(number) {new_documents}),
                         (SELECT count(*) FROM (SELECT 1 {new_documents} LIMIT {_FEW_DOCUMENTS}))"""
        [(newest, new_count)] = db.rows(sql, self.owner, last_document)
        if new_count > 0:
            new_keys = self._test_documents(db, where, after=last_document, are_many=new_count == _FEW_DOCUMENTS)
            keys, last_document = np.concatenate([keys, new_keys]), newest
        self._selections[name] = _Selection(keys, last_document)
        if len(self._selections) > _KEPT_SELECTIONS:
            del self._selections[next(iter(self._selections))]
        return keys

    def _test_documents(self, db: Transaction, where: Filter, *, after: int, are_many: bool) -> Integers:
        key, rows = "number", "legato_knowledge_documents d"
        if where.tests_a_place:
            key = "p.id"
            rows += f" CROSS JOIN legato_knowledge_passages p ON {in_document('d.number', 'p.id')}"
        parameters = Parameters()
        sql = f"""SELECT group_concat({key}) FROM {rows}
                  WHERE d.owner = {parameters.add(self.owner)} AND number > {after:d}
                      AND {where.sql(parameters, Subject("d.number", "p.id", is_one_of_many=are_many))}"""
        return _parse_ids(db.value(sql, *parameters.values))


class SqliteFinder:
    """See `CandidateFinder`. Searches that share a cache must take turns, each with a transaction of its own."""

    def __init__(self, db: Transaction, scope: Scope, statistics: Statistics, cache: IndexCache[OwnerIndex]) -> None:
        self._db = db
        self._scope = scope
        self._statistics = statistics
        self._cache = cache
        cache.drop_forgotten(db)
        emptied = set(scope.owners) - {holdings.owner for holdings in statistics.holdings}
        cache.drop_owners(map(digest_of, emptied))
        self._indexes = [self._index_of(holdings) for holdings in statistics.holdings]
        self._selected = None
        if scope.where is not None:
            self._selected = np.concatenate([_NO_IDS, *(index.select(db, scope.where) for index in self._indexes)])
        self._keep_indexes()

    def _index_of(self, holdings: Holdings) -> OwnerIndex:
        index = self._cache.get(digest_of(holdings.owner))
        # The revision goes back when a backup is restored.
        if index is None or index.salt != holdings.salt or index.latest_revision > holdings.revision:
            return OwnerIndex(holdings)
        index.latest_revision = holdings.revision
        return index

    def _keep_indexes(self) -> None:
        for index in self._indexes:
            self._cache.keep(digest_of(index.owner), index, index.nbytes)

    def _passes(self, ids: Integers) -> Flags:
        if self._selected is None:
            return np.ones(len(ids), np.bool_)
        return np.isin(ids if self._scope.is_by_passage else ids // PASSAGE_SPAN, self._selected)

    def by_words(self, count: int) -> list[int]:
        """See `CandidateFinder`."""
        salts = [holdings.salt for holdings in self._statistics.holdings]
        ids, weights = _NO_IDS, np.empty(0)
        matches = 0
        for term, passages in self._statistics.passages_by_term.items():
            matches += passages
            if matches > _WORD_MATCHES and len(ids) >= count:
                break
            with_term = _parse_ids(ids_with_term(self._db, salts, term))
            with_term = with_term[self._passes(with_term)]
            weight = rarity(texts_with_term=passages, all_texts=self._statistics.passages)
            ids = np.concatenate([ids, with_term])
            weights = np.concatenate([weights, np.full(len(with_term), weight)])
        distinct_ids, positions = np.unique(ids, return_inverse=True)
        best = np.argsort(-np.bincount(positions, weights), kind="stable")[:count]
        return [int(id) for id in distinct_ids[best]]

    def by_meaning(self, query: Vector, count: int) -> list[int]:
        """See `CandidateFinder`."""
        best_ids, best_cosines = _NO_IDS, np.empty(0, np.float32)
        for new_ids, new_cosines in self._cosines(query):
            ids = np.concatenate([best_ids, new_ids])
            cosines = np.concatenate([best_cosines, new_cosines])
            best = best_positions(cosines, count)
            best_ids, best_cosines = ids[best], cosines[best]
        self._keep_indexes()
        return [int(id) for id in best_ids]

    def _cosines(self, query: Vector) -> Iterator[tuple[Integers, Floats]]:
        direction = decode_vectors([query.data])[0]
        room = self._cache.max_bytes
        for index in self._indexes:
            index.follow_changes(self._db, query.embedder, room)
            room -= index.nbytes
            held = index.vectors
            if self._selected is None:
                yield held.ids, held.cosines(direction)
            else:
                passes = self._passes(held.ids)
                yield held.ids[passes], held.cosines(direction, passes)
            if index.revision < index.latest_revision:  # what did not fit is read by each search
                for batch in index.read_changed(self._db, query.embedder, self._scope.where):
                    yield batch.ids, cosines_of(batch.vectors, direction)


def _parse_ids(joined: str | None) -> Integers:
    """What `group_concat` gave."""
    return np.fromstring(joined, np.int64, sep=",") if joined else _NO_IDS
