"""CSV, with any of the usual separators."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable

from legato.knowledge.content import Content
from legato.knowledge.reading.job import Job, text_of
from legato.knowledge.reading.tables import Cell, write_table

_SEPARATORS = "\t;,|"  # If two fit equally, the comma is the more likely to be part of a value.
_NAMED_SEPARATOR = re.compile(r'"?sep=([^"\n])"?\n')  # Excel's first line
_DECIMAL_COLUMN = re.compile(
    r"[^\t;,|\n]*(?:\n(?:-?[\d.]++(?:,\d++)?[^\w\t;,|\n]*+)?)++"
)  # a heading, and 4,50 under it
_SAMPLE_ROWS = 50


def read_delimited(data: bytes, job: Job) -> Content:
    """The rows as one table."""
    text = text_of(data)
    csv.field_size_limit(2**31 - 1)
    if named := _NAMED_SEPARATOR.match(text):
        separator, text = named[1], text[named.end() :]
    elif _DECIMAL_COLUMN.fullmatch(text):
        separator = ";"
    else:
        separator = max(_SEPARATORS, key=lambda separator: _fit(text, separator))
    return _table(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), job)


def read_tab_separated(data: bytes, job: Job) -> Content:
    """The rows as one table. Many programs write this format without quoting, so a quotation mark may be plain text."""
    text = text_of(data)
    if "\t" not in text or _NAMED_SEPARATOR.match(text):
        return read_delimited(data, job)
    csv.field_size_limit(2**31 - 1)
    try:
        return _table(csv.reader(io.StringIO(text), delimiter="\t", strict=True), job)
    except csv.Error:
        return _table((line.split("\t") for line in text.split("\n")), job)


def _table(records: Iterable[list[str]], job: Job) -> Content:
    rows = [dict(enumerate(map(Cell, record))) for record in records]
    return Content(write_table(rows, job.settings.passage_size))


def _fit(text: str, separator: str) -> float:
    """The share of the first rows that have the same number of fields, and more than one."""
    records = csv.reader(io.StringIO(text[:100_000]), delimiter=separator, skipinitialspace=True)
    widths = [len(record) for record in itertools.islice(filter(None, records), _SAMPLE_ROWS)]
    return max(Counter(width for width in widths if width > 1).values(), default=0) / (len(widths) or 1)
