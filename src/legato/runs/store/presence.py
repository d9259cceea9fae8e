"""Which hosts are alive. Only the database's clock is used for that, since the clocks of machines differ."""

from __future__ import annotations

from legato.storage import Transaction

HEARTBEAT_SECONDS = 5.0
SILENCE_SECONDS = 20.0


def clock(db: Transaction) -> str:
    """SQL for the database's time, in seconds since the epoch."""
    if db.dialect.name == "sqlite":
        return "((julianday('now') - 2440587.5) * 86400)"
    return "CAST(extract(epoch FROM clock_timestamp()) AS DOUBLE PRECISION)"


def beat(db: Transaction, host: str) -> None:
    """Note that a host is alive."""
    sql = f"""INSERT INTO legato_run_hosts VALUES ($1, {clock(db)})
              ON CONFLICT (id) DO UPDATE SET alive_at = excluded.alive_at"""
    db.execute(sql, host)


def is_silent(db: Transaction, host: str) -> str:
    """SQL that says whether the host in the column `host` has had no heartbeat for too long."""
    deadline = _deadline(db)
    silent = f"NOT EXISTS (SELECT 1 FROM legato_run_hosts h WHERE h.id = {host} AND h.alive_at >= {deadline})"
    if db.dialect.name == "sqlite":
        return silent
    return f"{silent} AND extract(epoch FROM pg_postmaster_start_time()) < {deadline}"  # No host could beat before.


def is_abandoned(db: Transaction) -> str:
    """SQL that says whether the run `r` has lost the process that executed it, or that held it in a queue."""
    return f"(r.host IS NOT NULL AND r.alive_at < {_deadline(db)} AND {is_silent(db, 'r.host')})"


def forget_silent_hosts(db: Transaction) -> None:
    """Delete the hosts that are long gone, with the signals to them and from them."""
    db.execute(f"DELETE FROM legato_run_hosts WHERE alive_at < {_deadline(db)} - {SILENCE_SECONDS}")
    db.execute(f"""DELETE FROM legato_run_signals
                   WHERE NOT EXISTS (SELECT 1 FROM legato_hosted_runs r WHERE r.key = run AND r.host IS NOT NULL)
                   AND {is_silent(db, "legato_run_signals.host")} AND sent_at < {_deadline(db)}""")


def _deadline(db: Transaction) -> str:
    return f"({clock(db)} - {SILENCE_SECONDS})"
