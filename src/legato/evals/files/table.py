"""Finding a table's header, and naming the cells below it. CSV and Excel files share this."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from legato.errors import ConfigError
from legato.evals.files.columns import find_clash, known_fields
from legato.evals.files.row import Row, parse_row

HEADER_SEARCH_ROWS = 100
"""The header must be among this many first rows."""


class Record(NamedTuple):
    """The cells of one row of a table, without the spaces around them, or else why they cannot be read."""

    number: int
    place: str
    cells: list[str]
    problem: str | None = None

    @property
    def filled_cells(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell]


def find_header(records: Iterable[Record]) -> Record | None:
    """The first row that names an input column. Titles and comments may come before it."""
    header = None
    for record in records:
        fields = known_fields(record.cells)
        if not fields & {"input", "files", "turns"}:
            continue
        if header is None:
            header = record
        elif len(fields) > 1 and len(record.filled_cells) > len(header.filled_cells):
            header = record  # The earlier row was a title that only looks like a header, such as "Prompt".
        if len(known_fields(header.cells)) > 1:
            break
    return header


def missing_header(source: str, records: Iterable[Record]) -> ConfigError:
    """The error for a table without an input column. It quotes the widest row, which is likely the header."""
    widest = max(records, key=lambda record: len(record.filled_cells))
    return ConfigError(
        f"{source}, {widest.place}: the header has no input column, only {widest.filled_cells[:10]}. "
        f"One of the first {HEADER_SEARCH_ROWS} rows must name the columns, with 'input' among them."
    )


def rows_below(header: Record, records: Iterable[Record], source: str) -> Iterator[Row]:
    """The rows after the header that are not empty."""
    clash = find_clash(header.cells)
    if clash:
        raise ConfigError(f"{source}, {header.place}: the header has {clash}.")
    for record in records:
        if record.number <= header.number:
            continue
        if record.problem:
            yield Row(record.number, record.place, problem=record.problem)
        elif record.filled_cells and not _repeats_header(record, header):
            yield _name_cells(record, header.cells)


def _repeats_header(record: Record, header: Record) -> bool:
    """Joined files repeat their header. With only one column, the same word may be a real input."""
    return len(header.filled_cells) > 1 and record.filled_cells == header.filled_cells


def _name_cells(record: Record, columns: Sequence[str]) -> Row:
    if any(record.cells[len(columns) :]):
        problem = f"it has {len(record.cells)} cells, and the header has {len(columns)}"
        return Row(record.number, record.place, problem=problem)
    values = {column: cell for column, cell in zip(columns, record.cells, strict=False) if cell}
    return parse_row(record.number, record.place, values)
