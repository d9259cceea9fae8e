"""A thread's tool calls: each id is used once, and each pause is claimed once."""

from __future__ import annotations

from collections.abc import Iterable

from legato._json import decode_as, dumps
from legato.memory import threads
from legato.memory.stores import Session, as_key
from legato.messages import Message, ToolCall
from legato.messages.parts import new_id
from legato.run.contracts.pause import Pause as Pause

_TAKE = "INSERT INTO legato_calls (thread, id, owner) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"


def reserve(db: Session, thread: str, ids: Iterable[str], owner: str) -> list[str]:
    """These ids, or in place of one that the thread has, a new one."""
    threads.require(db, thread)
    reserved = []
    for given in ids:
        call_id = given
        while not db.run(_TAKE, as_key(thread), as_key(call_id), owner).rowcount:
            call_id = f"{given}_{new_id()[:6]}"
        reserved.append(call_id)
    return reserved


def note(db: Session, thread: str, message: Message) -> None:
    """Record the calls that a stored message makes, and those that it answers."""
    for call in message.tool_calls:
        db.run(_TAKE, as_key(thread), as_key(call.tool_call_id), None)
    settle(db, thread, [result.tool_call_id for result in message.tool_results])


def settle(db: Session, thread: str, ids: Iterable[str]) -> None:
    """These calls wait no longer."""
    for call_id in ids:
        sql = "UPDATE legato_calls SET pause = NULL WHERE thread = ? AND id = ? AND pause IS NOT NULL"
        db.run(sql, as_key(thread), as_key(call_id))


def is_known(db: Session, thread: str, call_id: str) -> bool:
    """Whether the thread has had a call with this id."""
    return bool(db.rows("SELECT 1 FROM legato_calls WHERE thread = ? AND id = ?", as_key(thread), as_key(call_id)))


def made_by(db: Session, thread: str, call: ToolCall, owner: str) -> bool:
    """Whether this run's model made the call, rather than its input holding it."""
    sql = "SELECT 1 FROM legato_calls WHERE thread = ? AND id = ? AND owner = ?"
    return bool(db.rows(sql, as_key(thread), as_key(call.tool_call_id), owner))


def set_pause(db: Session, thread: str, pause: Pause, turn: int | None, owner: str | None = None) -> None:
    """Leave a call waiting. A run may do so only with its own: another may have claimed the rest meanwhile."""
    sql = "UPDATE legato_calls SET pause = ?, turn = ?, owner = NULL WHERE thread = ? AND id = ?"
    values = dumps(pause), turn, as_key(thread), as_key(pause.call.tool_call_id)
    if owner:
        db.run(f"{sql} AND owner = ?", *values, owner)
    else:
        db.run(sql, *values)


def waiting(db: Session, thread: str, owner: str | None = None) -> list[tuple[int, Pause]]:
    """The pauses that no run but `owner` has claimed, each with its turn."""
    sql = """SELECT turn, pause FROM legato_calls
             WHERE thread = ? AND pause IS NOT NULL AND (owner IS NULL OR owner = ?) ORDER BY turn, seq"""
    return [(turn, decode_as(Pause, pause)) for turn, pause in db.rows(sql, as_key(thread), owner)]


def release(db: Session, thread: str, owner: str) -> None:
    """Give back the pauses that a run claimed, and has not begun to answer."""
    sql = "UPDATE legato_calls SET owner = NULL WHERE thread = ? AND owner = ? AND pause IS NOT NULL"
    db.run(sql, as_key(thread), owner)


def claim(db: Session, thread: str, pause: Pause, owner: str) -> None:
    """Make a pause this run's alone to answer."""
    sql = "UPDATE legato_calls SET owner = ? WHERE thread = ? AND id = ?"
    db.run(sql, owner, as_key(thread), as_key(pause.call.tool_call_id))
