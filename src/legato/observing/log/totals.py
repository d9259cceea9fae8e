"""Adding up runs. Whole hours come from the stored sums, and the rest from the runs themselves."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from legato.models import Usage
from legato.observing.log import sums
from legato.observing.log.conditions import Conditions, conditions_for
from legato.observing.log.filters import Selection
from legato.observing.log.records import Total
from legato.observing.log.schema import PICODOLLARS
from legato.observing.log.status import alive_since
from legato.observing.log.stored import as_datetime
from legato.observing.log.sums import ANY, HOUR, MILLION, NONE
from legato.storage import Row, Transaction, from_key

GROUPINGS = ("day", "hour", "agent", "model", "resource", "tenant")
_PERIODS = {"day": 24 * HOUR, "hour": HOUR}
_SUMMED_COLUMNS = frozenset({"agent", "resource", "tenant"})


def read_totals(db: Transaction, selection: Selection, by: str) -> list[Total]:
    """The sums for each group: periods in their order, and other groups with the most costly first."""
    merged: dict[str | int, list[int]] = {}
    for group, *numbers in _partial_sums(db, selection, by):
        *added, longest = map(int, numbers)
        if earlier := merged.get(group):
            added = list(map(operator.add, added, earlier))
            longest = max(longest, earlier[-1])
        merged[group] = [*added, longest]
    totals = [_read_total(_group_name(group, by), numbers) for group, numbers in merged.items()]
    totals.sort(key=lambda total: total.group or "")
    if by not in _PERIODS:
        totals.sort(key=lambda total: total.known_cost, reverse=True)
    return totals


def _partial_sums(db: Transaction, selection: Selection, by: str) -> Iterator[Row]:
    """Rows of a group, its number of unended runs and its sums. Together they count each selected run once."""
    first_hour = None if selection.since is None else selection.since + -selection.since % HOUR
    end_hour = None if selection.until is None else selection.until - selection.until % HOUR
    has_whole_hour = first_hour is None or end_hour is None or first_hour < end_hour
    is_summed = selection.is_by_columns_alone and selection.columns.keys() <= _SUMMED_COLUMNS
    if not is_summed or not has_whole_hour:
        yield from _sum_runs(db, selection, by)
        return
    whole_hours = replace(selection, since=first_hour, until=end_hour)
    yield from _sum_hours(db, whole_hours, by)
    yield from _sum_runs(db, replace(whole_hours, is_unended=True), by)
    if first_hour != selection.since:
        yield from _sum_runs(db, replace(selection, until=first_hour), by)
    if end_hour != selection.until:
        yield from _sum_runs(db, replace(selection, since=end_hour), by)


def _sum_runs(db: Transaction, selection: Selection, by: str) -> list[Row]:
    conditions = conditions_for(db, selection)
    spent, join = ("models", sums.WITH_MODELS) if by == "model" else ("runs", "")
    if by in _PERIODS:
        group = f"runs.started_at - runs.started_at % {_PERIODS[by]}"
    else:
        group = f"coalesce({spent}.{by}, '{NONE}')"
    # An interrupted run may have made requests that were never written, so its cost is unknown.
    has_process = f"runs.heartbeat_at IS NULL OR runs.heartbeat_at >= {alive_since(db):d}"
    if conditions.is_led:
        chosen = f"WHERE runs.key IN (SELECT runs.key FROM {conditions.tables} {conditions.sql})"
    else:
        chosen = conditions.sql
    columns = f"{group}, count(runs.heartbeat_at), {sums.aggregates(spent, has_process)}"
    sql = f"SELECT {columns} FROM legato_runs AS runs {join} {chosen} GROUP BY 1"
    return db.rows(sql, *conditions.values)


def _sum_hours(db: Transaction, selection: Selection, by: str) -> list[Row]:
    conditions = Conditions()
    for column, value in selection.columns.items():
        conditions.add(f"{column} =", value)
    if selection.since is not None:
        conditions.add("hour >=", selection.since)
    if selection.until is not None:
        conditions.add("hour <", selection.until)
    if "resource" not in selection.columns:
        conditions.add("resource <>" if by == "resource" else "resource =", ANY)
    conditions.add("model <>" if by == "model" else "model =", ANY)
    group = f"hour - hour % {_PERIODS[by]}" if by in _PERIODS else by
    added = ", ".join(f"sum({name})" for name in sums.ADDED_COLUMNS)
    sql = f"SELECT {group}, 0, {added}, max(longest) FROM legato_run_sums {conditions.sql} GROUP BY 1"
    return db.rows(sql, *conditions.values)


def _read_total(group: str | None, numbers: list[int]) -> Total:
    unended_runs, runs, failures, priced_runs, millionths, picodollars, microseconds, *tokens, longest = numbers
    timed_runs = runs - unended_runs
    known_cost = Decimal(millionths * MILLION + picodollars) / PICODOLLARS
    return Total(
        group=group,
        runs=runs,
        failures=failures,
        usage=Usage(**dict(zip(sums.TOKEN_COLUMNS, tokens, strict=True)), by_model={}),
        cost=known_cost if priced_runs == runs else None,
        known_cost=known_cost,
        unpriced_runs=runs - priced_runs,
        timed_runs=timed_runs,
        mean_seconds=microseconds / timed_runs / MILLION if timed_runs else 0.0,
        max_seconds=longest / MILLION,
    )


def _group_name(group: str | int, by: str) -> str | None:
    if isinstance(group, int):
        return as_datetime(group).strftime("%Y-%m-%d" if by == "day" else "%Y-%m-%dT%H:00Z")
    if group == NONE:
        return None
    return group if group.startswith("\\sha256:") else from_key(group)  # A very long name is stored as its hash.
