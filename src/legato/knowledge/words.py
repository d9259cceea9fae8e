"""SQLite's text index.

The index holds each term as a hash with its owner's salt. So a search reads only its own owners' entries. And though
SQLite keeps a deleted entry in the file for a while, the entry shows no word, and means nothing once the salt is gone.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterable, Mapping

from legato.storage import Transaction


def add_words(db: Transaction, salt: str, terms: Mapping[int, str]) -> None:
    """Index passages, given their stored terms by their ids."""
    db.execute_many("INSERT INTO legato_knowledge_words (rowid, terms) VALUES ($1, $2)", _entries(salt, terms))


def remove_words(db: Transaction, salt: str, terms: Mapping[int, str]) -> None:
    """Undo `add_words`."""
    sql = "INSERT INTO legato_knowledge_words (legato_knowledge_words, rowid, terms) VALUES ('delete', $1, $2)"
    db.execute_many(sql, _entries(salt, terms))


def ids_with_term(db: Transaction, salts: Iterable[str], term: str) -> str:
    """The ids of the owners' passages that have a term, with commas between. A row for each would cost far more."""
    any_token = " OR ".join(_token(salt, term) for salt in salts)
    return db.value("SELECT group_concat(rowid) FROM legato_knowledge_words($1)", any_token) or ""


def _entries(salt: str, terms: Mapping[int, str]) -> list[tuple[int, str]]:
    token = functools.cache(functools.partial(_token, salt))
    return [(id, " ".join(map(token, dict.fromkeys(its_terms.split())))) for id, its_terms in terms.items()]


def _token(salt: str, term: str) -> str:
    return hashlib.blake2s(f"{salt} {term}".encode(), digest_size=8).hexdigest()
