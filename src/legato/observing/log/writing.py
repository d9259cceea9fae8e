"""The statements that add to the log. Each is harmless if it is repeated."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec.structs import replace

from legato._json import dumps
from legato.errors import ForgottenError, ThreadAccessError
from legato.models.prices import Charge, cost_of, total_cost
from legato.observing.log import inner_owners, search, sums
from legato.observing.log.deleting import delete_runs, is_among
from legato.observing.log.inner_owners import Owner
from legato.observing.log.records import LoggedScore
from legato.observing.log.schema import PICODOLLARS
from legato.observing.log.status import CUT_SHORT, STATUS_BY_ENDING, Status, database_time
from legato.observing.log.stored import PricedCharge, Summary, charges_by_model, sum_cost, sum_usage
from legato.storage import Row, Transaction, as_key, optional_key, owners

_MOST_TOKENS = 2**40  # Millions of runs with this many still add up to an integer that a database can hold.
_MOST_PICODOLLARS = 2**63 - 1
_UNFINISHED_ENDINGS = ("running", "error", "aborted", "failed", "cancelled", "waiting")
_SPENDING_COLUMNS = (*sums.TOKEN_COLUMNS, "cost")
_RUN_COLUMNS = (
    *("key", "run_id", "agent", "thread", "resource", "tenant", "finish_reason", "status", "started_at", "ended_at"),
    *("is_durable", "is_evaluation", *_SPENDING_COLUMNS, "summary", "heartbeat_at"),
)


class RunEntry(NamedTuple):
    """A run that waits to be written. It is priced later, since the price list is slow to load."""

    summary: Summary
    charges: Sequence[Charge]
    details: str
    searched: Any
    """The question and the answer, as far as they are kept: texts, or a workflow's JSON data."""
    began_at: float | None = None
    """When the run began, or the outermost run that it is part of. An owner who was forgotten since gets no entry."""
    inner_owners: Sequence[Owner] = ()


class ScoreEntry(NamedTuple):
    """A score that waits to be written. `key`, the owners and `started_at` are those of its record."""

    key: str
    id: str
    resource: str | None
    tenant: str | None
    started_at: int
    score: LoggedScore
    charges: Sequence[Charge]
    began_at: float | None = None
    inner_owners: Sequence[Owner] = ()


class Beat(NamedTuple):
    """A sign that the process of the run with this key lives."""

    key: str


class StatusEntry(NamedTuple):
    """What became of a run while nothing observed it. It applies to the part with this `key`, or else to open parts."""

    agent: str
    run_id: str
    status: Status
    key: str | None = None


Entry = RunEntry | ScoreEntry | Beat | StatusEntry


class _RunRows(NamedTuple):
    summary: Summary
    run: Row
    details: Row
    models: list[Row]
    words: str
    inner_owners: Sequence[Owner]


class Batch:
    """The rows that one transaction writes."""

    def __init__(self) -> None:
        self._runs: dict[str, tuple[RunEntry, _RunRows]] = {}
        self._scores: list[tuple[ScoreEntry, Row]] = []
        self._beats: list[str] = []
        self._statuses: list[StatusEntry] = []

    def add(self, entry: Entry) -> None:
        """Price an entry, and make its rows. Raises for an entry that the tables cannot hold."""
        if isinstance(entry, RunEntry):
            self._runs[as_key(entry.summary.key)] = entry, _run_rows(entry)
        elif isinstance(entry, ScoreEntry):
            self._scores.append((entry, score_row(entry)))
        elif isinstance(entry, Beat):
            self._beats.append(as_key(entry.key))
        else:
            self._statuses.append(entry)

    def write(self, db: Transaction) -> None:
        """Store the rows."""
        now = database_time(db)
        if runs := self._admitted_runs(db):
            _write_runs(db, runs, now)
        if scores := self._admitted_scores(db):
            write_scores(db, scores)
        if self._beats:
            sql = "UPDATE legato_runs SET heartbeat_at = $1 WHERE key = $2 AND heartbeat_at IS NOT NULL"
            db.execute_many(sql, [(now, key) for key in self._beats])
        sums.recount(db, {group for status in self._statuses for group in _write_status(db, status)})

    def _admitted_runs(self, db: Transaction) -> dict[str, _RunRows]:
        """The runs whose owners have not been forgotten. A run that names no tenant gets its resource's.

        If the owner of a run inside has been forgotten, the record is written without its text.
        """
        admitted = {}
        for key, (entry, rows) in self._runs.items():
            summary = entry.summary
            named = None if summary.is_evaluation else summary.tenant  # An evaluation binds nobody.
            with suppress(ForgottenError):
                tenant = _admit(db, summary.resource, named, entry.began_at)
                kept = entry
                if tenant and not summary.tenant:
                    kept = kept._replace(summary=replace(summary, tenant=tenant))
                if _has_forgotten_inner_owner(db, entry):
                    bare_summary, bare_details = inner_owners.without_text(kept.summary, kept.details)
                    kept = kept._replace(summary=bare_summary, details=bare_details, searched=None, inner_owners=())
                admitted[key] = rows if kept is entry else _run_rows(kept)
        return admitted

    def _admitted_scores(self, db: Transaction) -> list[Row]:
        admitted = []
        for entry, row in self._scores:
            with suppress(ForgottenError):
                tenant = _admit(db, entry.resource, entry.tenant, entry.began_at)
                kept = entry if tenant == entry.tenant else entry._replace(tenant=tenant)
                if _has_forgotten_inner_owner(db, entry):
                    kept = kept._replace(score=replace(entry.score, reason=None))
                admitted.append(row if kept is entry else score_row(kept))
        return admitted


