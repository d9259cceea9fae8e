"""Pages of a thread, at a cost that does not grow with the thread.

Front ends show all that the assistant did between two other messages as one message. That is a group here. Each
message records whether it starts a group, and each thread keeps count of its messages and its groups.

Some messages are landmarks: each records how many messages and groups come before it. A page is found by stepping
from the landmark before it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from legato._checks import check_number
from legato.memory.tables import history
from legato.memory.tables.history import END, NEWEST_FIRST, OLDEST_FIRST, Place
from legato.memory.tables.store import Session
from legato.memory.tables.threads import NO_LIMIT
from legato.messages import Message
from legato.storage import as_key

_ANSWER_ROLES = ("assistant", "tool")
_GROUP_START = "thread = $1 AND starts_group = 1"
_LANDMARK_SPACING = 128  # messages
_TURNS_BETWEEN_CHECKS = 16
_POSITIONS_BETWEEN_CHECKS = 32
_DEFAULT_PER_PAGE = 40
_LARGEST_PAGE = 2**31


class Counts(NamedTuple):
    """The size of a thread."""

    messages: int
    groups: int


class _Numbering(NamedTuple):
    condition: str
    """Picks the thread's messages that have a number."""
    column: str
    """A landmark's count of them."""


_BY_MESSAGE = _Numbering("thread = $1", "messages_before")
_BY_GROUP = _Numbering(_GROUP_START, "groups_before")


def starts_group(role: str, previous_role: str | None) -> bool:
    """Whether a message starts a group, given the role of the message before it."""
    return not (role in _ANSWER_ROLES and previous_role in _ANSWER_ROLES)


def parse_page(page: int | None, per_page: int | None) -> range:
    """The numbers of the items on a page. With neither argument, the page has every item."""
    if page is None and per_page is None:
        return range(NO_LIMIT)
    if page is None:
        page = 0
    if per_page is None:
        per_page = _DEFAULT_PER_PAGE
    check_number("page", page, 0, _LARGEST_PAGE, whole=True)
    check_number("per_page", per_page, 1, _LARGEST_PAGE, whole=True)
    return range(page * per_page, (page + 1) * per_page)


def counts(db: Session, thread: str) -> Counts:
    """The thread's size."""
    row = db.row("SELECT message_count, group_count FROM legato_threads WHERE id = $1", as_key(thread))
    return Counts(0, 0) if row is None else Counts(*row)


def messages(db: Session, thread: str, start: int, stop: int) -> list[Message]:
    """The messages numbered from `start` up to `stop`, where the oldest is 0."""
    return _slice(db, thread, _BY_MESSAGE, start, stop, total=counts(db, thread).messages)


def groups(db: Session, thread: str, start: int, stop: int) -> list[list[Message]]:
    """The groups numbered from `start` up to `stop`, where the oldest is 0."""
    return grouped(_slice(db, thread, _BY_GROUP, start, stop, total=counts(db, thread).groups))


def group_from(db: Session, thread: str, place: Place) -> list[Message]:
    """The group that starts at a place. If the message there starts no group, that message alone."""
    sql = f"""SELECT turn, position FROM legato_messages
              WHERE {_GROUP_START} AND (turn, position) >= ($2, $3) {OLDEST_FIRST} LIMIT 2"""
    starts = [Place(*row) for row in db.rows(sql, as_key(thread), *place)]
    if place not in starts:
        return history.between(db, thread, place, Place(place.turn, place.position + 1))
    return history.between(db, thread, place, starts[1] if len(starts) == 2 else END)


