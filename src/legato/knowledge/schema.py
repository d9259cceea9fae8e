"""The tables of documents.

An `owner` is a key from owners.py. A passage's id is its document's number times `PASSAGE_SPAN`, plus its
position in the document. So a document's passages are one range of ids, and a passage's neighbours are one id away.
A replaced document gets a new number, which means that an id always stands for the same text.
"""

from __future__ import annotations

import secrets

from legato._json import loads
from legato.errors import StoreError
from legato.knowledge.erasing import erase
from legato.knowledge.fields import insert_fields, insert_places
from legato.knowledge.sql import in_document
from legato.knowledge.words import add_words
from legato.storage import Component, Transaction

NOT_EMBEDDED = ""
SKETCH_DIMENSIONS = 384
POSTGRES_TERMS = "string_to_array(terms, ' ') COLLATE \"C\""  # a query must spell this as the index does

_OLDEST_PGVECTOR = (0, 8)  # the first version whose index keeps scanning until a filter has let enough rows through


class MissingPgvectorError(StoreError):
    """The Postgres server cannot hold documents."""


def pgvector_schema(db: Transaction) -> str | None:
    """The quoted name of the schema that pgvector is installed in, which need not be on the search path."""
    schema: str | None = db.value("SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'")
    return schema


def _install_pgvector(db: Transaction) -> None:
    sql = "SELECT installed_version, default_version FROM pg_available_extensions WHERE name = 'vector'"
    versions = db.row(sql)
    if versions is None:
        raise MissingPgvectorError(
            "Knowledge needs the pgvector extension, which this Postgres server does not have. "
            "Install pgvector 0.8 or later on the server, or use a sqlite:/// URL."
        )
    installed_version, default_version = versions
    version = installed_version or default_version
    if tuple(int(number) for number in version.split(".")[:2]) < _OLDEST_PGVECTOR:
        raise MissingPgvectorError(
            f"Knowledge needs pgvector 0.8 or later, and this database has {version}. "
            "Upgrade pgvector on the server, and run ALTER EXTENSION vector UPDATE."
        )
    if installed_version is not None:
        return
    # Hosted servers differ in who may create an extension, so the only way to know is to try.
    db.execute("DO $$ BEGIN CREATE EXTENSION vector; EXCEPTION WHEN insufficient_privilege THEN NULL; END $$")
    if pgvector_schema(db) is None:
        raise MissingPgvectorError(
            "Knowledge needs the pgvector extension, and this role may not create it. "
            "Have an administrator run CREATE EXTENSION vector in this database."
        )


def _create_version_1(db: Transaction) -> None:
    if db.dialect.name == "postgres":
        _install_pgvector(db)
    blob = db.dialect.blob
    statements = [
        # `details` is JSON: the id, the metadata, and where `sync` found the file.
        f"""CREATE TABLE legato_knowledge_documents (
            number {db.dialect.serial}, owner TEXT NOT NULL, id TEXT NOT NULL, folder TEXT, fingerprint TEXT NOT NULL,
            passages INTEGER NOT NULL, details TEXT NOT NULL, UNIQUE (owner, id))""",
        # A row for each value in a document's metadata. See fields.py.
        f"""CREATE TABLE legato_knowledge_fields (
            document BIGINT NOT NULL, path TEXT NOT NULL, item INTEGER, digest TEXT NOT NULL,
            as_number DOUBLE PRECISION, as_text {blob})""",
        "CREATE INDEX legato_knowledge_fields_by_document ON legato_knowledge_fields (document, path)",
        "CREATE INDEX legato_knowledge_fields_by_value ON legato_knowledge_fields (path, digest)",
        # `terms` has a space on both sides of every term. `body` is JSON: the text and its place.
        f"""CREATE TABLE legato_knowledge_passages (
            id {"INTEGER" if db.dialect.name == "sqlite" else "BIGINT"} PRIMARY KEY, document BIGINT NOT NULL,
            owner TEXT NOT NULL, embedder TEXT NOT NULL, terms TEXT NOT NULL, body TEXT NOT NULL)""",
        "CREATE INDEX legato_knowledge_passages_by_embedder ON legato_knowledge_passages (owner, embedder, id)",
        # What BM25 needs to know about each owner's passages.
        """CREATE TABLE legato_knowledge_terms (
            owner TEXT NOT NULL, term TEXT NOT NULL, passages BIGINT NOT NULL, PRIMARY KEY (owner, term))""",
        """CREATE TABLE legato_knowledge_totals (
            owner TEXT PRIMARY KEY, passages BIGINT NOT NULL, terms BIGINT NOT NULL)""",
        f"CREATE TABLE legato_knowledge_embedders (name TEXT PRIMARY KEY, label TEXT NOT NULL, probe {blob} NOT NULL)",
        *(_sqlite_search_tables() if db.dialect.name == "sqlite" else _postgres_search_tables(db)),
    ]
    for statement in statements:
        db.execute(statement)


