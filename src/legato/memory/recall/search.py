"""From a query to messages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from legato._json import decode_as
from legato.errors import ModelError
from legato.memory.recall.index import Index, current_index
from legato.memory.recall.prompt import count_within
from legato.memory.recall.ranking import score_messages
from legato.memory.recall.vectors import MessageBacklog, delete_vectors, name_embedder
from legato.memory.settings import RecallSettings
from legato.memory.tables import history, threads
from legato.memory.tables.store import NO_RESOURCE, Session, Store
from legato.messages import Message
from legato.retrieval.cache import IndexCache
from legato.retrieval.embedding import Floats
from legato.retrieval.ranking import RERANKED_CANDIDATES, Reranker, Warn, best_positions, meaning_weight, rerank
from legato.retrieval.terms import shortened_query
from legato.retrieval.writer import HURRIED, THOROUGH, Effort, VectorWriter
from legato.storage import as_key

_WHOLE_BACKLOG = Effort(batches=THOROUGH.batches, patience=10)


@dataclass(frozen=True)
class _Search:
    resource: str
    query: str
    count: int
    warn: Warn
    thread: str | None
    only_in_thread: bool
    excluded_ids: Sequence[str] = ()
    """Messages of `thread` that must not be found."""
    before: int = 0
    after: int = 0
    effort: Effort = _WHOLE_BACKLOG


class _Hit(NamedTuple):
    message: Message
    with_neighbours: dict[int, Message]
    """The message and its neighbours, by their positions in `Index.order`."""


class _Findings(NamedTuple):
    hits: list[_Hit]
    warnings: list[str]


class Recaller:
    """Searches a store, through an index of each recently searched resource."""

    def __init__(self, store: Store, *, embedder: object, reranker: Reranker | None, cache_bytes: int) -> None:
        self._store = store
        self._writer = VectorWriter(embedder, self._identify)
        self._reranker = reranker
        self._cache = IndexCache[Index](cache_bytes)

    async def _identify(self, label: str, probe: Floats) -> str:
        return await self._store.write(NO_RESOURCE, partial(name_embedder, label=label, probe=probe))

    async def _catch_up(self, resource: str, effort: Effort) -> None:
        await self._writer.catch_up(MessageBacklog(self._store, self._writer, resource), effort)

    async def embed_backlog(self, resource: str, warn: Warn) -> None:
        """Make the missing vectors, or leave them for later."""
        try:
            await self._catch_up(resource, _WHOLE_BACKLOG)
        except ModelError as error:
            warn(f"Some messages have no vectors yet, and are found by their words alone: {error}")

    async def reindex(self, resource: str) -> None:
        """Replace the resource's vectors, once the embedder has shown that it works."""
        await self._writer.check()
        await self._store.write(resource, delete_vectors, long=True)
        await self._catch_up(resource, THOROUGH)

    async def search(self, query: str, limit: int, *, resource: str, thread: str | None, warn: Warn) -> list[Message]:
        """The best messages of the resource, or of one thread, best first."""
        if thread is not None:
            await self._store.read(resource, partial(threads.find, thread=thread))
        search = _Search(
            resource=resource,
            query=shortened_query(query),
            count=limit,
            warn=warn,
            thread=thread,
            only_in_thread=thread is not None,
        )
        return [hit.message for hit in await self._best_hits(search)]

    async def search_for_prompt(
        self,
        query: str,
        settings: RecallSettings,
        *,
        resource: str,
        thread: str,
        excluded_ids: Sequence[str],
        warn: Warn,
    ) -> list[Message]:
        """The best messages and their neighbours, in the order of their conversations, for a run on `thread`."""
        search = _Search(
            resource=resource,
            query=shortened_query(query),
            count=settings.top_k,
            warn=warn,
            thread=thread,
            only_in_thread=settings.scope == "thread",
            excluded_ids=excluded_ids,
            before=settings.before,
            after=settings.after,
            effort=HURRIED,
        )
        hits = await self._best_hits(search)
        if settings.max_tokens is not None:
            hits = hits[: count_within([hit.message for hit in hits], settings.max_tokens)]
        found: dict[int, Message] = {}
        for hit in hits:
            found.update(hit.with_neighbours)
        return [found[position] for position in sorted(found)]

    async def _best_hits(self, search: _Search) -> list[_Hit]:
        if search.count == 0 or not search.query:
            return []
        find = partial(self._find, search=search, query_vector=await self._embed(search))
        # In the resource's lane, one search at a time uses its index, and no transaction is older than the index.
        hits, warnings = await self._store.read(search.resource, find, lane=search.resource, long=True)
        for warning in warnings:
            search.warn(warning)
        if self._reranker is not None and hits:
            order = await rerank(self._reranker, search.query, [hit.message.text for hit in hits], search.warn)
            hits = [hits[position] for position in order]
        return hits[: search.count]

    async def _embed(self, search: _Search) -> Floats | None:
        """Embed the query, and the messages that have no vectors yet. Returns the query's vector, if there is one."""
        query_vector = None
        try:
            query_vector = await self._writer.embed_query(search.query)
            await self._catch_up(search.resource, search.effort)
        except ModelError as error:
            search.warn(f"The embedder failed, so recall used words alone where it had no vectors: {error}")
        return query_vector

    def _find(self, db: Session, search: _Search, query_vector: Floats | None) -> _Findings:
        index = current_index(db, self._cache, self._writer.embedder_name)
        warnings = self._warnings(index, query_vector)
        if len(index.order) == 0:
            return _Findings([], warnings)
        scores = score_messages(
            index,
            search.query,
            query_vector if _is_comparable(index, query_vector) else None,
            meaning_weight=meaning_weight(search.query, english_only=self._writer.english_only),
            is_allowed=_allowed(db, index, search),
        )
        count = search.count if self._reranker is None else max(search.count, RERANKED_CANDIDATES)
        hits = [_read_hit(db, index, scores, position, search) for position in best_positions(scores, count)]
        return _Findings(hits, warnings)

    def _warnings(self, index: Index, query_vector: Floats | None) -> list[str]:
        warnings = []
        has_other_size = index.vectors.dimensions is not None and not _is_comparable(index, query_vector)
        if query_vector is not None and (index.foreign_seqs or has_other_size):
            warnings.append(
                f"The embedder changed to {index.embedder_name}, so older messages are found by their words alone. "
                "Run `legato memory reindex`, or Memory.reindex()."
            )
        if index.after_seq > 0:
            warnings.append(
                f"Recall searched only the resource's newest {len(index.order):,} messages, because its index would "
                f"not fit in recall_cache_bytes={self._cache.max_bytes}."
            )
        return warnings


