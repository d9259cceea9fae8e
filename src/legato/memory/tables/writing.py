"""Adding, changing and deleting a thread's messages."""

from __future__ import annotations

import time
from collections.abc import Container, Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from legato._json import decode_as, dumps
from legato.errors import StoreError
from legato.loop.contracts.pause import Pause
from legato.memory.tables import calls, endings, history, kept, paging, resources, threads
from legato.memory.tables.history import NEWEST_FIRST, Place
from legato.memory.tables.store import Session
from legato.messages import File, Message, Text, ToolCall
from legato.storage import as_key


class Added(NamedTuple):
    """The turn that was added to, and the messages that were new."""

    turn: int | None
    messages: list[Message]


def add(
    db: Session, thread: str, messages: Sequence[Message], turn: int | None, *, reserved_ids: Container[str] = ()
) -> Added:
    """Add messages to the end of a turn, or without a turn as the next turn. An id that is stored is skipped.

    `reserved_ids` are the call ids that the writer has reserved.
    """
    by_id = {message.id: message for message in messages}
    stored_ids = history.seqs_by_id(db, thread, by_id)
    new = [message for message in by_id.values() if message.id not in stored_ids]
    if not new:
        return Added(turn, [])
    if turn is None:
        turn = _start_turn(db, thread, new)
    else:
        sql = "SELECT max(position) FROM legato_messages WHERE thread = $1 AND turn = $2"
        last_position = db.value(sql, as_key(thread), turn) or 0
        _insert(db, thread, Place(turn, last_position + 1), new)
    calls.record(db, thread, new, reserved_ids)
    return Added(turn, new)


def append(db: Session, thread: str, messages: Sequence[Message]) -> None:
    """Store messages from outside a run as one turn. A call that is left without its result waits for the client."""
    threads.ensure(db, thread)
    added = add(db, thread, messages, None)
    unanswered: dict[str, ToolCall] = {}
    for message in added.messages:
        for call in message.tool_calls:
            unanswered[call.tool_call_id] = call
        for result in message.tool_results:
            unanswered.pop(result.tool_call_id, None)
    for call in unanswered.values():
        calls.set_pause(db, thread, Pause(call, needs_approval=False), added.turn)


def delete(db: Session, thread: str, message_ids: Iterable[str]) -> int:
    """Delete messages, with their vectors, their pauses and any notes made from them. Returns how many there were."""
    if threads.find(db, thread) is None:
        return 0
    seqs_by_id = history.seqs_by_id(db, thread, message_ids)
    endings.delete_following(db, thread, list(seqs_by_id))
    _remove(db, thread, list(seqs_by_id.values()))
    return len(seqs_by_id)


def _remove(db: Session, thread: str, seqs: Sequence[int]) -> None:
    """Remove messages, and all that was made from their content."""
    key = as_key(thread)
    notes_are_stale = False
    summary_end = kept.summarised_up_to(db, thread)
    for seq in seqs:
        sql = "DELETE FROM legato_messages WHERE seq = $1 RETURNING turn, position, body, starts_group, observed"
        [(turn, position, body, group_mark, observed)] = db.rows(sql, seq)
        sql = (
            "UPDATE legato_threads SET message_count = message_count - 1, group_count = group_count - $2 WHERE id = $1"
        )
        db.execute(sql, key, group_mark)
        paging.renumber_after(db, thread, Place(turn, position), paging.Counts(messages=-1, groups=-group_mark))
        calls.end_pauses(db, thread, [call.tool_call_id for call in decode_as(Message, body).tool_calls])
        if summary_end and Place(turn, position) <= summary_end:
            kept.store_summary(db, thread, None)
        if observed:
            notes_are_stale = True
    if notes_are_stale:  # the observer will read the remaining messages again
        db.execute("UPDATE legato_threads SET observations = NULL WHERE id = $1", key)
        db.execute("UPDATE legato_messages SET observed = 0 WHERE thread = $1 AND observed = 1", key)
    resources.record_deletion(db, seqs)


