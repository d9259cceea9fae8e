"""What `Knowledge` gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Literal
from urllib.parse import quote

from legato.messages import Source

Outcome = Literal["added", "updated", "unchanged", "skipped"]


@dataclass(frozen=True, kw_only=True)
class Hit:
    """A passage that a search found. `text` is the document's text from `start` up to `end`."""

    document: str
    """The document's id."""
    text: str
    start: int
    end: int
    score: float
    """Higher is better. Scores can be compared only within one search."""
    metadata: dict[str, Any]
    page: int | None = None
    """The page of a PDF, counted from 1."""
    sheet: str | None = None
    """The name of a workbook's sheet."""
    slide: int | None = None
    """The slide of a presentation, counted from 1."""
    heading: str | None = None
    """The nearest heading above the passage."""
    columns: str | None = None
    """The headings of the table that the passage begins in, if `text` does not have them."""

    @property
    def source(self) -> Source:
        """The passage as a citation. The metadata's `url` and `title` are used if they are there."""
        title = self._metadata_text("title") or PurePath(self.document).name or self.document
        url = self._metadata_text("url")
        for kind, place in (("page", self.page), ("sheet", self.sheet), ("slide", self.slide)):
            if place is not None:
                title += f", {kind} {place}"
                if url:  # Sources are told apart by their URLs. A PDF viewer also opens at `#page=12`.
                    url += f"{'&' if '#' in url else '#'}{kind}={quote(str(place), safe='', errors='replace')}"
        return Source(url=url or f"knowledge:{self.document}#{self.start}-{self.end}", title=title)

    def _metadata_text(self, key: str) -> str | None:
        value = self.metadata.get(key)
        return value if isinstance(value, str) else None


@dataclass(frozen=True, kw_only=True)
class Document:
    """A stored document."""

    id: str
    metadata: dict[str, Any]
    resource: str | None
    tenant: str | None = None
    """The tenant, if the document belongs to the whole of one."""
    passages: int
    """The number of passages that the document was split into."""
    warnings: list[str] = field(default_factory=list)
    """A sentence for each thing in the file that was not read."""


@dataclass(frozen=True, kw_only=True)
class SyncProgress:
    """`sync` has finished with one more file."""

    document: str
    outcome: Outcome
    done: int
    total: int


@dataclass(frozen=True, kw_only=True)
class SyncReport:
    """What `sync` did, as lists of documents' ids."""

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """For each file or subfolder that could not be read, a sentence that names it and says why."""
    warnings: dict[str, list[str]] = field(default_factory=dict)
    """For each stored file of which something was not read, sentences that say what."""
