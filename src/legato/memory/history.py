"""A thread's messages, in the order (turn, position)."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from legato._json import decode_as, dumps
from legato.errors import StoreError
from legato.memory import calls, threads
from legato.memory.stores import Session, as_key
from legato.messages import Message, Text, ToolCall

EVERYTHING = 2**62
NEWEST_FIRST = "ORDER BY turn DESC, position DESC"


def as_messages(rows: Iterable[Sequence[str]]) -> list[Message]:
    """Messages from rows whose first column is the body."""
    return [decode_as(Message, row[0]) for row in rows]


def is_stored(db: Session, thread: str, message_id: str) -> bool:
    """Whether the thread has a message with this id."""
    return bool(
        db.rows("SELECT 1 FROM legato_messages WHERE thread = ? AND id = ?", as_key(thread), as_key(message_id))
    )


def turn_of(db: Session, thread: str, messages: Iterable[Message]) -> int | None:
    """The turn of the first of these messages that is stored."""
    sql = "SELECT turn FROM legato_messages WHERE thread = ? AND id = ?"
    return next(filter(None, (db.value(sql, as_key(thread), as_key(message.id)) for message in messages)), None)


def add(db: Session, thread: str, messages: Sequence[Message], turn: int | None) -> tuple[int | None, list[Message]]:
    """Add the messages whose ids are new to a turn, or to the next one. Gives the turn's number, and those added."""
    key, now = as_key(thread), datetime.now(UTC)
    fresh = [message for message in {m.id: m for m in messages}.values() if not is_stored(db, thread, message.id)]
    if not fresh:
        return turn, []
    bump = "UPDATE legato_threads SET turns = turns + ?, updated_at = ? WHERE id = ? RETURNING turns"
    latest = db.value(bump, int(turn is None), time.time(), key)
    last = turn and db.value("SELECT max(position) FROM legato_messages WHERE thread = ? AND turn = ?", key, turn)
    for position, message in enumerate(fresh, (last or 0) + 1):
        insert(db, thread, turn or latest, position, replace(message, created_at=message.created_at or now))
    return turn or latest, fresh


def insert(db: Session, thread: str, turn: int, position: int, message: Message) -> None:
    """Store one message at its place."""
    db.run(
        "INSERT INTO legato_messages (thread, resource, id, turn, position, body) VALUES (?, ?, ?, ?, ?, ?)",
        *(as_key(thread), db.resource, as_key(message.id), turn, position, dumps(message)),
    )
    calls.note(db, thread, message)


def append(db: Session, thread: str, messages: Sequence[Message]) -> None:
    """Store messages from outside a run as one turn. A call left without its result waits for the client."""
    threads.ensure(db, thread)
    turn, added = add(db, thread, messages, None)
    unanswered: dict[str, ToolCall] = {}
    for message in added:
        unanswered |= {call.tool_call_id: call for call in message.tool_calls}
        for result in message.tool_results:
            unanswered.pop(result.tool_call_id, None)
    for call in unanswered.values():
        calls.set_pause(db, thread, calls.Pause(call, needs_approval=False), turn)


def page(db: Session, thread: str, limit: int, offset: int) -> list[Message]:
    """Messages, oldest first."""
    threads.find(db, thread)
    sql = "SELECT body FROM legato_messages WHERE thread = ? ORDER BY turn, position LIMIT ? OFFSET ?"
    return as_messages(db.rows(sql, as_key(thread), limit, offset))


def recent(db: Session, thread: str, count: int, whole_turn: int | None, *, unobserved: bool) -> list[Message]:
    """The last `count` messages. For a continuation, those up to the end of its turn, and all of that turn."""
    key, only = as_key(thread), "AND observed = 0" * unobserved
    if whole_turn:
        count = max(
            count, db.value("SELECT count(*) FROM legato_messages WHERE thread = ? AND turn = ?", key, whole_turn)
        )
    sql = f"SELECT body FROM legato_messages WHERE thread = ? AND turn <= ? {only} {NEWEST_FIRST} LIMIT ?"
    return as_messages(db.rows(sql, key, whole_turn or EVERYTHING, count)[::-1])


def delete(db: Session, thread: str, ids: Iterable[str]) -> int:
    """Delete messages, with their vectors, their pauses and any notes made from them."""
    if not threads.find(db, thread):
        return 0
    sql = "DELETE FROM legato_messages WHERE thread = ? AND id = ? RETURNING body, observed"
    rows = [row for message_id in ids for row in db.rows(sql, as_key(thread), as_key(message_id))]
    calls.settle(db, thread, [call.tool_call_id for message in as_messages(rows) for call in message.tool_calls])
    if any(observed for _, observed in rows):  # the observer will read the rest again
        db.run("UPDATE legato_threads SET observations = NULL WHERE id = ?", as_key(thread))
        db.run("UPDATE legato_messages SET observed = 0 WHERE thread = ?", as_key(thread))
    if rows:
        threads.new_epoch(db)
    return len(rows)


def edit(db: Session, thread: str, message_id: str, text: str) -> None:
    """Give a message other text, in its place."""
    threads.require(db, thread)
    sql = "SELECT body, turn, position FROM legato_messages WHERE thread = ? AND id = ?"
    rows = db.rows(sql, as_key(thread), as_key(message_id))
    if not rows or (old := as_messages(rows)[0]).role == "tool" or old.tool_calls:
        raise StoreError(f"The thread has no message {message_id!r} that can be edited: calls and results cannot.")
    delete(db, thread, [message_id])
    kept = [part for part in old.parts if part.type == "file"]
    insert(db, thread, rows[0][1], rows[0][2], old.with_parts([Text(text), *kept]))
