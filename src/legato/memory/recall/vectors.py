"""Making and storing vectors. A message is stored first, and gets its vectors when the embedder can give them."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from legato._json import decode_as
from legato.errors import ModelError
from legato.memory.tables import resources
from legato.memory.tables.store import NO_RESOURCE, Session, Store
from legato.memory.tables.threads import NO_LIMIT
from legato.messages import Message
from legato.retrieval.embedding import BATCH_SIZE, Embedding, Floats, name_for_probe, split_for_embedding
from legato.storage import as_key, from_key

# Vectors are stored as 32-bit floats. On Postgres they are big-endian, as pgvector wrote them for the first release.
_STORED_TYPES = {"sqlite": "<f4", "postgres": ">f4"}


def searchable_text(message: Message) -> str:
    """What a message is found by: what the user or the assistant said."""
    return message.text.strip() if message.role in ("user", "assistant") else ""


def decode_vectors(db: Session, data: bytes) -> Floats:
    """The numbers in one or more stored vectors."""
    return np.frombuffer(data, _STORED_TYPES[db.dialect.name]).astype(np.float32, copy=False)


def _encode_vector(db: Session, vector: Floats) -> bytes:
    return vector.astype(_STORED_TYPES[db.dialect.name]).tobytes()


class _Unembedded(NamedTuple):
    seq: int
    pieces: list[str]


class VectorWriter:
    """An embedder, and the store that keeps its vectors."""

    def __init__(self, store: Store, embedding: Embedding) -> None:
        self._store = store
        self._embedding = embedding
        self._is_identified = embedding.is_named
        self.embedder_name = embedding.label
        """The name that is stored with each vector. It is final after the first call of `embed`."""

    async def embed(self, texts: list[str]) -> Floats:
        """A unit vector for each text. Raises `ModelError` if the embedder fails."""
        vectors = await self._embedding.embed(texts)
        if not self._is_identified:
            with suppress(ModelError):  # the embedder takes only some texts, so its label has to do
                identify = partial(_identify, label=self._embedding.label, probe=await self._embedding.probe())
                self.embedder_name = await self._store.write(NO_RESOURCE, identify)
            self._is_identified = True
        return vectors

    async def catch_up(self, resource: str, *, embedder_is_up: bool, max_batches: float = math.inf) -> None:
        """Embed the messages that have no vectors, newest first. Raises `ModelError` if some message still has none."""
        before_seq = NO_LIMIT
        refusal: ModelError | None = None
        batches = 0
        while batches < max_batches:
            batch = await self._store.read(resource, partial(_backlog, before_seq=before_seq))
            if not batch:
                break
            refusals = await self._embed_batch(resource, batch, embedder_is_up=embedder_is_up)
            if refusals:
                refusal = refusals[-1]
            if len(refusals) == len(batch):
                break
            before_seq = batch[-1].seq
            batches += 1
        if refusal is not None:
            raise refusal

    async def _embed_batch(self, resource: str, batch: list[_Unembedded], *, embedder_is_up: bool) -> list[ModelError]:
        """Returns an error for each message that a working embedder refuses. Halving the batch finds those messages."""
        refusals = []
        parts = deque([batch])
        while parts:
            part = parts.popleft()
            try:
                await self._embed_and_store(resource, part)
            except ModelError as error:
                if not embedder_is_up or error.retryable:
                    raise
                if len(part) == 1:
                    refusals.append(error)
                else:
                    middle = len(part) // 2
                    parts.extend([part[:middle], part[middle:]])
        return refusals

    async def _embed_and_store(self, resource: str, messages: Sequence[_Unembedded]) -> None:
        texts = [piece for message in messages for piece in message.pieces]
        vectors = list(await self.embed(texts)) if texts else []
        seqs = [message.seq for message in messages for _ in message.pieces]

        def store_vectors(db: Session) -> None:
            # Meanwhile a message may have been deleted, or embedded by another process.
            sql = "UPDATE legato_messages SET embedded = 1 WHERE seq = $1 AND embedded = 0"
            still_wanted = {message.seq for message in messages if db.execute(sql, message.seq).rowcount > 0}
            rows = [
                (seq, db.resource, as_key(self.embedder_name), _encode_vector(db, vector))
                for seq, vector in zip(seqs, vectors, strict=True)
                if seq in still_wanted
            ]
            db.execute_many(
                "INSERT INTO legato_vectors (message, resource, embedder, embedding) VALUES ($1, $2, $3, $4)", rows
            )

        await self._store.write(resource, store_vectors)


def delete_vectors(db: Session) -> None:
    """Delete the resource's vectors, so that they are made again."""
    db.execute("DELETE FROM legato_vectors WHERE resource = $1", db.resource)
    db.execute("UPDATE legato_messages SET embedded = 0 WHERE resource = $1", db.resource)
    resources.start_new_epoch(db)


def _identify(db: Session, label: str, probe: Floats) -> str:
    """A name for an embedder that has none."""
    rows = db.rows("SELECT name, embedding FROM legato_embedders WHERE kind = $1", as_key(label))
    known_probes = {from_key(key): decode_vectors(db, data) for key, data in rows}
    name = name_for_probe(label, probe, known_probes)
    if name not in known_probes:
        sql = "INSERT INTO legato_embedders (name, kind, embedding) VALUES ($1, $2, $3)"
        db.execute(sql, as_key(name), as_key(label), _encode_vector(db, probe))
    return name


def _backlog(db: Session, before_seq: int) -> list[_Unembedded]:
    sql = """SELECT seq, body FROM legato_messages
             WHERE resource = $1 AND embedded = 0 AND seq < $2 ORDER BY seq DESC LIMIT $3"""
    backlog = []
    for seq, body in db.rows(sql, db.resource, before_seq, BATCH_SIZE):
        text = searchable_text(decode_as(Message, body))
        backlog.append(_Unembedded(seq, split_for_embedding(text)))
    return backlog