def renumber_after(db: Session, thread: str, place: Place, added: Counts) -> None:
    """Correct the next message's mark and the later landmarks, after messages were added or deleted up to `place`."""
    key = as_key(thread)
    sql = f"""SELECT seq, turn, position, role, starts_group FROM legato_messages
              WHERE thread = $1 AND (turn, position) > ($2, $3) {OLDEST_FIRST} LIMIT 1"""
    following = db.row(sql, key, *place)
    if following is None:
        return
    seq, turn, position, role, old_mark = following
    _shift_landmarks(db, key, place, added)
    sql = f"SELECT role FROM legato_messages WHERE thread = $1 AND (turn, position) <= ($2, $3) {NEWEST_FIRST} LIMIT 1"
    new_mark = int(starts_group(role, db.value(sql, key, *place)))
    if new_mark != old_mark:
        db.execute("UPDATE legato_messages SET starts_group = $2 WHERE seq = $1", seq, new_mark)
        db.execute("UPDATE legato_threads SET group_count = group_count + $2 WHERE id = $1", key, new_mark - old_mark)
        _shift_landmarks(db, key, Place(turn, position), Counts(messages=0, groups=new_mark - old_mark))


def _shift_landmarks(db: Session, key: str, after: Place, added: Counts) -> None:
    sql = """UPDATE legato_landmarks SET messages_before = messages_before + $4, groups_before = groups_before + $5
             WHERE thread = $1 AND (turn, position) > ($2, $3)"""
    db.execute(sql, key, *after, *added)


def set_landmarks_if_due(db: Session, thread: str, start: Place, count: int) -> None:
    """After `count` messages were added from `start` on, now and then set landmarks. Most additions cost nothing."""
    is_due_by_turn = start.position == 1 and start.turn % _TURNS_BETWEEN_CHECKS == 0
    is_due_by_position = start.position % _POSITIONS_BETWEEN_CHECKS + count >= _POSITIONS_BETWEEN_CHECKS
    if is_due_by_turn or is_due_by_position:
        set_landmarks(db, as_key(thread))


def set_landmarks(db: Session, key: str) -> None:
    """Set landmarks from the last one to the end of the thread that has this key."""
    sql = f"""SELECT turn, position, messages_before, groups_before FROM legato_landmarks
              WHERE thread = $1 {NEWEST_FIRST} LIMIT 1"""
    turn, position, messages_before, groups_before = db.row(sql, key) or (0, 0, 0, 0)
    sql = f"""SELECT seq, turn, position, starts_group FROM legato_messages
              WHERE thread = $1 AND (turn, position) >= ($2, $3) {OLDEST_FIRST}"""
    landmarks = []
    for steps, (seq, *place, group_mark) in enumerate(db.rows(sql, key, turn, position)):
        if steps > 0 and steps % _LANDMARK_SPACING == 0:
            landmarks.append((seq, key, *place, messages_before + steps, groups_before))
        groups_before += group_mark
    db.insert(
        "legato_landmarks", ("message", "thread", "turn", "position", "messages_before", "groups_before"), landmarks
    )


def _slice(db: Session, thread: str, numbering: _Numbering, start: int, stop: int, *, total: int) -> list[Message]:
    """`total` is how many messages have a number."""
    start = max(start, 0)
    if start >= min(stop, total):
        return []
    key = as_key(thread)
    places = f"SELECT turn, position FROM legato_messages WHERE {numbering.condition}"
    step_forward = f"{places} AND (turn, position) >= ($2, $3) {OLDEST_FIRST} LIMIT 1 OFFSET $4"
    if total - start <= _LANDMARK_SPACING:
        first = db.row(f"{places} {NEWEST_FIRST} LIMIT 1 OFFSET $2", key, total - 1 - start)
    else:
        sql = f"""SELECT turn, position, {numbering.column} FROM legato_landmarks
                  WHERE thread = $1 AND {numbering.column} <= $2 ORDER BY {numbering.column} DESC LIMIT 1"""
        turn, position, number = db.row(sql, key, start) or (0, 0, 0)
        first = db.row(step_forward, key, turn, position, start - number)
    if first is None:
        return []
    end = db.row(step_forward, key, *first, stop - start) if stop < total else None
    return history.between(db, thread, Place(*first), END if end is None else Place(*end))


def grouped(ordered: Iterable[Message]) -> list[list[Message]]:
    """Consecutive messages as groups."""
    found: list[list[Message]] = []
    previous_role = None
    for message in ordered:
        if starts_group(message.role, previous_role):
            found.append([])
        found[-1].append(message)
        previous_role = message.role
    return found
