"""The jobs of durable runs. A job is one workflow of the engine, and executes a leg or what is left of one.

A job's row is written in the transaction that asks for the job, so that a crash cannot lose it before the engine has
it. The row outlives its run, so that the engine's copy of the run's text is deleted too.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from legato._json import dumps_ascii, loads
from legato._tasks import log
from legato.runs.store import inbox, signals
from legato.runs.store.rows import RunRow
from legato.storage import Transaction

MAX_CRASHES = 3
_SET_ASIDE = (
    f"The run was set aside, because its process died {MAX_CRASHES} times at the same place. "
    "Start it again under its id to give it another try."
)

# What a job's own row says of the attempts at that job, beside any checkpoints.
NOTES = "notes"
"""The `DurableAdapter.notes` of each attempt, unless the job has ended cleanly."""
CHARGES = "charges"
"""The requests of this job and of its leg's earlier jobs."""
HAS_CRASHED = "has_crashed"
"""Whether a process died while it executed the job, since `CHARGES` was last written."""

Route = Literal["direct", "unsent", "sent"]
"""A `direct` job is executed by the process that asked for it. Any other is `sent` once it is on a queue."""


class EarlierJob(NamedTuple):
    """A job whose checkpoints the run's next job goes on from."""

    number: int
    checkpoints: str | None
    """Checkpoints that are kept here, and not by the engine."""


def job_id(run_key: str, number: int) -> str:
    """The id by which the engine knows a job."""
    return f"{run_key}:{number}"


def add(db: Transaction, run: RunRow, checkpoints: str | None = None) -> None:
    """Store the job that the run's row names."""
    route: Route = "direct" if run.host else "unsent"
    sql = """INSERT INTO legato_run_jobs (id, run, number, route, checkpoints) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT DO NOTHING"""
    db.execute(sql, job_id(run.key, run.job), run.key, run.job, route, checkpoints)


def advance(db: Transaction, run: RunRow, *, has_job: bool = True) -> RunRow:
    """Store the run as given, and end the rights of its job. The next job is its host's, or else the workers'."""
    run = replace(run, job=run.job + 1, is_abandoned=False)
    update(db, run)
    if has_job:
        add(db, run)
    return run


def update(db: Transaction, run: RunRow) -> None:
    """Store the fields that say who has a durable run."""
    sql = """UPDATE legato_hosted_runs SET status = $2, host = $3, job = $4, attempt = $5, crashes = $6, wake_at = $7,
             problem = $8, is_for_workers = $9, updated_at = $10 WHERE key = $1"""
    progress = (run.job, run.attempt, run.crashes, run.wake_at, run.problem)
    db.execute(sql, run.key, run.status, run.host, *progress, int(run.is_for_workers), run.updated_at)


def release(db: Transaction, run: RunRow) -> RunRow:
    """Take a run from a host that has died. The engine recovers a job of a queue, and any other gets a successor."""
    assert run.host
    signals.clear(db, run.host, run.key)
    inbox.close(db, run.key, keeps_text=True)
    if run.status == "running":
        _keep(db, run, {**_kept(db, run), HAS_CRASHED: True})
    run = replace(run, status="queued", host=None, crashes=run.crashes + 1, updated_at=time.time(), is_abandoned=False)
    if run.crashes >= MAX_CRASHES:
        log.error("The run %r of %r: %s", run.id, run.name, _SET_ASIDE)
        return advance(db, replace(run, problem=_SET_ASIDE), has_job=False)
    if db.value("SELECT route FROM legato_run_jobs WHERE id = $1", job_id(run.key, run.job)) == "direct":
        return advance(db, run)
    update(db, run)
    return run


def spend(db: Transaction, key: str) -> None:
    """The run's journal has all that its jobs have done, so no later job needs their checkpoints."""
    db.execute("UPDATE legato_run_jobs SET is_spent = 1, checkpoints = NULL WHERE run = $1 AND is_spent = 0", key)


def discard_spent(db: Transaction, key: str) -> None:
    """Let the run's spent jobs be deleted."""
    db.execute("UPDATE legato_run_jobs SET run = NULL WHERE run = $1 AND is_spent = 1", key)


def unspent(db: Transaction, key: str) -> list[EarlierJob]:
    """The run's jobs that are not spent, oldest first."""
    sql = "SELECT number, checkpoints FROM legato_run_jobs WHERE run = $1 AND is_spent = 0 ORDER BY number"
    return [EarlierJob(*row) for row in db.rows(sql, key)]


def _kept(db: Transaction, run: RunRow) -> dict[str, Any]:
    text = db.value("SELECT checkpoints FROM legato_run_jobs WHERE id = $1", job_id(run.key, run.job))
    return loads(text) if text else {}


def _keep(db: Transaction, run: RunRow, kept: dict[str, Any]) -> None:
    keep_checkpoints(db, run, dumps_ascii(kept) if kept else None)


def keep_checkpoints(db: Transaction, run: RunRow, checkpoints: str | None) -> None:
    """Replace the checkpoints that are kept with the run's job."""
    db.execute("UPDATE legato_run_jobs SET checkpoints = $2 WHERE id = $1", job_id(run.key, run.job), checkpoints)


def note_charges(db: Transaction, run: RunRow, charges: Sequence[object]) -> None:
    """See `CHARGES`. Without any, those of an earlier job stand."""
    if charges:
        kept = _kept(db, run)
        kept.pop(HAS_CRASHED, None)
        _keep(db, run, {**kept, CHARGES: charges})


def note_clean_end(db: Transaction, run: RunRow) -> None:
    """The run's job has ended with nothing under way."""
    _keep(db, run, {name: value for name, value in _kept(db, run).items() if name != NOTES})


def discard(db: Transaction, run: RunRow) -> None:
    """Let the run's job be deleted. It has stored nothing, but it stays if it may have spent something."""
    if _kept(db, run).keys().isdisjoint((CHARGES, HAS_CRASHED)):
        db.execute("UPDATE legato_run_jobs SET run = NULL WHERE id = $1", job_id(run.key, run.job))


def unsent(db: Transaction, limit: int) -> list[tuple[str, str]]:
    """The jobs that may not be on their queue yet, each as its id and the key of its run."""
    sql = f"SELECT id, run FROM legato_run_jobs WHERE route = 'unsent' AND run IS NOT NULL LIMIT {limit}"
    return [(id, key) for id, key in db.rows(sql)]


def mark_sent(db: Transaction, ids: Sequence[str]) -> None:
    """These jobs are on their queues."""
    db.execute_many("UPDATE legato_run_jobs SET route = 'sent' WHERE id = $1", [(id,) for id in ids])


def orphans(db: Transaction, limit: int) -> list[str]:
    """The ids of jobs that belong to no run any more."""
    return [id for (id,) in db.rows(f"SELECT id FROM legato_run_jobs WHERE run IS NULL LIMIT {limit}")]


def delete(db: Transaction, ids: Sequence[str]) -> None:
    """The engine has deleted these jobs."""
    db.execute_many("DELETE FROM legato_run_jobs WHERE id = $1", [(id,) for id in ids])
