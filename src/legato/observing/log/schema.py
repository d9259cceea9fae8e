"""The log's tables. To change them, or the JSON in them, add a migration at the end of the list."""

from __future__ import annotations

from legato._json import decode_as
from legato.observing.log import deleting, search, sums
from legato.observing.log.records import LoggedScore
from legato.observing.log.status import STATUS_BY_ENDING
from legato.observing.log.stored import Details, Summary
from legato.storage import Component, Transaction, as_key

PICODOLLARS = 10**12
"""Costs are stored as whole numbers of this fraction of a dollar, which both databases add up exactly."""


def _version_1(db: Transaction) -> None:
    # Times are microseconds since the epoch. A cost that is unknown is NULL.
    spending = """
        input_tokens BIGINT NOT NULL,
        output_tokens BIGINT NOT NULL,
        cache_read_tokens BIGINT NOT NULL,
        cache_write_tokens BIGINT NOT NULL,
        reasoning_tokens BIGINT NOT NULL,
        requests BIGINT NOT NULL,
        cost BIGINT"""
    statements = [
        f"""CREATE TABLE legato_runs (
            key TEXT PRIMARY KEY,
            run_id TEXT NOT NULL,
            agent TEXT NOT NULL,
            thread TEXT,
            resource TEXT,
            finish_reason TEXT NOT NULL,
            started_at BIGINT NOT NULL,
            ended_at BIGINT NOT NULL,
            {spending},
            summary TEXT NOT NULL
        )""",
        """CREATE TABLE legato_run_details (
            key TEXT PRIMARY KEY REFERENCES legato_runs ON DELETE CASCADE,
            details TEXT NOT NULL
        )""",
        f"""CREATE TABLE legato_run_models (
            key TEXT NOT NULL REFERENCES legato_runs ON DELETE CASCADE,
            model TEXT NOT NULL,
            {spending},
            PRIMARY KEY (key, model)
        )""",
        # A sub-agent's score can arrive before its run's record, so a score has its own resource and time to be
        # deleted by. `id` says which scorer it is from, and which run inside the record it is for.
        """CREATE TABLE legato_run_scores (
            key TEXT NOT NULL,
            id TEXT NOT NULL,
            resource TEXT,
            started_at BIGINT NOT NULL,
            score TEXT NOT NULL,
            PRIMARY KEY (key, id)
        )""",
        "CREATE INDEX legato_run_scores_by_resource ON legato_run_scores (resource) WHERE resource IS NOT NULL",
        "CREATE INDEX legato_run_scores_by_time ON legato_run_scores (started_at)",
        "CREATE INDEX legato_runs_by_time ON legato_runs (started_at, key)",
    ]
    for statement in statements:
        db.execute(statement)

    # Each combination of the broad filters has an index, so that a page costs the same however rare its runs are.
    for columns in (
        ["run_id"],
        ["thread"],
        ["agent"],
        ["finish_reason"],
        ["agent", "finish_reason"],
        ["resource"],
        ["resource", "agent"],
        ["resource", "finish_reason"],
        ["resource", "agent", "finish_reason"],
    ):
        sql = f"CREATE INDEX legato_runs_by_{'_'.join(columns)} ON legato_runs ({', '.join(columns)}, started_at, key)"
        if columns[0] in ("thread", "resource"):  # On a NOT NULL column, this clause makes SQLite ignore the index.
            sql += f" WHERE {columns[0]} IS NOT NULL"
        db.execute(sql)


def _version_2(db: Transaction) -> None:
    statuses = " ".join(f"WHEN '{ending}' THEN '{status}'" for ending, status in STATUS_BY_ENDING.items())
    endings = ", ".join(f"'{ending}'" for ending in STATUS_BY_ENDING)
    sum_columns = ", ".join(f"{name} BIGINT NOT NULL" for name in (*sums.ADDED_COLUMNS, "longest"))
    statements = [
        "ALTER TABLE legato_runs ADD COLUMN tenant TEXT",
        "ALTER TABLE legato_runs ADD COLUMN status TEXT NOT NULL DEFAULT 'finished'",
        # A run has a heartbeat until it ends, so a run that lost its process keeps its last one.
        "ALTER TABLE legato_runs ADD COLUMN heartbeat_at BIGINT",
        "ALTER TABLE legato_runs ADD COLUMN next_key TEXT",  # the record that went on from this one's pause
        "ALTER TABLE legato_runs ADD COLUMN is_durable INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE legato_runs ADD COLUMN is_evaluation INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE legato_runs ADD COLUMN estimated_requests BIGINT NOT NULL DEFAULT 0",
        "ALTER TABLE legato_run_models ADD COLUMN estimated_requests BIGINT NOT NULL DEFAULT 0",
        f"UPDATE legato_runs SET status = CASE finish_reason {statuses} END WHERE finish_reason IN ({endings})",
        "ALTER TABLE legato_run_scores ADD COLUMN tenant TEXT",
        "ALTER TABLE legato_run_scores ADD COLUMN name TEXT",
        "ALTER TABLE legato_run_scores ADD COLUMN number DOUBLE PRECISION",
        # `key` is NULL until the run has a record. The time and the owners are then those of the record.
        """CREATE TABLE legato_run_feedback (
            run_id TEXT NOT NULL,
            name TEXT NOT NULL,
            author TEXT NOT NULL,
            key TEXT,
            started_at BIGINT NOT NULL,
            resource TEXT,
            tenant TEXT,
            number DOUBLE PRECISION,
            label TEXT,
            feedback TEXT NOT NULL,
            PRIMARY KEY (run_id, name, author)
        )""",
        f"""CREATE TABLE legato_run_sums (
            hour BIGINT NOT NULL,
            agent TEXT NOT NULL,
            tenant TEXT NOT NULL,
            resource TEXT NOT NULL,
            model TEXT NOT NULL,
            {sum_columns},
            PRIMARY KEY (hour, agent, tenant, resource, model)
        )""",
        f"""CREATE TABLE legato_run_words (
            id {"INTEGER" if db.dialect.name == "sqlite" else "BIGINT"} PRIMARY KEY,
            key TEXT NOT NULL UNIQUE REFERENCES legato_runs ON DELETE CASCADE,
            words TEXT NOT NULL
        )""",
        *_search_index(db),
        *_indexes_of_version_2(),
    ]
    for statement in statements:
        db.execute(statement)
    _fill_from_records(db)
    _fill_from_scores(db)
    sums.add_runs(db, "TRUE")


