"""Which runs a question is about."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import TypedDict, get_args

from legato._checks import check_keywords, check_type, parse_choice
from legato.errors import OptionError
from legato.loop.contracts.result import FinishReason
from legato.observing.log.stored import as_microseconds
from legato.storage import as_key

Moment = datetime | date | timedelta | str
"""A time; the start of a day; a time that long ago; or one of these as text, such as `2026-03-01` or `7d`."""

FINISH_REASONS = (*get_args(FinishReason), "success", "failed", "suspended", "cancelled", "waiting")
_NARROW_FILTERS = ("thread", "run_id")
# A capital M often means months. Read as minutes, it would make `purge` delete nearly everything.
_AGE = re.compile(r"(\d+(?:\.\d+)?)\s*([smhdwSHDW])")
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Filters(TypedDict, total=False):
    """A run has to meet every filter that is not None."""

    agent: str | None
    """The agent that was called, or the workflow's id."""
    resource: str | None
    thread: str | None
    run_id: str | None
    finish_reason: str | None
    since: Moment | None
    """Runs that started at this time or later."""
    until: Moment | None
    """Runs that started before this time."""


class Conditions:
    """A WHERE clause on `legato_runs AS runs`, and its values."""

    def __init__(self) -> None:
        self.values: list[object] = []
        self._clauses: list[str] = []

    def add(self, left_side: str, *values: object) -> None:
        """Add a comparison, such as `runs.agent =`, with the value or the row of values on its right side."""
        places = []
        for value in values:
            self.values.append(value)
            places.append(f"${len(self.values)}")
        self._clauses.append(f"{left_side} ({', '.join(places)})")

    @property
    def sql(self) -> str:
        """The clause, which is empty without a condition."""
        return f"WHERE {' AND '.join(self._clauses)}" if self._clauses else ""


def parse_filters(method: str, filters: Mapping[str, object]) -> Conditions:
    """Check the filters that were given to `method`."""
    check_keywords(method, filters, Filters.__annotations__, {})
    conditions = Conditions()
    is_narrow = any(filters.get(name) is not None for name in _NARROW_FILTERS)
    for name, value in filters.items():
        if value is None:
            continue
        if name == "since":
            conditions.add("runs.started_at >=", parse_moment(name, value))
        elif name == "until":
            conditions.add("runs.started_at <", parse_moment(name, value))
        elif is_narrow and name not in _NARROW_FILTERS:
            # No index fits this expression, which keeps SQLite from preferring a broad index with more columns.
            conditions.add(f"runs.{name} || '' =", _parse_name(name, value))
        else:
            conditions.add(f"runs.{name} =", _parse_name(name, value))
    return conditions


def _parse_name(name: str, value: object) -> str:
    if name == "finish_reason":
        return parse_choice(name, value, FINISH_REASONS)
    check_type(name, value, str, "a string")
    return as_key(str(value))


def parse_moment(name: str, given: object) -> int:
    """A `Moment` as the log stores times. As in Python itself, a time without a zone is local."""
    check_type(name, given, (date, timedelta, str), "a datetime, a date, a timedelta or a string")
    try:
        return as_microseconds(_as_datetime(given))
    except (ValueError, OverflowError):
        raise OptionError(
            f"{name} cannot be {given!r}. Write a time such as 2026-03-01 or 2026-03-01T14:30Z, "
            "or an age such as 30m, 12h or 7d."
        ) from None


def _as_datetime(given: object) -> datetime:
    if isinstance(given, str):
        given = _parse_text(given.strip())
    if isinstance(given, timedelta):
        return datetime.now(UTC) - given
    if isinstance(given, datetime):
        return given if given.tzinfo else given.astimezone()
    assert isinstance(given, date)
    return datetime.combine(given, time()).astimezone()


def _parse_text(text: str) -> datetime | date | timedelta:
    if age := _AGE.fullmatch(text):
        return timedelta(seconds=float(age[1]) * _SECONDS_IN[age[2].lower()])
    if text.lower() == "today":
        return date.today()
    if text.lower() == "yesterday":
        return date.today() - timedelta(days=1)
    return datetime.fromisoformat(text.upper())
