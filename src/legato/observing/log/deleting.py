"""The statements that take runs out of the log."""

from __future__ import annotations

from collections.abc import Sequence, Sized

from legato.observing.log import inner_owners, sums
from legato.storage import Erasure, Transaction, as_key, placeholders

_DELETED_AT_ONCE = 500


def is_among(values: Sized, column: str = "runs.key") -> str:
    """SQL that is true where a column has one of the statement's values."""
    return f"{column} IN ({placeholders(len(values))})"


def delete_runs(db: Transaction, keys: Sequence[str]) -> None:
    """Delete records with their text and their share of the sums. Their scores and their feedback stay."""
    if not keys:
        return
    groups = sums.groups_of(db, is_among(keys), keys)
    db.execute(f"DELETE FROM legato_runs WHERE {is_among(keys, 'key')}", *keys)
    sums.recount(db, groups)


def erase(db: Transaction, erasure: Erasure) -> dict[str, int]:
    """Delete an owner's runs with their scores and feedback, and what the owner has said of other runs."""
    counts = {"logged_runs": 0, "feedback": erasure.delete_rows(db, "legato_run_feedback", has_tenant=True)}
    erasure.delete_rows(db, "legato_run_scores", has_tenant=True)
    delete_where = "DELETE FROM legato_runs WHERE is_evaluation IN (0, 1) AND"
    if erasure.tenant is not None:
        db.execute("DELETE FROM legato_run_sums WHERE tenant = $1", as_key(erasure.tenant))
        counts["logged_runs"] += db.execute(f"{delete_where} tenant = $1", as_key(erasure.tenant)).rowcount
    for resource in erasure.resource_keys:
        sums.remove_resource(db, resource)
        counts["logged_runs"] += db.execute(f"{delete_where} resource = $1", resource).rowcount
        counts["feedback"] += db.execute("DELETE FROM legato_run_feedback WHERE author = $1", resource).rowcount
    inner_owners.erase(db, erasure)
    return counts


def delete_some(db: Transaction, condition: str, value: object) -> int:
    """Delete some of the runs that meet a condition on `$1`, and after the last run the scores and the feedback.

    Gives how many runs were deleted.
    """
    sql = f"SELECT key FROM legato_runs WHERE is_evaluation IN (0, 1) AND {condition} LIMIT {_DELETED_AT_ONCE}"
    keys = [key for (key,) in db.rows(sql, value)]
    delete_runs(db, keys)
    if not keys:
        db.execute(f"DELETE FROM legato_run_scores WHERE {condition}", value)
        db.execute(f"DELETE FROM legato_run_feedback WHERE {condition}", value)
    return len(keys)