def _search_index(db: Transaction) -> list[str]:
    if db.dialect.name == "postgres":
        # Every search reads the index's list of pending entries, so the list is kept short.
        return [
            f"CREATE INDEX legato_run_search ON legato_run_words USING gin (({search.POSTGRES_WORDS})) "
            "WITH (gin_pending_list_limit = 256)"
        ]
    return [
        """CREATE VIRTUAL TABLE legato_run_search USING fts5 (
            words, content = legato_run_words, content_rowid = id, detail = none, columnsize = 0, tokenize = ascii)""",
        """CREATE TRIGGER legato_run_words_added AFTER INSERT ON legato_run_words BEGIN
            INSERT INTO legato_run_search (rowid, words) VALUES (new.id, new.words); END""",
        """CREATE TRIGGER legato_run_words_deleted AFTER DELETE ON legato_run_words BEGIN
            INSERT INTO legato_run_search (legato_run_search, rowid, words) VALUES ('delete', old.id, old.words);
            END""",
    ]


def _indexes_of_version_2() -> list[str]:
    # The broad indexes now begin with the evaluations' mark, so that a page never reads past evaluations' runs.
    renewed = ["agent", "finish_reason", "agent finish_reason"]
    renewed += ["resource", *(f"resource {columns}" for columns in renewed)]
    statements = [f"DROP INDEX legato_runs_by_{name.replace(' ', '_')}" for name in ("time", *renewed)]
    statements.append("CREATE INDEX legato_runs_by_time ON legato_runs (is_evaluation, started_at, key)")
    for columns in (*renewed, "status", "agent status", "tenant", "tenant agent", "tenant status"):
        statements.append(_index("legato_runs", columns, "is_evaluation, {}, started_at, key"))
    statements.append(_index("legato_runs", "heartbeat_at"))

    for table in ("legato_run_scores", "legato_run_feedback"):
        statements += [_index(table, columns, "{}, started_at, key") for columns in ("name", "name number")]
        statements.append(_index(table, "tenant"))
    statements.append(_index("legato_run_feedback", "label name", "{}, started_at, key"))
    statements += [_index("legato_run_feedback", column) for column in ("key", "resource", "author", "started_at")]
    statements.append("CREATE INDEX legato_run_sums_by_resource ON legato_run_sums (resource, hour)")
    statements.append("CREATE INDEX legato_run_sums_by_tenant ON legato_run_sums (tenant, resource, hour)")
    return statements


def _index(table: str, names: str, layout: str = "{}") -> str:
    """An index on the columns in `names`. If the first may be empty, the rows where it is are left out."""
    columns = names.split()
    sql = f"CREATE INDEX {table}_by_{'_'.join(columns)} ON {table} ({layout.format(', '.join(columns))})"
    if columns[0] in ("resource", "tenant", "heartbeat_at", "label"):
        sql += f" WHERE {columns[0]} IS NOT NULL"
    return sql


def _fill_from_records(db: Transaction) -> None:
    """Index each record's text, and end the waits of the runs that were resumed."""
    sql = (
        "SELECT key, summary, details FROM legato_runs JOIN legato_run_details USING (key) "
        "WHERE key > $1 ORDER BY key LIMIT 200"
    )
    rows = db.rows(sql, "")
    while rows:
        indexed = []
        for key, summary_json, details_json in rows:
            summary = decode_as(Summary, summary_json)
            details = decode_as(Details, details_json)
            texts = search.texts_in([details.look_up(details.root.input), details.look_up(details.root.output)])
            indexed.append((key, summary.started_at, search.indexed_words(texts)))
            if summary.continued_run_id:
                db.execute(
                    "UPDATE legato_runs SET status = 'finished', next_key = $3 "
                    "WHERE run_id = $1 AND started_at < $2 AND status || '' = 'waiting'",
                    as_key(summary.continued_run_id),
                    summary.started_at,
                    key,
                )
        search.add_to_index(db, indexed)
        rows = db.rows(sql, rows[-1][0])


def _fill_from_scores(db: Transaction) -> None:
    while rows := db.rows("SELECT key, id, score FROM legato_run_scores WHERE name IS NULL LIMIT 1000"):
        for key, score_id, text in rows:
            score = decode_as(LoggedScore, text)
            sql = "UPDATE legato_run_scores SET name = $1, number = $2 WHERE key = $3 AND id = $4"
            db.execute(sql, as_key(score.scorer_id), score.score, key, score_id)


def _version_3(db: Transaction) -> None:
    # The owners of the runs inside a record, where they are not the record's own.
    db.execute(
        """CREATE TABLE legato_run_inner_owners (
            key TEXT NOT NULL REFERENCES legato_runs ON DELETE CASCADE,
            resource TEXT,
            tenant TEXT
        )"""
    )
    for column in ("key", "resource", "tenant"):
        db.execute(_index("legato_run_inner_owners", column))


RUN_LOG = Component(
    name="runlog",
    version_table="legato_runlog_version",
    migrations=[_version_1, _version_2, _version_3],
    erase=deleting.erase,
)
