"""The log's tables. To change them, or the JSON in them, add a migration at the end of the list."""

from __future__ import annotations

from legato.storage import Component, Transaction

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


RUN_LOG = Component(name="runlog", version_table="legato_runlog_version", migrations=[_version_1])
