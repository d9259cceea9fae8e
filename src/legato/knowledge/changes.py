"""The record of changes, which every copy of an owner's vectors follows: a process's index, or a user's store.

Each document has one row, which stays when the document is removed. The row's `revision` rises whenever the document
gets vectors or is removed. When an owner's last passage goes, so do its rows and its `salt`. A copy that was made
under another salt is therefore void.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from legato.knowledge.sql import Parameters
from legato.storage import Transaction


class Holdings(NamedTuple):
    """An owner that has passages."""

    owner: str
    salt: str
    revision: int
    passages: int
    terms: int


def read_holdings(db: Transaction, owners: Sequence[str]) -> list[Holdings]:
    """Those of the owners that have passages, in the order of their keys."""
    parameters = Parameters()
    revision = "SELECT max(revision) FROM legato_knowledge_changes c WHERE c.owner = t.owner"
    sql = f"""SELECT owner, salt, ({revision}), passages, terms FROM legato_knowledge_totals t
              WHERE owner IN {parameters.add_list(owners)}"""
    return sorted(Holdings(*row) for row in db.rows(sql, *parameters.values))


def record_changes(db: Transaction, owner: str, documents: Iterable[int]) -> None:
    """Note that these documents have changed. The caller holds the owner's lock, so its revisions commit in order."""
    for document in documents:
        db.execute("DELETE FROM legato_knowledge_changes WHERE document = $1", document)
        db.execute("INSERT INTO legato_knowledge_changes (owner, document) VALUES ($1, $2)", owner, document)


def void_stores(db: Transaction, owner: str) -> None:
    """Have the users' stores drop all that they hold of the owner."""
    db.execute("UPDATE legato_knowledge_namespaces SET owner = NULL WHERE owner = $1", owner)


def end_holdings(db: Transaction, owner: str) -> None:
    """Remove every trace of an owner that has no passages left."""
    db.execute("DELETE FROM legato_knowledge_totals WHERE owner = $1", owner)
    db.execute("DELETE FROM legato_knowledge_changes WHERE owner = $1", owner)
    void_stores(db, owner)
