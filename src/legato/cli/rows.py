"""Reading a file of cases or inputs, row by row: JSON Lines, or CSV as spreadsheets save it."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from legato._checks import snake_case
from legato._json import loads
from legato.errors import ConfigError

MAX_ROW_BYTES = 64 * 1024 * 1024
_ALIASES = dict.fromkeys(("prompt", "question", "messages"), "input")
_ALIASES |= dict.fromkeys(("ground_truth", "expected_output", "answer"), "expected") | {"file": "files"}
_UNDECODED = re.compile("[\udc80-\udcff]")


class Row(NamedTuple):
    """A row's fields under their usual names, or else what is wrong with it."""

    line: int
    fields: dict[str, Any]
    problem: str | None = None


def read_rows(path: Path) -> Iterator[Row]:
    """The rows that are not empty. The file is UTF-8, and is CSV if its name ends in .csv or .tsv."""
    read = _csv_rows if path.suffix.lower() in (".csv", ".tsv") else _json_rows
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        for row in read(file):
            if clash := _clash(row.fields):
                yield Row(row.line, {}, f"it has {clash}")
            else:
                yield Row(row.line, {_column(key): value for key, value in row.fields.items()}, row.problem)


def _column(name: str) -> str:
    plain = re.sub(r"[\s-]+", "_", snake_case(name.strip()))
    return _ALIASES.get(plain, plain)


def _clash(names: Iterable[str]) -> str | None:
    """Two names for one field, of which either could be meant."""
    seen: dict[str, str] = {}
    for name in names:
        if (column := _column(name)) in seen and column in _ALIASES.values():
            return f"both {seen[column]!r} and {name!r}, which each stand for {column!r}; rename one"
        seen[column] = name
    return None


def _json_rows(file: TextIO) -> Iterator[Row]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_BYTES), ""), 1):
        if len(line) == MAX_ROW_BYTES:
            raise ConfigError(f"{file.name}, line {number}: a row may have at most {MAX_ROW_BYTES:,} characters.")
        if _UNDECODED.search(line):
            yield Row(number, {}, "it is not UTF-8")
        elif line.strip():
            try:
                value = loads(line)
            except ValueError as error:
                yield Row(number, {}, f"it is not JSON ({getattr(error, 'msg', error)})")
            else:
                yield Row(number, value if isinstance(value, dict) else {"input": value})


def _csv_rows(file: TextIO) -> Iterator[Row]:
    csv.field_size_limit(MAX_ROW_BYTES)
    skipped, first = next(((n, line) for n, line in enumerate(file) if line.strip(" \t\r\n,;")), (0, ""))
    if stated := re.fullmatch(r'"?sep=(.)"?\s*', first):  # Excel's way to name the separator
        skipped, first = skipped + 1, file.readline()
    if _UNDECODED.search(first):
        raise ConfigError(f"{file.name} is not UTF-8. Save it as CSV UTF-8.")
    # With one column, no character is a separator.
    delimiter = stated[1] if stated else max("\0,;\t", key=first.count)
    reader = csv.reader(itertools.chain([first], file), delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] | None = None
    while True:
        line = skipped + reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if header is None:
                raise ConfigError(f"{file.name}, line {line}: the header is not CSV ({error}).") from None
            yield Row(line, {}, f"it is not CSV ({error})")
            continue
        if header is None:
            if clash := _clash(header := cells):
                raise ConfigError(f"{file.name}, line {line}: the header has {clash}.")
            if header and not {"input", "files"} & {*map(_column, header)}:
                raise ConfigError(
                    f"{file.name}, line {line}: the header has no input column, only {header[:10]}. "
                    "The first row must name the columns."
                )
        elif _UNDECODED.search("".join(cells)):
            yield Row(line, {}, "it is not UTF-8")
        elif any(cell.strip() for cell in cells[len(header) :]):
            yield Row(line, {}, f"it has {len(cells)} cells, and the header has {len(header)}")
        elif fields := {name: cell.strip() for name, cell in zip(header, cells, strict=False) if cell.strip()}:
            yield Row(line, fields)
