"""Making and storing passages' vectors. A passage that the embedder fails on is stored without, and gets one later."""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from legato._json import decode_as, dumps, well_formed
from legato.errors import ModelError
from legato.knowledge.passages import Passage
from legato.knowledge.schema import NOT_EMBEDDED, PASSAGE_SPAN, SKETCH_DIMENSIONS
from legato.knowledge.sql import id_list
from legato.retrieval.embedding import BATCH_SIZE, Embedding, Floats, name_for_probe
from legato.storage import Database, Transaction, as_key, from_key

_STORED_TYPE = np.dtype("<f2")
_AFTER_EVERY_ID = 2**63 - 1


class Vector(NamedTuple):
    """A unit vector, as it is stored. Vectors can be compared if they have the same `embedder`."""

    embedder: str
    data: bytes


def decode_vectors(stored: Sequence[bytes]) -> Floats:
    """A row for each of one or more stored vectors."""
    return np.frombuffer(b"".join(stored), _STORED_TYPE).astype(np.float32).reshape(len(stored), -1)


def sketch(vector: Vector) -> str:
    """A vector of any size at the one size that Postgres indexes, in pgvector's notation.

    A short vector is padded with zeros. A long vector is folded: its numbers get fixed random signs, and are added up
    in `SKETCH_DIMENSIONS` groups, which keeps distances nearly as they were. So one index serves every embedder, and
    no role needs the right to create another. The index only proposes candidates, and the whole vectors rank them.
    """
    numbers = decode_vectors([vector.data])[0]
    padded = np.pad(numbers, (0, -len(numbers) % SKETCH_DIMENSIONS))
    folded = (padded * _signs(len(padded))).reshape(-1, SKETCH_DIMENSIONS).sum(axis=0, dtype=np.float64)
    return dumps(folded.round(4).tolist())


@functools.cache
def _signs(count: int) -> Floats:
    generator = random.Random(0)  # Python promises that `random()` gives the same numbers in every version
    return np.array([1 if generator.random() < 0.5 else -1 for _ in range(count)], np.float32)


