"""The rows that filters look at: one for each value of a document's metadata, and one for each place of a passage.

A value stands under its dotted path. The items of a list are rows under the list's own path, so a test of a list
passes if any of its items does. A document's id and a passage's place are values too, unless the metadata has its own
field of that name.
"""

from __future__ import annotations

import hashlib
import json
import re
import sys
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from legato.storage import Transaction, as_key

PLACES = ("page", "sheet", "slide")

_YEAR_FIRST_TIME = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ](\d\d?)(:.*))?", re.ASCII | re.IGNORECASE)
_MAIL_TIME = re.compile(r"(?:[A-Z][a-z]{2}, )?\d\d? [A-Z][a-z]{2} \d{4} \d\d:\d\d.{0,30}", re.ASCII)


class Value(NamedTuple):
    """A value, in the forms that SQL can test."""

    digest: str
    """The same for equal values, and short enough for an index."""
    as_number: float | None
    as_text: bytes | None
    """Text as bytes, which both databases put in the same order."""


def comparable(value: object) -> Value:
    """A piece of JSON data as it is compared. Every way to write one time gives the same result."""
    as_number = as_text = None
    if isinstance(value, str):
        value = _as_utc(value) or value
        as_text = value.encode(errors="surrogatepass")
    elif isinstance(value, int | float) and not isinstance(value, bool):
        as_number = float(max(-sys.float_info.max, min(value, sys.float_info.max)))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    digest = hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=16).hexdigest()
    return Value(digest, as_number, as_text)


def _as_utc(text: str) -> str | None:
    """A date or a time in one notation, whose order as text is the order in time. A missing zone means UTC."""
    text = text.strip()
    try:
        if match := _YEAR_FIRST_TIME.fullmatch(text):
            year, month, day, hour, rest = match.groups()
            clock = (rest or ":00").upper().replace(" ", "").replace("UTC", "Z").replace("GMT", "Z")
            time = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour or '':0>2}{clock}")
        elif _MAIL_TIME.fullmatch(text):
            time = parsedate_to_datetime(text)
        else:
            return None
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC).isoformat(timespec="microseconds")
    except (ValueError, OverflowError):
        return None


def joined_path(path: str, key: str) -> str:
    """The path of a key of the dict at `path`."""
    return f"{path}.{key}" if path else key


def insert_fields(db: Transaction, number: int, id: str, metadata: Mapping[str, Any]) -> None:
    """Store the rows of a document's id and metadata."""
    rows = [(number, *field) for field in _fields({"document": id, **metadata}, "", None)]
    db.execute_many("INSERT INTO legato_knowledge_fields VALUES ($1, $2, $3, $4, $5, $6)", rows)


def _fields(value: Any, path: str, item: int | None) -> Iterator[tuple[object, ...]]:
    """`item` is the value's position in the outermost list that holds it."""
    if path:
        yield (as_key(path), item, *comparable(value))
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _fields(inner, joined_path(path, key), item)
    elif isinstance(value, list):
        for position, inner in enumerate(value):
            yield from _fields(inner, path, position if item is None else item)


def insert_places(db: Transaction, passages: Mapping[int, Mapping[str, Any]], metadata: Mapping[str, Any]) -> None:
    """Store the rows of a document's places. `passages` has each passage's attributes, by its id."""
    rows = [
        (id, path, *comparable(attributes[path]))
        for id, attributes in passages.items()
        for path in PLACES
        if attributes.get(path) is not None and path not in metadata
    ]
    db.execute_many("INSERT INTO legato_knowledge_places VALUES ($1, $2, $3, $4, $5)", rows)
