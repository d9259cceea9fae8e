"""How long a sleep lasts."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

from legato._checks import check_number

_MAX_SECONDS = 100_000_000_000  # Beyond this, a time since the epoch was given in milliseconds.


def parse_time(kind: str, given: Any) -> float:
    """Seconds to wait for `sleep`, or seconds since the epoch for `sleep_until`. A naive time is local time."""
    if kind == "sleep" and isinstance(given, timedelta):
        given = given.total_seconds()
    if kind == "sleep_until" and isinstance(given, datetime):
        return given.timestamp()
    name = "A sleep that is no timedelta" if kind == "sleep" else "A time that is no datetime"
    check_number(name, given, 0, _MAX_SECONDS)
    return float(given)
