"""Which run wrote each reply of a thread, and how the run ended. No prompt and no stored message shows this."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from legato._json import decode_as, dumps
from legato.loop.contracts.memory import RunEnding
from legato.memory.tables.history import NEWEST_FIRST
from legato.memory.tables.store import Session
from legato.memory.tables.threads import NO_LIMIT
from legato.storage import as_key, from_key


class PlacedEnding(NamedTuple):
    """A run's ending, and the id of the message that it follows. The id is empty at the start of a thread."""

    after: str
    ending: RunEnding


def record(db: Session, thread: str, run_key: str, ending: RunEnding, turn: int | None) -> None:
    """Put the ending after the last message of its turn or, if the run stored no message, of the thread."""
    first_turn, last_turn = (0, NO_LIMIT) if turn is None else (turn, turn)
    after = f"SELECT id FROM legato_messages WHERE thread = $1 AND turn BETWEEN $4 AND $5 {NEWEST_FIRST} LIMIT 1"
    sql = f"""INSERT INTO legato_endings (thread, run, message, body) VALUES ($1, $2, coalesce(({after}), ''), $3)
              ON CONFLICT (thread, run) DO UPDATE SET message = excluded.message, body = excluded.body"""
    db.execute(sql, as_key(thread), run_key, dumps(ending), first_turn, last_turn)


def following(db: Session, thread: str, message_ids: Sequence[str]) -> list[PlacedEnding]:
    """The endings that follow these messages."""
    sql = "SELECT message, body FROM legato_endings WHERE thread = $1 AND message = $2 ORDER BY seq"
    found = []
    for message_id in message_ids:
        for message_key, body in db.rows(sql, as_key(thread), as_key(message_id)):
            found.append(PlacedEnding(from_key(message_key), decode_as(RunEnding, body)))
    return found


def of_runs(db: Session, thread: str, run_keys: Iterable[str]) -> dict[str, RunEnding]:
    """The endings of these runs, by key."""
    sql = "SELECT body FROM legato_endings WHERE thread = $1 AND run = $2"
    bodies = {key: db.value(sql, as_key(thread), as_key(key)) for key in run_keys}
    return {key: decode_as(RunEnding, body) for key, body in bodies.items() if body is not None}


def delete_following(db: Session, thread: str, message_ids: Sequence[str]) -> None:
    """Delete the endings that follow these messages."""
    sql = "DELETE FROM legato_endings WHERE thread = $1 AND message = $2"
    db.execute_many(sql, [(as_key(thread), as_key(message_id)) for message_id in message_ids])
