"""Memory's tables. To change them, add a migration at the end of the list."""

from __future__ import annotations

from legato._json import loads
from legato.memory.tables.paging import set_landmarks
from legato.memory.tables.store import NO_RESOURCE, Session
from legato.memory.tables.threads import searchable_title
from legato.storage import Component, Erasure, Transaction


def _version_1(db: Transaction) -> None:
    serial, blob = db.dialect.serial, db.dialect.blob
    statements = [
        # `epoch` changes when the indexes that processes hold of the resource have to be built again.
        "CREATE TABLE legato_resources (id TEXT PRIMARY KEY, working_memory TEXT, epoch TEXT NOT NULL)",
        """CREATE TABLE legato_threads (
            id TEXT PRIMARY KEY,
            resource TEXT NOT NULL REFERENCES legato_resources ON DELETE CASCADE,
            title TEXT NOT NULL,
            metadata TEXT NOT NULL,
            created_at DOUBLE PRECISION NOT NULL,
            updated_at DOUBLE PRECISION NOT NULL,
            turns BIGINT NOT NULL DEFAULT 0,
            working_memory TEXT,
            observations TEXT
        )""",
        "CREATE INDEX legato_threads_by_resource ON legato_threads (resource, updated_at)",
        f"""CREATE TABLE legato_messages (
            seq {serial},
            thread TEXT NOT NULL REFERENCES legato_threads ON DELETE CASCADE,
            resource TEXT NOT NULL,
            id TEXT NOT NULL,
            turn BIGINT NOT NULL,
            position BIGINT NOT NULL,
            body TEXT NOT NULL,
            embedded SMALLINT NOT NULL DEFAULT 0,
            observed SMALLINT NOT NULL DEFAULT 0,
            UNIQUE (thread, turn, position),
            UNIQUE (thread, id)
        )""",
        "CREATE INDEX legato_messages_by_resource ON legato_messages (resource, seq)",
        "CREATE INDEX legato_messages_to_embed ON legato_messages (resource, seq) WHERE embedded = 0",
        "CREATE INDEX legato_messages_to_observe ON legato_messages (thread, turn, position) WHERE observed = 0",
        # `owner` is the run that made the call, or that has claimed its pause. `pause` is set until there is a result.
        f"""CREATE TABLE legato_calls (
            seq {serial},
            thread TEXT NOT NULL REFERENCES legato_threads ON DELETE CASCADE,
            id TEXT NOT NULL,
            owner TEXT,
            turn BIGINT,
            pause TEXT,
            UNIQUE (thread, id)
        )""",
        "CREATE INDEX legato_calls_paused ON legato_calls (thread) WHERE pause IS NOT NULL",
        f"""CREATE TABLE legato_vectors (
            seq {serial},
            message BIGINT NOT NULL REFERENCES legato_messages ON DELETE CASCADE,
            resource TEXT NOT NULL,
            embedder TEXT NOT NULL,
            embedding {blob} NOT NULL
        )""",
        "CREATE INDEX legato_vectors_by_resource ON legato_vectors (resource, seq)",
        "CREATE INDEX legato_vectors_by_message ON legato_vectors (message)",
        # The embedders that have no name of their own, each with its vector for one fixed text.
        f"CREATE TABLE legato_embedders (name TEXT PRIMARY KEY, kind TEXT NOT NULL, embedding {blob} NOT NULL)",
    ]
    for statement in statements:
        db.execute(statement)


def _version_2(db: Transaction) -> None:
    statements = [
        "ALTER TABLE legato_resources ADD COLUMN deletions BIGINT NOT NULL DEFAULT 0",
        # Each recent deletion, as a JSON list of the messages' `seq`, for the indexes that processes hold.
        """CREATE TABLE legato_deletions (
            resource TEXT NOT NULL REFERENCES legato_resources ON DELETE CASCADE,
            number BIGINT NOT NULL,
            messages TEXT NOT NULL,
            PRIMARY KEY (resource, number)
        )""",
        "ALTER TABLE legato_threads ADD COLUMN agent TEXT",
        "ALTER TABLE legato_threads ADD COLUMN agent_paths TEXT NOT NULL DEFAULT '{}'",
        "ALTER TABLE legato_threads ADD COLUMN search_title TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE legato_threads ADD COLUMN message_count BIGINT NOT NULL DEFAULT 0",
        "ALTER TABLE legato_threads ADD COLUMN group_count BIGINT NOT NULL DEFAULT 0",
        # The `seq` of the message at which the history starts, for a limit of `window_tokens`.
        "ALTER TABLE legato_threads ADD COLUMN window_start BIGINT",
        "ALTER TABLE legato_threads ADD COLUMN window_tokens BIGINT",
        # The last run that deleted the messages that it superseded.
        "ALTER TABLE legato_threads ADD COLUMN superseding_run TEXT",
        "ALTER TABLE legato_messages ADD COLUMN role TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE legato_messages ADD COLUMN starts_group SMALLINT NOT NULL DEFAULT 1",
        "ALTER TABLE legato_calls ADD COLUMN claimed_until DOUBLE PRECISION NOT NULL DEFAULT 0",
        # How each run ended. `message` is the id of the message that the ending follows.
        f"""CREATE TABLE legato_endings (
            seq {db.dialect.serial},
            thread TEXT NOT NULL REFERENCES legato_threads ON DELETE CASCADE,
            run TEXT NOT NULL,
            message TEXT NOT NULL,
            body TEXT NOT NULL,
            UNIQUE (thread, run)
        )""",
        "CREATE INDEX legato_endings_by_message ON legato_endings (thread, message)",
    ]
    for statement in statements:
        db.execute(statement)
    _fill_roles_and_groups(db)
    _fill_search_titles(db)
    if db.dialect.name == "postgres":
        _convert_pgvector_column(db, "legato_vectors")
        _convert_pgvector_column(db, "legato_embedders")


