"""Every change of a run's status. Each function needs the lock `RunRow.lock`.

queued -> running -> finished, failed, stopped or interrupted
  ^          |
  +------ waiting
"""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from legato.errors import AbortError, LimitError, NotWaitingError, ResumeError, ThreadBusyError
from legato.runs.info import RunStatus
from legato.runs.journal import Batch, HandOn, Question
from legato.runs.store import batches, decisions, inbox, jobs, presence, quotas, rows, signals, waits
from legato.runs.store.quotas import Quota
from legato.runs.store.rows import RunRow, Texts
from legato.runs.store.waits import StoredAnswer, TakenAnswer
from legato.storage import Transaction, as_key, optional_key, owners, placeholders, unhashed

IfBusy = Literal["queue", "reject", "interrupt"]
MAX_QUEUED_IN_A_THREAD = 100


class Begun(Struct, frozen=True):
    """A leg that a host has been given."""

    run: RunRow
    answers: Sequence[TakenAnswer] = ()
    neighbours: Sequence[RunRow] = ()
    """The thread's other runs that have not ended, or are untidy."""


def create(
    db: Transaction, run: RunRow, texts: Texts, *, if_busy: IfBusy, limits: Sequence[Quota], keep: float
) -> Begun:
    """Store a new run: running, or queued if its thread is busy. If its id is taken, give the run that has the id."""
    others = others_in_thread(db, run, keep)
    ahead = sum(other.is_active and other.problem is None for other in others)
    run = replace(run, tenant=owners.admit_write(db, run.resource, run.tenant, began_at=run.created_at))
    run = replace(run, status="queued" if ahead and run.is_active else run.status)
    if limits or ahead:  # A repeated start is not refused.
        if taken := _holder_of_id(db, run):
            return Begun(taken)
        _check_thread(run, ahead, if_busy)
        quotas.count_start(db, run, limits)
    while not insert(db, run, texts):
        if taken := _holder_of_id(db, run):
            return Begun(taken)
    if run.is_durable and run.is_active:
        jobs.add(db, run)
    return Begun(run, neighbours=others)


def adopt(db: Transaction, run: RunRow, questions: Sequence[Question], keep: float) -> None:
    """Store a waiting run for those of these questions that no run of its thread has."""
    known = {call_id for other in _open_in_thread(db, run, keep) for call_id in waits.call_ids(db, other.key)}
    new = [question for question in questions if question.call_id not in known]
    if not new:
        return
    run = replace(run, tenant=owners.admit_write(db, run.resource, run.tenant, began_at=None))
    if not insert(db, run, Texts()):
        run = replace(run, id=run.key)
        insert(db, run, Texts())
    waits.ask(db, run, new)


def insert(db: Transaction, run: RunRow, texts: Texts) -> bool:
    """Add a row as it is, unless its id is taken."""
    sql = f"""INSERT INTO legato_hosted_runs (key, id, space, name, kind, status, thread, resource, tenant, host,
              fingerprint, request, input, message_ids, created_at, updated_at, expires_at, is_durable, is_for_workers,
              long_id, alive_at)
              VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $15, $16, $17, $18, $19,
              {presence.clock(db)})
              ON CONFLICT (id, space) DO NOTHING"""
    names = (run.key, as_key(run.id), as_key(run.space), as_key(run.name), run.kind, run.status)
    owner = (optional_key(run.thread), optional_key(run.resource), optional_key(run.tenant))
    message_ids = None if texts.message_ids is None else rows.as_lines(texts.message_ids)
    rest = (run.host, run.fingerprint, texts.request, texts.input, message_ids, run.created_at, run.expires_at)
    flags = (int(run.is_durable), int(run.is_for_workers))
    return db.execute(sql, *names, *owner, *rest, *flags, unhashed(run.id)).rowcount > 0


def _holder_of_id(db: Transaction, run: RunRow) -> RunRow | None:
    """The run that has this run's id. A run that has expired makes room, and so does the owner's own reservation."""
    for other in rows.by_id(db, run.id):
        if other.space != run.space:
            continue
        is_own_reservation = other.status == "reserved" and other.resource == run.resource and other.key != run.key
        if not other.has_expired and not is_own_reservation:
            return other
        delete(db, other)
    return None


