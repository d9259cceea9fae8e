"""What runs wait for. One conditional update decides which of two answers wins."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

from legato._json import decode_as, dumps, loads
from legato.errors import NotWaitingError
from legato.messages.parts import new_id
from legato.runs.info import Wait
from legato.runs.journal import Question
from legato.runs.store.rows import RUN_ID, RunRow
from legato.storage import Row, Transaction, as_key, from_key, optional_key, placeholders

_NAMES_IN_A_QUERY = 500
_WAITS = f"""SELECT w.id, w.question, w.created_at, w.decision, w.remarks, w.answered_by, w.answered_at,
            {RUN_ID}, r.name, r.thread, r.resource, r.tenant,
            CASE WHEN w.state = 'open' OR w.leg = r.leg AND r.status = 'queued' THEN r.problem END, r.key
            FROM legato_run_waits w JOIN legato_hosted_runs r ON r.key = w.run"""
# A message that is sent again meets the calls that wait for it, so two runs of a thread may wait on one call.
_IS_FIRST_FOR_ITS_CALL = """NOT EXISTS (
            SELECT 1 FROM legato_hosted_runs other JOIN legato_run_waits same ON same.run = other.key
            WHERE other.thread = r.thread AND other.resource = r.resource AND other.status = 'waiting'
            AND same.state = 'open' AND same.call_id = w.call_id AND same.seq < w.seq)"""


class Remarks(Struct, frozen=True, omit_defaults=True):
    """What a person gave beside a decision."""

    edited_args: dict[str, Any] | None = None
    reason: str | None = None


class StoredAnswer(Struct, frozen=True):
    """An answer that its adapter has checked."""

    decision: Literal["approved", "denied", "answered"]
    data: Any
    remarks: Remarks = Remarks()


class TakenAnswer(Struct, frozen=True):
    """An answer that a leg goes on from."""

    call_id: str
    data: Any
    by: str | None


def ask(db: Transaction, run: RunRow, questions: Sequence[Question]) -> None:
    """Add the questions that do not wait already. A question that the leg asks again, unchanged, waits again."""
    sql = """SELECT call_id, id, state, question FROM legato_run_waits
             WHERE run = $1 AND (state IN ('open', 'answered') OR state = 'taken' AND leg = $2) ORDER BY seq"""
    known = {call_id: rest for call_id, *rest in db.rows(sql, run.key, run.leg)}
    owner = (optional_key(run.resource), optional_key(run.tenant))
    new = []
    # A nested workflow's question comes once for its step, and once for each workflow around it.
    for question in {question.call_id: question for question in questions}.values():
        call_id, text = as_key(question.call_id), dumps(question)
        wait_id, state, old_text = known.get(call_id, (None, None, None))
        if state == "taken" and old_text == text:
            _reopen(db, "id = $1", wait_id)
        elif state in (None, "taken"):
            new.append((new_id(), run.key, call_id, "open", *owner, optional_key(question.approver), text, time.time()))
    columns = ("id", "run", "call_id", "state", "resource", "tenant", "approver", "question", "created_at")
    db.insert("legato_run_waits", columns, new)


def give_back(db: Transaction, run: RunRow) -> None:
    """Let the waits that the leg took be answered again."""
    _reopen(db, "run = $1 AND state = 'taken' AND leg = $2", run.key, run.leg)


def _reopen(db: Transaction, condition: str, *values: object) -> None:
    sql = f"""UPDATE legato_run_waits SET state = 'open', leg = NULL, ticket = NULL, answer = NULL, decision = NULL,
              remarks = NULL, answered_by = NULL, answered_at = NULL WHERE {condition}"""
    db.execute(sql, *values)


def withdraw_all_but(db: Transaction, key: str, call_ids: Collection[str]) -> int:
    """Let nobody answer the run's other waits. Gives how many waits are left."""
    kept = {as_key(call_id) for call_id in call_ids}
    sql = "SELECT id, call_id FROM legato_run_waits WHERE run = $1 AND state IN ('open', 'answered')"
    found = db.rows(sql, key)
    gone = [(wait_id,) for wait_id, call_id in found if call_id not in kept]
    if gone:
        db.execute_many("UPDATE legato_run_waits SET state = 'withdrawn' WHERE id = $1", gone)
    return len(found) - len(gone)