def _admit(db: Transaction, resource: str | None, tenant: str | None, began_at: float | None) -> str | None:
    """The tenant to record. A run that has named the wrong tenant is over, so it is recorded as it was asked for."""
    try:
        return owners.admit_write(db, resource, tenant, began_at=began_at)
    except ThreadAccessError:
        return tenant


def _has_forgotten_inner_owner(db: Transaction, entry: RunEntry | ScoreEntry) -> bool:
    try:
        for owner in entry.inner_owners:
            # Each is asked for alone, so that the log binds no resource of a run inside to a tenant.
            owners.admit_write(db, owner.resource, None, began_at=entry.began_at)
            owners.admit_write(db, None, owner.tenant, began_at=entry.began_at)
    except ForgottenError:
        return True
    return False


def _write_runs(db: Transaction, given: dict[str, _RunRows], now: int) -> None:
    """A record replaces an unfinished one with its key: an earlier look at the run, or a durable run's failed try."""
    stored = db.rows(f"SELECT key, finish_reason FROM legato_runs AS runs WHERE {is_among(given)}", *given)
    finished = {key for key, ending in stored if ending not in _UNFINISHED_ENDINGS}
    delete_runs(db, [key for key, _ in stored if key not in finished])
    runs = {key: rows for key, rows in given.items() if key not in finished}
    if not runs:
        return

    beats = [now if rows.summary.finish_reason == "running" else None for rows in runs.values()]
    db.insert("legato_runs", _RUN_COLUMNS, [(*rows.run, beat) for rows, beat in zip(runs.values(), beats, strict=True)])
    db.insert("legato_run_details", ("key", "details"), [rows.details for rows in runs.values()])
    models = [row for rows in runs.values() for row in rows.models]
    db.insert("legato_run_models", ("key", "model", *_SPENDING_COLUMNS), models)
    search.add_to_index(db, [(key, rows.summary.started_at, rows.words) for key, rows in runs.items()])
    inner_owners.add(db, [(key, owner) for key, rows in runs.items() for owner in rows.inner_owners])
    sums.add_runs(db, is_among(runs), list(runs))
    summaries = [rows.summary for rows in runs.values()]
    _end_waits(db, summaries)
    _claim_feedback(db, summaries)


def _write_status(db: Transaction, entry: StatusEntry) -> list[Row]:
    """Gives the groups whose sums are out of date.

    A record that still has a heartbeat has lost its process. It ends here, at a cost that is unknown.
    """
    # Another process may have finished the part before this entry is written.
    is_named = f"key || '' = $3 AND finish_reason || '' IN {_UNFINISHED_ENDINGS}"
    is_open = "$3 = '' AND status || '' IN ('waiting', 'queued', 'running')"
    sql = f"""SELECT key, status, heartbeat_at FROM legato_runs
              WHERE run_id = $1 AND agent || '' = $2 AND ({is_named} OR {is_open})"""
    values = (as_key(entry.run_id), as_key(entry.agent), as_key(entry.key or ""))
    groups = []
    for key, status, heartbeat_at in db.rows(sql, *values):
        db.execute("UPDATE legato_runs SET status = $2, heartbeat_at = NULL WHERE key = $1", key, entry.status)
        if heartbeat_at is not None:
            for table in ("legato_runs", "legato_run_models"):
                db.execute(f"UPDATE {table} SET cost = NULL WHERE key = $1", key)
            sums.add_runs(db, "runs.key = $1", [key])
        elif (status in CUT_SHORT) != (entry.status in CUT_SHORT):
            groups += sums.groups_of(db, "runs.key = $1", [key])
    return groups


