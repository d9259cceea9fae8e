"""Candidates on Postgres. A small scope is searched whole, and a large one through the indexes, with bounded work."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from legato.knowledge.filters import Subject
from legato.knowledge.schema import POSTGRES_TERMS, pgvector_schema
from legato.knowledge.scope import Scope, Statistics
from legato.knowledge.sql import Parameters, in_document
from legato.knowledge.vectors import Vector, sketch
from legato.retrieval.ranking import rarity
from legato.storage import Transaction

SMALL_SCOPE = 5000  # passages
_WORD_MATCHES = 2000  # how many passages of a large scope one query looks at for their words
_WIDEST_INDEX_SEARCH = 1000  # pgvector's limit for hnsw.ef_search
_DOCUMENT = Subject("d.number", None)
_PASSAGE = Subject("p.document", "p.id")


class PostgresFinder:
    """See `CandidateFinder`."""

    def __init__(self, db: Transaction, scope: Scope, statistics: Statistics) -> None:
        self._db = db
        self._scope = scope
        self._statistics = statistics
        self._is_small = self._scope_is_small()

    def _scope_is_small(self) -> bool:
        if self._scope.where is None or self._scope.is_by_passage or self._statistics.passages <= SMALL_SCOPE:
            return self._statistics.passages <= SMALL_SCOPE
        parameters = Parameters()
        sql = f"""SELECT coalesce(sum(passages), 0) FROM (
                      SELECT passages FROM legato_knowledge_documents d
                      WHERE passages > 0 AND {self._scope.condition(parameters, _DOCUMENT)} LIMIT {SMALL_SCOPE + 1}
                  ) first_documents"""
        return bool(self._db.value(sql, *parameters.values) <= SMALL_SCOPE)

    def _whole_scope(self, parameters: Parameters, table: str) -> str:
        """A query for the scope's rows of a table, read document by document."""
        scope = self._scope
        of_documents = Scope(scope.owners, None) if scope.is_by_passage else scope
        documents = (
            f"SELECT number FROM legato_knowledge_documents d WHERE {of_documents.condition(parameters, _DOCUMENT)}"
        )
        # OFFSET keeps Postgres from turning the subquery into a join that reads the whole table.
        rows = f"SELECT * FROM {table} WHERE {in_document('d.number')} OFFSET 0"
        sql = f"SELECT p.* FROM ({documents}) d, LATERAL ({rows}) p"
        return f"{sql} WHERE {scope.condition(parameters, _PASSAGE)}" if scope.is_by_passage else sql

    def by_words(self, count: int) -> list[int]:
        """See `CandidateFinder`."""
        passages_by_term = self._statistics.passages_by_term
        terms = list(passages_by_term)
        if not terms:
            return []
        if self._is_small:
            parameters = Parameters()
            return self._best_by_words(parameters, self._whole_scope(parameters, "legato_knowledge_passages"), count)

        running_totals = itertools.accumulate(passages_by_term.values())
        rare_terms = [term for term, total in zip(terms, running_totals, strict=True) if total <= _WORD_MATCHES]
        common_terms = terms[len(rare_terms) :]
        found = self._with_terms(rare_terms, "&&", count) if rare_terms else []
        if len(common_terms) > 1:  # words that are common alone are often rare together
            found += self._with_terms(common_terms[:2], "@>", count)
        if common_terms and len(found) < count:
            found += self._with_terms(common_terms, "&&", count)
        return found

    def _with_terms(self, terms: Sequence[str], operator: str, count: int) -> list[int]:
        """The best of the first passages that have all of the terms, for the operator @>, or any of them, for &&."""
        parameters = Parameters()
        matching = f"""SELECT id, document, owner, terms FROM legato_knowledge_passages
                       WHERE {POSTGRES_TERMS} {operator} {parameters.add(list(terms))}::text[] OFFSET 0"""
        in_scope = self._scope.condition(parameters, _PASSAGE)
        passages = f"SELECT * FROM ({matching}) p WHERE {in_scope} LIMIT {_WORD_MATCHES}"
        return self._best_by_words(parameters, passages, count)

    def _best_by_words(self, parameters: Parameters, passages: str, count: int) -> list[int]:
        weights = []
        for term, with_term in self._statistics.passages_by_term.items():
            weight = rarity(texts_with_term=with_term, all_texts=self._statistics.passages)
            weights.append(f"CASE WHEN strpos(terms, {parameters.add(f' {term} ')}) > 0 THEN {weight} ELSE 0 END")
        sql = f"SELECT id, {' + '.join(weights)} FROM ({passages}) passages ORDER BY 2 DESC, 1 LIMIT {count}"
        return [id for id, weight in self._db.rows(sql, *parameters.values) if weight > 0]

    def by_meaning(self, query: Vector, count: int) -> list[int]:
        """See `CandidateFinder`."""
        if not self._is_small:
            found = self._nearest(query, count, use_index=True)
            if len(found) == count:
                return found
        # The index gives up after a number of rows, which a filter may have let too few of through.
        return self._nearest(query, count, use_index=False)

    def _nearest(self, query: Vector, count: int, *, use_index: bool) -> list[int]:
        parameters = Parameters()
        pgvector = pgvector_schema(self._db)
        distance = f"sketch OPERATOR({pgvector}.<->) {parameters.add(sketch(query))}::{pgvector}.halfvec"
        condition = f"embedder = {parameters.add(query.embedder)}"
        if use_index:
            self._db.execute("SET LOCAL hnsw.iterative_scan = relaxed_order")
            self._db.execute(f"SET LOCAL hnsw.ef_search = {min(count, _WIDEST_INDEX_SEARCH)}")
            vectors = "legato_knowledge_vectors"
            condition += f" AND {self._scope.condition(parameters, _PASSAGE)}"
        else:
            vectors = f"({self._whole_scope(parameters, 'legato_knowledge_vectors')})"
        sql = f"SELECT id FROM {vectors} p WHERE {condition} ORDER BY {distance} LIMIT {count}"
        return [id for (id,) in self._db.rows(sql, *parameters.values)]
