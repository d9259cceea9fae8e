"""A passage: the piece of a document that is indexed and found."""

from __future__ import annotations

import msgspec

from legato.retrieval.terms import terms

_LONGEST_TERM = 64  # an index cannot hold a term of any length


class Passage(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """This is stored as JSON, so it is part of the format."""

    text: str
    start: int
    page: int | None = None
    sheet: str | None = None
    slide: int | None = None
    headings: tuple[str, ...] = ()
    """The headings that the passage stands under, outermost first."""
    columns: str | None = None
    """The headings of the table that the passage begins in, if they stand before the passage."""

    @property
    def searchable_text(self) -> str:
        """What the passage is found by. Its headings often name a subject that its own text does not repeat."""
        missing_headings = [each for each in (*self.headings, self.columns) if each and each not in self.text]
        return "\n".join([*missing_headings, self.text])

    def stored_terms(self) -> str:
        """The passage's terms, with a space on both sides of each."""
        return f" {' '.join(map(stored_term, terms(self.searchable_text)))} "


def stored_term(term: str) -> str:
    """A term as the index holds it."""
    return term[:_LONGEST_TERM]