def _fill_roles_and_groups(db: Transaction) -> None:
    # Version 1 wrote the role first in every body. Postgres's JSON functions would refuse a body that holds NUL.
    db.execute("""
        WITH roles AS (
            SELECT seq, thread, turn, position, CASE
                WHEN body LIKE '{"role":"user"%' THEN 'user'
                WHEN body LIKE '{"role":"assistant"%' THEN 'assistant'
                WHEN body LIKE '{"role":"tool"%' THEN 'tool'
                ELSE 'system' END AS role
            FROM legato_messages
        ), pairs AS (
            SELECT seq, role, lag(role) OVER (PARTITION BY thread ORDER BY turn, position) AS previous FROM roles
        )
        UPDATE legato_messages SET role = pairs.role, starts_group = CASE
            WHEN pairs.role IN ('assistant', 'tool') AND pairs.previous IN ('assistant', 'tool') THEN 0 ELSE 1 END
        FROM pairs WHERE pairs.seq = legato_messages.seq
    """)
    # With `starts_group` among its columns, SQLite can step through this index without reading the table.
    db.execute("""
        CREATE INDEX legato_messages_groups ON legato_messages (thread, turn, position, starts_group)
        WHERE starts_group = 1
    """)
    db.execute("""
        UPDATE legato_threads SET message_count = counts.messages, group_count = counts.starts
        FROM (
            SELECT thread, count(*) AS messages, sum(starts_group) AS starts FROM legato_messages GROUP BY thread
        ) AS counts
        WHERE counts.thread = legato_threads.id
    """)


def _fill_search_titles(db: Transaction) -> None:
    titles = db.rows("""SELECT id, title FROM legato_threads WHERE title <> '""'""")
    db.execute_many(
        "UPDATE legato_threads SET search_title = $2 WHERE id = $1",
        [(key, searchable_title(loads(title))) for key, title in titles],
    )


def _convert_pgvector_column(db: Transaction, table: str) -> None:
    """The first release kept vectors in pgvector's type. Postgres never searches them, so plain bytes will do."""
    pgvector_schema = db.value(
        """SELECT typnamespace::regnamespace::text FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
           WHERE attrelid = $1::regclass AND attname = 'embedding' AND typname = 'vector'""",
        table,
    )
    if pgvector_schema is not None:
        # vector_send() gives a header of four bytes, and then the big-endian floats.
        as_bytes = f"substring({pgvector_schema}.vector_send(embedding) FROM 5)"
        db.execute(f"ALTER TABLE {table} ALTER COLUMN embedding TYPE BYTEA USING {as_bytes}")


def _version_3(db: Transaction) -> None:
    statements = [
        # See paging.py.
        """CREATE TABLE legato_landmarks (
            message BIGINT PRIMARY KEY REFERENCES legato_messages ON DELETE CASCADE,
            thread TEXT NOT NULL,
            turn BIGINT NOT NULL,
            position BIGINT NOT NULL,
            messages_before BIGINT NOT NULL,
            groups_before BIGINT NOT NULL
        )""",
        "CREATE INDEX legato_landmarks_by_place ON legato_landmarks (thread, turn, position)",
        "CREATE INDEX legato_landmarks_by_messages ON legato_landmarks (thread, messages_before)",
        "CREATE INDEX legato_landmarks_by_groups ON legato_landmarks (thread, groups_before)",
    ]
    for statement in statements:
        db.execute(statement)
    for (key,) in db.rows("SELECT id FROM legato_threads WHERE message_count > 100"):
        set_landmarks(Session(db, NO_RESOURCE), key)
    # Compaction's summary, and the names of the tools that searches have found. Both are JSON.
    db.execute("ALTER TABLE legato_threads ADD COLUMN summary TEXT")
    db.execute("ALTER TABLE legato_threads ADD COLUMN found_tools TEXT")


def _erase(db: Transaction, erasure: Erasure) -> dict[str, int]:
    counts = {"threads": 0, "messages": 0}
    for key in erasure.resource_keys:
        counts["threads"] += db.value("SELECT count(*) FROM legato_threads WHERE resource = $1", key)
        counts["messages"] += db.value("SELECT count(*) FROM legato_messages WHERE resource = $1", key)
        db.execute("DELETE FROM legato_resources WHERE id = $1", key)  # All else hangs from this row.
    return counts


MEMORY = Component(
    name="memory",
    version_table="legato_schema",
    migrations=[_version_1, _version_2, _version_3],
    erase=_erase,
    # When Postgres takes a long thread for a short one, it reads all of the thread through a bitmap and sorts it, to
    # find a few messages. A plain index scan has them in order.
    postgres_settings=["enable_bitmapscan = off"],
)
