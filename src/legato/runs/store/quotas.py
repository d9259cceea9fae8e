"""The limits on each resource and each tenant, which all processes count together."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from legato._json import dumps, loads
from legato.errors import LimitError
from legato.runs.store import presence
from legato.runs.store.rows import IS_ACTIVE, RunRow
from legato.storage import Transaction, as_key

_MINUTE = 60.0


class Quota(Struct, frozen=True):
    """How many runs each resource, or each tenant, may have at once, and may start in any minute."""

    scope: Literal["resource", "tenant"]
    at_once: int | None = None
    per_minute: int | None = None


def count_start(db: Transaction, run: RunRow, quotas: Sequence[Quota]) -> None:
    """Count a leg that is about to begin, or raise `LimitError`."""
    for quota in quotas:
        if owner := getattr(run, quota.scope):
            _count(db, quota, as_key(owner), as_key(run.thread) if run.thread else "")


def _count(db: Transaction, quota: Quota, owner: str, thread: str) -> None:
    """The runs of one thread take turns, so a new run of a thread that is busy adds nothing to the runs at once."""
    now = time.time()
    # This also locks the owner's row, so that two resources of one tenant take turns here.
    sql = """INSERT INTO legato_run_starts VALUES ($1, $2, '[]', $3)
             ON CONFLICT (scope, owner) DO UPDATE SET latest = excluded.latest RETURNING times"""
    times = [moment for moment in loads(db.value(sql, quota.scope, owner, now)) if moment > now - _MINUTE]
    if quota.at_once:
        sql = f"""SELECT count(DISTINCT coalesce(r.thread, r.key)) FROM legato_hosted_runs r
                  WHERE {IS_ACTIVE} AND r.{quota.scope} = $1 AND coalesce(r.thread, r.key) <> $2
                  AND r.host IS NOT NULL AND NOT {presence.is_abandoned(db)}"""
        if db.value(sql, owner, thread) >= quota.at_once:
            raise LimitError(f"This {quota.scope} is at its limit of {quota.at_once} runs at once.")
    if not quota.per_minute:
        return
    if len(times) >= quota.per_minute:
        wait = math.ceil(times[-quota.per_minute] + _MINUTE - now)
        raise LimitError(f"This {quota.scope} is at its limit of {quota.per_minute} runs a minute.", retry_after=wait)
    sql = "UPDATE legato_run_starts SET times = $3 WHERE scope = $1 AND owner = $2"
    db.execute(sql, quota.scope, owner, dumps([*times, now]))


def forget_idle_owners(db: Transaction) -> None:
    """Delete the counts that no longer matter."""
    db.execute("DELETE FROM legato_run_starts WHERE latest < $1", time.time() - _MINUTE)
