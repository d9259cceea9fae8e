"""What a search may find, and what it needs to know of that."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from legato.knowledge.changes import Holdings, read_holdings
from legato.knowledge.filters import Filter, Subject
from legato.knowledge.sql import PASSAGE_SPAN, Parameters, id_list
from legato.knowledge.vectors import Vector
from legato.storage import Transaction

_MAX_TERMS = 32


@dataclass(frozen=True)
class Scope:
    """The passages that a search may find."""

    owners: Sequence[str]
    where: Filter | None

    @property
    def is_by_passage(self) -> bool:
        """Whether the filter may let only some passages of a document through."""
        return self.where is not None and self.where.tests_a_place

    def condition(self, parameters: Parameters, subject: Subject) -> str:
        """The condition on a row that has an `owner`."""
        condition = f"owner IN {parameters.add_list(self.owners)}"
        if self.where is not None:
            condition += f" AND {self.where.sql(parameters, subject)}"
        return condition

    def among(self, db: Transaction, ids: Iterable[int]) -> set[int]:
        """Those of these passages that are in the scope."""
        parameters = Parameters()
        # The LIMIT makes the database look up the ids first, instead of walking the owners' passages.
        sql = f"""SELECT id FROM (SELECT id, document, owner FROM legato_knowledge_passages
                                  WHERE id IN {id_list(ids)} LIMIT {PASSAGE_SPAN}) p
                  WHERE {self.condition(parameters, Subject("p.document", "p.id"))}"""
        return {id for (id,) in db.rows(sql, *parameters.values)}


@dataclass(frozen=True)
class Statistics:
    """What BM25 needs to know. Other owners' passages do not count, so a score tells nothing about them."""

    holdings: Sequence[Holdings]
    passages: int
    mean_length: float
    passages_by_term: Mapping[str, int]
    """The query's terms that some passage has, rarest first."""


def read_statistics(db: Transaction, owners: Sequence[str], terms: set[str]) -> Statistics:
    """The statistics of the owners' passages, for a query's terms."""
    holdings = read_holdings(db, owners)
    passages = sum(each.passages for each in holdings)
    all_terms = sum(each.terms for each in holdings)
    parameters = Parameters()
    sql = f"""SELECT term, sum(passages) FROM legato_knowledge_terms
              WHERE owner IN {parameters.add_list(owners)} AND term IN {parameters.add_list(terms)}
              GROUP BY term ORDER BY 2, 1 LIMIT {_MAX_TERMS}"""
    passages_by_term = {term: int(count) for term, count in db.rows(sql, *parameters.values)}
    return Statistics(holdings, passages, all_terms / max(passages, 1), passages_by_term)


class CandidateFinder(Protocol):
    """Finds the passages of a scope that are worth ranking, within one transaction."""

    def by_words(self, count: int) -> list[int]:
        """The passages whose terms in common with the query are the most and the rarest."""

    def by_meaning(self, query: Vector, count: int) -> list[int]:
        """The passages whose vectors are nearest to the query's."""
