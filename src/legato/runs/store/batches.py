"""Writing and reading the batches of a journal."""

from __future__ import annotations

from collections.abc import Sequence

from legato.runs.journal import Batch
from legato.storage import Transaction

_COLUMNS = "number, leg, first_event, last_event, events, opening, records, ending"
_BATCHES_IN_A_READ = 64


def add(db: Transaction, run: str, batches: Sequence[Batch]) -> None:
    """Store batches. The caller has checked that its host still has the run."""
    sql = f"""INSERT INTO legato_run_journal (run, {_COLUMNS}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
              ON CONFLICT DO NOTHING"""
    for each in batches:
        db.execute(
            sql, run, each.number, each.leg, each.first, each.last, each.events, each.opening, each.records, each.ending
        )


def following(db: Transaction, run: str, *, event: int, batch: int) -> list[Batch]:
    """The next few batches after the batch with this number, without those that end before this event."""
    sql = f"""SELECT {_COLUMNS} FROM legato_run_journal WHERE run = $1 AND last_event >= $2 AND number > $3
              ORDER BY last_event, number LIMIT {_BATCHES_IN_A_READ}"""
    return [Batch(*row) for row in db.rows(sql, run, event, batch)]


def last_ending(db: Transaction, run: str) -> Batch | None:
    """The last batch of the latest leg that has ended."""
    sql = f"""SELECT {_COLUMNS} FROM legato_run_journal WHERE run = $1 AND ending IS NOT NULL
              ORDER BY last_event DESC, number DESC LIMIT 1"""
    row = db.row(sql, run)
    return Batch(*row) if row else None


def events_of_leg(db: Transaction, run: str, leg: int) -> list[str]:
    """The `events` of each batch that a leg has stored."""
    sql = "SELECT events FROM legato_run_journal WHERE run = $1 AND leg = $2 ORDER BY last_event, number"
    return [text for (text,) in db.rows(sql, run, leg)]


def delete_leg(db: Transaction, run: str, leg: int) -> None:
    """Delete what a leg has stored, because it begins again."""
    db.execute("DELETE FROM legato_run_journal WHERE run = $1 AND leg = $2", run, leg)


def events_before_leg(db: Transaction, run: str, leg: int) -> int:
    """How many events the legs before this leg have."""
    sql = """SELECT last_event FROM legato_run_journal WHERE run = $1 AND leg < $2
             ORDER BY last_event DESC, number DESC LIMIT 1"""
    return int(db.value(sql, run, leg) or 0)


def records(db: Transaction, run: str, *, through_leg: int) -> list[str]:
    """The lists of records that a workflow's legs have stored, in order."""
    sql = """SELECT records FROM legato_run_journal WHERE run = $1 AND leg <= $2 AND records IS NOT NULL
             ORDER BY last_event, number"""
    return [text for (text,) in db.rows(sql, run, through_leg)]
