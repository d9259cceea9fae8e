"""Splitting a docstring into a tool's description and its parameters' descriptions.

Google, NumPy, Sphinx and Epydoc styles are understood. Only the entries of known parameters are taken out, so text
in any other style, and every other section, stays in the description.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection

from msgspec import Struct

_HEADING = re.compile(r"(?:(?:keyword|other) )?(?:args|arguments|parameters|params|attributes):?", re.IGNORECASE)
_UNDERLINE = re.compile(r"-{3,}")
_GOOGLE_ENTRY = re.compile(r"(?:[-*] )?[*`]*(?P<names>\w+)[*`]* *(?:\((?P<type>.*?)\))? *:(?P<text>.*)")
_NUMPY_ENTRY = re.compile(r"\**(?P<names>\w+(?:, *\w+)*)(?: *:(?P<type>.*))?(?P<text>)")
_FIELD_ENTRY = re.compile(
    r"[:@](?:param|parameter|arg|argument|key|keyword) (?:(?P<type>[^:]*) )?(?P<names>\w+) *:(?P<text>.*)"
)
_TYPE_ENTRY = re.compile(r"[:@]type (?P<names>\w+) *:(?P<type>.*)(?P<text>)")
# A type as written in a docstring repeats the schema, unless it lists choices, a range or a default.
_TYPE_WITH_DETAILS = re.compile(r"""[{'"\d]|default""")


class Docstring(Struct, frozen=True):
    """The description of a function, and of its parameters by name."""

    description: str
    parameters: dict[str, str]


def parse_docstring(text: str, names: Collection[str]) -> Docstring:
    """Split a dedented docstring. `names` are the function's parameters."""
    lines = text.splitlines()
    kept: list[str] = []
    notes: dict[str, str] = {}
    position = 0
    while position < len(lines):
        if _HEADING.fullmatch(lines[position].strip()):
            position = _take_section(lines, position, names, notes, kept)
            continue
        end = _end_of_block(lines, position)
        block = lines[position:end]
        if _take_entry(_FIELD_ENTRY, block, names, notes) or _take_entry(_TYPE_ENTRY, block, names, notes):
            position = end
        else:
            kept.append(lines[position])
            position += 1
    description = re.sub(r"\n{3,}", "\n\n", "\n".join(kept))
    return Docstring(description.strip(), notes)


def _take_section(lines: list[str], start: int, names: Collection[str], notes: dict[str, str], kept: list[str]) -> int:
    """Sort the lines of the parameter section at `start` into `notes` and `kept`. Returns where the section ends."""
    position = start + 1
    pattern = _GOOGLE_ENTRY
    if position < len(lines) and _UNDERLINE.fullmatch(lines[position].strip()):
        pattern = _NUMPY_ENTRY
        position += 1
    heading = lines[start:position]
    left_over: list[str] = []
    while position < len(lines):
        if not lines[position].strip():
            position += 1
            continue
        end = _end_of_block(lines, position)
        block = lines[position:end]
        if not _take_entry(pattern, block, names, notes):
            if _indent(block[0]) <= _indent(heading[0]):
                break
            left_over += block
        position = end
    if left_over:
        kept += heading + left_over
    kept.append("")
    return position


def _take_entry(pattern: re.Pattern[str], block: list[str], names: Collection[str], notes: dict[str, str]) -> bool:
    """If `block` describes known parameters, add its text to their notes and return True."""
    entry = pattern.fullmatch(block[0].strip())
    if not entry:
        return False
    described = [name.strip() for name in entry["names"].split(",")]
    if not all(name in names for name in described):
        return False
    continuation = textwrap.dedent("\n".join(block[1:]))
    note = f"{entry['text'].strip()}\n{continuation}".strip()
    if entry["type"] and _TYPE_WITH_DETAILS.search(entry["type"]):
        note = f"{note} ({entry['type'].strip()})"
    for name in described:
        notes[name] = f"{notes.get(name, '')} {note}".strip()
    return True


def _end_of_block(lines: list[str], start: int) -> int:
    """The position after the line at `start` and the lines that are indented under it."""
    end = start + 1
    for position in range(start + 1, len(lines)):
        if lines[position].strip():
            if _indent(lines[position]) <= _indent(lines[start]):
                break
            end = position + 1
    return end


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
