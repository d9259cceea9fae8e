"""The queries that read the log."""

from __future__ import annotations

from decimal import Decimal

from legato._json import decode_as
from legato.models import Usage
from legato.observing.log.filters import Conditions
from legato.observing.log.records import LoggedScore, RunRecord, Total
from legato.observing.log.schema import PICODOLLARS
from legato.observing.log.stored import Details, Summary, as_datetime, read_record
from legato.storage import Row, Transaction, as_key, from_key

GROUPINGS = ("day", "hour", "agent", "model", "resource")
_MILLION = 1_000_000
_PERIODS = {"day": 86_400 * _MILLION, "hour": 3600 * _MILLION}
_NEWEST_FIRST = "ORDER BY runs.started_at DESC, runs.key DESC"


def find_position(db: Transaction, run_id_or_key: str) -> Row | None:
    """The start and the key of the record that is the newest with this run id, or else has this key."""
    for column in ("run_id", "key"):
        sql = f"SELECT started_at, key FROM legato_runs AS runs WHERE {column} = $1 {_NEWEST_FIRST} LIMIT 1"
        if row := db.row(sql, as_key(run_id_or_key)):
            return row
    return None


def read_one(db: Transaction, run_id_or_key: str) -> RunRecord | None:
    """The whole record of one run."""
    position = find_position(db, run_id_or_key)
    if position is None:
        return None
    conditions = Conditions()
    conditions.add("runs.key =", position[1])
    return read_page(db, conditions, limit=1, with_spans=True)[0]


def read_page(db: Transaction, conditions: Conditions, *, limit: int, with_spans: bool) -> list[RunRecord]:
    """The newest records that meet the conditions."""
    page = f"FROM legato_runs AS runs {conditions.sql} {_NEWEST_FIRST} LIMIT {limit:d}"
    on_page = f"WHERE key IN (SELECT key {page})"

    scores: dict[str, list[LoggedScore]] = {}
    for key, score in db.rows(f"SELECT key, score FROM legato_run_scores {on_page} ORDER BY id", *conditions.values):
        scores.setdefault(key, []).append(decode_as(LoggedScore, score))
    details: dict[str, Details] = {}
    if with_spans:
        for key, text in db.rows(f"SELECT key, details FROM legato_run_details {on_page}", *conditions.values):
            details[key] = decode_as(Details, text)

    records = []
    for key, summary in db.rows(f"SELECT key, summary {page}", *conditions.values):
        records.append(read_record(decode_as(Summary, summary), details.get(key), scores.get(key, [])))
    return records


def read_totals(db: Transaction, conditions: Conditions, by: str) -> list[Total]:
    """The sums for each group: periods in their order, and other groups with the most costly first."""
    tables = "legato_runs AS runs"
    spent = "runs"
    if by in _PERIODS:
        group = f"runs.started_at - runs.started_at % {_PERIODS[by]}"
    elif by == "model":
        tables += " JOIN legato_run_models AS models ON models.key = runs.key"
        spent = "models"
        group = "models.model"
    else:
        group = f"runs.{by}"
    # Millionths of a dollar are added apart from the rest, so that no sum overflows SQLite's integers.
    sql = f"""
        SELECT {group}, count(*), count(*) FILTER (WHERE runs.finish_reason IN ('error', 'failed')),
            count({spent}.cost), sum({spent}.cost / {_MILLION}), sum({spent}.cost % {_MILLION}),
            avg(runs.ended_at - runs.started_at), max(runs.ended_at - runs.started_at),
            sum({spent}.input_tokens), sum({spent}.output_tokens), sum({spent}.cache_read_tokens),
            sum({spent}.cache_write_tokens), sum({spent}.reasoning_tokens), sum({spent}.requests)
        FROM {tables} {conditions.sql} GROUP BY 1"""
    totals = [_read_total(row, by) for row in db.rows(sql, *conditions.values)]
    totals.sort(key=lambda total: total.group or "")
    if by not in _PERIODS:
        totals.sort(key=lambda total: total.known_cost, reverse=True)
    return totals


def _read_total(row: Row, by: str) -> Total:
    group, runs, failures, priced_runs, millionths, picodollars, mean_time, max_time, *tokens = row
    input_tokens, output_tokens, cache_read, cache_write, reasoning, requests = map(int, tokens)
    known_cost = Decimal(int(millionths or 0) * _MILLION + int(picodollars or 0)) / PICODOLLARS
    return Total(
        group=_group_name(group, by),
        runs=runs,
        failures=failures,
        usage=Usage(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_write,
            reasoning_tokens=reasoning,
            requests=requests,
        ),
        cost=known_cost if priced_runs == runs else None,
        known_cost=known_cost,
        unpriced_runs=runs - priced_runs,
        mean_seconds=float(mean_time) / _MILLION,
        max_seconds=max_time / _MILLION,
    )


def _group_name(group: str | int | None, by: str) -> str | None:
    if isinstance(group, int):
        return as_datetime(group).strftime("%Y-%m-%d" if by == "day" else "%Y-%m-%dT%H:00Z")
    if group is None or group.startswith("\\sha256:"):  # A very long name is stored as its hash.
        return group
    return from_key(group)