def _is_comparable(index: Index, query_vector: Floats | None) -> bool:
    return query_vector is not None and index.vectors.dimensions == len(query_vector)


def _allowed(db: Session, index: Index, search: _Search) -> NDArray[np.bool_]:
    """Whether each message may be found, in the order of `Index.order`."""
    is_allowed = np.ones(len(index.seqs), np.bool_)
    if search.thread is not None:
        if search.only_in_thread:
            is_allowed = np.array(index.threads) == index.thread_numbers.get(as_key(search.thread), -1)
        excluded_seqs = history.seqs_by_id(db, search.thread, search.excluded_ids).values()
        rows = index.rows_of(list(excluded_seqs))
        is_allowed[rows[rows >= 0]] = False
    return is_allowed[index.order]


def _read_hit(db: Session, index: Index, scores: Floats, position: int, search: _Search) -> _Hit:
    thread_number = index.threads[index.order[position]]
    messages = {}
    for nearby in range(max(0, position - search.before), min(len(scores), position + search.after + 1)):
        row = index.order[nearby]
        if scores[nearby] > -np.inf and index.threads[row] == thread_number:
            body = db.value("SELECT body FROM legato_messages WHERE seq = $1", index.seqs[row])
            messages[nearby] = decode_as(Message, body)
    return _Hit(messages[position], messages)
