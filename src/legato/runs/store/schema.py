"""The tables. To change them, or the JSON in them, add a migration at the end of the list."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import aclosing
from pkgutil import resolve_name

from legato.runs.store import erasing
from legato.storage import Component, Database, Erasure, Transaction

_ERASE_DURABLE_RUNS = "legato.durable.erasing:erase"  # By its path, since the engine is an extra.
_OF_A_RUN = "run TEXT NOT NULL REFERENCES legato_hosted_runs (key) ON DELETE CASCADE"


def _version_1(db: Transaction) -> None:
    serial = db.dialect.serial
    statements = [
        # `RunRow` describes most columns. `request` has the stored options, and `state` what a pause leaves for the
        # next leg. `input` has the guarded input, until the thread or the leg's ending has it.
        # `long_id` has the id if `id` is only its hash.
        f"""CREATE TABLE legato_hosted_runs (
            seq {serial},
            key TEXT NOT NULL UNIQUE,
            id TEXT NOT NULL,
            long_id TEXT,
            space TEXT NOT NULL,
            name TEXT NOT NULL,
            kind TEXT NOT NULL,
            status TEXT NOT NULL,
            thread TEXT,
            resource TEXT,
            tenant TEXT,
            leg BIGINT NOT NULL DEFAULT 1,
            resumed_leg BIGINT NOT NULL DEFAULT 1,
            host TEXT,
            events BIGINT NOT NULL DEFAULT 0,
            batches BIGINT NOT NULL DEFAULT 0,
            journal_bytes BIGINT NOT NULL DEFAULT 0,
            is_stopping SMALLINT NOT NULL DEFAULT 0,
            is_untidy SMALLINT NOT NULL DEFAULT 0,
            is_durable SMALLINT NOT NULL DEFAULT 0,
            is_for_workers SMALLINT NOT NULL DEFAULT 0,
            is_retryable SMALLINT NOT NULL DEFAULT 0,
            is_tripped SMALLINT NOT NULL DEFAULT 0,
            job BIGINT NOT NULL DEFAULT 1,
            attempt BIGINT NOT NULL DEFAULT 0,
            crashes BIGINT NOT NULL DEFAULT 0,
            wake_at DOUBLE PRECISION,
            problem TEXT,
            fingerprint TEXT NOT NULL,
            request TEXT,
            input TEXT,
            state TEXT,
            message_ids TEXT,
            created_at DOUBLE PRECISION NOT NULL,
            updated_at DOUBLE PRECISION NOT NULL,
            alive_at DOUBLE PRECISION NOT NULL,
            ended_at DOUBLE PRECISION,
            expires_at DOUBLE PRECISION,
            UNIQUE (id, space)
        )""",
        "CREATE INDEX legato_hosted_runs_by_time ON legato_hosted_runs (created_at, key)",
        "CREATE INDEX legato_hosted_runs_by_name ON legato_hosted_runs (name, created_at, key)",
        "CREATE INDEX legato_hosted_runs_by_status ON legato_hosted_runs (status, resource)",
        """CREATE INDEX legato_hosted_runs_by_resource ON legato_hosted_runs (resource, created_at, key)
           WHERE resource IS NOT NULL""",
        """CREATE INDEX legato_hosted_runs_by_tenant ON legato_hosted_runs (tenant, created_at, key)
           WHERE tenant IS NOT NULL""",
        "CREATE INDEX legato_hosted_runs_by_host ON legato_hosted_runs (host) WHERE host IS NOT NULL",
        """CREATE INDEX legato_hosted_runs_left ON legato_hosted_runs (wake_at)
           WHERE is_durable = 1 AND is_for_workers = 0 AND host IS NULL AND ended_at IS NULL
           AND (status = 'queued' OR wake_at IS NOT NULL)""",
        "CREATE INDEX legato_hosted_runs_by_thread ON legato_hosted_runs (thread, resource) WHERE thread IS NOT NULL",
        """CREATE INDEX legato_hosted_runs_open_in_thread ON legato_hosted_runs (thread, resource)
           WHERE thread IS NOT NULL AND (ended_at IS NULL OR is_untidy = 1)""",
        """CREATE UNIQUE INDEX legato_hosted_runs_one_in_a_thread ON legato_hosted_runs (thread, resource)
           WHERE thread IS NOT NULL AND status = 'running'""",
        "CREATE INDEX legato_hosted_runs_by_expiry ON legato_hosted_runs (expires_at) WHERE expires_at IS NOT NULL",
        "CREATE INDEX legato_hosted_runs_untidy ON legato_hosted_runs (seq) WHERE is_untidy = 1",
        f"""CREATE TABLE legato_run_journal (
            {_OF_A_RUN},
            number BIGINT NOT NULL,
            leg BIGINT NOT NULL,
            first_event BIGINT NOT NULL,
            last_event BIGINT NOT NULL,
            opening TEXT,
            records TEXT,
            ending TEXT,
            events TEXT NOT NULL,
            PRIMARY KEY (run, last_event, number)
        )""",
        # `state` is open, answered, taken (by the leg `leg`) or withdrawn. `ticket` names the request that answered.
        f"""CREATE TABLE legato_run_waits (
            seq {serial},
            id TEXT NOT NULL UNIQUE,
            {_OF_A_RUN},
            call_id TEXT NOT NULL,
            state TEXT NOT NULL,
            resource TEXT,
            tenant TEXT,
            approver TEXT,
            question TEXT NOT NULL,
            created_at DOUBLE PRECISION NOT NULL,
            leg BIGINT,
            ticket TEXT,
            answer TEXT,
            decision TEXT,
            remarks TEXT,
            answered_by TEXT,
            answered_at DOUBLE PRECISION
        )""",
        "CREATE INDEX legato_run_waits_by_run ON legato_run_waits (run, state, call_id)",
        "CREATE INDEX legato_run_waits_decided ON legato_run_waits (answered_at) WHERE decision IS NOT NULL",
        """CREATE INDEX legato_run_waits_decided_by_staff ON legato_run_waits (tenant, answered_at)
           WHERE approver IS NOT NULL AND decision IS NOT NULL""",
        "CREATE INDEX legato_run_waits_by_tenant ON legato_run_waits (tenant, approver, seq) WHERE state = 'open'",
        "CREATE INDEX legato_run_waits_by_resource ON legato_run_waits (resource, seq) WHERE state = 'open'",
        "CREATE INDEX legato_run_waits_by_answerer ON legato_run_waits (answered_by) WHERE answered_by IS NOT NULL",
        f"""CREATE TABLE legato_run_inbox (
            seq {serial},
            id TEXT NOT NULL UNIQUE,
            {_OF_A_RUN},
            is_accepted SMALLINT NOT NULL DEFAULT 0,
            body TEXT NOT NULL
        )""",
        "CREATE INDEX legato_run_inbox_by_run ON legato_run_inbox (run, seq)",
        # A signal outlives its run, so that a host also learns that its run was deleted.
        """CREATE TABLE legato_run_signals (
            host TEXT NOT NULL,
            run TEXT NOT NULL,
            kind TEXT NOT NULL,
            id TEXT NOT NULL,
            sender TEXT,
            sent_at DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (host, run, kind, id)
        )""",
        """CREATE TABLE legato_run_hosts (
            id TEXT PRIMARY KEY,
            alive_at DOUBLE PRECISION NOT NULL,
            silence DOUBLE PRECISION
        )""",
        # See `jobs.py`.
        """CREATE TABLE legato_run_jobs (
            id TEXT PRIMARY KEY,
            run TEXT REFERENCES legato_hosted_runs (key) ON DELETE SET NULL,
            number BIGINT NOT NULL,
            route TEXT NOT NULL,
            is_spent SMALLINT NOT NULL DEFAULT 0,
            checkpoints TEXT
        )""",
        "CREATE INDEX legato_run_jobs_by_run ON legato_run_jobs (run, is_spent)",
        "CREATE INDEX legato_run_jobs_unsent ON legato_run_jobs (id) WHERE route = 'unsent'",
        # When each resource and each tenant that has a limit started its latest runs, as a JSON list.
        """CREATE TABLE legato_run_starts (
            scope TEXT NOT NULL,
            owner TEXT NOT NULL,
            times TEXT NOT NULL,
            latest DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (scope, owner)
        )""",
    ]
    for statement in statements:
        db.execute(statement)


def has_engine_tables(db: Transaction) -> bool:
    """An earlier release kept durable runs in the tables of DBOS alone."""
    if db.dialect.name == "sqlite":
        return db.has_table("dbos_migrations")
    return db.row("SELECT 1 FROM pg_tables WHERE schemaname = 'dbos' AND tablename = 'dbos_migrations'") is not None


async def _erase_durable_runs(url: str, erasure: Erasure) -> Mapping[str, int]:
    async with aclosing(Database(url, RUNS, pool_size=1)) as database:
        if not await database.read(has_engine_tables):
            return {}
        counts: Mapping[str, int] = await resolve_name(_ERASE_DURABLE_RUNS)(database, erasure)
        return counts


RUNS = Component(
    name="runs",
    version_table="legato_hosted_runs_version",
    migrations=[_version_1],
    erase=erasing.erase,
    stop=_erase_durable_runs,
    has_older_tables=has_engine_tables,
    # A process that freezes inside a transaction must not keep its runs from being taken over.
    postgres_settings=["idle_in_transaction_session_timeout = 5000"],
)
