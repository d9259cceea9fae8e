"""The database's part of a search: the ids of the passages that are worth ranking, by words and by meaning.

A small scope is searched whole. A large scope is searched through the indexes, with a bound on the work.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from legato.knowledge.filters import Filter
from legato.knowledge.schema import POSTGRES_TERMS, pgvector_schema
from legato.knowledge.sql import Parameters, in_document
from legato.knowledge.vectors import Vector, decode_vectors, sketch
from legato.retrieval.ranking import best_positions, rarity
from legato.storage import Transaction

SMALL_SCOPE = 5000  # passages
_WORD_MATCHES = 2000  # how many passages of a large scope one query looks at for their words
_MAX_TERMS = 32
_VECTORS_AT_ONCE = 1024
_WIDEST_INDEX_SEARCH = 1000  # pgvector's limit for hnsw.ef_search


@dataclass(frozen=True)
class Scope:
    """The documents that a search may find."""

    owners: Sequence[str]
    where: Filter | None

    def condition(self, parameters: Parameters, document: str) -> str:
        """The condition on a row that has an `owner`, and has its document's number in the column `document`."""
        condition = f"owner IN {parameters.add_list(self.owners)}"
        if self.where is not None:
            condition += f" AND {self.where.sql(parameters, f'f.document = {document}')}"
        return condition


@dataclass(frozen=True)
class Statistics:
    """What BM25 needs to know. Other owners' passages do not count, so a score tells nothing about them."""

    passages: int
    mean_length: float
    passages_by_term: Mapping[str, int]
    """The query's terms that some passage has, rarest first."""


def read_statistics(db: Transaction, owners: Sequence[str], terms: set[str]) -> Statistics:
    """The statistics of the owners' passages, for a query's terms."""
    parameters = Parameters()
    of_owners = f"owner IN {parameters.add_list(owners)}"
    totals = db.rows(f"SELECT passages, terms FROM legato_knowledge_totals WHERE {of_owners}", *parameters.values)
    passages = sum(row[0] for row in totals)
    all_terms = sum(row[1] for row in totals)
    sql = f"""SELECT term, sum(passages) FROM legato_knowledge_terms
              WHERE {of_owners} AND term IN {parameters.add_list(terms)}
              GROUP BY term ORDER BY 2, 1 LIMIT {_MAX_TERMS}"""
    passages_by_term = {term: int(count) for term, count in db.rows(sql, *parameters.values)}
    return Statistics(passages, all_terms / max(passages, 1), passages_by_term)


