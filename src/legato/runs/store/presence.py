"""Which hosts are alive. Only the database's clock is used for that, since the clocks of machines differ."""

from __future__ import annotations

from legato.storage import Transaction

SILENCE_SECONDS = 20.0


def clock(db: Transaction) -> str:
    """SQL for the database's time, in seconds since the epoch."""
    if db.dialect.name == "sqlite":
        return "((julianday('now') - 2440587.5) * 86400)"
    return "CAST(extract(epoch FROM clock_timestamp()) AS DOUBLE PRECISION)"


def beat(db: Transaction, host: str, silence: float | None = None) -> None:
    """Note that a host is alive.

    A host of durable runs gives its own `silence`. It counts as alive until another such host removes it, since after
    an outage of the database all hosts have been silent, and taking over their runs would lose work.
    """
    sql = f"""INSERT INTO legato_run_hosts VALUES ($1, {clock(db)}, $2)
              ON CONFLICT (id) DO UPDATE SET alive_at = excluded.alive_at"""
    db.execute(sql, host, silence)


def durable_hosts(db: Transaction) -> dict[str, bool]:
    """Each host of durable runs, and whether it has been silent for too long."""
    sql = f"SELECT id, {_silence_since(db, 'alive_at')} > silence FROM legato_run_hosts WHERE silence IS NOT NULL"
    return {host: bool(is_silent) for host, is_silent in db.rows(sql)}


def leave(db: Transaction, host: str) -> None:
    """Note that a host is gone."""
    db.execute("DELETE FROM legato_run_hosts WHERE id = $1", host)


def is_silent(db: Transaction, host: str) -> str:
    """SQL that says whether the host in the column `host` has had no heartbeat for too long."""
    return f"NOT EXISTS (SELECT 1 FROM legato_run_hosts h WHERE h.id = {host} AND {_is_heard(db)})"


def is_abandoned(db: Transaction) -> str:
    """SQL that says whether the run `r` has lost the process that executed it, or that held it in a queue.

    The start of a plain run's leg stands for its host's first heartbeat.
    """
    is_new = f"r.is_durable = 0 AND {_silence_since(db, 'r.alive_at')} <= {SILENCE_SECONDS}"
    return f"(r.host IS NOT NULL AND NOT ({is_new}) AND {is_silent(db, 'r.host')})"


def forget_silent_hosts(db: Transaction) -> None:
    """Delete the hosts that are long gone, with the signals to them and from them."""
    is_long_gone = f"{_silence_since(db, 'alive_at')} > {2 * SILENCE_SECONDS}"
    db.execute(f"DELETE FROM legato_run_hosts WHERE silence IS NULL AND {is_long_gone}")
    db.execute(f"""DELETE FROM legato_run_signals
                   WHERE NOT EXISTS (SELECT 1 FROM legato_hosted_runs r WHERE r.key = run AND r.host IS NOT NULL)
                   AND {is_silent(db, "legato_run_signals.host")} AND sent_at < {clock(db)} - {SILENCE_SECONDS}""")


def _is_heard(db: Transaction) -> str:
    return f"(h.silence IS NOT NULL OR {_silence_since(db, 'h.alive_at')} <= {SILENCE_SECONDS})"


def _silence_since(db: Transaction, column: str) -> str:
    """No host could beat while Postgres was down, so silence counts from its start at the earliest."""
    if db.dialect.name == "sqlite":
        return f"({clock(db)} - {column})"
    return f"({clock(db)} - greatest({column}, extract(epoch FROM pg_postmaster_start_time())))"
