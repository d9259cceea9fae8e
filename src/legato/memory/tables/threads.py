"""Threads, and who owns them. Whatever touches a thread goes through `find` first."""

from __future__ import annotations

import re
import time
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from legato._checks import check_type
from legato._json import dumps, loads, well_formed
from legato.errors import ConfigError, StoreError, ThreadAccessError
from legato.memory.tables import resources
from legato.memory.tables.store import Session
from legato.storage import Row, as_key, from_key

NO_LIMIT = 2**62
MAX_STORED_DEPTH = 1000  # of stored JSON, which wraps values that were accepted up to the usual limit
_LONGEST_SEARCH = 500
_COLUMNS = "id, resource, title, metadata, created_at, updated_at, agent"


@dataclass(frozen=True)
class Thread:
    """A conversation."""

    id: str
    resource: str
    title: str
    metadata: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    agent: str | None = None
    """The name of the first agent that used the thread, or None if no agent has."""


@dataclass(frozen=True)
class ThreadQuery:
    """Which of a resource's threads to list, and in what order."""

    agent: str | None = None
    """Leave out the threads that belong to other agents."""
    search: str = ""
    """Words that the title has to contain, in any letter case."""
    order_by: Literal["created_at", "updated_at"] = "updated_at"
    descending: bool = True

    def __post_init__(self) -> None:
        check_type("agent", self.agent or "", str, "an agent's name")
        check_type("search", self.search, str, "a string")
        if len(self.search) > _LONGEST_SEARCH:
            raise ConfigError(f"A search for threads may have at most {_LONGEST_SEARCH} characters.")


def find(db: Session, thread: str) -> Thread | None:
    """The thread, if there is one. Raises `ThreadAccessError` if it is another resource's."""
    row = db.row(f"SELECT {_COLUMNS} FROM legato_threads WHERE id = $1", as_key(thread))
    if row is None:
        return None
    found = _as_thread(row)
    _check_owner(db, thread, as_key(found.resource))
    return found


def require(db: Session, thread: str) -> Thread:
    """The thread, which has to exist."""
    found = find(db, thread)
    if found is None:
        raise _missing(thread)
    return found


def check_access(db: Session, thread: str, *, must_exist: bool) -> None:
    """Make the checks of `find` or of `require`, without the cost of reading the thread."""
    owner = db.value("SELECT resource FROM legato_threads WHERE id = $1", as_key(thread))
    if owner is not None:
        _check_owner(db, thread, owner)
    elif must_exist:
        raise _missing(thread)


def creation_time(db: Session, thread: str) -> datetime:
    """When the thread was created. This makes the checks of `require`."""
    row = db.row("SELECT resource, created_at FROM legato_threads WHERE id = $1", as_key(thread))
    if row is None:
        raise _missing(thread)
    owner, created_at = row
    _check_owner(db, thread, owner)
    return datetime.fromtimestamp(created_at, UTC)


def _check_owner(db: Session, thread: str, owner_key: str) -> None:
    if owner_key != db.resource:
        raise ThreadAccessError(f"The thread {thread!r} belongs to another resource.")


def _missing(thread: str) -> StoreError:
    return StoreError(f"There is no thread {thread!r}. It may have been deleted.")


def ensure(
    db: Session,
    thread: str,
    *,
    title: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    agent: str | None = None,
) -> Thread:
    """The thread, created if it is new. `title` and `agent` are set only if the thread has none."""
    resources.ensure(db)
    db.execute(
        """INSERT INTO legato_threads (id, resource, title, metadata, created_at, updated_at)
           VALUES ($1, $2, '""', '{}', $3, $3) ON CONFLICT DO NOTHING""",
        as_key(thread),
        db.resource,
        time.time(),
    )
    found = require(db, thread)
    if agent and found.agent is None:
        db.execute("UPDATE legato_threads SET agent = $2 WHERE id = $1", as_key(thread), dumps(agent))
        found = require(db, thread)
    if metadata or (title and not found.title):
        found = update(db, thread, title=found.title or title, metadata=metadata)
    return found


