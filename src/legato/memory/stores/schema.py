"""The tables. A released migration is never edited: a change is a new one at the end of the list."""

MIGRATIONS = [
    """
    CREATE TABLE legato_resources (
        id TEXT PRIMARY KEY,
        working_memory TEXT,
        epoch TEXT NOT NULL -- new whenever something is deleted, so that indexes held in processes are rebuilt
    );
    CREATE TABLE legato_threads (
        id TEXT PRIMARY KEY,
        resource TEXT NOT NULL REFERENCES legato_resources ON DELETE CASCADE,
        title TEXT NOT NULL,
        metadata TEXT NOT NULL,
        created_at DOUBLE PRECISION NOT NULL,
        updated_at DOUBLE PRECISION NOT NULL,
        turns BIGINT NOT NULL DEFAULT 0,
        working_memory TEXT,
        observations TEXT
    );
    CREATE INDEX legato_threads_by_resource ON legato_threads (resource, updated_at);
    CREATE TABLE legato_messages (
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
    );
    CREATE INDEX legato_messages_by_resource ON legato_messages (resource, seq);
    CREATE INDEX legato_messages_to_embed ON legato_messages (resource, seq) WHERE embedded = 0;
    CREATE INDEX legato_messages_to_observe ON legato_messages (thread, turn, position) WHERE observed = 0;
    CREATE TABLE legato_calls (
        seq {serial},
        thread TEXT NOT NULL REFERENCES legato_threads ON DELETE CASCADE,
        id TEXT NOT NULL,
        owner TEXT, -- the run that made the call, or that has claimed its pause
        turn BIGINT,
        pause TEXT, -- set until the call has a result
        UNIQUE (thread, id)
    );
    CREATE INDEX legato_calls_paused ON legato_calls (thread) WHERE pause IS NOT NULL;
    CREATE TABLE legato_vectors (
        seq {serial},
        message BIGINT NOT NULL REFERENCES legato_messages ON DELETE CASCADE,
        resource TEXT NOT NULL,
        embedder TEXT NOT NULL,
        embedding {vector} NOT NULL
    );
    CREATE INDEX legato_vectors_by_resource ON legato_vectors (resource, seq);
    CREATE INDEX legato_vectors_by_message ON legato_vectors (message);
    CREATE TABLE legato_embedders ( -- those without a name of their own, known by their vector for one fixed text
        name TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        embedding {vector} NOT NULL
    )
    """,
]
