"""Plain text and Markdown."""

from __future__ import annotations

from legato.knowledge.content import Content
from legato.knowledge.markdown import parse_markdown
from legato.knowledge.reading.job import Job, text_of


def read_text(data: bytes, job: Job) -> Content:
    """The text as it is."""
    return Content(text_of(data))


def read_markdown(data: bytes, job: Job) -> Content:
    """The text as it is, divided at its headings."""
    return parse_markdown(text_of(data))
