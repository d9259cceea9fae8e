"""Helpers for the statements whose text depends on a search."""

from __future__ import annotations

from collections.abc import Iterable

PASSAGE_SPAN = 2**32


class Parameters:
    """The values of one statement. Whatever a user wrote goes through here, and never into the SQL."""

    def __init__(self) -> None:
        self.values: list[object] = []

    def add(self, value: object) -> str:
        """The placeholder for a value."""
        self.values.append(value)
        return f"${len(self.values)}"

    def add_list(self, values: Iterable[object]) -> str:
        """The placeholders for the right side of `IN`."""
        placeholders = ", ".join(self.add(value) for value in values)
        return f"({placeholders or 'NULL'})"


def id_list(ids: Iterable[int]) -> str:
    """Row ids, for the right side of `IN`."""
    numbers = ", ".join(f"{row_id:d}" for row_id in ids)
    return f"({numbers or 'NULL'})"


def in_document(number: int | str, id: str = "id") -> str:
    """The condition that the column `id` is one of a document's passages. `number` may be a column."""
    return f"{id} >= {number} * {PASSAGE_SPAN} AND {id} < ({number} + 1) * {PASSAGE_SPAN}"
