"""CSV, with any of the usual separators."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter

from legato.knowledge.content import Content
from legato.knowledge.reading.job import Job, text_of
from legato.knowledge.reading.tables import Cell, write_table

_SEPARATORS = "\t;,|"  # If two fit equally, the comma is the more likely to be part of a value.
_NAMED_SEPARATOR = re.compile(r'"?sep=([^"\n])"?\n')  # Excel's first line
_SAMPLE_ROWS = 50


def read_delimited(data: bytes, job: Job) -> Content:
    """The rows as one table."""
    text = text_of(data)
    csv.field_size_limit(2**31 - 1)
    if named := _NAMED_SEPARATOR.match(text):
        separator, text = named[1], text[named.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda separator: _fit(text, separator))
    records = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = [dict(enumerate(map(Cell, record))) for record in records]
    return Content(write_table(rows, job.settings.passage_size))


def _fit(text: str, separator: str) -> float:
    """The share of the first rows that have the same number of fields, and more than one."""
    records = csv.reader(io.StringIO(text[:100_000]), delimiter=separator, skipinitialspace=True)
    widths = [len(record) for record in itertools.islice(filter(None, records), _SAMPLE_ROWS)]
    return max(Counter(width for width in widths if width > 1).values(), default=0) / (len(widths) or 1)
