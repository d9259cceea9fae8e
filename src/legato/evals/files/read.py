"""Choosing the reader for a file."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from legato.errors import ConfigError
from legato.evals.files.delimited import has_header, read_delimited
from legato.evals.files.json_rows import is_content, read_json
from legato.evals.files.row import MAX_ROW_CHARACTERS, Row
from legato.evals.files.table import HEADER_SEARCH_ROWS
from legato.evals.files.workbook import read_workbook


def read_rows(path: Path) -> Iterator[Row]:
    """The rows that are not empty, one at a time. A bad row has a `problem`; a bad file raises `ConfigError`."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        yield from read_workbook(path)
        return
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise ConfigError(f"{path}: Legato does not read {suffix} files. Save it as .xlsx, or as CSV UTF-8.")
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        lines = _limited_lines(file)
        head = list(itertools.islice(lines, HEADER_SEARCH_ROWS))
        if _is_table(suffix, head):
            yield from read_delimited(head, lines, str(path))
        else:
            yield from read_json(itertools.chain(head, lines), str(path), prefer_array=suffix == ".json")


def _is_table(suffix: str, head: Sequence[str]) -> bool:
    """The file's name decides. Under a name such as cases.txt, the first lines do."""
    if suffix in (".csv", ".tsv"):
        return True
    if suffix in (".json", ".jsonl", ".ndjson"):
        return False
    first_line = next(filter(is_content, head), "").lstrip()
    if first_line.startswith(("{", "[")):
        return False
    return "\t" in first_line or has_header(head)


def _limited_lines(file: TextIO) -> Iterator[str]:
    for number in itertools.count(1):
        line = file.readline(MAX_ROW_CHARACTERS)
        if not line:
            return
        if len(line) == MAX_ROW_CHARACTERS:
            raise ConfigError(f"{file.name}, line {number}: a row may have at most {MAX_ROW_CHARACTERS:,} characters.")
        yield line
