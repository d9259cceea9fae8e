"""Reading a thread's messages, whose order is (turn, position)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from msgspec import Struct

from legato._json import decode_as
from legato.memory.tables.store import Session
from legato.memory.tables.threads import NO_LIMIT
from legato.messages import Message
from legato.storage import Row, as_key

COLUMNS = "seq, turn, position, body"
OLDEST_FIRST = "ORDER BY turn, position"
NEWEST_FIRST = "ORDER BY turn DESC, position DESC"
_IDS_AT_ONCE = 500
_ROWS_AT_ONCE = 100


class Place(NamedTuple):
    """Where a message is in its thread."""

    turn: int
    position: int


END = Place(NO_LIMIT, NO_LIMIT)


class StoredMessage(Struct, frozen=True):
    """A message, with its number in the whole store and its place in its thread."""

    seq: int
    place: Place
    message: Message


def as_stored(row: Row) -> StoredMessage:
    """The message in a row of `COLUMNS`."""
    seq, turn, position, body = row
    return StoredMessage(seq, Place(turn, position), decode_as(Message, body))


def end_of_turn(turn: int | None) -> Place:
    """A place after every message of the turn, or without a turn the end of the thread."""
    return END if turn is None else Place(turn, NO_LIMIT)


def find(db: Session, thread: str, message_id: str) -> StoredMessage | None:
    """The message with this id, if the thread has one."""
    row = db.row(
        f"SELECT {COLUMNS} FROM legato_messages WHERE thread = $1 AND id = $2", as_key(thread), as_key(message_id)
    )
    return None if row is None else as_stored(row)


def seqs_by_id(db: Session, thread: str, message_ids: Iterable[str]) -> dict[str, int]:
    """The `seq` of each of these messages that the thread has."""
    ids_by_key = {as_key(message_id): message_id for message_id in message_ids}
    keys = list(ids_by_key)
    found = {}
    for start in range(0, len(keys), _IDS_AT_ONCE):
        batch = keys[start : start + _IDS_AT_ONCE]
        placeholders = ", ".join(f"${number}" for number in range(2, len(batch) + 2))
        sql = f"SELECT id, seq FROM legato_messages WHERE thread = $1 AND id IN ({placeholders})"
        for key, seq in db.rows(sql, as_key(thread), *batch):
            found[ids_by_key[key]] = seq
    return found


def turn_of(db: Session, thread: str, messages: Iterable[Message]) -> int | None:
    """The turn of the first of these messages that is stored."""
    for message in messages:
        turn = db.value(
            "SELECT turn FROM legato_messages WHERE thread = $1 AND id = $2", as_key(thread), as_key(message.id)
        )
        if turn is not None:
            return int(turn)
    return None


def last_turn(db: Session, thread: str) -> int | None:
    """The latest turn that has a message."""
    turn: int | None = db.value("SELECT max(turn) FROM legato_messages WHERE thread = $1", as_key(thread))
    return turn


def whole_turn(db: Session, thread: str, turn: int) -> list[StoredMessage]:
    """The messages of one turn, oldest first."""
    sql = f"SELECT {COLUMNS} FROM legato_messages WHERE thread = $1 AND turn = $2 {OLDEST_FIRST}"
    return [as_stored(row) for row in db.rows(sql, as_key(thread), turn)]


def step_of(db: Session, thread: str, message_id: str) -> list[StoredMessage]:
    """The message with this id, and the tool messages that follow it."""
    first = find(db, thread, message_id)
    if first is None or not first.message.tool_calls:
        return [first] if first else []
    sql = f"""SELECT {COLUMNS} FROM legato_messages WHERE thread = $1 AND turn = $2 AND position > $3
              {OLDEST_FIRST} LIMIT $4"""
    following = map(as_stored, db.rows(sql, as_key(thread), *first.place, len(first.message.tool_calls)))
    return [first, *takewhile(lambda stored: stored.message.role == "tool", following)]


def between(db: Session, thread: str, start: Place, end: Place) -> list[Message]:
    """The messages from `start` up to but not including `end`, oldest first."""
    sql = f"""SELECT body FROM legato_messages
              WHERE thread = $1 AND (turn, position) >= ($2, $3) AND (turn, position) < ($4, $5) {OLDEST_FIRST}"""
    return [decode_as(Message, body) for (body,) in db.rows(sql, as_key(thread), *start, *end)]


def latest(
    db: Session, thread: str, count: int, *, before: Place = END, unobserved: bool = False
) -> list[StoredMessage]:
    """The last `count` messages before a place, oldest first. `unobserved` leaves out what the notes cover."""
    condition = "thread = $1 AND (turn, position) < ($2, $3)"
    if unobserved:
        condition += " AND observed = 0"
    sql = f"SELECT {COLUMNS} FROM legato_messages WHERE {condition} {NEWEST_FIRST} LIMIT $4"
    return [as_stored(row) for row in reversed(db.rows(sql, as_key(thread), *before, count))]


def newest_first(db: Session, thread: str, *, before: Place) -> Iterator[StoredMessage]:
    """The messages before a place, read a batch at a time for as long as the caller goes on."""
    while batch := latest(db, thread, _ROWS_AT_ONCE, before=before):
        yield from reversed(batch)
        before = batch[0].place


def last_user_message(db: Session, thread: str, *, before: Place) -> StoredMessage | None:
    """The user's last message before a place."""
    sql = f"""SELECT {COLUMNS} FROM legato_messages
              WHERE thread = $1 AND (turn, position) < ($2, $3) AND role = 'user' {NEWEST_FIRST} LIMIT 1"""
    row = db.row(sql, as_key(thread), *before)
    return None if row is None else as_stored(row)


def messages_of(stored: Sequence[StoredMessage]) -> list[Message]:
    """The messages alone."""
    return [each.message for each in stored]
