"""CSV as spreadsheets save it: with commas, semicolons, tabs or bars between the cells."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from legato.evals.files.columns import known_fields
from legato.evals.files.row import MAX_ROW_CHARACTERS, Row
from legato.evals.files.table import Record, find_header, missing_header, rows_below

_ONE_COLUMN = "\0"  # A delimiter that never occurs, so that the commas in a file of one column stay text.
_DELIMITERS = (_ONE_COLUMN, ",", ";", "\t", "|")
_STATED_DELIMITER = re.compile(r'"?sep=([^"\r\n])"?\s*')  # a first line that Excel understands


def has_header(head: Sequence[str]) -> bool:
    """Whether these first lines of a file hold the header of a table of cases."""
    return _choose_header(head) is not None


def read_delimited(head: Sequence[str], rest: Iterable[str], source: str) -> Iterator[Row]:
    """The rows of a file, given its first lines and the remaining ones."""
    chosen = _choose_header(head)
    if chosen is not None:
        delimiter, header = chosen
        yield from rows_below(header, _records(itertools.chain(head, rest), delimiter), source)
        return
    readings = [record for delimiter in _DELIMITERS for record in _records(head, delimiter)]
    if any(line.strip(" \t\r\n,;") for line in head) and readings:
        raise missing_header(source, readings)


def _choose_header(head: Sequence[str]) -> tuple[str, Record] | None:
    """The delimiter under which a header names the most fields, and that header."""
    stated = _STATED_DELIMITER.fullmatch(head[0]) if head else None
    candidates = []
    for delimiter in [stated[1]] if stated else _DELIMITERS:
        header = find_header(_records(head, delimiter))
        if header is not None:
            candidates.append((delimiter, header))
    return max(candidates, key=lambda candidate: _rank(candidate[1]), default=None)


def _rank(header: Record) -> tuple[int, int]:
    """More known fields are better, and then an earlier row."""
    return len(known_fields(header.cells)), -header.number


def _records(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    for number in itertools.count(1):
        line = reader.line_num + 1
        place = f"line {line}" if line == number else f"row {number}, line {line}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            yield Record(number, place, cells=[], problem=f"it is not CSV ({error})")
            continue
        if cells is None:
            return
        yield Record(number, place, cells=[cell.strip() for cell in cells])