def edit(db: Session, thread: str, message_id: str, text: str) -> None:
    """Give a message other text. It keeps its place, its files and the endings that follow it."""
    threads.require(db, thread)
    old = history.find(db, thread, message_id)
    if old is None or old.message.role == "tool" or old.message.tool_calls:
        raise StoreError(f"The thread has no message {message_id!r} that can be edited: calls and results cannot.")
    files = [part for part in old.message.parts if isinstance(part, File)]
    _remove(db, thread, [old.seq])
    _insert(db, thread, old.place, [old.message.with_parts([Text(text), *files])])


def substitute(db: Session, thread: str, old_ids: Sequence[str], new: Sequence[Message]) -> None:
    """Put `new` where these messages stand side by side. If it is longer, it begins earlier in their turn."""
    found = [stored for message_id in old_ids if (stored := history.find(db, thread, message_id))]
    if not found:
        return
    turn, last_position = found[-1].place
    _remove(db, thread, [stored.seq for stored in found])
    if new:
        _insert(db, thread, Place(turn, last_position - len(new) + 1), new)


def amend_call(db: Session, thread: str, call: ToolCall) -> None:
    """Replace the paused call that has this id, in its message and in its pause."""
    turn = calls.turn_paused_in(db, thread, call.tool_call_id)
    if turn is None:
        return
    calls.amend_pause(db, thread, call)
    for stored in reversed(history.whole_turn(db, thread, turn)):
        for old_call in stored.message.tool_calls:
            if old_call.tool_call_id == call.tool_call_id:
                amended = stored.message.with_parts(call if part is old_call else part for part in stored.message.parts)
                db.execute("UPDATE legato_messages SET body = $2 WHERE seq = $1", stored.seq, dumps(amended))
                return


def _start_turn(db: Session, thread: str, messages: Sequence[Message]) -> int:
    """Store messages as the next turn, and return its number."""
    last_role = f"SELECT role FROM legato_messages WHERE thread = $1 {NEWEST_FIRST} LIMIT 1"
    [(turn, previous_role)] = db.rows(
        f"SELECT turns + 1, ({last_role}) FROM legato_threads WHERE id = $1", as_key(thread)
    )
    _insert_after(db, thread, Place(turn, 1), messages, previous_role)
    paging.set_landmarks_if_due(db, thread, Place(turn, 1), len(messages))
    return int(turn)


def _insert(db: Session, thread: str, start: Place, messages: Sequence[Message]) -> None:
    """Store messages at consecutive places of an existing turn. The places must be free."""
    sql = f"SELECT role FROM legato_messages WHERE thread = $1 AND (turn, position) < ($2, $3) {NEWEST_FIRST} LIMIT 1"
    added = _insert_after(db, thread, start, messages, db.value(sql, as_key(thread), *start))
    paging.renumber_after(db, thread, Place(start.turn, start.position + len(messages) - 1), added)
    paging.set_landmarks_if_due(db, thread, start, len(messages))


def _insert_after(
    db: Session, thread: str, start: Place, messages: Sequence[Message], previous_role: str | None
) -> paging.Counts:
    key = as_key(thread)
    now = datetime.now(UTC)
    rows = []
    new_groups = 0
    for position, message in enumerate(messages, start.position):
        group_mark = int(paging.starts_group(message.role, previous_role))
        body = dumps(replace(message, created_at=message.created_at or now))
        rows.append((key, db.resource, as_key(message.id), start.turn, position, message.role, group_mark, body))
        new_groups += group_mark
        previous_role = message.role
    db.insert("legato_messages", ("thread", "resource", "id", "turn", "position", "role", "starts_group", "body"), rows)
    db.execute(
        """UPDATE legato_threads SET turns = CASE WHEN turns < $2 THEN $2 ELSE turns END,
           message_count = message_count + $3, group_count = group_count + $4, updated_at = $5 WHERE id = $1""",
        key,
        start.turn,
        len(rows),
        new_groups,
        time.time(),
    )
    return paging.Counts(len(rows), new_groups)
