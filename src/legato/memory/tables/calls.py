"""A thread's tool calls: each id is used once, and a call without a result may wait as a pause.

`owner` is always the key of a run.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from legato._json import decode_as, dumps
from legato.loop.contracts.pause import Pause, PendingCall
from legato.memory.tables import threads
from legato.memory.tables.store import Session
from legato.messages import Message, ToolCall
from legato.messages.parts import new_id
from legato.storage import as_key

_TAKE_ID = "INSERT INTO legato_calls (thread, id, owner) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"


class WaitingCall(NamedTuple):
    """A pause, and the number of its turn."""

    turn: int
    pause: Pause


def reserve_ids(db: Session, thread: str, wanted_ids: Iterable[str], owner: str) -> list[str]:
    """Take these call ids. An id that the thread has had already is replaced by a new id."""
    threads.check_access(db, thread, must_exist=True)
    reserved = []
    for wanted in wanted_ids:
        call_id = wanted
        while db.execute(_TAKE_ID, as_key(thread), as_key(call_id), owner).rowcount == 0:
            call_id = f"{wanted}_{new_id()[:6]}"
        reserved.append(call_id)
    return reserved


def record(db: Session, thread: str, messages: Sequence[Message], reserved_ids: Container[str]) -> None:
    """Record the calls that newly stored messages make, and the calls that they answer."""
    made_ids = [call.tool_call_id for message in messages for call in message.tool_calls]
    answered_ids = [result.tool_call_id for message in messages for result in message.tool_results]
    # A reserved call has its row already, and cannot have waited before its message was stored.
    settled_ids = {call_id for call_id in made_ids if call_id in reserved_ids}
    for call_id in made_ids:
        if call_id not in settled_ids:
            db.execute(_TAKE_ID, as_key(thread), as_key(call_id), None)
    end_pauses(db, thread, [call_id for call_id in answered_ids if call_id not in settled_ids])


def is_known(db: Session, thread: str, call_id: str) -> bool:
    """Whether the thread has had a call with this id."""
    sql = "SELECT 1 FROM legato_calls WHERE thread = $1 AND id = $2"
    return db.row(sql, as_key(thread), as_key(call_id)) is not None


def is_owned_by(db: Session, thread: str, call_id: str, owner: str) -> bool:
    """Whether this run's model made the call, or this run claimed it. A call in a run's input is not the run's own."""
    sql = "SELECT 1 FROM legato_calls WHERE thread = $1 AND id = $2 AND owner = $3"
    return db.row(sql, as_key(thread), as_key(call_id), owner) is not None


def turn_paused_in(db: Session, thread: str, call_id: str) -> int | None:
    """The turn in which the call was paused, or None if it never was."""
    sql = "SELECT turn FROM legato_calls WHERE thread = $1 AND id = $2"
    turn: int | None = db.value(sql, as_key(thread), as_key(call_id))
    return turn


def set_pause(db: Session, thread: str, pause: Pause, turn: int | None, *, owner: str | None = None) -> None:
    """Leave a call waiting. A run can pause only its own calls, since another run may have claimed the rest."""
    sql = "UPDATE legato_calls SET pause = $3, turn = $4, owner = NULL WHERE thread = $1 AND id = $2"
    values = (as_key(thread), as_key(pause.call.tool_call_id), dumps(pause), turn)
    if owner is None:
        db.execute(sql, *values)
    else:
        db.execute(f"{sql} AND owner = $5", *values, owner)


def amend_pause(db: Session, thread: str, call: ToolCall) -> None:
    """Replace the call in its pause, if it has a pause."""
    keys = (as_key(thread), as_key(call.tool_call_id))
    text = db.value("SELECT pause FROM legato_calls WHERE thread = $1 AND id = $2", *keys)
    if text is not None:
        amended = replace(decode_as(Pause, text), call=call)
        db.execute("UPDATE legato_calls SET pause = $3 WHERE thread = $1 AND id = $2", *keys, dumps(amended))


def end_pauses(db: Session, thread: str, call_ids: Iterable[str]) -> None:
    """These calls wait no longer."""
    sql = "UPDATE legato_calls SET pause = NULL WHERE thread = $1 AND id = $2 AND pause IS NOT NULL"
    for call_id in call_ids:
        db.execute(sql, as_key(thread), as_key(call_id))


def waiting(db: Session, thread: str, owner: str | None = None) -> list[WaitingCall]:
    """The pauses that no run except `owner` has claimed, oldest first."""
    sql = """SELECT turn, pause FROM legato_calls
             WHERE thread = $1 AND pause IS NOT NULL AND (owner IS NULL OR owner = $2) ORDER BY turn, seq"""
    return [WaitingCall(turn, decode_as(Pause, pause)) for turn, pause in db.rows(sql, as_key(thread), owner)]


def pending(db: Session, thread: str) -> list[PendingCall]:
    """The calls that a caller can answer now."""
    return [call for _, pause in waiting(db, thread) for call in pause.pending]
