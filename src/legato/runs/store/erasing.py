"""Deleting runs: when their time is up, and with the messages that they have copies of."""

from __future__ import annotations

import time
from collections.abc import Collection
from functools import partial
from importlib.util import find_spec
from pkgutil import resolve_name

from legato._json import dumps
from legato.runs.store import jobs, lifecycle, presence, quotas, rows, signals
from legato.storage import Database, Erasure, Transaction, as_key
from legato.storage.copies import Deletion

_RUNS_IN_A_SWEEP = 500
_DELETE_ORPHANS = "legato.durable.erasing:delete_orphans"  # Named by its path, since `durable` depends on `runs`.


def has_expired_runs(db: Transaction) -> bool:
    """Whether `delete_expired` has anything to do."""
    return db.row("SELECT 1 FROM legato_hosted_runs WHERE expires_at <= $1 LIMIT 1", time.time()) is not None


def delete_expired(db: Transaction) -> None:
    """Delete some of the runs whose time is up."""
    _delete_some(db, "expires_at <= $1 ORDER BY expires_at", time.time())
    presence.forget_silent_hosts(db)
    quotas.forget_idle_owners(db)


def delete_ended(db: Transaction, name: str, kind: str, before: float) -> int:
    """Delete some of an agent's or a workflow's durable runs that ended before that time. Gives how many."""
    return _delete_some(db, "name = $1 AND kind = $2 AND is_durable = 1 AND ended_at <= $3", as_key(name), kind, before)


def _delete_some(db: Transaction, condition: str, *values: object) -> int:
    sql = f"SELECT key FROM legato_hosted_runs WHERE {condition} LIMIT {_RUNS_IN_A_SWEEP}"
    keys = [key for (key,) in db.rows(sql, *values)]
    return lifecycle.delete_rows(db, keys) if keys else 0


def delete_copies(db: Transaction, deletion: Deletion, spared_key: str = "") -> None:
    """Delete the runs that hold copies of messages that have been deleted."""
    resource, thread, message_ids = deletion
    if thread is None:
        found = rows.select(db, "r.resource = $1 AND r.thread IS NOT NULL", as_key(resource))
    else:
        found = rows.select(db, "r.thread = $1 AND r.resource = $2", as_key(thread), as_key(resource))
    for run in found:
        if run.key != spared_key and (message_ids is None or holds_any(db, run, message_ids)):
            lifecycle.delete(db, run)
        elif run.is_durable:  # Its checkpoints have the history that it loaded.
            jobs.discard_spent(db, run.key)


async def delete_spare_checkpoints(database: Database) -> None:
    """Delete the checkpoints that no run has any more. Without DBOS here, a process that has it will do that."""
    if await database.read(partial(jobs.orphans, limit=1)) and find_spec("dbos"):
        await resolve_name(_DELETE_ORPHANS)(database)


def holds_any(db: Transaction, run: rows.RunRow, message_ids: Collection[str]) -> bool:
    """Whether a run may have a copy of one of these messages. The id of a message that it made begins with its key."""
    lines = db.value("SELECT message_ids FROM legato_hosted_runs WHERE key = $1", run.key)
    if lines is None:
        return True
    given = set(lines.split("\n"))
    return any(message_id.startswith(run.key) or dumps(message_id) in given for message_id in message_ids)


def erase(db: Transaction, erasure: Erasure) -> dict[str, int]:
    """See `Component.erase`."""
    scopes = [("resource", key) for key in erasure.resource_keys]
    if erasure.tenant is not None:
        scopes.append(("tenant", as_key(erasure.tenant)))
    for scope, owner in scopes:
        db.execute("DELETE FROM legato_run_starts WHERE scope = $1 AND owner = $2", scope, owner)
        for run in rows.select(db, f"r.{scope} = $1 AND r.host IS NOT NULL", owner):
            signals.send(db, run, "stop")
    for resource in erasure.resources:  # Others' records of what this person decided as staff stay, without the name.
        db.execute("UPDATE legato_run_waits SET answered_by = NULL WHERE answered_by = $1", dumps(resource))
    return {"runs": erasure.delete_rows(db, "legato_hosted_runs", has_tenant=True)}
