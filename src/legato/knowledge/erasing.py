"""Deleting rows: a document's, or for `forget` all of an owner's."""

from __future__ import annotations

from legato.knowledge.changes import end_holdings, read_holdings
from legato.knowledge.owners import parse_owner
from legato.knowledge.sql import in_document
from legato.knowledge.words import remove_words
from legato.storage import Erasure, Transaction


def erase(db: Transaction, erasure: Erasure) -> dict[str, int]:
    """See `Component.erase`."""
    owners = erasure.resource_keys
    if erasure.tenant is not None:
        owners.append(parse_owner(None, erasure.tenant))
    return {"documents": sum(_erase_owner(db, owner) for owner in owners)}


def _erase_owner(db: Transaction, owner: str) -> int:
    holdings = read_holdings(db, [owner])
    numbers = db.rows("SELECT number FROM legato_knowledge_documents WHERE owner = $1", owner)
    for (number,) in numbers:
        if holdings and db.dialect.name == "sqlite":
            remove_words(db, holdings[0].salt, stored_terms(db, number))
        delete_rows(db, number)
    db.execute("DELETE FROM legato_knowledge_terms WHERE owner = $1", owner)
    end_holdings(db, owner)
    return len(numbers)


def stored_terms(db: Transaction, number: int) -> dict[int, str]:
    """The terms of each of a document's passages, by its id."""
    return dict(db.rows(f"SELECT id, terms FROM legato_knowledge_passages WHERE {in_document(number)}"))


def delete_rows(db: Transaction, number: int) -> None:
    """Delete a document's own rows. The text index and the statistics are left to the caller."""
    db.execute(f"DELETE FROM legato_knowledge_passages WHERE {in_document(number)}")
    db.execute(f"DELETE FROM legato_knowledge_vectors WHERE {in_document(number)}")
    db.execute(f"DELETE FROM legato_knowledge_places WHERE {in_document(number, 'passage')}")
    db.execute("DELETE FROM legato_knowledge_fields WHERE document = $1", number)
    db.execute("DELETE FROM legato_knowledge_documents WHERE number = $1", number)
