"""From a query to messages."""

from __future__ import annotations

import math
import os
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from legato._tasks import in_thread
from legato.errors import ModelError
from legato.memory import history, threads
from legato.memory.recall import ranking, vectors
from legato.memory.recall.index import Index
from legato.memory.stores import Session, Store, as_key
from legato.messages import Message

_CACHED_MESSAGES = 200_000  # about 400 MB with the embedded model; the resource in use is always held
_BATCHES_IN_A_RUN = 8
_RERANKED = 50
_QUERY_CHARACTERS = 4000
_NOT_LATIN = re.compile(r"[^\W\d\x00-\u024f]")
Warn = Callable[[str], object]


class Recaller:
    """Searches a store, through an index of each recently searched resource."""

    def __init__(self, store: Store, embedder: Any, reranker: Callable[[str, list[str]], Any] | None) -> None:
        self._store, self._reranker = store, reranker
        self._vectors = vectors.Vectors(store, embedder)
        self._english_only: bool = getattr(embedder, "english_only", False)
        self._indexes: dict[str, Index] = {}
        self._lock, self._process = threading.Lock(), os.getpid()

    async def embed_backlog(self, resource: str, warn: Warn) -> None:
        """Make the missing vectors, or leave them for later."""
        try:
            await self._vectors.catch_up(resource, math.inf)
        except ModelError as error:
            warn(f"Some messages have no vectors yet, and are found by their words alone: {error}")

    async def reindex(self, resource: str) -> None:
        """Replace the resource's vectors, once the embedder has shown that it works."""
        await self._vectors.embed(["test"])
        await self._store.write(resource, vectors.forget)
        await self._vectors.catch_up(resource, math.inf, embedder_is_up=True)

    async def search(
        self,
        resource: str,
        query: str,
        count: int,
        warn: Warn,
        *,
        thread: str | None = None,
        around: tuple[int, int] = (0, 0),
        skip: tuple[str, Sequence[str]] = ("", ()),
        in_a_run: bool = False,
    ) -> list[Message]:
        """The `count` best messages and those `around` them, less a thread's messages to `skip`.

        They come best first, or for a run in the order of their conversations.
        """
        if thread is not None:
            await self._store.read(resource, threads.find, thread)
        if not count or not (query := query.strip()[:_QUERY_CHARACTERS]):
            return []
        vector = None
        try:
            vector = (await self._vectors.embed(vectors.pieces(query)[:1]))[0]
            await self._vectors.catch_up(resource, _BATCHES_IN_A_RUN if in_a_run else math.inf, embedder_is_up=True)
        except ModelError as error:
            warn(f"The embedder failed, so recall used words alone where it had no vectors: {error}")
        wanted = max(count, _RERANKED) if self._reranker else count
        hits = await in_thread(self._find, resource, query, vector, wanted, thread, around, skip, warn)
        if self._reranker and hits:
            hits = await self._reranked(query, hits, warn)
        found = {place: message for hit in hits[:count] for place, message in hit}
        return [found[place] for place in (sorted(found) if in_a_run else found)]

    async def _reranked(self, query: str, hits: list[Hit], warn: Warn) -> list[Hit]:
        assert self._reranker
        try:
            scores = map(float, await vectors.listed(self._reranker, query, [hit[0][1].text for hit in hits]))
            return [hit for _, hit in sorted(zip(scores, hits, strict=True), key=lambda pair: -pair[0])]
        except Exception as error:
            warn(f"The reranker failed with {type(error).__name__}, so recall kept its own order.")
            return hits

    def _index(self, resource: str) -> Index:
        if self._process != os.getpid():  # a thread of the parent's may have held a lock
            self._indexes, self._lock, self._process = {}, threading.Lock(), os.getpid()
        with self._lock:
            index = self._indexes.pop(resource, None)
            if not index or index.name != self._vectors.name:
                index = Index(self._vectors.name)
            self._indexes[resource] = index  # now the latest used
            held = sum(len(each.seqs) + 100 for each in self._indexes.values())
            while held > _CACHED_MESSAGES and len(self._indexes) > 1:
                held -= len(self._indexes.pop(next(iter(self._indexes))).seqs) + 100
        return index

    def _find(
        self,
        resource: str,
        query: str,
        vector: Any,
        count: int,
        thread: str | None,
        around: tuple[int, int],
        skip: tuple[str, Sequence[str]],
        warn: Warn,
    ) -> list[Hit]:
        index = self._index(resource)

        def find(db: Session) -> list[Hit]:
            index.refresh(db)
            if not index.seqs:
                return []
            fits = vector is not None and index.vectors.shape[1] == len(vector)
            if vector is not None and (index.foreign or (index.vector_rows and not fits)):
                warn(
                    f"The embedder changed to {self._vectors.name}, so older messages are found by their words alone. "
                    "Run `legato memory reindex`, or Memory.reindex()."
                )
            weight = 0.25 if self._english_only and _NOT_LATIN.search(query) else 1.0
            scores = ranking.scores(index, query, vector if fits else None, weight, _allowed(db, index, thread, skip))
            return _hits(db, index, scores, count, around)

        with index.lock:  # taken first, so that no transaction is older than the index
            return self._store.transact(resource, False, find)


# The message that was found, then its neighbours; each with its place in `Index.order`.
Hit = list[tuple[int, Message]]


def _allowed(db: Session, index: Index, thread: str | None, skip: tuple[str, Sequence[str]]) -> Any:
    allowed = np.ones(len(index.seqs), bool)
    if thread is not None:
        allowed = np.array(index.threads) == index.thread_numbers.get(as_key(thread), -1)
    sql = "SELECT seq FROM legato_messages WHERE thread = ? AND id = ?"
    if seqs := [seq for message_id in skip[1] for (seq,) in db.rows(sql, as_key(skip[0]), as_key(message_id))]:
        allowed[index.rows_of(seqs)] = False
    return allowed


def _hits(db: Session, index: Index, scores: Any, count: int, around: tuple[int, int]) -> list[Hit]:
    best = np.argpartition(-scores, min(count, len(scores)) - 1)[:count]
    hits = []
    for place in sorted((int(place) for place in best if scores[place] > -np.inf), key=lambda place: -scores[place]):
        thread = index.threads[index.order[place]]
        near = range(max(0, place - around[0]), min(len(scores), place + around[1] + 1))
        places = [
            place,
            *(p for p in near if p != place and scores[p] > -np.inf and index.threads[index.order[p]] == thread),
        ]
        rows = [
            db.rows("SELECT body FROM legato_messages WHERE seq = ?", index.seqs[index.order[p]])[0] for p in places
        ]
        hits.append(list(zip(places, history.as_messages(rows), strict=True)))
    return hits
