"""Resources, and the record of their changes from which each process updates its recall index."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from legato._json import dumps, loads
from legato.memory.tables.store import Session
from legato.messages.parts import new_id
from legato.storage import from_key

_KEPT_DELETIONS = 1000  # an index that has missed more deletions than this is built again


class Revision(NamedTuple):
    """How far a resource has changed, apart from additions."""

    epoch: str | None
    deletions: int


def ensure(db: Session) -> None:
    """Give the resource its row."""
    db.execute("INSERT INTO legato_resources (id, epoch) VALUES ($1, $2) ON CONFLICT DO NOTHING", db.resource, new_id())


def all_ids(db: Session) -> list[str]:
    """Every resource's id."""
    return [from_key(key) for (key,) in db.rows("SELECT id FROM legato_resources ORDER BY id")]


def delete(db: Session) -> None:
    """Delete all that the resource has."""
    db.execute("DELETE FROM legato_resources WHERE id = $1", db.resource)


def revision(db: Session) -> Revision:
    """The resource's current revision."""
    row = db.row("SELECT epoch, deletions FROM legato_resources WHERE id = $1", db.resource)
    return Revision(None, 0) if row is None else Revision(*row)


def start_new_epoch(db: Session) -> None:
    """Make every process build its index of the resource again."""
    db.execute("UPDATE legato_resources SET epoch = $2 WHERE id = $1", db.resource, new_id())


def record_deletion(db: Session, message_seqs: Sequence[int]) -> None:
    """Make every process drop these messages from its index."""
    if not message_seqs:
        return
    sql = "UPDATE legato_resources SET deletions = deletions + 1 WHERE id = $1 RETURNING deletions"
    number = db.value(sql, db.resource)
    db.execute("INSERT INTO legato_deletions VALUES ($1, $2, $3)", db.resource, number, dumps(message_seqs))
    sql = "DELETE FROM legato_deletions WHERE resource = $1 AND number <= $2"
    db.execute(sql, db.resource, number - _KEPT_DELETIONS)


def deleted_between(db: Session, old: Revision, new: Revision) -> list[int] | None:
    """The `seq` of each message that was deleted between two revisions, or None if that is no longer known."""
    if old.epoch != new.epoch:
        return None
    rows = db.rows(
        "SELECT messages FROM legato_deletions WHERE resource = $1 AND number > $2", db.resource, old.deletions
    )
    if len(rows) != new.deletions - old.deletions:
        return None
    return [seq for (text,) in rows for seq in loads(text)]
