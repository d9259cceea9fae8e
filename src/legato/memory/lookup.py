"""Finding whose something is, for a server whose client names only its id. The server then checks access as usual."""

from __future__ import annotations

from legato._json import decode_as
from legato.memory.stores import Session, as_key, from_key
from legato.run.contracts.pause import Pause

_THREADS = "SELECT t.id, t.resource"


def owner(db: Session, thread: str) -> str | None:
    """A thread's resource."""
    key = db.value("SELECT resource FROM legato_threads WHERE id = ?", as_key(thread))
    return None if key is None else from_key(key)


def threads_with_message(db: Session, message_id: str) -> list[tuple[str, str]]:
    """The threads, each with its resource, that have a message of this id. A session's resource narrows it."""
    sql = f"{_THREADS} FROM legato_threads t JOIN legato_messages m ON m.thread = t.id AND m.id = ?"
    rows = db.rows(f"{sql} WHERE t.resource {'=' if db.resource else '<>'} ?", as_key(message_id), db.resource)
    return [(from_key(thread), from_key(resource)) for thread, resource in rows]


def threads_waiting_on(db: Session, run_id: str, call_id: str) -> list[tuple[str, str]]:
    """The threads, each with its resource, in which that run waits on that call. A session's resource narrows it."""
    sql = f"""{_THREADS}, c.pause FROM legato_calls c JOIN legato_threads t ON c.thread = t.id
              WHERE c.pause IS NOT NULL AND c.owner IS NULL AND c.id = substr(?, 1, length(c.id))
              AND t.resource {"=" if db.resource else "<>"} ?"""
    return [
        (from_key(thread), from_key(resource))
        for thread, resource, text in db.rows(sql, as_key(call_id), db.resource)
        if (pause := decode_as(Pause, text)).run_id == run_id and pause.is_decided([call_id])
    ]
