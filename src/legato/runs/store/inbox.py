"""The messages that were sent to a run under way. A message counts once the run's host has accepted it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from legato.runs.store import rows, signals
from legato.storage import Transaction


def add(db: Transaction, key: str, ticket: str, body: str, message_ids: Sequence[str], *, is_accepted: bool) -> bool:
    """Store what is sent, and ask the run's host to accept it. Gives False if the run is not under way."""
    # The update comes first, so that a leg cannot end between the check and the insert.
    sql = "UPDATE legato_hosted_runs SET message_ids = message_ids || $2 WHERE key = $1"
    db.execute(sql, key, rows.as_lines(message_ids))
    run = rows.by_key(db, key)
    if run is None or not run.is_active or run.is_stopping:
        return False
    is_accepted = is_accepted or (run.host is None and run.kind == "agent")  # A durable run's next job reads it.
    sql = "INSERT INTO legato_run_inbox (id, run, is_accepted, body) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING"
    db.execute(sql, ticket, key, int(is_accepted), body)
    if not is_accepted:
        signals.send(db, run, "message", ticket)
    return True


def body_of(db: Transaction, ticket: str) -> str | None:
    """A message, unless it was taken back."""
    body: str | None = db.value("SELECT body FROM legato_run_inbox WHERE id = $1", ticket)
    return body


def is_accepted(db: Transaction, ticket: str) -> bool | None:
    """Whether the host has accepted a message. None means that the host has refused it."""
    flag = db.value("SELECT is_accepted FROM legato_run_inbox WHERE id = $1", ticket)
    return None if flag is None else bool(flag)


def settle(db: Transaction, run: rows.RunRow, verdicts: Iterable[tuple[str, bool]]) -> None:
    """Accept or refuse each of these messages."""
    for ticket, is_taken in verdicts:
        if is_taken:
            db.execute("UPDATE legato_run_inbox SET is_accepted = 1 WHERE id = $1", ticket)
        else:
            db.execute("DELETE FROM legato_run_inbox WHERE id = $1", ticket)
        signals.take_back(db, run, "message", ticket)


def accepted(db: Transaction, key: str) -> list[str]:
    """The accepted messages that the run's thread may lack."""
    sql = "SELECT body FROM legato_run_inbox WHERE run = $1 AND is_accepted = 1 AND body <> '' ORDER BY seq"
    return [body for (body,) in db.rows(sql, key)]


def close(db: Transaction, key: str, *, keeps_text: bool) -> None:
    """Refuse the messages that no host has accepted. The others' rows stay, since their senders may yet ask."""
    db.execute("DELETE FROM legato_run_inbox WHERE run = $1 AND is_accepted = 0", key)
    if not keeps_text:
        db.execute("UPDATE legato_run_inbox SET body = '' WHERE run = $1", key)