def _check_thread(run: RunRow, ahead: int, if_busy: IfBusy) -> None:
    if ahead and if_busy == "reject":
        raise ThreadBusyError(f"The thread {run.thread!r} has a run under way. Wait for it, or pass if_busy='queue'.")
    if ahead > MAX_QUEUED_IN_A_THREAD:
        raise LimitError(f"The thread {run.thread!r} is at its limit of {MAX_QUEUED_IN_A_THREAD} queued runs.")


def others_in_thread(db: Transaction, run: RunRow, keep: float) -> list[RunRow]:
    """The other runs of this run's thread that have not ended, or are untidy."""
    return [other for other in _open_in_thread(db, run, keep) if other.key != run.key]


def _open_in_thread(db: Transaction, run: RunRow, keep: float) -> list[RunRow]:
    """The open runs of this run's thread. Those that have lost their process are settled on the way."""
    if run.thread is None or run.resource is None:
        return []
    found = []
    for other in rows.open_in_thread(db, run.thread, run.resource):
        if other.is_abandoned and other.key != run.key:
            found.append(after_crash(db, other, keep))
        else:
            found.append(other)
    return found


def accept(db: Transaction, run: RunRow, guarded_input: str | None, *, if_busy: IfBusy, keep: float) -> None:
    """The input has passed its guards: store it, and tell the runs ahead that a new message waits for the thread."""
    if guarded_input is not None:
        db.execute(
            "UPDATE legato_hosted_runs SET input = $2 WHERE key = $1 AND host = $3", run.key, guarded_input, run.host
        )
    if run.status != "queued":
        return
    for other in _open_in_thread(db, run, keep):
        if other.key == run.key:
            return
        if other.is_active and if_busy == "interrupt" and not waits.is_queued_by_staff(db, other):
            stop(db, other.key, keep)
        elif other.is_active:
            signals.send(db, other, "overtaken")


def take_turn(db: Transaction, run: RunRow, keep: float) -> Begun:
    """Let a queued run begin, unless a run is ahead of it. The neighbours of a run that stays queued are that run."""
    found = _open_in_thread(db, run, keep) if run.thread else rows.by_keys(db, [run.key])
    active = [other for other in found if other.is_active and other.host]  # A durable run may wait for a worker.
    running = [other for other in active if other.status == "running"]
    if all((other.key, other.host) != (run.key, run.host) for other in active):
        raise AbortError("the run was deleted, or was taken for lost")
    first = (running or active)[0]
    if first.key != run.key:
        return Begun(run, neighbours=[first])
    now = time.time()
    sql = "UPDATE legato_hosted_runs SET status = 'running', problem = NULL, updated_at = $2 WHERE key = $1"
    db.execute(sql, run.key, now)
    others = [other for other in found if other.key != run.key]
    return Begun(replace(run, status="running"), neighbours=others)


def answer(
    db: Transaction,
    key: str,
    answers: Mapping[str, StoredAnswer],
    *,
    by: str | None,
    ticket: str,
    host: str | None,
    needs_leg: bool,
    limits: Sequence[Quota],
    keep: float,
) -> Begun:
    """Store answers, and give the next leg to `host`, or without one to the workers.

    If a leg is under way, its host goes on after that leg, and the answers given back are none. That is refused with
    `needs_leg`, which says that only `host` has all that the next leg needs.
    """
    run = rows.by_key(db, key)
    if run is None or run.is_stopping:
        raise NotWaitingError("The run has been stopped or deleted, so it cannot be answered.")
    waits.answer(db, key, answers, by=by, ticket=ticket)
    if run.status != "waiting":
        if waits.was_taken(db, run, ticket):  # This transaction is being repeated.
            return Begun(run, waits.taken_by(db, run))
        if needs_leg:
            raise ResumeError("Another answer has just made the run go on. Send this one again.")
        return Begun(run)
    quotas.count_start(db, run, limits)
    db.execute("UPDATE legato_hosted_runs SET resumed_leg = leg + 1 WHERE key = $1", run.key)
    return _answered_leg(db, replace(run, is_for_workers=host is None), host, keep)