def answer(db: Transaction, key: str, answers: Mapping[str, StoredAnswer], *, by: str | None, ticket: str) -> None:
    """Store answers by the ids of their waits. Raises `ResumeError` if another request was first."""
    sql = """UPDATE legato_run_waits
             SET state = 'answered', ticket = $3, answer = $4, decision = $5, remarks = $6, answered_by = $7,
             answered_at = $8
             WHERE id = $1 AND run = $2 AND state = 'open'"""
    answerer = None if by is None else dumps(by)
    for wait_id, given in answers.items():
        values = (dumps(given.data), given.decision, dumps(given.remarks), answerer, time.time())
        if db.execute(sql, wait_id, key, ticket, *values).rowcount:
            continue
        if db.value("SELECT ticket FROM legato_run_waits WHERE id = $1", wait_id) != ticket:
            raise NotWaitingError(f"The wait {wait_id!r} is answered already, or was withdrawn.")


def has_answers(db: Transaction, key: str) -> bool:
    """Whether there is an answer that no leg has taken."""
    return db.row("SELECT 1 FROM legato_run_waits WHERE run = $1 AND state = 'answered' LIMIT 1", key) is not None


def take_answers(db: Transaction, key: str, leg: int) -> None:
    """Give the stored answers to this leg."""
    db.execute("UPDATE legato_run_waits SET state = 'taken', leg = $2 WHERE run = $1 AND state = 'answered'", key, leg)


def was_taken(db: Transaction, run: RunRow, ticket: str) -> bool:
    """Whether the run's leg goes on from the answers of this request."""
    sql = "SELECT 1 FROM legato_run_waits WHERE run = $1 AND state = 'taken' AND leg = $2 AND ticket = $3 LIMIT 1"
    return db.row(sql, run.key, run.leg, ticket) is not None


def is_queued_by_staff(db: Transaction, run: RunRow) -> bool:
    """Whether the run is queued with an answer of staff."""
    sql = "SELECT 1 FROM legato_run_waits WHERE run = $1 AND state = 'taken' AND leg = $2 AND approver IS NOT NULL"
    return run.status == "queued" and db.row(sql, run.key, run.leg) is not None


def taken_by(db: Transaction, run: RunRow) -> list[TakenAnswer]:
    """The answers that the run's leg goes on from."""
    sql = """SELECT question, answer, answered_by FROM legato_run_waits
             WHERE run = $1 AND state = 'taken' AND leg = $2 ORDER BY seq"""
    return [
        TakenAnswer(decode_as(Question, question).call_id, loads(data), by and loads(by))
        for question, data, by in db.rows(sql, run.key, run.leg)
    ]


def call_ids(db: Transaction, key: str) -> list[str]:
    """The ids of all the calls that the run has ever waited on."""
    found = db.rows("SELECT question FROM legato_run_waits WHERE run = $1 ORDER BY seq", key)
    return [decode_as(Question, question).call_id for (question,) in found]


def of_runs(db: Transaction, keys: Sequence[str]) -> dict[str, list[Wait]]:
    """The open and the answered waits of these runs, by the key of their run."""
    found: dict[str, list[Wait]] = {key: [] for key in keys}
    if keys:
        sql = f"""{_WAITS} WHERE w.run IN ({placeholders(len(keys))}) AND (w.state = 'open' OR w.decision IS NOT NULL)
                  ORDER BY w.seq"""
        for row in db.rows(sql, *keys):
            found[row[-1]].append(_wait_of(row))
    return found


def open_by_name(db: Transaction, key: str, names: Sequence[str]) -> dict[str, Wait]:
    """Those of a run's open waits that have one of these as their id or as their call's id, under that name."""
    found: dict[str, Wait] = {}
    for start in range(0, len(names), _NAMES_IN_A_QUERY):
        some = [as_key(name) for name in names[start : start + _NAMES_IN_A_QUERY] if isinstance(name, str)]
        for column in ("call_id", "id") if some else ():
            sql = f"{_WAITS} WHERE w.run = $1 AND w.state = 'open' AND w.{column} IN ({placeholders(len(some), 1)})"
            found |= {getattr(wait, column): wait for wait in map(_wait_of, db.rows(sql, key, *some))}
    return found


