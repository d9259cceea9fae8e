"""One row of a case file, whatever the file's format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from legato._json import loads
from legato.evals.files.columns import field_name, find_clash

MAX_ROW_CHARACTERS = 64 * 1024 * 1024
CASE_VERSION_KEY = "legato_case"
CASE_VERSION = 2
_READABLE_VERSIONS = ("1", "2")  # Version 2 only adds fields.


@dataclass(frozen=True, slots=True)
class Row:
    """A row's fields under their usual names, or else what is wrong with the row."""

    number: int
    """The row as a spreadsheet numbers it, or the line of a JSON file."""
    place: str
    """Where the row is, for a message: `line 4`, `row 3`, or `row 3, line 4` after a cell of several lines."""
    fields: dict[str, Any] = field(default_factory=dict)
    """A `request_context` among them is a dict."""
    problem: str | None = None


def parse_row(number: int, place: str, given: Mapping[str, Any]) -> Row:
    """The row for values by column name."""
    clash = find_clash(given)
    if clash:
        return Row(number, place, problem=f"it has {clash}")
    fields = {field_name(column): value for column, value in given.items()}
    version = fields.pop(CASE_VERSION_KEY, CASE_VERSION)
    if str(version) not in _READABLE_VERSIONS:
        return Row(number, place, problem=f"it is a case of version {version!r}, which needs a newer Legato")
    if fields.get("request_context") is not None:
        context = _parse_object(fields["request_context"])
        if context is None:  # The value stays out of the message, because it may hold a secret.
            return Row(number, place, problem='its request_context is not a JSON object, such as {"user": "ada"}')
        fields["request_context"] = context
    return Row(number, place, fields)


def _parse_object(value: object) -> Mapping[str, Any] | None:
    """A mapping as it is, or the JSON object in a spreadsheet's cell."""
    if isinstance(value, str):
        try:
            value = loads(value)
        except ValueError:
            return None
    return value if isinstance(value, Mapping) else None
