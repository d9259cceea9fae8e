"""A run's status, in the words that `legato.runs` uses too."""

from __future__ import annotations

from typing import Literal

from legato.storage import Transaction

Status = Literal["queued", "running", "waiting", "finished", "failed", "stopped", "interrupted"]

HEARTBEAT_SECONDS = 5.0
SILENCE_SECONDS = 20.0
"""A run whose heartbeat is older than this has lost its process."""

STATUS_BY_ENDING: dict[str, Status] = {
    "running": "running",
    "tool-calls": "waiting",
    "suspended": "waiting",
    "waiting": "waiting",
    "error": "failed",
    "failed": "failed",
    "aborted": "stopped",
    "cancelled": "stopped",
}
"""By an agent's finish reason or a workflow's status. Any other ending is `finished`."""

CUT_SHORT: tuple[Status, ...] = ("interrupted", "queued")
"""The statuses of a run that its process has left unfinished. Its cost is unknown, in its record and in the totals."""

_MICROSECONDS_NOW = {
    "sqlite": "SELECT CAST((julianday('now') - 2440587.5) * 86400000000 AS INTEGER)",
    "postgres": "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)",
}


def database_time(db: Transaction) -> int:
    """Heartbeats go by the database's clock, because the clocks of the machines that share a log may differ."""
    return int(db.value(_MICROSECONDS_NOW[db.dialect.name]))


def alive_since(db: Transaction) -> int:
    """The oldest heartbeat that a run may have and still count as running."""
    return database_time(db) - round(SILENCE_SECONDS * 1_000_000)


def status_without_process(*, is_durable: bool) -> Status:
    """The status of a run that has lost its process. A durable run waits for another."""
    return "queued" if is_durable else "interrupted"
