"""What other processes tell the host of a run, which reads its signals many times a second."""

from __future__ import annotations

from typing import Literal, NamedTuple

from legato.runs.store import presence
from legato.runs.store.rows import RunRow
from legato.storage import Transaction

SignalKind = Literal["stop", "overtaken", "watched", "message"]
"""`overtaken` says that a new message waits for the thread, and `watched` that a client is attached elsewhere."""


class Signal(NamedTuple):
    """One signal. It stays until its leg ends, or until it is taken back."""

    run: str
    kind: SignalKind
    id: str


def send(db: Transaction, run: RunRow, kind: SignalKind, id: str = "", sender: str | None = None) -> None:
    """Tell the run's host. A signal with a `sender` counts only while that host is alive."""
    if run.host is None:
        return
    sql = f"INSERT INTO legato_run_signals VALUES ($1, $2, $3, $4, $5, {presence.clock(db)}) ON CONFLICT DO NOTHING"
    db.execute(sql, run.host, run.key, kind, id, sender)


def take_back(db: Transaction, run: RunRow, kind: SignalKind, id: str) -> None:
    """Delete one signal."""
    sql = "DELETE FROM legato_run_signals WHERE host = $1 AND run = $2 AND kind = $3 AND id = $4"
    db.execute(sql, run.host, run.key, kind, id)


def for_host(db: Transaction, host: str) -> list[Signal]:
    """The signals to a host's runs."""
    sql = f"""SELECT run, kind, id FROM legato_run_signals s
              WHERE host = $1 AND (sender IS NULL OR NOT ({presence.is_silent(db, "s.sender")}))"""
    return [Signal(*row) for row in db.rows(sql, host)]


def clear(db: Transaction, host: str, run: str) -> None:
    """Delete the signals to a leg that has ended."""
    db.execute("DELETE FROM legato_run_signals WHERE host = $1 AND run = $2", host, run)
