"""What staff have decided outlives its run, so that neither time nor the run's user can remove the record."""

from __future__ import annotations

from collections.abc import Sequence

from legato.storage import Transaction, placeholders

_BY_STAFF = "approver IS NOT NULL AND decision IS NOT NULL"


def set_aside(db: Transaction, keys: Sequence[str]) -> None:
    """Keep staff's decisions on these runs, which are about to be deleted.

    Each run's decisions move to a row with the status `deleted`. That row has the run's name and owner, but none of its
    text, and it leaves the run's id free. Only erasing the owner deletes it.
    """
    decided = f"SELECT DISTINCT run FROM legato_run_waits WHERE run IN ({placeholders(len(keys))}) AND {_BY_STAFF}"
    copied = "space, name, kind, thread, resource, tenant, created_at, updated_at, alive_at"
    insert = f"""INSERT INTO legato_hosted_runs (key, id, long_id, status, fingerprint, ended_at, {copied})
                 SELECT $2, $2, coalesce(long_id, id), 'deleted', '', updated_at, {copied}
                 FROM legato_hosted_runs WHERE key = $1 ON CONFLICT DO NOTHING"""
    for (key,) in db.rows(decided, *keys):
        record_key = f"{key}-decisions"  # Two processes may delete one run at the same time.
        db.execute(insert, key, record_key)
        db.execute(f"UPDATE legato_run_waits SET run = $2 WHERE run = $1 AND {_BY_STAFF}", key, record_key)
