"""Who may execute a durable run. Each function is one transaction, and needs the lock `RunRow.lock`."""

from __future__ import annotations

import time
from typing import Any

from msgspec.structs import replace

from legato._json import dumps_ascii
from legato.durable.tables.serializing import parse_json
from legato.runs.store import batches, jobs, lifecycle, rows, waits
from legato.runs.store.jobs import NOTES, EarlierJob
from legato.runs.store.lifecycle import Begun
from legato.runs.store.rows import RunRow
from legato.storage import Transaction

_SECONDS_BEHIND_ANOTHER = 0.25


def claim(
    db: Transaction, key: str, number: int, host: str, notes: Any, keep: float
) -> tuple[Begun, list[EarlierJob]] | None:
    """Give a run to the job with this number, unless the run has ended or another job has taken its place."""
    run = rows.by_key(db, key)
    if run and run.job == number and run.host not in (None, host):  # DBOS has recovered the job from a dead process.
        run = lifecycle.after_crash(db, run, keep)
    if run is None or run.job != number or run.ended_at is not None:
        return None
    others = lifecycle.others_in_thread(db, run, keep)
    if run.host is None and _is_behind_another(db, run):
        jobs.discard(db, run)
        jobs.advance(db, replace(run, wake_at=time.time() + _SECONDS_BEHIND_ANOTHER))
        return None
    if run.status == "waiting":  # A sleep has ended, beside a question that is still open.
        run = lifecycle.next_leg(db, run, host, keep).run
    is_busy = any(other.is_active and other.host for other in others)
    status = run.status if is_busy or run.problem else "running"  # This code may not fit the run either.
    updated_at = run.updated_at if status == run.status else time.time()
    run = replace(run, status=status, host=host, attempt=run.attempt + 1, wake_at=None, updated_at=updated_at)
    earlier = jobs.unspent(db, key)
    jobs.update(db, run)
    if notes:
        own: dict[str, Any] = next(
            (parse_json(job.checkpoints) for job in earlier if job.number == number and job.checkpoints), {}
        )
        jobs.keep_checkpoints(db, run, dumps_ascii({**own, NOTES: [*own.get(NOTES, ()), notes]}))
    return Begun(run, waits.taken_by(db, run) if run.leg > 1 else (), others), earlier


def _is_behind_another(db: Transaction, run: RunRow) -> bool:
    """Workers take a thread's runs from their queue in order, but may get to them in another."""
    if run.thread is None or run.resource is None:
        return False
    for other in rows.open_in_thread(db, run.thread, run.resource):
        if other.key == run.key:
            return False
        if other.status == "queued" and other.host is None and other.name == run.name and other.problem is None:
            return True
    return False


def is_free(run: RunRow) -> bool:
    """Whether a run has work to do now, which no process does."""
    has_work = run.is_active if run.wake_at is None else run.wake_at <= time.time() or run.status == "queued"
    return has_work and run.host is None


def take(db: Transaction, key: str, host: str | None, keep: float) -> RunRow | None:
    """Give a run that is free a new job: for this host, or else for the workers. Gives None if it is not free."""
    run = lifecycle.settle_if_abandoned(db, key, keep)
    if run is None or not is_free(run):
        return None
    return jobs.advance(db, replace(run, host=host, wake_at=None, is_for_workers=run.is_for_workers or host is None))


def reopen(db: Transaction, key: str) -> RunRow | None:
    """Let a run that has failed go on from its checkpoints. Its leg's events begin again. Gives the run."""
    run = rows.by_key(db, key)
    if run is None or not run.is_retryable:
        return run
    batches.delete_leg(db, key, run.leg)
    sql = """UPDATE legato_hosted_runs SET status = 'queued', is_retryable = 0, ended_at = NULL, crashes = 0,
             events = $2, updated_at = $3 WHERE key = $1"""
    db.execute(sql, key, batches.events_before_leg(db, key, run.leg), time.time())
    return rows.by_key(db, key)


def give_up(db: Transaction, key: str, number: int, host: str, wake_at: float | None) -> RunRow | None:
    """A job is over. If its run still counts on it, as after an error of the database, give the run another job."""
    run = rows.by_key(db, key)
    if run is None or run.job != number or run.ended_at is not None or run.host not in (None, host):
        return run
    status = "queued" if run.status == "running" else run.status
    return jobs.advance(db, replace(run, status=status, host=None, wake_at=wake_at or run.wake_at))


def note_progress(db: Transaction, key: str) -> None:
    """A run has stored a checkpoint, so its earlier crashes were not its own doing."""
    db.execute("UPDATE legato_hosted_runs SET crashes = 0 WHERE key = $1", key)


def left_by_callers(db: Transaction) -> list[RunRow]:
    """The runs that are free, and were not left to the workers."""
    condition = """r.is_durable = 1 AND r.is_for_workers = 0 AND r.host IS NULL AND r.ended_at IS NULL
                   AND (r.status = 'queued' OR r.wake_at IS NOT NULL)
                   AND coalesce(r.wake_at, 0) <= $1 AND r.crashes < $2"""
    return rows.select(db, condition, time.time(), jobs.MAX_CRASHES)
