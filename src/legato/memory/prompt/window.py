"""Which of a thread's messages a prompt has as its history.

A window that starts in the middle of an answer also has the user's message that asked for the answer, so the model
never loses its task. A turn that the run continues is always in the window, whole, and later turns are not.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from legato.memory.tables import history
from legato.memory.tables.history import Place, StoredMessage
from legato.memory.tables.store import Session
from legato.messages.tokens import message_tokens
from legato.storage import as_key

_SHARE_KEPT_AT_A_CUT = 0.5


class WindowStart(NamedTuple):
    """The `seq` of the message at which the history starts, under a limit of `tokens`."""

    seq: int
    tokens: int


class Window(NamedTuple):
    """The messages, oldest first. `new_start` is set if the window's start has moved, and should be stored."""

    messages: list[StoredMessage]
    new_start: WindowStart | None = None
    warning: str | None = None


def by_count(db: Session, thread: str, count: int, continued_turn: int | None) -> Window:
    """The last `count` messages."""
    recent = history.latest(db, thread, count, before=history.end_of_turn(continued_turn))
    return Window(with_task(db, thread, with_whole_turn(db, thread, recent, continued_turn)))


def by_tokens(db: Session, thread: str, limit: int, continued_turn: int | None) -> Window:
    """At most `limit` tokens of messages.

    The window keeps its start for as long as it fits, so that providers can cache the start of the prompt. When it no
    longer fits, its older half is dropped at once.
    """
    end = history.end_of_turn(continued_turn)
    start_seq = _stored_start(db, thread, limit)
    recent: list[StoredMessage] = []
    room: float = limit
    for stored in history.newest_first(db, thread, before=end):
        room -= _tokens([stored])
        if room < 0:
            break
        recent.append(stored)
        if stored.seq == start_seq:
            break
    recent.reverse()
    window = Window(with_task(db, thread, recent))
    task_tokens = _tokens(window.messages[: len(window.messages) - len(recent)])
    if task_tokens > room:
        window = _cut(db, thread, recent, limit, end)
    if continued_turn is not None:
        return Window(with_task(db, thread, with_whole_turn(db, thread, window.messages, continued_turn)))
    return window


def store_start(db: Session, thread: str, start: WindowStart) -> None:
    """Keep a window's start for the next turns."""
    sql = "UPDATE legato_threads SET window_start = $2, window_tokens = $3 WHERE id = $1"
    db.execute(sql, as_key(thread), start.seq, start.tokens)


def with_task(db: Session, thread: str, messages: list[StoredMessage]) -> list[StoredMessage]:
    """The messages, after the user's message that the first of them answers."""
    if not messages or messages[0].message.role == "user":
        return messages
    task = history.last_user_message(db, thread, before=messages[0].place)
    return messages if task is None else [task, *messages]


def with_whole_turn(db: Session, thread: str, messages: list[StoredMessage], turn: int | None) -> list[StoredMessage]:
    """The messages before `turn`, and then all of that turn."""
    if turn is None:
        return messages
    earlier = [stored for stored in messages if stored.place.turn < turn]
    return [*earlier, *history.whole_turn(db, thread, turn)]


def _cut(db: Session, thread: str, recent: list[StoredMessage], limit: int, end: Place) -> Window:
    """A window of about half the limit, from the recent messages that fit in the whole limit."""
    user_indexes = [index for index, stored in enumerate(recent) if stored.message.role == "user"]
    half_index = max(first_index_within(recent, limit * _SHARE_KEPT_AT_A_CUT) - 1, 0)
    whole_turn_starts = [index for index in user_indexes if index <= half_index]
    if whole_turn_starts:
        kept = recent[whole_turn_starts[-1] :]
        return Window(kept, WindowStart(kept[0].seq, limit))

    # The cut falls in a turn that is too long to keep whole. Keep its task, and its last steps.
    next_turn_index = user_indexes[0] if user_indexes else len(recent)
    later_turns = recent[next_turn_index:]
    task = history.last_user_message(db, thread, before=recent[0].place if recent else end)
    opening = [] if task is None else [task]
    room = limit - _tokens([*opening, *later_turns])
    if room < 0:
        opening = []
    steps = recent[half_index:next_turn_index]
    kept = [*steps[first_index_within(steps, room) :], *later_turns]
    if not kept:
        return Window(
            opening, warning=f"The prompt left out the thread's last message: history_tokens={limit} is too few."
        )
    return Window([*opening, *kept], WindowStart(kept[0].seq, limit))


def first_index_within(messages: Sequence[StoredMessage], tokens: float) -> int:
    """The index from which the rest of the messages have at most this many tokens."""
    for index in reversed(range(len(messages))):
        tokens -= _tokens([messages[index]])
        if tokens < 0:
            return index + 1
    return 0


def _stored_start(db: Session, thread: str, limit: int) -> int | None:
    sql = "SELECT window_start FROM legato_threads WHERE id = $1 AND window_tokens = $2"
    seq: int | None = db.value(sql, as_key(thread), limit)
    return seq


def _tokens(messages: Sequence[StoredMessage]) -> float:
    return message_tokens(history.messages_of(messages))