def next_leg(db: Transaction, run: RunRow, host: str | None, keep: float) -> Begun:
    """Begin another leg of a run that waits, with the answers that no leg has taken."""
    others = others_in_thread(db, run, keep)
    is_busy = any(other.is_active for other in others)
    status: RunStatus = "queued" if is_busy or host is None else "running"
    run = replace(run, status=status, leg=run.leg + 1, host=host, updated_at=time.time(), expires_at=None, wake_at=None)
    run = replace(run, problem=None)
    sql = f"""UPDATE legato_hosted_runs SET status = $2, leg = $3, host = $4, updated_at = $5, expires_at = NULL,
              wake_at = NULL, problem = NULL, alive_at = {presence.clock(db)} WHERE key = $1"""
    db.execute(sql, run.key, run.status, run.leg, run.host, run.updated_at)
    waits.take_answers(db, run.key, run.leg)
    return Begun(run, waits.taken_by(db, run), [other for other in others if other.status == "waiting"])


def _answered_leg(db: Transaction, run: RunRow, host: str | None, keep: float) -> Begun:
    begun = next_leg(db, run, host, keep)
    return replace(begun, run=jobs.advance(db, begun.run)) if run.is_durable else begun


class Progress(Struct, frozen=True, kw_only=True):
    """What a leg has to store. `run` is the row as the leg knows it, with the journal's new size."""

    run: RunRow
    batches: Sequence[Batch] = ()
    questions: Sequence[Question] = ()
    verdicts: Sequence[tuple[str, bool]] = ()
    """Whether each of these messages was accepted."""
    is_input_kept: bool = False
    """Whether the thread has the input, so that this copy is no longer needed."""


def store_progress(db: Transaction, progress: Progress) -> bool:
    """Add to a leg under way. This needs no lock. Gives False, and stores nothing, if the host has lost the run."""
    run = progress.run
    forget_input = ", input = NULL" if progress.is_input_kept else ""
    sql = f"""UPDATE legato_hosted_runs SET events = $4, batches = $5, journal_bytes = $6 {forget_input}
              WHERE key = $1 AND host = $2 AND leg = $3 AND attempt = $7"""
    size = (run.events, run.batches, run.journal_bytes)
    if not db.execute(sql, run.key, run.host, run.leg, *size, run.attempt).rowcount:
        return False
    batches.add(db, run.key, progress.batches)
    inbox.settle(db, run, progress.verdicts)
    if progress.questions:
        waits.ask(db, run, progress.questions)
    return True


class LegEnd(Struct, frozen=True, kw_only=True):
    """How a leg leaves its run."""

    status: RunStatus
    questions: Sequence[Question] | None = ()
    """All that waits now. None means that the leg changed nothing, so the run waits as it did before."""
    state: str | None = None
    may_expire: bool = False
    """Whether a run that waits is deleted like a run that has ended, because nobody may ever answer."""
    has_unkept_input: bool = False
    is_retryable: bool = False
    is_tripped: bool = False
    wake_at: float | None = None
    """For a durable run that waits: when a sleep in another arm ends."""
    charges: Sequence[object] = ()
    """For a durable run that can be retried: see `jobs.CHARGES`."""
    problem: str | None = None
    """For a run that waits: why this code could not use an answer."""


def end_leg(db: Transaction, progress: Progress, end: LegEnd, keep: float) -> Begun | None:
    """Store the rest of a leg. Gives the run, which has a further leg if it was answered meanwhile."""
    own = progress.run
    if not _store_last_progress(db, progress):
        run = rows.by_key(db, own.key)
        return Begun(run, waits.taken_by(db, run)) if run else None
    if end.is_retryable:
        jobs.note_charges(db, own, end.charges)
        return Begun(_fail_for_now(db, own))
    if own.is_durable:
        jobs.spend(db, own.key)
        own = replace(own, crashes=0)
    if end.state is not None:
        db.execute("UPDATE legato_hosted_runs SET state = $2 WHERE key = $1", own.key, end.state)
    if end.is_tripped:
        db.execute("UPDATE legato_hosted_runs SET is_tripped = 1 WHERE key = $1", own.key)
    if end.status != "waiting":
        return Begun(_end(db, own, end.status, keep, has_unkept_input=end.has_unkept_input))
    if end.questions is None:
        waits.give_back(db, own)
    else:
        waits.withdraw_all_but(db, own.key, [question.call_id for question in end.questions])
        waits.ask(db, own, end.questions)
    return _pause(db, own, end, keep)


