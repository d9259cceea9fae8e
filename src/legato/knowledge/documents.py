"""Storing, listing and removing documents. A write holds its owner's lock, and is harmless to repeat."""

from __future__ import annotations

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from legato._json import decode_as, dumps
from legato.context import run_began_at
from legato.knowledge.changes import end_holdings, record_changes
from legato.knowledge.erasing import delete_rows, stored_terms
from legato.knowledge.fields import insert_fields, insert_places
from legato.knowledge.owners import admit
from legato.knowledge.passages import Passage
from legato.knowledge.schema import NOT_EMBEDDED
from legato.knowledge.sql import PASSAGE_SPAN, in_document
from legato.knowledge.vectors import Vector, insert_vectors
from legato.knowledge.words import add_words, remove_words
from legato.storage import Transaction, as_key, from_key


class Details(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What is known of a document besides its text. This is stored as JSON, so it is part of the format."""

    id: str
    metadata: dict[str, Any]
    file: str | None = None
    """The path within the folder, if `sync` added the document."""
    reader: int = 0
    """The revision of the reader that made the text. It is 0 for a document that version 1 stored."""
    warnings: tuple[str, ...] = ()
    """What the reader left out."""
    too_few_ocr_pages: int | None = None
    """If scans went unread, the number of pages that OCR was allowed."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A document's row."""

    owner: str
    details: Details
    fingerprint: str
    """A hash of everything that the stored document was made from."""
    folder: str | None = None
    """The folder that `sync` added the document from."""
    began_at: float | None = field(default_factory=run_began_at.get)
    """When the run that adds the document began, if a run does."""


class Listed(NamedTuple):
    """A stored document."""

    details: Details
    fingerprint: str
    passages: int
    folder: str | None
    """The folder that `sync` added the document from."""


def list_documents(db: Transaction, owner: str) -> list[Listed]:
    """The owner's documents."""
    sql = "SELECT details, fingerprint, passages, folder FROM legato_knowledge_documents WHERE owner = $1"
    return [
        Listed(decode_as(Details, details), fingerprint, passages, None if folder is None else from_key(folder))
        for details, fingerprint, passages, folder in db.rows(sql, owner)
    ]


def list_owners(db: Transaction) -> list[str]:
    """The owners that have passages."""
    return [owner for (owner,) in db.rows("SELECT owner FROM legato_knowledge_totals")]


def _number_of(db: Transaction, owner: str, id: str) -> int | None:
    sql = "SELECT number FROM legato_knowledge_documents WHERE owner = $1 AND id = $2"
    number: int | None = db.value(sql, owner, as_key(id))
    return number


def stored_vectors(db: Transaction, owner: str, id: str) -> dict[str, Vector]:
    """The vectors of a document's passages, by the text that was embedded."""
    number = _number_of(db, owner, id)
    if number is None:
        return {}
    sql = f"""SELECT p.body, v.embedder, v.embedding FROM legato_knowledge_passages p
              JOIN (SELECT * FROM legato_knowledge_vectors WHERE {in_document(number)}) v USING (id, embedder)"""
    return {decode_as(Passage, body).searchable_text: Vector(embedder, data) for body, embedder, data in db.rows(sql)}


def replace(
    db: Transaction, entry: Entry, passages: Sequence[Passage], terms: Sequence[str], vectors: Mapping[str, Vector]
) -> None:
    """Store a document in place of any that has its id. `terms` has each passage's, and `vectors` is keyed by text."""
    owner = entry.owner
    admit(db, owner, began_at=entry.began_at)
    remove(db, owner, entry.details.id)
    number = db.value(
        """INSERT INTO legato_knowledge_documents (owner, id, folder, fingerprint, passages, details)
           VALUES ($1, $2, $3, $4, $5, $6) RETURNING number""",
        owner,
        as_key(entry.details.id),
        None if entry.folder is None else as_key(entry.folder),
        entry.fingerprint,
        len(passages),
        dumps(entry.details),
    )
    insert_fields(db, number, entry.details.id, entry.details.metadata)
    if not passages:
        return

    ids = range(number * PASSAGE_SPAN, number * PASSAGE_SPAN + len(passages))
    rows = []
    vectors_by_id = {}
    for id, passage, passage_terms in zip(ids, passages, terms, strict=True):
        embedder = NOT_EMBEDDED
        vector = vectors.get(passage.searchable_text)
        if vector is not None:
            embedder = vector.embedder
            vectors_by_id[id] = vector
        rows.append((id, number, owner, embedder, passage_terms, dumps(passage)))
    db.execute_many("INSERT INTO legato_knowledge_passages VALUES ($1, $2, $3, $4, $5, $6)", rows)
    insert_places(db, dict(zip(ids, map(msgspec.structs.asdict, passages), strict=True)), entry.details.metadata)
    insert_vectors(db, owner, vectors_by_id)
    record_changes(db, owner, [number])
    salt = _change_statistics(db, owner, terms, sign=1)
    if db.dialect.name == "sqlite":
        add_words(db, salt, dict(zip(ids, terms, strict=True)))


def remove(db: Transaction, owner: str, id: str) -> bool:
    """Remove a document. Returns whether there was one."""
    admit(db, owner)
    number = _number_of(db, owner, id)
    if number is None:
        return False
    terms = stored_terms(db, number)
    if terms:
        record_changes(db, owner, [number])
        salt = _change_statistics(db, owner, list(terms.values()), sign=-1)
        if db.dialect.name == "sqlite":
            remove_words(db, salt, terms)
    delete_rows(db, number)
    return True


def remove_synced(db: Transaction, owner: str, id: str, folder: str) -> None:
    """Remove a document, unless something other than a sync of `folder` has replaced it meanwhile."""
    sql = "SELECT 1 FROM legato_knowledge_documents WHERE owner = $1 AND id = $2 AND folder = $3"
    if db.row(sql, owner, as_key(id), as_key(folder)):
        remove(db, owner, id)


def move_synced(db: Transaction, owner: str, moved: Sequence[Listed], folder: str) -> None:
    """Note that these documents come from `folder` now. A document that has been replaced meanwhile is left alone."""
    sql = """UPDATE legato_knowledge_documents SET folder = $4, details = $5
             WHERE owner = $1 AND id = $2 AND fingerprint = $3 AND folder IS NOT NULL"""
    rows = [(owner, as_key(each.details.id), each.fingerprint, as_key(folder), dumps(each.details)) for each in moved]
    db.execute_many(sql, rows)


def _change_statistics(db: Transaction, owner: str, terms_of_passages: Sequence[str], *, sign: int) -> str:
    """Count passages in, with a `sign` of 1, or out, with -1. Returns the owner's salt."""
    passages_by_term: Counter[str] = Counter()
    term_count = 0
    for joined_terms in terms_of_passages:
        terms = joined_terms.split()
        passages_by_term.update(set(terms))
        term_count += len(terms)

    pairs = "json_each($2)" if db.dialect.name == "sqlite" else "json_each_text($2::json)"
    # SQLite needs a WHERE to tell this ON from a join's.
    sql = f"""INSERT INTO legato_knowledge_terms AS old
              SELECT $1, key, $3 * CAST(value AS BIGINT) FROM {pairs} WHERE TRUE
              ON CONFLICT (owner, term) DO UPDATE SET passages = old.passages + excluded.passages
              RETURNING term, passages"""
    counts = db.rows(sql, owner, dumps(dict(passages_by_term)), sign)
    unused = [(owner, term) for term, passages in counts if passages == 0]
    db.execute_many("DELETE FROM legato_knowledge_terms WHERE owner = $1 AND term = $2", unused)

    sql = """INSERT INTO legato_knowledge_totals AS old VALUES ($1, $2, $3, $4) ON CONFLICT (owner)
             DO UPDATE SET passages = old.passages + excluded.passages, terms = old.terms + excluded.terms
             RETURNING passages, salt"""
    [(total, salt)] = db.rows(sql, owner, sign * len(terms_of_passages), sign * term_count, secrets.token_hex(16))
    if total == 0:
        end_holdings(db, owner)
    return str(salt)
