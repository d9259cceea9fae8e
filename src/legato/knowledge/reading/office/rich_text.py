"""The text of a workbook's cell, whose runs may be raised or crossed out."""

from __future__ import annotations

from typing import TYPE_CHECKING

from legato.knowledge.reading import notation
from legato.knowledge.reading.office.number_formats import unescaped

if TYPE_CHECKING:
    from openpyxl.cell.rich_text import TextBlock


def cell_text(value: object) -> str:
    """A value that openpyxl has read with `rich_text=True`. It gives a text of several runs as a list."""
    runs = value if isinstance(value, list) else [str(value)]
    return unescaped("".join(map(_text_of_run, runs)))


def _text_of_run(run: str | TextBlock) -> str:
    if isinstance(run, str):
        return run
    text = notation.raised(run.text) if run.font.vertAlign == "superscript" else run.text
    return notation.struck(text) if run.font.strike else text