def _sqlite_search_tables() -> list[str]:
    return [
        """CREATE TABLE legato_knowledge_vectors (
            id INTEGER PRIMARY KEY, document BIGINT NOT NULL, owner TEXT NOT NULL, embedder TEXT NOT NULL,
            embedding BLOB NOT NULL)""",
        # The `ascii` tokenizer splits at the spaces, and leaves the letters of every other script alone.
        """CREATE VIRTUAL TABLE legato_knowledge_words USING fts5 (
            terms, content = '', detail = none, columnsize = 0, tokenize = ascii)""",
    ]


def _postgres_search_tables(db: Transaction) -> list[str]:
    pgvector = pgvector_schema(db)
    return [
        f"""CREATE TABLE legato_knowledge_vectors (
            id BIGINT PRIMARY KEY, document BIGINT NOT NULL, owner TEXT NOT NULL, embedder TEXT NOT NULL,
            embedding BYTEA NOT NULL, sketch {pgvector}.halfvec({SKETCH_DIMENSIONS}) NOT NULL)""",
        "ALTER TABLE legato_knowledge_vectors ALTER sketch SET STORAGE PLAIN",
        f"""CREATE INDEX legato_knowledge_vectors_by_sketch ON legato_knowledge_vectors
            USING hnsw (sketch {pgvector}.halfvec_l2_ops)""",
        # Every search reads the index's list of pending entries, so the list is kept short.
        f"""CREATE INDEX legato_knowledge_passages_by_terms ON legato_knowledge_passages
            USING gin (({POSTGRES_TERMS})) WITH (gin_pending_list_limit = 256)""",
    ]


def _upgrade_to_version_2(db: Transaction) -> None:
    """An owner may be a tenant, `details` may name a reader's revision, and a `body` may name a sheet or a slide."""
    statements = [
        # See changes.py and mirror.py.
        "ALTER TABLE legato_knowledge_totals ADD COLUMN salt TEXT NOT NULL DEFAULT ''",
        f"""CREATE TABLE legato_knowledge_changes (
            revision {db.dialect.serial}, owner TEXT NOT NULL, document BIGINT NOT NULL UNIQUE)""",
        "CREATE INDEX legato_knowledge_changes_by_owner ON legato_knowledge_changes (owner, revision, document)",
        """INSERT INTO legato_knowledge_changes (owner, document)
           SELECT owner, number FROM legato_knowledge_documents WHERE passages > 0 ORDER BY number""",
        """CREATE TABLE legato_knowledge_namespaces (
            store TEXT NOT NULL, namespace TEXT NOT NULL, owner TEXT, embedder TEXT NOT NULL, revision BIGINT NOT NULL,
            PRIMARY KEY (store, namespace))""",
        "CREATE INDEX legato_knowledge_namespaces_by_owner ON legato_knowledge_namespaces (owner, store)",
        "CREATE INDEX legato_knowledge_documents_by_owner ON legato_knowledge_documents (owner, number)",
        f"""CREATE TABLE legato_knowledge_places (
            passage BIGINT NOT NULL, path TEXT NOT NULL, digest TEXT NOT NULL, as_number DOUBLE PRECISION,
            as_text {db.dialect.blob}, PRIMARY KEY (passage, path))""",
        "CREATE INDEX legato_knowledge_places_by_value ON legato_knowledge_places (path, digest, passage)",
        # The fields are written again, with times in one notation, and with the documents' ids.
        "DELETE FROM legato_knowledge_fields",
        "DROP INDEX legato_knowledge_fields_by_value",
        "CREATE INDEX legato_knowledge_fields_by_value ON legato_knowledge_fields (path, digest, document)",
    ]
    if db.dialect.name == "sqlite":
        statements += [
            """CREATE INDEX legato_knowledge_fields_by_order
               ON legato_knowledge_fields (path, as_number, as_text, document)""",
            "INSERT INTO legato_knowledge_words (legato_knowledge_words) VALUES ('delete-all')",
        ]
    for statement in statements:
        db.execute(statement)
    _index_documents_again(db)


def _index_documents_again(db: Transaction) -> None:
    salts = {owner: secrets.token_hex(16) for (owner,) in db.rows("SELECT owner FROM legato_knowledge_totals")}
    db.execute_many("UPDATE legato_knowledge_totals SET salt = $2 WHERE owner = $1", salts.items())
    for number, owner, stored_details in db.rows("SELECT number, owner, details FROM legato_knowledge_documents"):
        details = loads(stored_details)
        passages = db.rows(f"SELECT id, terms, body FROM legato_knowledge_passages WHERE {in_document(number)}")
        insert_fields(db, number, details["id"], details["metadata"])
        insert_places(db, {id: loads(body) for id, _, body in passages}, details["metadata"])
        if passages and db.dialect.name == "sqlite":
            add_words(db, salts[owner], {id: terms for id, terms, _ in passages})


KNOWLEDGE = Component(
    name="knowledge",
    version_table="legato_knowledge_schema",
    migrations=[_create_version_1, _upgrade_to_version_2],
    erase=erase,
    # Every query is written for an index. Right after a large sync, the planner's statistics would say otherwise.
    postgres_settings=["enable_seqscan = off", "jit = off", "max_parallel_workers_per_gather = 0"],
)
