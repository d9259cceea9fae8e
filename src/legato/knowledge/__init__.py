"""Answers from your own documents: `Knowledge` stores and searches them, and gives an agent a tool that cites them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from legato._checks import needs_extra
from legato.knowledge.results import Document, Hit, SyncProgress, SyncReport
from legato.retrieval.stores import VectorEntry, VectorStore

__all__ = ["Document", "Hit", "Knowledge", "SyncProgress", "SyncReport", "VectorEntry", "VectorStore"]

if TYPE_CHECKING:
    from legato.knowledge.knowledge import Knowledge
else:

    def __getattr__(name: str) -> object:
        """Import `Knowledge` at first use, so that `legato migrate` can make the tables without the extra."""
        if name != "Knowledge":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with needs_extra("knowledge"):
            from legato.knowledge.knowledge import Knowledge
        return Knowledge
