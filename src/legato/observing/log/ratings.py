"""Listing feedback and scores across runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from legato._json import decode_as
from legato.observing.log.filters import RATING_TABLES
from legato.observing.log.records import Feedback, LoggedScore
from legato.storage import Transaction, as_key, from_key, placeholders


class RatingFilter(NamedTuple):
    """A field that is None or empty does not matter."""

    kind: Literal["feedback", "score"]
    names: Sequence[str] = ()
    run_id: str | None = None
    agent: str | None = None
    thread: str | None = None
    resource: str | None = None
    tenant: str | None = None
    author: str | None = None
    """For feedback only."""


class RatedRun(NamedTuple):
    """One rating, and the run that it is about."""

    rating: Feedback | LoggedScore
    started_at: int
    run_id: str
    agent: str
    thread: str | None
    resource: str | None
    tenant: str | None


class RatingPage(NamedTuple):
    """Some ratings, and how many match in all."""

    found: list[RatedRun]
    total: int


def list_ratings(db: Transaction, wanted: RatingFilter, *, offset: int, limit: int) -> RatingPage:
    """The ratings of the newest runs first."""
    conditions = ["runs.is_evaluation = 0"]
    values: list[str] = []
    columns = {
        "runs.run_id": [wanted.run_id],
        "runs.agent": [wanted.agent],
        "runs.thread": [wanted.thread],
        "rating.resource": [wanted.resource],
        "rating.tenant": [wanted.tenant],
        "rating.author": [wanted.author],
        "rating.name": wanted.names,
    }
    for column, allowed in columns.items():
        if keys := [as_key(value) for value in allowed if value is not None]:
            conditions.append(f"{column} IN ({placeholders(len(keys), after=len(values))})")
            values += keys

    source = f"{RATING_TABLES[wanted.kind]} rating JOIN legato_runs runs USING (key) WHERE {' AND '.join(conditions)}"
    sql = f"""SELECT rating.{wanted.kind}, runs.started_at, runs.run_id, runs.agent, runs.thread, runs.resource,
                     runs.tenant
              FROM {source} ORDER BY rating.started_at DESC, 3, 1 LIMIT {limit:d} OFFSET {offset:d}"""
    found = [
        RatedRun(_rating_of(wanted, text), started_at, *(name and from_key(name) for name in names))
        for text, started_at, *names in db.rows(sql, *values)
    ]
    return RatingPage(found, db.value(f"SELECT count(*) FROM {source}", *values))


def _rating_of(wanted: RatingFilter, text: str) -> Feedback | LoggedScore:
    return decode_as(Feedback, text) if wanted.kind == "feedback" else decode_as(LoggedScore, text)
