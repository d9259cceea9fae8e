"""Which runs a question is about."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple, TypedDict, get_args

from legato._checks import check_keywords, check_type, parse_choice
from legato.errors import OptionError
from legato.loop.contracts.result import FinishReason
from legato.observing.log.feedback import value_columns
from legato.observing.log.search import wanted_words
from legato.observing.log.status import Status
from legato.observing.log.stored import as_microseconds
from legato.storage import as_key

Moment = datetime | date | timedelta | str
"""A time; the start of a day; a time that long ago; or one of these as text, such as `2026-03-01` or `7d`."""

FINISH_REASONS = (*get_args(FinishReason), "success", "failed", "suspended", "cancelled", "waiting")
_COLUMNS = ("agent", "resource", "tenant", "thread", "run_id", "finish_reason")
RATING_TABLES = {"feedback": "legato_run_feedback", "score": "legato_run_scores"}
_COMPARISONS = {"$lt": "<", "$lte": "<=", "$gt": ">", "$gte": ">="}
_RATING_TEST = re.compile(r"([^<>=]*[^<>=!])(?:(<=|>=|==|<|>|=)([^<>=].*))?", re.DOTALL)
_MOST_WORDS = 50
# A capital M often means months. Read as minutes, it would make `purge` delete nearly everything.
_AGE = re.compile(r"(\d+(?:\.\d+)?)\s*([smhdwSHDW])")
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Filters(TypedDict, total=False):
    """A run has to meet every filter that is not None."""

    agent: str | None
    """The agent that was called, or the workflow's id."""
    resource: str | None
    tenant: str | None
    thread: str | None
    run_id: str | None
    status: Status | str | None
    finish_reason: str | None
    since: Moment | None
    """Runs that started at this time or later."""
    until: Moment | None
    """Runs that started before this time."""
    text: str | None
    """Runs whose question and answer together have all of these words."""
    feedback: Mapping[str, Any] | None
    """By the feedback's name: a value, bounds such as `{"$lt": 3}`, or None for any value."""
    score: Mapping[str, Any] | None
    """By the scorer's id, and otherwise like `feedback`."""
    evaluations: bool | None
    """True gives the runs of evaluations, in place of all the others."""


class Rating(NamedTuple):
    """What a run's feedback or score of one name has to be."""

    table: str
    name: str
    tests: list[tuple[str, str, object]]
    """Each is a column, a comparison and a value."""

    @property
    def has_bounds(self) -> bool:
        """Whether a range of values is wanted, and not one value."""
        return any(comparison != "=" for _, comparison, _ in self.tests)


@dataclass(frozen=True)
class Selection:
    """`Filters`, checked. Texts are as the tables hold them, and times are microseconds since the epoch."""

    columns: Mapping[str, str] = field(default_factory=dict)
    status: str | None = None
    since: int | None = None
    until: int | None = None
    words: tuple[str, ...] = ()
    ratings: tuple[Rating, ...] = ()
    is_evaluation: bool = False
    before: tuple[int, str] | None = None
    """The start and the key of the last record of the previous page."""
    is_unended: bool = False
    """Only the runs that are under way, or that lost their process."""

    @property
    def is_by_columns_alone(self) -> bool:
        """Whether only `columns` and the times select."""
        return not (self.status or self.words or self.ratings or self.is_evaluation)


def parse_filters(method: str, filters: Mapping[str, Any]) -> Selection:
    """Check the filters that were given to `method`."""
    check_keywords(method, filters, Filters.__annotations__, {})
    given = {name: value for name, value in filters.items() if value is not None}
    check_type("evaluations", given.get("evaluations", False), bool, "True or False")
    return Selection(
        columns={name: _parse_name(name, given[name]) for name in _COLUMNS if name in given},
        status=parse_choice("status", given["status"], get_args(Status)) if "status" in given else None,
        since=parse_moment("since", given["since"]) if "since" in given else None,
        until=parse_moment("until", given["until"]) if "until" in given else None,
        words=_parse_words(given.get("text", "")),
        ratings=(*_parse_ratings("feedback", given), *_parse_ratings("score", given)),
        is_evaluation=given.get("evaluations", False),
    )


def _parse_words(text: str) -> tuple[str, ...]:
    check_type("text", text, str, "a string")
    words = wanted_words(text)
    if text.strip() and not words:
        raise OptionError(f"text has no word or number to search for: {text!r}.")
    if len(words) > _MOST_WORDS:
        raise OptionError(f"text may have at most {_MOST_WORDS} different words.")
    return tuple(words)


def _parse_ratings(kind: str, filters: Mapping[str, Any]) -> list[Rating]:
    given = filters.get(kind, {})
    check_type(kind, given, Mapping, "a dict of values by name, such as {'thumbs': 0}")
    ratings = []
    for name, wanted in given.items():
        check_type(f"A name in {kind}", name, str, "a string")
        ratings.append(Rating(RATING_TABLES[kind], as_key(name.strip()), _parse_tests(kind, name, wanted)))
    return ratings


def _parse_tests(kind: str, name: str, wanted: object) -> list[tuple[str, str, object]]:
    what = f"{kind}[{name!r}]"
    if wanted is None:
        return []
    if isinstance(wanted, Mapping):
        comparisons = {_COMPARISONS[parse_choice(f"A key of {what}", key, _COMPARISONS)]: wanted[key] for key in wanted}
    else:
        comparisons = {"=": wanted}
    tests: list[tuple[str, str, object]] = []
    for comparison, value in comparisons.items():
        number, label = value_columns(what, value)
        if number is not None:
            tests.append(("number", comparison, number))
        elif kind == "feedback" and comparison == "=":
            tests.append(("label", comparison, label))
        else:
            raise OptionError(f"{what} needs a number, not {value!r}.")
    return tests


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


def parse_rating_tests(tests: Iterable[str]) -> dict[str, Any] | None:
    """The filter `feedback` or `score`, from texts such as `thumbs=0`, `stars<3` or `thumbs`."""
    wanted: dict[str, Any] = {}
    for test in tests:
        found = _RATING_TEST.fullmatch(test.strip())
        if found is None:
            raise OptionError(f"{test!r} is not a test. Write a name, perhaps with =, <, <=, > or >= and a value.")
        name, comparison, value = (part and part.strip() for part in found.groups())
        own = value if comparison in (None, "=", "==") else _as_bound(test, comparison, value)
        earlier = wanted.get(name)
        if name not in wanted:
            wanted[name] = own
        elif isinstance(earlier, dict) and isinstance(own, dict) and earlier.keys().isdisjoint(own):
            earlier.update(own)
        else:
            raise OptionError(f"{name!r} has two tests that do not make a range. Give one value, or two bounds.")
    return wanted or None


def _as_bound(test: str, comparison: str, value: str) -> dict[str, float]:
    bound, _ = value_columns(f"The bound in {test!r}", value)
    if bound is None:
        raise OptionError(f"{test!r} needs a number after {comparison}.")
    return {key: bound for key, sign in _COMPARISONS.items() if sign == comparison}
