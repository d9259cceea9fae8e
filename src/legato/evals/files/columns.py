"""The names that people give to the columns of a case file."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from legato._checks import snake_case

_SPELLINGS = {
    "input": ("prompt", "question", "messages", "user_input"),
    "expected": (
        "answer",
        "correct_answer",
        "expected_answer",
        "expected_output",
        "expected_response",
        "expected_result",
        "ground_truth",
        "reference_answer",
    ),
    "files": ("file",),
    "id": (),
    "request_context": (),
    "resource": (),
    "tenant": (),
    "turns": (),
}
_FIELDS = {spelling: field for field, spellings in _SPELLINGS.items() for spelling in (field, *spellings)}


def field_name(column: str) -> str:
    """The field that a column holds: `Expected answer` holds `expected`. Any other name is given in snake_case."""
    name = snake_case(unicodedata.normalize("NFKC", column).strip())
    name = re.sub(r"[\s-]+", "_", name)
    return _FIELDS.get(name, name)


def known_fields(columns: Iterable[str]) -> set[str]:
    """The fields of a case that these columns hold."""
    return {field_name(column) for column in columns} & _SPELLINGS.keys()


def find_clash(columns: Iterable[str]) -> str | None:
    """Describe two columns for one field, if there are such, since either could be meant."""
    first_column: dict[str, str] = {}
    for column in columns:
        field = field_name(column)
        if field in first_column and field in _SPELLINGS:
            return f"both {first_column[field]!r} and {column!r}, which each stand for {field!r}; rename one"
        first_column[field] = column
    return None