def _end_waits(db: Transaction, summaries: Sequence[Summary]) -> None:
    """The part of a run that paused waits no longer, once another part has gone on from it."""
    db.execute_many(
        "UPDATE legato_runs SET status = 'finished', next_key = $2 "
        "WHERE run_id = $1 AND key <> $2 AND started_at <= $3 AND agent || '' = $4 AND status || '' = 'waiting'",
        [
            (as_key(summary.continued_run_id), as_key(summary.key), summary.started_at, as_key(summary.agent))
            for summary in summaries
            if summary.continued_run_id and summary.has_gone_on
        ],
    )


def _claim_feedback(db: Transaction, summaries: Sequence[Summary]) -> None:
    """Feedback may come before its run's record. It also moves along to the newest part of a run that keeps its id."""
    run_ids = [as_key(summary.run_id) for summary in summaries]
    sql = f"SELECT run_id FROM legato_run_feedback WHERE {is_among(run_ids, 'run_id')}"
    rated = {run_id for (run_id,) in db.rows(sql, *run_ids)}
    for run_id, summary in zip(run_ids, summaries, strict=True):
        if run_id not in rated:
            continue
        whose = "TRUE" if summary.continued_run_id == summary.run_id else "(key IS NULL OR key = $1)"
        db.execute(
            "UPDATE legato_run_feedback SET key = $1, started_at = $2, resource = $3, tenant = $4 "
            f"WHERE run_id = $5 AND {whose}",
            as_key(summary.key),
            summary.started_at,
            optional_key(summary.resource),
            optional_key(summary.tenant),
            run_id,
        )


def score_row(entry: ScoreEntry) -> Row:
    """The row that `write_scores` takes."""
    score = replace(entry.score, cost=total_cost(entry.charges))
    return (
        as_key(entry.key),
        as_key(entry.id),
        optional_key(entry.resource),
        optional_key(entry.tenant),
        entry.started_at,
        as_key(score.scorer_id),
        score.score,
        dumps(score),
    )


def write_scores(db: Transaction, rows: Sequence[Row]) -> None:
    """Store scores. One that is stored already is left as it is."""
    db.execute_many(
        "INSERT INTO legato_run_scores (key, id, resource, tenant, started_at, name, number, score) "
        "VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING",
        rows,
    )


def _run_rows(entry: RunEntry) -> _RunRows:
    charges = [PricedCharge(charge.model, charge.usage, cost_of(charge)) for charge in entry.charges]
    summary = replace(entry.summary, charges=charges)
    key = as_key(summary.key)
    tokens = _token_columns(charges)
    cost = sum_cost(charges)
    run = (
        key,
        as_key(summary.run_id),
        as_key(summary.agent),
        optional_key(summary.thread),
        optional_key(summary.resource),
        optional_key(summary.tenant),
        summary.finish_reason,
        STATUS_BY_ENDING.get(summary.finish_reason, "finished"),
        summary.started_at,
        summary.ended_at,
        int(summary.is_durable),
        int(summary.is_evaluation),
        *tokens,
        _cost_column(cost),
        dumps(summary),
    )
    models = []
    for model, own in charges_by_model(charges).items():
        model_cost = sum_cost(own)
        if model_cost is None and cost is not None:  # The model only refused requests, which needs no price.
            model_cost = Decimal(0)
        model_tokens = tokens if len(own) == len(charges) else _token_columns(own)
        models.append((key, as_key(model), *model_tokens, _cost_column(model_cost)))
    words = search.indexed_words(search.texts_in(entry.searched))
    return _RunRows(summary, run, (key, entry.details), models, words, entry.inner_owners)


def _token_columns(charges: Sequence[PricedCharge]) -> Row:
    usage = sum_usage(charges)
    counts = tuple(getattr(usage, name) for name in sums.TOKEN_COLUMNS)
    if not all(isinstance(count, int) and abs(count) <= _MOST_TOKENS for count in counts):
        raise OverflowError("A count of tokens is out of range.")
    return counts


def _cost_column(cost: Decimal | None) -> int | None:
    if cost is None:
        return None
    picodollars = round(cost * PICODOLLARS)
    if abs(picodollars) > _MOST_PICODOLLARS:
        raise OverflowError("A cost is out of range.")
    return picodollars
