"""Threads, and who owns them. Whatever touches a thread goes through `find` first."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from legato._json import dumps, loads
from legato.errors import StoreError, ThreadAccessError
from legato.memory.stores import Session, as_key, from_key
from legato.messages.parts import new_id

_COLUMNS = "id, resource, title, metadata, created_at, updated_at"


@dataclass(frozen=True)
class Thread:
    """A conversation."""

    id: str
    resource: str
    title: str
    metadata: dict[str, Any]
    created_at: datetime
    updated_at: datetime


def _as_thread(row: Any) -> Thread:
    times = (datetime.fromtimestamp(seconds, UTC) for seconds in row[4:])
    return Thread(from_key(row[0]), from_key(row[1]), loads(row[2]), loads(row[3], 1000), *times)


def find(db: Session, thread: str) -> Thread | None:
    """The thread, if there is one. Raises `ThreadAccessError` if it is another resource's."""
    rows = db.rows(f"SELECT {_COLUMNS} FROM legato_threads WHERE id = ?", as_key(thread))
    if rows and rows[0][1] != db.resource:
        raise ThreadAccessError(f"The thread {thread!r} belongs to another resource.")
    return _as_thread(rows[0]) if rows else None


def require(db: Session, thread: str) -> Thread:
    """The thread, which has to exist."""
    if (found := find(db, thread)) is None:
        raise StoreError(f"There is no thread {thread!r}. It may have been deleted.")
    return found


def ensure(db: Session, thread: str, title: str | None = None, metadata: Mapping[str, Any] | None = None) -> Thread:
    """The thread, created if it is new. `title` counts only if it has none."""
    now = time.time()
    ensure_resource(db)
    db.run(
        f"INSERT INTO legato_threads ({_COLUMNS}) VALUES (?, ?, '\"\"', '{{}}', ?, ?) ON CONFLICT DO NOTHING",
        *(as_key(thread), db.resource, now, now),
    )
    found = require(db, thread)
    return update(db, thread, found.title or title, metadata) if metadata or (title and not found.title) else found


def ensure_resource(db: Session) -> None:
    """Give the resource its row."""
    db.run("INSERT INTO legato_resources (id, epoch) VALUES (?, ?) ON CONFLICT DO NOTHING", db.resource, new_id())


def update(db: Session, thread: str, title: str | None, metadata: Mapping[str, Any] | None) -> Thread:
    """Set the title, and merge the metadata."""
    old = require(db, thread)
    db.run(
        "UPDATE legato_threads SET title = ?, metadata = ?, updated_at = ? WHERE id = ?",
        *(dumps(old.title if title is None else title), dumps({**old.metadata, **(metadata or {})})),
        *(time.time(), as_key(thread)),
    )
    return require(db, thread)


def listed(db: Session, limit: int, offset: int) -> list[Thread]:
    """The resource's threads, the latest used first."""
    sql = f"SELECT {_COLUMNS} FROM legato_threads WHERE resource = ? ORDER BY updated_at DESC, id LIMIT ? OFFSET ?"
    return [_as_thread(row) for row in db.rows(sql, db.resource, limit, offset)]


def count(db: Session, thread: str | None) -> int:
    """The messages of a thread, or without one the resource's threads."""
    if thread is None:
        return int(db.value("SELECT count(*) FROM legato_threads WHERE resource = ?", db.resource))
    find(db, thread)
    return int(db.value("SELECT count(*) FROM legato_messages WHERE thread = ?", as_key(thread)))


def delete(db: Session, thread: str) -> bool:
    """Delete a thread with all that it holds."""
    if existed := find(db, thread) is not None:
        db.run("DELETE FROM legato_threads WHERE id = ?", as_key(thread))
        new_epoch(db)
    return existed


def delete_resource(db: Session) -> None:
    """Delete all that the resource has."""
    db.run("DELETE FROM legato_resources WHERE id = ?", db.resource)


def new_epoch(db: Session) -> None:
    """Tell every process that its index of this resource is stale."""
    db.run("UPDATE legato_resources SET epoch = ? WHERE id = ?", new_id(), db.resource)
