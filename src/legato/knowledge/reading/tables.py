"""Writing a table as Markdown, so that every value stands under its heading in every passage."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_DEEPEST_HEADINGS = 4  # rows
_LONGEST_REPEATED = 80  # A longer text is not repeated across the columns that its cell spans.


@dataclass(eq=False, slots=True)
class Cell:
    """A cell. A merged cell is one object, which stands at each place that it covers."""

    text: str
    is_heading: bool = False
    is_number: bool = False


Row = dict[int, Cell]
"""A row's cells, by column."""


def write_table(rows: Sequence[Row], size: int) -> str:
    """A long table is written as several of at most `size` characters, each with the headings."""
    rows = [filled for row in rows if (filled := {column: cell for column, cell in row.items() if cell.text.strip()})]
    columns = sorted({column for row in rows for column in row})
    if len(rows) == 1 and len(set(rows[0].values())) == 1:
        return rows[0][columns[0]].text
    titles = list(itertools.takewhile(lambda row: _is_title(row, columns), rows[:-1]))
    blocks = [row[columns[0]].text for row in titles]
    if rows := rows[len(titles) :]:
        depth = _heading_depth(rows)
        headings = [_heading(rows[:depth], column) for column in columns]
        blocks += _blocks(headings, [_values(row, columns) for row in rows[depth:]], size)
    return "\n\n".join(blocks)


def _is_title(row: Row, columns: list[int]) -> bool:
    is_alone = len(set(row.values())) == 1 and columns[0] in row
    return is_alone and (len(row) > 1 or len(columns) > 2)


def _heading_depth(rows: Sequence[Row]) -> int:
    """How many rows the headings take."""
    marked = sum(1 for _ in itertools.takewhile(lambda row: all(cell.is_heading for cell in row.values()), rows))
    if 0 < marked < len(rows):
        return next(
            (depth for depth in range(1, min(marked, _DEEPEST_HEADINGS)) if _has_headings(rows[depth], rows[:depth])),
            marked,
        )
    depth = 1
    while depth < min(len(rows) - 1, _DEEPEST_HEADINGS) and _is_subdivided(rows[depth - 1], rows[depth]):
        depth += 1
    return depth


def _has_headings(row: Row, above: Sequence[Row]) -> bool:
    """Whether a row that looks like headings, as a section's name or a total does, has its own headings above it."""
    columns = sorted({column for each in [*above, row] for column in each})
    headings = [_heading(above, column) for column in columns]
    has_label = row.get(columns[0]) not in (None, above[-1].get(columns[0]))
    return has_label and all(headings) and len(set(headings)) == len(headings)


def _is_subdivided(upper: Row, lower: Row) -> bool:
    """Whether the lower row only divides the upper row's wide headings, and so has no values of its own."""
    wide = {column for column, cell in upper.items() if cell in (upper.get(column - 1), upper.get(column + 1))}
    narrow = upper.keys() - wide
    if not any(lower.get(column) not in (None, upper[column]) for column in wide):
        return False
    if not narrow:
        return not any(cell.is_number for cell in lower.values())
    return all(lower.get(column) in (None, upper[column]) for column in narrow)


def _heading(rows: Sequence[Row], column: int) -> str:
    return " ".join(dict.fromkeys(_one_line(row[column]) for row in rows if column in row))


def _values(row: Row, columns: list[int]) -> list[str]:
    is_one_cell = len(row) == len(columns) and len(set(row.values())) == 1
    values = []
    previous = None
    for cell in map(row.get, columns):
        is_left_out = cell is not None and cell is previous and (is_one_cell or len(cell.text) > _LONGEST_REPEATED)
        values.append("" if cell is None or is_left_out else _one_line(cell))
        previous = cell
    return values


def _one_line(cell: Cell) -> str:
    return " ".join(cell.text.split())


def _line(values: Sequence[str]) -> str:
    return "| " + " | ".join(value.replace("|", "\\|") for value in values) + " |"


def _blocks(headings: list[str], rows: list[list[str]], size: int) -> Iterator[str]:
    head = f"{_line(headings)}\n{_line(['---'] * len(headings))}"
    block = head
    is_head_shown = False
    for values in rows:
        line = _line(values)
        if len(block) + len(line) >= size and block != head:
            yield block
            block, is_head_shown = head, True
        if len(head) + len(line) >= size and len(headings) > 2:  # Passages will cut this row, so label each value.
            pairs = zip(headings, values, strict=True)
            yield "\n".join(f"{heading}: {value}" if heading else value for heading, value in pairs if value)
            is_head_shown = is_head_shown or all(values)
        else:
            block += f"\n{line}"
    if block != head or not is_head_shown:
        yield block


def write_sheet(rows: Sequence[Row], size: int) -> str:
    """A sheet may hold several tables, one under another. An empty row stands for each gap between rows."""
    tables: list[list[Row]] = []
    for has_cells, group in itertools.groupby(rows, key=bool):
        if not has_cells:
            continue
        block = list(group)
        if not tables or _starts_a_table(block, tables[-1]):
            tables.append(block)
        else:
            tables[-1] += block
    return "\n\n".join(write_table(table, size) for table in tables)


def _starts_a_table(block: list[Row], above: list[Row]) -> bool:
    """Whether the rows after a gap have headings of their own, or only go on with the table above."""
    first = next((row for row in block if len(set(row.values())) > 1), None)
    if first is None or len(above) == 1:
        return first is None or first.keys() != above[0].keys()
    if all(cell.is_heading and not cell.is_number for cell in first.values()):
        return True
    if not first.keys() <= {column for row in above for column in row}:
        return True
    has_numbers_above = any(cell.is_number for cell in above[-1].values())
    has_numbers = any(cell.is_number for cell in first.values())
    return not has_numbers and (has_numbers_above or first.keys() != above[-1].keys())
