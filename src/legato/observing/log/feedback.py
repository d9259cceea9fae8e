"""What people said of a run."""

from __future__ import annotations

import math
from datetime import UTC, datetime

from legato._checks import check_type
from legato._json import dumps
from legato.errors import OptionError
from legato.observing.log.records import Feedback
from legato.observing.log.stored import as_microseconds
from legato.observing.log.sums import NONE
from legato.storage import Transaction, as_key

_LONGEST_NAME = 256
_LONGEST_COMMENT = 100_000


def new_feedback(value: float | str, name: str, comment: str | None, by: str | None) -> Feedback:
    """Check the arguments of `add_feedback`."""
    check_type("name", name, str, "a string")
    check_type("comment", comment, (str, type(None)), "a string")
    check_type("by", by, (str, type(None)), "a string")
    value_columns("The feedback's value", value)
    if not name.strip():
        raise OptionError("The feedback needs a name, such as 'thumbs'.")
    for what, text, limit in (
        ("name", name, _LONGEST_NAME),
        ("value", str(value), _LONGEST_NAME),
        ("comment", comment or "", _LONGEST_COMMENT),
    ):
        if len(text) > limit:
            raise OptionError(f"The feedback's {what} may have at most {limit:,} characters.")
    return Feedback(name=name.strip(), value=value, comment=comment, by=by, added_at=datetime.now(UTC))


def value_columns(what: str, value: object) -> tuple[float | None, str | None]:
    """A value as the columns `number` and `label`. As in Python, 1, 1.0 and True are equal. So is a form's "1"."""
    if not isinstance(value, int | float | str):
        raise OptionError(f"{what} must be a number or a string, not {type(value).__name__}.")
    try:
        number = float(value)
    except (ValueError, OverflowError):
        number = math.nan
    if math.isfinite(number):
        return number, None
    if not isinstance(value, str):
        raise OptionError(f"{what} must be a finite number.")
    return None, as_key(value.strip())


def save_feedback(db: Transaction, run_id: str, key: str | None, feedback: Feedback) -> None:
    """Store feedback on the record with this key. Without a key, the feedback waits for the run's first record."""
    record = db.row("SELECT started_at, resource, tenant FROM legato_runs WHERE key = $1", key)
    started_at, resource, tenant = record or (as_microseconds(feedback.added_at), None, None)
    author = NONE if feedback.by is None else as_key(feedback.by)
    identity = (run_id, as_key(feedback.name), author)
    db.execute("DELETE FROM legato_run_feedback WHERE run_id = $1 AND name = $2 AND author = $3", *identity)
    db.insert(
        "legato_run_feedback",
        ("run_id", "name", "author", "key", "started_at", "resource", "tenant", "number", "label", "feedback"),
        [(*identity, key, started_at, resource, tenant, *value_columns("value", feedback.value), dumps(feedback))],
    )