def update(db: Session, thread: str, *, title: str | None, metadata: Mapping[str, Any] | None = None) -> Thread:
    """Set the title unless it is None, and merge the metadata."""
    old = require(db, thread)
    if title is None:
        title = old.title
    db.execute(
        "UPDATE legato_threads SET title = $2, search_title = $3, metadata = $4, updated_at = $5 WHERE id = $1",
        as_key(thread),
        dumps(title),
        searchable_title(title),
        dumps({**old.metadata, **(metadata or {})}),
        time.time(),
    )
    return require(db, thread)


def delete(db: Session, thread: str) -> bool:
    """Delete a thread with all that it holds. Returns whether there was one."""
    if find(db, thread) is None:
        return False
    rows = db.rows("SELECT seq FROM legato_messages WHERE thread = $1", as_key(thread))
    db.execute("DELETE FROM legato_threads WHERE id = $1", as_key(thread))
    resources.record_deletion(db, [seq for (seq,) in rows])
    return True


def touch(db: Session, thread: str) -> Thread:
    """Mark the thread as used just now."""
    db.execute("UPDATE legato_threads SET updated_at = $2 WHERE id = $1", as_key(thread), time.time())
    return require(db, thread)


def delete_if_unused(db: Session, created: Thread) -> None:
    """Delete a thread that holds nothing, and that nobody has touched since it was `created`."""
    sql = """DELETE FROM legato_threads WHERE id = $1 AND message_count = 0 AND working_memory IS NULL
             AND NOT EXISTS (SELECT 1 FROM legato_calls WHERE thread = $1)"""
    if find(db, created.id) == created:
        db.execute(sql, as_key(created.id))


def agent_paths(db: Session, thread: str) -> dict[str, list[str]]:
    """For each agent that was called on the thread and handed it off, the agents that the thread went to."""
    text = db.value("SELECT agent_paths FROM legato_threads WHERE id = $1", as_key(thread))
    return dict(loads(text)) if text else {}


def merge_agent_paths(db: Session, thread: str, changes: Mapping[str, list[str]]) -> None:
    """Replace the paths of these agents."""
    merged = {**agent_paths(db, thread), **changes}
    db.execute("UPDATE legato_threads SET agent_paths = $2 WHERE id = $1", as_key(thread), dumps(merged))


def select(db: Session, query: ThreadQuery, *, limit: int = NO_LIMIT, offset: int = 0) -> list[Thread]:
    """The resource's threads that match."""
    condition, values = _condition(db, query)
    column = "created_at" if query.order_by == "created_at" else "updated_at"
    direction = "DESC" if query.descending else "ASC"
    sql = f"""SELECT {_COLUMNS} FROM legato_threads WHERE {condition}
              ORDER BY {column} {direction}, id LIMIT {limit:d} OFFSET {offset:d}"""
    return [_as_thread(row) for row in db.rows(sql, *values)]


def count(db: Session, query: ThreadQuery) -> int:
    """How many of the resource's threads match."""
    condition, values = _condition(db, query)
    return int(db.value(f"SELECT count(*) FROM legato_threads WHERE {condition}", *values))


def searchable_title(title: str) -> str:
    """The form in which titles and searches are compared. The databases fold letter case differently, or not at all."""
    return unicodedata.normalize("NFKC", well_formed(title)).casefold().replace("\0", " ")


def _condition(db: Session, query: ThreadQuery) -> tuple[str, list[str]]:
    values = [db.resource]
    conditions = ["resource = $1"]
    if query.agent is not None:
        values.append(dumps(query.agent))
        conditions.append(f"(agent = ${len(values)} OR agent IS NULL)")
    for word in set(searchable_title(query.search).split()):
        literal = re.sub("[%_!]", r"!\g<0>", word)
        values.append(f"%{literal}%")
        conditions.append(f"search_title LIKE ${len(values)} ESCAPE '!'")
    return " AND ".join(conditions), values


def _as_thread(row: Row) -> Thread:
    key, resource, title, metadata, created_at, updated_at, agent = row
    return Thread(
        id=from_key(key),
        resource=from_key(resource),
        title=loads(title),
        metadata=loads(metadata, MAX_STORED_DEPTH),
        created_at=datetime.fromtimestamp(created_at, UTC),
        updated_at=datetime.fromtimestamp(updated_at, UTC),
        agent=None if agent is None else loads(agent),
    )
