"""Choosing the reader for a file."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from legato._text import decode_text
from legato.errors import ConfigError
from legato.evals.files.delimited import has_header, read_delimited
from legato.evals.files.json_rows import is_content, read_json
from legato.evals.files.row import MAX_ROW_CHARACTERS, Row
from legato.evals.files.table import HEADER_SEARCH_ROWS
from legato.evals.files.workbook import read_workbook

_DELIMITED = (".csv", ".tsv")
_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
TABLE_SUFFIXES = (*_DELIMITED, *_WORKBOOKS, *_OTHER_WORKBOOKS)


def read_rows(path: Path) -> Iterator[Row]:
    """The rows that are not empty, one at a time. A bad row has a `problem`; a bad file raises `ConfigError`."""
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        yield from read_workbook(path)
        return
    if suffix in _OTHER_WORKBOOKS:
        raise ConfigError(f"{path}: Legato does not read {suffix} files. Save it as .xlsx, or as CSV UTF-8.")
    lines = _limited_lines(path)
    head = list(itertools.islice(lines, HEADER_SEARCH_ROWS))
    if _is_table(suffix, head):
        yield from read_delimited(head, lines, str(path))
    else:
        yield from read_json(itertools.chain(head, lines), str(path), prefer_array=suffix == ".json")


def _is_table(suffix: str, head: Sequence[str]) -> bool:
    """The file's name decides. Under a name such as cases.txt, the first lines do."""
    if suffix in _DELIMITED:
        return True
    if suffix in (".json", ".jsonl", ".ndjson"):
        return False
    first_line = next(filter(is_content, head), "").lstrip()
    if first_line.startswith(("{", "[")):
        return False
    return "\t" in first_line or has_header(head)


def _limited_lines(path: Path) -> Iterator[str]:
    try:
        text = decode_text(path.read_bytes())
    except ValueError as error:
        raise ConfigError(f"{path} cannot be read: {error}.") from None
    for number, line in enumerate(io.StringIO(text, newline=""), 1):
        if len(line) >= MAX_ROW_CHARACTERS:
            raise ConfigError(f"{path}, line {number}: a row may have at most {MAX_ROW_CHARACTERS:,} characters.")
        yield line