class CandidateFinder:
    """Finds up to `count` passages of a scope in each of two ways."""

    def __init__(self, db: Transaction, scope: Scope, statistics: Statistics, count: int) -> None:
        self._db = db
        self._scope = scope
        self._statistics = statistics
        self._count = count
        self._is_sqlite = db.dialect.name == "sqlite"
        self._is_small = self._scope_is_small()

    def _scope_is_small(self) -> bool:
        if self._scope.where is None or self._statistics.passages <= SMALL_SCOPE:
            return self._statistics.passages <= SMALL_SCOPE
        parameters = Parameters()
        sql = f"""SELECT coalesce(sum(passages), 0) FROM (
                      SELECT passages FROM legato_knowledge_documents d
                      WHERE passages > 0 AND {self._scope.condition(parameters, "d.number")} LIMIT {SMALL_SCOPE + 1}
                  ) first_documents"""
        return bool(self._db.value(sql, *parameters.values) <= SMALL_SCOPE)

    def _whole_scope(self, parameters: Parameters, table: str) -> str:
        """A query for the scope's rows of a table, read document by document."""
        in_scope = self._scope.condition(parameters, "d.number")
        documents = f"(SELECT number FROM legato_knowledge_documents d WHERE {in_scope}) d"
        if self._is_sqlite:
            return f"SELECT t.* FROM {documents} CROSS JOIN {table} t ON {in_document('d.number')}"
        # OFFSET keeps Postgres from turning the subquery into a join that reads the whole table.
        rows = f"SELECT * FROM {table} WHERE {in_document('d.number')} OFFSET 0"
        return f"SELECT t.* FROM {documents}, LATERAL ({rows}) t"

    def by_words(self) -> list[int]:
        """The passages whose terms in common with the query are the most and the rarest."""
        passages_by_term = self._statistics.passages_by_term
        terms = list(passages_by_term)
        if not terms:
            return []
        if self._is_small:
            parameters = Parameters()
            return self._best_by_words(parameters, self._whole_scope(parameters, "legato_knowledge_passages"))

        running_totals = itertools.accumulate(passages_by_term.values())
        rare_terms = [term for term, total in zip(terms, running_totals, strict=True) if total <= _WORD_MATCHES]
        common_terms = terms[len(rare_terms) :]
        found = self._with_terms(rare_terms, "OR") if rare_terms else []
        if len(common_terms) > 1:  # words that are common alone are often rare together
            found += self._with_terms(common_terms[:2], "AND")
        if common_terms and len(found) < self._count:
            found += self._with_terms(common_terms, "OR")
        return found

    def _with_terms(self, terms: Sequence[str], word: str) -> list[int]:
        """The best of the first passages that have all of the terms, if `word` is AND, or any of them, if it is OR."""
        parameters = Parameters()
        if self._is_sqlite:
            expression = f" {word} ".join(f'"{term}"' for term in terms)  # a term has only letters and digits
            matching = f"""SELECT p.* FROM legato_knowledge_words({parameters.add(expression)}) w
                           CROSS JOIN legato_knowledge_passages p ON p.id = w.rowid"""
        else:
            operator = "@>" if word == "AND" else "&&"
            matching = f"""SELECT id, document, owner, terms FROM legato_knowledge_passages
                           WHERE {POSTGRES_TERMS} {operator} {parameters.add(list(terms))}::text[] OFFSET 0"""
        in_scope = self._scope.condition(parameters, "p.document")
        return self._best_by_words(parameters, f"SELECT * FROM ({matching}) p WHERE {in_scope} LIMIT {_WORD_MATCHES}")

    def _best_by_words(self, parameters: Parameters, passages: str) -> list[int]:
        position = "instr" if self._is_sqlite else "strpos"
        weights = []
        for term, count in self._statistics.passages_by_term.items():
            weight = rarity(texts_with_term=count, all_texts=self._statistics.passages)
            weights.append(f"CASE WHEN {position}(terms, {parameters.add(f' {term} ')}) > 0 THEN {weight} ELSE 0 END")
        sql = f"SELECT id, {' + '.join(weights)} FROM ({passages}) passages ORDER BY 2 DESC, 1 LIMIT {self._count}"
        return [id for id, weight in self._db.rows(sql, *parameters.values) if weight > 0]

    def by_meaning(self, query: Vector) -> list[int]:
        """The passages whose vectors are nearest to the query's."""
        if self._is_sqlite:
            return self._nearest_in_process(query)
        if not self._is_small:
            found = self._nearest_in_postgres(query, use_index=True)
            if len(found) == self._count:
                return found
        # The index gives up after a number of rows, which a filter may have let too few of through.
        return self._nearest_in_postgres(query, use_index=False)

    def _nearest_in_postgres(self, query: Vector, *, use_index: bool) -> list[int]:
        parameters = Parameters()
        pgvector = pgvector_schema(self._db)
        distance = f"sketch OPERATOR({pgvector}.<->) {parameters.add(sketch(query))}::{pgvector}.halfvec"
        condition = f"embedder = {parameters.add(query.embedder)}"
        if use_index:
            self._db.execute("SET LOCAL hnsw.iterative_scan = relaxed_order")
            self._db.execute(f"SET LOCAL hnsw.ef_search = {min(self._count, _WIDEST_INDEX_SEARCH)}")
            vectors = "legato_knowledge_vectors"
            condition += f" AND {self._scope.condition(parameters, 'v.document')}"
        else:
            vectors = f"({self._whole_scope(parameters, 'legato_knowledge_vectors')})"
        sql = f"SELECT id FROM {vectors} v WHERE {condition} ORDER BY {distance} LIMIT {self._count}"
        return [id for (id,) in self._db.rows(sql, *parameters.values)]

    def _nearest_in_process(self, query: Vector) -> list[int]:
        """SQLite has no vector index. The vectors are read in batches, and none is kept."""
        parameters = Parameters()
        vectors = self._whole_scope(parameters, "legato_knowledge_vectors")
        sql = f"SELECT id, embedding FROM ({vectors}) WHERE embedder = {parameters.add(query.embedder)}"
        rows = iter(self._db.execute(sql, *parameters.values))
        direction = decode_vectors([query.data])[0]
        best_ids = np.empty(0, np.int64)
        best_cosines = np.empty(0, np.float32)
        while batch := list(itertools.islice(rows, _VECTORS_AT_ONCE)):
            new_ids, new_vectors = zip(*batch, strict=True)
            ids = np.concatenate([best_ids, new_ids])
            cosines = np.concatenate([best_cosines, decode_vectors(new_vectors) @ direction])
            best = best_positions(cosines, self._count)
            best_ids, best_cosines = ids[best], cosines[best]
        return [int(id) for id in best_ids]