def insert_vectors(db: Transaction, owner: str, vectors: Mapping[int, Vector]) -> None:
    """Store vectors, given by their passages' ids."""
    rows: Iterable[Sequence[object]]
    if db.dialect.name == "sqlite":
        sql = "INSERT INTO legato_knowledge_vectors VALUES ($1, $2, $3, $4, $5)"
        rows = ((id, id // PASSAGE_SPAN, owner, *vector) for id, vector in vectors.items())
    else:
        sql = "INSERT INTO legato_knowledge_vectors VALUES ($1, $2, $3, $4, $5, $6)"
        rows = ((id, id // PASSAGE_SPAN, owner, *vector, sketch(vector)) for id, vector in vectors.items())
    db.execute_many(sql, rows)


class Vectorizer:
    """An embedder, and the database that keeps its vectors."""

    def __init__(self, database: Database, embedder: object) -> None:
        self._database = database
        self._embedding = Embedding(embedder)
        self._name = self._embedding.label if self._embedding.is_named else None
        self._embedder: str | None = None
        self.english_only = self._embedding.english_only

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        """A vector for each text. Raises `ModelError` if the embedder fails."""
        rows = await self._embedding.embed([well_formed(text) for text in texts])
        if self._name is None:
            self._name = await self._identify()
        self._embedder = as_key(f"{self._name} ({rows.shape[1]} dimensions)")
        return [Vector(self._embedder, row.tobytes()) for row in rows.astype(_STORED_TYPE)]

    async def current_embedder(self) -> str:
        """What new vectors have as their `embedder`. Raises `ModelError` if that takes a call, and the call fails."""
        return self._embedder or (await self.embed(["test"]))[0].embedder

    async def _identify(self) -> str:
        label = self._embedding.label
        try:
            probe = await self._embedding.probe()
        except ModelError:  # the embedder takes only some texts, so its label has to do
            return label
        return await self._database.write(partial(_name_for, label=label, probe=probe), lock=":embedders")

    async def embed_what_it_can(self, texts: Sequence[str]) -> tuple[dict[str, Vector], ModelError | None]:
        """The vectors of as many texts as the embedder takes, and its last error if some text has no vector."""
        vectors: dict[str, Vector] = {}
        failure = None
        for start in range(0, len(texts), BATCH_SIZE):
            batch = texts[start : start + BATCH_SIZE]
            try:
                vectors.update(zip(batch, await self.embed(batch), strict=True))
            except ModelError as error:
                failure = error
                if error.retryable or not await self._is_up():
                    break
                for text in batch:  # the embedder refuses some text of this batch
                    with suppress(ModelError):
                        [vectors[text]] = await self.embed([text])
        return vectors, failure if len(vectors) < len(set(texts)) else None

    async def _is_up(self) -> bool:
        try:
            await self._embedding.probe()
        except ModelError:
            return False
        return True

    async def catch_up(self, owner: str, *, max_batches: float = math.inf) -> None:
        """Embed the owner's passages that have no vectors, newest first. Raises `ModelError` if the embedder fails."""
        before = _AFTER_EVERY_ID
        failure = None
        batches = 0
        while batches < max_batches:
            backlog = await self._database.read(partial(_backlog, owner=owner, before=before))
            if not backlog:
                break
            by_text, error = await self.embed_what_it_can(list(backlog.values()))
            failure = error or failure
            if not by_text:
                break
            vectors = {id: by_text[text] for id, text in backlog.items() if text in by_text}
            await self._database.write(partial(_fill_in, owner=owner, vectors=vectors), lock=owner)
            before = min(backlog)
            batches += 1
        if failure is not None:
            raise failure

    async def reindex(self, owners: Iterable[str]) -> None:
        """Make the owners' vectors again, once the embedder has shown that it works."""
        await self.embed(["test"])
        for owner in owners:
            await self._database.write(partial(_mark_unembedded, owner=owner), lock=owner, long=True)
            await self.catch_up(owner)


def _name_for(db: Transaction, label: str, probe: Floats) -> str:
    """A name for an embedder that has none."""
    rows = db.rows("SELECT name, probe FROM legato_knowledge_embedders WHERE label = $1", as_key(label))
    known_probes = {from_key(key): decode_vectors([data])[0] for key, data in rows}
    name = name_for_probe(label, probe, known_probes)
    if name not in known_probes:
        sql = "INSERT INTO legato_knowledge_embedders VALUES ($1, $2, $3)"
        db.execute(sql, as_key(name), as_key(label), probe.astype(_STORED_TYPE).tobytes())
    return name


def _backlog(db: Transaction, owner: str, before: int) -> dict[int, str]:
    # Ordering by all the columns of the index keeps Postgres from walking the primary key instead.
    sql = """SELECT id, body FROM legato_knowledge_passages
             WHERE owner = $1 AND embedder <= $2 AND id < $3 ORDER BY embedder DESC, id DESC LIMIT $4"""
    rows = db.rows(sql, owner, NOT_EMBEDDED, before, BATCH_SIZE)
    return {id: decode_as(Passage, body).searchable_text for id, body in rows}


def _fill_in(db: Transaction, owner: str, vectors: Mapping[int, Vector]) -> None:
    # Meanwhile a passage may have been deleted, or embedded by another process.
    sql = "UPDATE legato_knowledge_passages SET embedder = $1 WHERE id = $2 AND embedder = $3"
    still_wanted = {}
    for id, vector in vectors.items():
        if db.execute(sql, vector.embedder, id, NOT_EMBEDDED).rowcount > 0:
            still_wanted[id] = vector
    db.execute(f"DELETE FROM legato_knowledge_vectors WHERE id IN {id_list(still_wanted)}")
    insert_vectors(db, owner, still_wanted)


def _mark_unembedded(db: Transaction, owner: str) -> None:
    """The old vectors stay until each is replaced, so a process that still has the old embedder can use them."""
    db.execute("UPDATE legato_knowledge_passages SET embedder = $1 WHERE owner = $2", NOT_EMBEDDED, owner)
