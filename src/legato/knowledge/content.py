"""A document's text with its structure: what a reader makes, and what is split into passages."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

_GAP = "\n\n"


class Section(msgspec.Struct, frozen=True):
    """A part of a text, which lasts until the next section starts."""

    start: int
    page: int | None = None
    sheet: str | None = None
    slide: int | None = None
    headings: tuple[str, ...] = ()


class Content(msgspec.Struct, frozen=True):
    """A document's text, and its pages, sheets, slides or headed sections."""

    text: str
    sections: tuple[Section, ...] = (Section(0),)


def join(parts: Iterable[Content]) -> Content:
    """The parts one after another, with a blank line between them."""
    texts = []
    sections = []
    start = 0
    for part in parts:
        texts.append(part.text)
        sections += [replace(section, start=start + section.start) for section in part.sections]
        start += len(part.text) + len(_GAP)
    return Content(_GAP.join(texts), tuple(sections) or (Section(0),))


def under_heading(heading: str, content: Content) -> Content:
    """The same text, with one more heading above all of its sections."""
    sections = tuple(replace(section, headings=(heading, *section.headings)) for section in content.sections)
    return Content(content.text, sections)