def _store_last_progress(db: Transaction, progress: Progress) -> bool:
    own = progress.run
    assert own.host
    is_stored = store_progress(db, progress)
    if is_stored or not own.is_durable:  # The same host may have a later attempt at a durable run.
        signals.clear(db, own.host, own.key)
    return is_stored


def _is_stopping(db: Transaction, run: RunRow) -> bool:
    return bool(db.value("SELECT is_stopping FROM legato_hosted_runs WHERE key = $1", run.key))


def _pause(db: Transaction, run: RunRow, end: LegEnd, keep: float) -> Begun:
    if _is_stopping(db, run):
        return Begun(_end(db, run, "stopped", keep, has_unkept_input=False, is_unobserved=True))
    inbox.close(db, run.key, keeps_text=False)
    if waits.has_answers(db, run.key):
        return _answered_leg(db, run, None if run.is_durable else run.host, keep)
    now = time.time()
    expires_at = now + keep if end.may_expire else None
    run = replace(run, status="waiting", host=None, updated_at=now, expires_at=expires_at, wake_at=end.wake_at)
    run = replace(run, problem=end.problem)
    sql = """UPDATE legato_hosted_runs SET status = 'waiting', host = NULL, input = NULL, updated_at = $2,
             expires_at = $3, problem = $4 WHERE key = $1"""
    db.execute(sql, run.key, now, run.expires_at, run.problem)
    return Begun(jobs.advance(db, run, has_job=end.wake_at is not None) if run.is_durable else run)


def _fail_for_now(db: Transaction, run: RunRow) -> RunRow:
    """A durable run that fails keeps all that it needs in order to go on from its checkpoints."""
    inbox.close(db, run.key, keeps_text=True)
    now = time.time()
    sql = """UPDATE legato_hosted_runs SET status = 'failed', host = NULL, is_retryable = 1, is_stopping = 0,
             updated_at = $2, ended_at = $2 WHERE key = $1"""
    db.execute(sql, run.key, now)
    return replace(run, status="failed", host=None, is_retryable=True, updated_at=now, ended_at=now)


def hand_on(
    db: Transaction, progress: Progress, reason: HandOn, charges: Sequence[object], keep: float
) -> Begun | None:
    """Store what a durable run's job has, and leave the rest of its leg to another job."""
    own = progress.run
    if not _store_last_progress(db, progress):
        return None
    if _is_stopping(db, own):
        return Begun(end_early(db, replace(own, host=None), "stopped", keep))
    inbox.close(db, own.key, keeps_text=True)
    jobs.note_charges(db, own, charges)
    if reason.is_asleep:
        jobs.spend(db, own.key)
    if reason.has_done_nothing:
        jobs.discard(db, own)
    elif reason.is_clean:
        jobs.note_clean_end(db, own)
    has_new_status = reason.problem is None or reason.problem != own.problem
    run = replace(
        own,
        crashes=db.value("SELECT crashes FROM legato_hosted_runs WHERE key = $1", own.key),
        status="running" if reason.is_asleep else "queued",
        host=None,
        wake_at=reason.wake_at,
        problem=reason.problem,
        updated_at=time.time() if has_new_status else own.updated_at,
    )
    return Begun(jobs.advance(db, run, has_job=not reason.needs_caller))


