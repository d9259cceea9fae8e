"""JSON Lines, and JSON files that hold an array of rows."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from legato._json import loads
from legato.errors import ConfigError
from legato.evals.files.row import MAX_ROW_CHARACTERS, Row, parse_row

_BETWEEN_ITEMS = re.compile(r"[\s,]*")


def is_content(line: str) -> bool:
    """Whether a line is neither blank nor a comment."""
    text = line.strip()
    return bool(text) and not text.startswith(("#", "//"))


def read_json(lines: Iterable[str], source: str, *, prefer_array: bool) -> Iterator[Row]:
    """The rows of a JSON file.

    A file that is one line with an array of texts or of messages is ambiguous. It is one conversation, unless
    `prefer_array` makes each text a row.
    """
    numbered = itertools.dropwhile(lambda pair: not is_content(pair[1]), enumerate(lines, 1))
    first = next(numbered, None)
    if first is None:
        return
    first_number, first_line = first
    if _opens_document(first_line):
        text = _join_lines(itertools.chain([first], numbered), source)
        yield from _document_rows(text, first_number, source)
        return
    others = (pair for pair in numbered if is_content(pair[1]))
    second = list(itertools.islice(others, 1))
    if not second and _is_array_of_rows(first_line, prefer_array):
        yield from _document_rows(first_line, first_number, source)
        return
    for number, line in itertools.chain([first], second, others):
        yield _line_row(number, line)


def _opens_document(line: str) -> bool:
    """Whether the line starts a value that goes on below. A line of JSON Lines that was cut short is not one."""
    text = line.strip()
    return text == "{" or (text.startswith("[") and text.endswith(("[", "{", ",", "}")))


def _is_array_of_rows(line: str, prefer_array: bool) -> bool:
    try:
        value = loads(line)
    except ValueError:
        return False
    if not isinstance(value, list):
        return False
    if prefer_array and not any(_is_message(item) for item in value):
        return True
    return all(isinstance(item, dict) and not _is_message(item) for item in value)


def _is_message(item: object) -> bool:
    return isinstance(item, dict) and "role" in item and ("content" in item or "parts" in item)


def _join_lines(numbered: Iterable[tuple[int, str]], source: str) -> str:
    lines = []
    size = 0
    for _, line in numbered:
        size += len(line)
        if size > MAX_ROW_CHARACTERS:
            raise ConfigError(f"{source}: a JSON array may have {MAX_ROW_CHARACTERS:,} characters. Use JSON Lines.")
        lines.append(line.rstrip("\r\n") if is_content(line) else "")
    return "\n".join(lines)


def _document_rows(text: str, first_line: int, source: str) -> Iterator[Row]:
    try:
        document = loads(text)
    except ValueError as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise ConfigError(f"{source}, line {line}: {_not_json(error)}.") from None
    if not isinstance(document, list) or any(_is_message(item) for item in document):
        yield _value_row(first_line, f"line {first_line}", document)
        return
    for number, (item, line) in enumerate(zip(document, _item_lines(text, first_line), strict=False), 1):
        yield _value_row(number, f"item {number}, line {line}", item)


def _item_lines(text: str, first_line: int) -> Iterator[int]:
    """The line on which each item of a valid JSON array starts."""
    decoder = json.JSONDecoder()
    line = first_line
    start = 0
    end = text.index("[") + 1
    while True:
        previous_start = start
        start = _BETWEEN_ITEMS.match(text, end).end()  # type: ignore[union-attr]  # the pattern always matches
        line += text.count("\n", previous_start, start)
        yield line
        _, end = decoder.raw_decode(text, start)


def _line_row(number: int, line: str) -> Row:
    place = f"line {number}"
    try:
        value = loads(line)
    except ValueError as error:
        return Row(number, place, problem=_not_json(error))
    return _value_row(number, place, value)


def _value_row(number: int, place: str, value: Any) -> Row:
    return parse_row(number, place, value if isinstance(value, dict) else {"input": value})


def _not_json(error: ValueError) -> str:
    return f"it is not JSON ({getattr(error, 'msg', error)})"
