"""The statements that change the log. Each is harmless if it is repeated."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from legato._json import dumps
from legato.models.prices import Charge, cost_of, total_cost
from legato.observing.log.records import LoggedScore
from legato.observing.log.schema import PICODOLLARS
from legato.observing.log.stored import PricedCharge, Summary, charges_by_model, sum_cost, sum_usage
from legato.storage import Row, Transaction, as_key

_DELETED_AT_ONCE = 1000


class RunEntry(NamedTuple):
    """A run that waits to be written. It is priced later, since the price list is slow to load."""

    summary: Summary
    charges: Sequence[Charge]
    details: str


class ScoreEntry(NamedTuple):
    """A score that waits to be written. `key`, `resource` and `started_at` are those of its record."""

    key: str
    id: str
    resource: str | None
    started_at: int
    score: LoggedScore
    charges: Sequence[Charge]


Entry = RunEntry | ScoreEntry


class _RunRows(NamedTuple):
    run: Row
    details: Row
    models: list[Row]


class Batch:
    """The rows that one transaction writes."""

    def __init__(self) -> None:
        self._runs: dict[str, _RunRows] = {}
        self._scores: list[Row] = []

    def add(self, entry: Entry) -> None:
        """Price an entry, and make its rows."""
        if isinstance(entry, RunEntry):
            self._runs[as_key(entry.summary.key)] = _run_rows(entry)
            return
        score = replace(entry.score, cost=total_cost(entry.charges))
        resource = _optional_key(entry.resource)
        self._scores.append((as_key(entry.key), as_key(entry.id), resource, entry.started_at, dumps(score)))

    def write(self, db: Transaction) -> None:
        """Store the rows. A durable run keeps its key when it runs again, and then replaces its unfinished record."""
        runs = self._runs.values()
        db.execute_many(
            "DELETE FROM legato_runs WHERE key = $1 "
            "AND finish_reason IN ('error', 'aborted', 'failed', 'cancelled', 'waiting')",
            [(key,) for key in self._runs],
        )
        _insert(db, "legato_runs", [rows.run for rows in runs])
        _insert(db, "legato_run_details", [rows.details for rows in runs])
        _insert(db, "legato_run_models", [row for rows in runs for row in rows.models])
        _insert(db, "legato_run_scores", self._scores)


def delete_some(db: Transaction, condition: str, value: object) -> int:
    """Delete some of the runs that meet a condition on `$1`, and after the last run the scores. Gives how many runs."""
    chosen = f"SELECT key FROM legato_runs WHERE {condition} LIMIT {_DELETED_AT_ONCE}"
    deleted = db.execute(f"DELETE FROM legato_runs WHERE key IN ({chosen})", value).rowcount
    if not deleted:
        db.execute(f"DELETE FROM legato_run_scores WHERE {condition}", value)
    return deleted


def _insert(db: Transaction, table: str, rows: Sequence[Row]) -> None:
    if rows:
        places = ", ".join(f"${number}" for number in range(1, len(rows[0]) + 1))
        db.execute_many(f"INSERT INTO {table} VALUES ({places}) ON CONFLICT DO NOTHING", rows)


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
        _optional_key(summary.thread),
        _optional_key(summary.resource),
        summary.finish_reason,
        summary.started_at,
        summary.ended_at,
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
    return _RunRows(run, (key, entry.details), models)


def _token_columns(charges: Sequence[PricedCharge]) -> Row:
    usage = sum_usage(charges)
    return (
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.reasoning_tokens,
        usage.requests,
    )


def _cost_column(cost: Decimal | None) -> int | None:
    return None if cost is None else round(cost * PICODOLLARS)


def _optional_key(text: str | None) -> str | None:
    return None if text is None else as_key(text)