def given_answers(db: Transaction, key: str, call_ids: Sequence[str] | None = None) -> dict[str, Any]:
    """The data of a run's answers by the id of their call, oldest first. It has at least those of `call_ids`."""
    some = [as_key(call_id) for call_id in call_ids] if call_ids and len(call_ids) <= _NAMES_IN_A_QUERY else []
    among = f"AND call_id IN ({placeholders(len(some), 1)})" if some else ""
    sql = f"""SELECT call_id, answer FROM legato_run_waits WHERE run = $1 AND decision IS NOT NULL {among}
              ORDER BY answered_at, seq"""
    return {from_key(call_id): loads(data) for call_id, data in db.rows(sql, key, *some)}


def by_id(db: Transaction, wait_id: str) -> tuple[Wait, str] | None:
    """A wait that is open, with the key of its run."""
    row = db.row(f"{_WAITS} WHERE w.id = $1 AND w.state = 'open'", as_key(wait_id))
    return (_wait_of(row), row[-1]) if row else None


class WaitFilter(Struct, frozen=True, kw_only=True):
    """Which waits to list. A field that is None, or false, does not matter."""

    tenant: str | None = None
    resource: str | None = None
    approvers: Sequence[str] | None = None
    has_no_tenant: bool = False
    has_no_approver: bool = False
    other_than: str | None = None
    """A resource whose waits are left out."""
    is_decided: bool = False
    """Asks for the waits that have been decided, in place of the open waits."""


def matching(db: Transaction, wanted: WaitFilter, limit: int) -> list[Wait]:
    """Open waits oldest first, one for each call, or decided waits newest first."""
    conditions = ["w.decision IS NOT NULL"] if wanted.is_decided else ["w.state = 'open'", _IS_FIRST_FOR_ITS_CALL]
    values: list[object] = []
    tests = {
        "(r.expires_at IS NULL OR r.expires_at > {})": None if wanted.is_decided else time.time(),
        "w.tenant = {}": optional_key(wanted.tenant),
        "w.resource = {}": optional_key(wanted.resource),
        "coalesce(w.resource, '') <> {}": optional_key(wanted.other_than),
    }
    for test, value in tests.items():
        if value is not None:
            values.append(value)
            conditions.append(test.format(f"${len(values)}"))
    if wanted.has_no_tenant:
        conditions.append("w.tenant IS NULL")
    if wanted.has_no_approver:
        conditions.append("w.approver IS NULL")
    if wanted.approvers is not None:
        conditions.append(f"w.approver IN ({placeholders(len(wanted.approvers), after=len(values)) or 'NULL'})")
        values += map(as_key, wanted.approvers)
    order = "w.answered_at DESC" if wanted.is_decided else "w.seq"
    sql = f"{_WAITS} WHERE {' AND '.join(conditions)} ORDER BY {order} LIMIT {limit}"
    return [_wait_of(row) for row in db.rows(sql, *values)]


def _wait_of(row: Row) -> Wait:
    wait_id, text, created_at, decision, remarks_text, answered_by, answered_at, *of_run = row
    run_id, name, thread, resource, tenant, problem, _ = of_run
    remarks = decode_as(Remarks, remarks_text or "{}")
    question = decode_as(Question, text)
    return Wait(
        id=wait_id,
        run_id=from_key(run_id),
        kind=question.kind,
        tool_name=question.tool_name,
        args=question.args,
        payload=question.payload,
        approver=question.approver,
        answer_schema=question.answer_schema,
        call_id=question.call_id,
        name=from_key(name),
        thread=thread and from_key(thread),
        resource=resource and from_key(resource),
        tenant=tenant and from_key(tenant),
        created_at=datetime.fromtimestamp(created_at, UTC),
        decision=decision,
        edited_args=remarks.edited_args,
        reason=remarks.reason,
        answered_by=answered_by and loads(answered_by),
        answered_at=answered_at and datetime.fromtimestamp(answered_at, UTC),
        problem=problem,
    )