def _end(
    db: Transaction, run: RunRow, status: RunStatus, keep: float, *, has_unkept_input: bool, is_unobserved: bool = False
) -> RunRow:
    """`is_unobserved` says that no execution of the run has seen this ending, so the run log has yet to be told."""
    has_waited = run.leg > 1 or run.kind == "workflow" or status != "finished"
    if has_waited:
        waits.withdraw_all_but(db, run.key, ())
    inbox.close(db, run.key, keeps_text=has_unkept_input)
    now = time.time()
    has_left_something = has_unkept_input or run.leg > 1 or status == "interrupted"
    is_thread_behind = run.thread is not None and status != "finished" and has_left_something
    is_untidy = is_thread_behind or (is_unobserved and status == "stopped")
    expires_at = None if run.is_durable and run.status != "reserved" else now + keep
    forget_input = "" if has_unkept_input else ", input = NULL"
    sql = f"""UPDATE legato_hosted_runs SET status = $2, host = NULL, state = NULL, is_untidy = $3, updated_at = $4,
              ended_at = $4, expires_at = $5, is_retryable = 0, wake_at = NULL, problem = NULL {forget_input}
              WHERE key = $1"""
    db.execute(sql, run.key, status, int(is_untidy), now, expires_at)
    times: dict[str, Any] = {"updated_at": now, "ended_at": now, "expires_at": expires_at, "wake_at": None}
    return replace(run, status=status, host=None, is_untidy=is_untidy, is_retryable=False, problem=None, **times)


def end_early(db: Transaction, run: RunRow, status: RunStatus, keep: float) -> RunRow:
    """End a run that no host will end. A host that was only slow is told to stop."""
    signals.send(db, run, "stop")
    return _end(db, run, status, keep, has_unkept_input=True, is_unobserved=True)


def settle_if_abandoned(db: Transaction, key: str, keep: float) -> RunRow | None:
    """The run. If it has lost its process, a plain run is `interrupted`, and a durable run is queued again."""
    run = rows.by_key(db, key)
    return after_crash(db, run, keep) if run and run.is_abandoned else run


def after_crash(db: Transaction, run: RunRow, keep: float) -> RunRow:
    """Settle a run whose process has died."""
    if not run.is_durable:
        return end_early(db, run, "interrupted", keep)
    return end_early(db, run, "stopped", keep) if run.is_stopping else jobs.release(db, run)


def stop(db: Transaction, key: str, keep: float) -> RunRow | None:
    """Ask a run's host to stop it, or stop a run that has no host. Gives the run, unless it had ended before."""
    run = settle_if_abandoned(db, key, keep)
    if run is None or (run.ended_at is not None and not run.is_retryable):
        return None
    if run.host is None:
        _withdraw_from_others(db, run, keep)
        return end_early(db, run, "stopped", keep)
    db.execute("UPDATE legato_hosted_runs SET is_stopping = 1 WHERE key = $1", key)
    signals.send(db, run, "stop")
    return run


def _withdraw_from_others(db: Transaction, run: RunRow, keep: float) -> None:
    """The run's calls end with it, also for a run whose repeated message has met them."""
    ending_ids = set(waits.call_ids(db, run.key))
    for other in others_in_thread(db, run, keep):
        own_ids = set(waits.call_ids(db, other.key))
        if own_ids & ending_ids:
            keep_only_waits(db, other.key, own_ids - ending_ids, keep)


def keep_only_waits(db: Transaction, key: str, call_ids: Collection[str], keep: float) -> RunRow | None:
    """Withdraw the waits that a run's thread no longer has. Gives the run if none is left, and it was stopped."""
    run = rows.by_key(db, key)
    if run is None or run.status != "waiting" or waits.withdraw_all_but(db, key, call_ids):
        return None
    return end_early(db, run, "stopped", keep)


def mark_tidy(db: Transaction, key: str) -> bool:
    """The run's thread has all that it should have. Gives False if another process has said so before."""
    sql = """UPDATE legato_hosted_runs SET is_untidy = 0, input = CASE WHEN thread IS NULL THEN input END
             WHERE key = $1 AND is_untidy = 1"""
    inbox.close(db, key, keeps_text=False)
    return db.execute(sql, key).rowcount > 0


def delete(db: Transaction, run: RunRow) -> None:
    """Delete a run. Its host is told to stop."""
    signals.send(db, run, "stop")
    delete_rows(db, [run.key])


def delete_rows(db: Transaction, keys: Sequence[str]) -> int:
    """Delete runs with all that belongs to them, except for staff's decisions. Gives how many there were."""
    decisions.set_aside(db, keys)
    return db.execute(f"DELETE FROM legato_hosted_runs WHERE key IN ({placeholders(len(keys))})", *keys).rowcount
