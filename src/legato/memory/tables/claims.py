"""Claims: a run that decides a paused call makes the call its own, so that the call cannot run twice.
A hosted run also claims each call that it starts, so that a crash cannot hide the call.

A claim is a lease, which the run renews. If the run's process is killed, the lease runs out, and whoever uses the
thread next gives the call the result "outcome unknown".
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from legato._json import decode_as, dumps
from legato._tasks import log
from legato.errors import StoreError
from legato.loop.contracts.pause import Pause
from legato.memory.tables import calls, history, threads, writing
from legato.memory.tables.calls import WaitingCall
from legato.memory.tables.store import Session, Store
from legato.messages import Message, ToolCall, ToolResult
from legato.storage import as_key

T = TypeVar("T")

LEASE_SECONDS = 15.0  # It runs out before `Runs` takes a silent process for dead.
_RENEWALS_IN_A_LEASE = 4
_UNKNOWN_OUTCOME = (
    "The process that was running this call stopped, and its outcome is unknown: it may or may not have had its effect."
)


def claim(db: Session, thread: str, pause: Pause, owner: str) -> None:
    """Make a pause this run's alone to answer."""
    sql = "UPDATE legato_calls SET owner = $3, claimed_until = $4 WHERE thread = $1 AND id = $2"
    db.execute(sql, as_key(thread), as_key(pause.call.tool_call_id), owner, time.time() + LEASE_SECONDS)


def claim_started(db: Session, thread: str, call: ToolCall, turn: int | None, owner: str) -> None:
    """Claim a call whose message may not be stored yet. A call that was decided is claimed already."""
    sql = """UPDATE legato_calls SET pause = $4, turn = $5, claimed_until = $6
             WHERE thread = $1 AND id = $2 AND owner = $3 AND pause IS NULL"""
    pause = dumps(Pause(call, needs_approval=False))
    db.execute(sql, as_key(thread), as_key(call.tool_call_id), owner, pause, turn, time.time() + LEASE_SECONDS)


def release(db: Session, thread: str, owner: str) -> None:
    """Give back the pauses that a run has claimed, and has not begun to answer."""
    sql = "UPDATE legato_calls SET owner = NULL WHERE thread = $1 AND owner = $2 AND pause IS NOT NULL"
    db.execute(sql, as_key(thread), owner)


async def keep_renewing(store: Store, resource: str, thread: str, owner: str) -> None:
    """Renew a run's claims until this is cancelled."""

    def renew(db: Session) -> None:
        sql = "UPDATE legato_calls SET claimed_until = $3 WHERE thread = $1 AND owner = $2 AND pause IS NOT NULL"
        db.execute(sql, as_key(thread), owner, time.time() + LEASE_SECONDS)

    while True:
        await asyncio.sleep(LEASE_SECONDS / _RENEWALS_IN_A_LEASE)
        try:
            await store.write(resource, renew, synced=False)
        except StoreError as error:
            log.warning("The claim on a call could not be renewed: %s", error)


def expired(db: Session, thread: str, *, except_owner: str = "") -> list[WaitingCall]:
    """The claimed calls whose lease has run out."""
    sql = """SELECT turn, pause FROM legato_calls
             WHERE thread = $1 AND pause IS NOT NULL AND owner <> $2 AND claimed_until < $3 ORDER BY seq"""
    rows = db.rows(sql, as_key(thread), except_owner, time.time())
    return [WaitingCall(turn, decode_as(Pause, pause)) for turn, pause in rows]


def close_expired(db: Session, thread: str, *, except_owner: str = "") -> None:
    """Give each call whose lease has run out the result "outcome unknown"."""
    for turn, pause in expired(db, thread, except_owner=except_owner):
        call = pause.call
        result = ToolResult(call.tool_call_id, call.tool_name, _UNKNOWN_OUTCOME, is_error=True, outcome="unknown")
        call_message_id, result_message_id = _ids_of_unknown_outcome(call.tool_call_id)
        messages = [Message("tool", (result,), id=result_message_id)]
        if not _is_stored(db, thread, call, turn):
            messages.insert(0, Message("assistant", (call,), id=call_message_id))
        writing.add(db, thread, messages, turn)


def _is_stored(db: Session, thread: str, call: ToolCall, turn: int | None) -> bool:
    stored = [] if turn is None else history.messages_of(history.whole_turn(db, thread, turn))
    return any(made.tool_call_id == call.tool_call_id for message in stored for made in message.tool_calls)


def retract_unknown_outcomes(db: Session, thread: str, call_ids: Iterable[str], owner: str) -> None:
    """Make room for what a run knows of its calls. The run was only slow, or it is durable and has been recovered."""
    call_ids_by_message = {each: call_id for call_id in call_ids for each in _ids_of_unknown_outcome(call_id)}
    for message_id in history.seqs_by_id(db, thread, call_ids_by_message):
        if calls.is_owned_by(db, thread, call_ids_by_message[message_id], owner):
            writing.delete(db, thread, [message_id])


async def read_thread(store: Store, resource: str, thread: str, work: Callable[[Session], T]) -> T:
    """Check the thread's owner, close the expired claims if there are any, and then read."""

    def read_unless_expired(db: Session) -> list[T]:
        threads.find(db, thread)
        return [] if expired(db, thread) else [work(db)]

    def close_and_read(db: Session) -> T:
        threads.find(db, thread)
        close_expired(db, thread)
        return work(db)

    results = await store.read(resource, read_unless_expired)
    return results[0] if results else await store.write(resource, close_and_read)


def _ids_of_unknown_outcome(call_id: str) -> tuple[str, str]:
    """The ids of the messages that stand for a call and for its result."""
    return f"unknown-call-{call_id}", f"unknown-outcome-{call_id}"
