"""Giving passages their vectors. A passage that the embedder fails on is stored without, and gets one later."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from legato._json import decode_as
from legato.errors import ModelError
from legato.knowledge.changes import record_changes, void_stores
from legato.knowledge.mirror import Mirror, VectorStoreError
from legato.knowledge.owners import admit
from legato.knowledge.passages import Passage
from legato.knowledge.schema import NOT_EMBEDDED
from legato.knowledge.sql import PASSAGE_SPAN, id_list
from legato.knowledge.vectors import Vector, decode_vectors, encode_vector, insert_vectors
from legato.retrieval.embedding import Floats, name_for_probe
from legato.retrieval.writer import THOROUGH, Effort, VectorWriter
from legato.storage import Database, Transaction, as_key, from_key

log = logging.getLogger("legato")


class Vectorizer:
    """An embedder, the database that keeps its vectors, and any store that has a copy of them."""

    def __init__(self, database: Database, embedder: object, mirror: Mirror | None) -> None:
        self._database = database
        self._writer = VectorWriter(embedder, self._identify)
        self._mirror = mirror
        self.english_only = self._writer.english_only

    async def _identify(self, label: str, probe: Floats) -> str:
        return await self._database.write(partial(_name_for, label=label, probe=probe), lock=":embedders")

    async def current_embedder(self) -> str:
        """What new vectors have as their `embedder`. Raises `ModelError` if that takes a call, and the call fails."""
        if self._writer.dimensions is None:
            await self._writer.check()
        return _embedder_of(self._writer)

    async def embed_query(self, query: str) -> Vector:
        """The query's vector. Raises `ModelError` if the embedder fails."""
        return _as_vector(self._writer, await self._writer.embed_query(query))

    async def embed_what_it_can(self, texts: Sequence[str]) -> tuple[dict[str, Vector], ModelError | None]:
        """The vectors of as many texts as the embedder takes, and its last error if some text has no vector."""
        embedded = await self._writer.embed_texts(texts)
        vectors = {text: _as_vector(self._writer, vector) for text, vector in embedded.vectors.items()}
        return vectors, embedded.failure or embedded.refusal

    async def catch_up(self, owner: str, effort: Effort = THOROUGH) -> None:
        """Embed the owner's passages that have no vectors. Raises `ModelError` as `VectorWriter.catch_up` does."""
        await self._writer.catch_up(_Backlog(self._database, self._writer, owner), effort)
        if effort is THOROUGH:  # a search updates the store by itself
            await self.update_store(owner)

    async def update_store(self, owner: str) -> None:
        """Send the owner's changes to the user's vector store. If that fails, a later write or search sends them."""
        if self._mirror is None:
            return
        try:
            await self._mirror.update(owner, None if self._writer.dimensions is None else _embedder_of(self._writer))
        except VectorStoreError as error:
            log.warning("%s The changes will be sent again.", error)

    async def reindex(self, owners: Iterable[str]) -> None:
        """Make the owners' vectors again, once the embedder has shown that it works."""
        await self._writer.check()
        last_error = None
        for owner in owners:
            await self._database.write(partial(_mark_unembedded, owner=owner), lock=owner, long=True)
            try:
                await self.catch_up(owner)
            except ModelError as error:
                await self._writer.check()  # a refused passage does not hold up the other owners
                last_error = error
        if last_error is not None:
            raise last_error


def _embedder_of(writer: VectorWriter) -> str:
    return as_key(f"{writer.embedder_name} ({writer.dimensions} dimensions)")


def _as_vector(writer: VectorWriter, vector: Floats | None) -> Vector:
    return Vector(_embedder_of(writer), encode_vector(vector))


@dataclass(frozen=True)
class _Backlog:
    database: Database
    writer: VectorWriter
    owner: str

    async def read(self, *, before: int, limit: int) -> dict[int, list[str]]:
        # Ordering by all the columns of the index keeps Postgres from walking the primary key instead.
        sql = """SELECT id, body FROM legato_knowledge_passages
                 WHERE owner = $1 AND embedder <= $2 AND id < $3 ORDER BY embedder DESC, id DESC LIMIT $4"""
        rows = await self.database.read(lambda db: db.rows(sql, self.owner, NOT_EMBEDDED, before, limit))
        return {id: [decode_as(Passage, body).searchable_text] for id, body in rows}

    async def store(self, vectors: Mapping[int, Sequence[Floats]]) -> None:
        stored = {id: _as_vector(self.writer, found[0] if found else None) for id, found in vectors.items()}
        await self.database.write(partial(_fill_in, owner=self.owner, vectors=stored), lock=self.owner)


def _name_for(db: Transaction, label: str, probe: Floats) -> str:
    """A name for an embedder that has none."""
    rows = db.rows("SELECT name, probe FROM legato_knowledge_embedders WHERE label = $1", as_key(label))
    known_probes = {from_key(key): decode_vectors([data])[0] for key, data in rows}
    name = name_for_probe(label, probe, known_probes)
    if name not in known_probes:
        sql = "INSERT INTO legato_knowledge_embedders VALUES ($1, $2, $3)"
        db.execute(sql, as_key(name), as_key(label), encode_vector(probe))
    return name


def _fill_in(db: Transaction, owner: str, vectors: Mapping[int, Vector]) -> None:
    admit(db, owner)
    # Meanwhile a passage may have been deleted, or embedded by another process.
    sql = "UPDATE legato_knowledge_passages SET embedder = $1 WHERE id = $2 AND embedder = $3"
    still_wanted = {}
    for id, vector in vectors.items():
        if db.execute(sql, vector.embedder, id, NOT_EMBEDDED).rowcount > 0:
            still_wanted[id] = vector
    db.execute(f"DELETE FROM legato_knowledge_vectors WHERE id IN {id_list(still_wanted)}")
    insert_vectors(db, owner, still_wanted)
    record_changes(db, owner, {id // PASSAGE_SPAN for id in still_wanted})


def _mark_unembedded(db: Transaction, owner: str) -> None:
    """The old vectors stay until each is replaced, so a process that still has the old embedder can use them."""
    db.execute("UPDATE legato_knowledge_passages SET embedder = $1 WHERE owner = $2", NOT_EMBEDDED, owner)
    void_stores(db, owner)
