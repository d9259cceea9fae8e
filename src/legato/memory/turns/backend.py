"""What stands behind one `Memory`, and is shared by all of its runs."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from legato._checks import needs_extra
from legato.memory.settings import Settings
from legato.memory.tables.store import Store
from legato.memory.turns.live import LiveTurns
from legato.models.embeddings import get_embedder

if TYPE_CHECKING:  # both need numpy, which is imported only when recall is used
    from legato.memory.recall.search import Recaller
    from legato.retrieval.ranking import Reranker


class Backend:
    """The store, the settings, and what this process holds about the threads."""

    def __init__(
        self, store: Store, settings: Settings, *, embedder: object, reranker: Reranker | None, recall_cache_bytes: int
    ) -> None:
        self.store = store
        self.settings = settings
        self.live_turns = LiveTurns()
        self.threads_being_observed: set[str] = set()
        self._embedder = embedder
        self._reranker = reranker
        self._recall_cache_bytes = recall_cache_bytes
        if settings.semantic_recall:
            _ = self.recaller  # import numpy now, where that does not hold up an event loop

    def on(self, store: Store) -> Backend:
        """A backend with the same settings, on another store."""
        return Backend(
            store,
            self.settings,
            embedder=self._embedder,
            reranker=self._reranker,
            recall_cache_bytes=self._recall_cache_bytes,
        )

    @functools.cached_property
    def recaller(self) -> Recaller:
        """The search over this store. It needs the `recall` extra."""
        with needs_extra("recall"):
            from legato.memory.recall.search import Recaller
        embedder = get_embedder("local") if self._embedder is None else self._embedder
        return Recaller(self.store, embedder=embedder, reranker=self._reranker, cache_bytes=self._recall_cache_bytes)
