"""Making and storing vectors. A message is stored first, and gets its vectors when the embedder can give them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from legato._json import decode_as
from legato.memory.tables import resources
from legato.memory.tables.store import Session, Store
from legato.messages import Message
from legato.retrieval.embedding import Floats, name_for_probe, split_for_embedding
from legato.retrieval.writer import VectorWriter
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


@dataclass(frozen=True)
class MessageBacklog:
    """A resource's messages that the embedder has not seen. See `Backlog`."""

    messages: Store
    writer: VectorWriter
    resource: str

    async def read(self, *, before: int, limit: int) -> dict[int, list[str]]:
        """Each message's pieces, by its `seq`."""
        return await self.messages.read(self.resource, partial(_backlog, before_seq=before, limit=limit))

    async def store(self, vectors: Mapping[int, Sequence[Floats]]) -> None:
        """Store each message's vectors."""
        await self.messages.write(self.resource, partial(_fill_in, embedder=self.writer.embedder_name, vectors=vectors))


def _fill_in(db: Session, embedder: str, vectors: Mapping[int, Sequence[Floats]]) -> None:
    # Meanwhile a message may have been deleted, or embedded by another process.
    sql = "UPDATE legato_messages SET embedded = 1 WHERE seq = $1 AND embedded = 0"
    still_wanted = [seq for seq in vectors if db.execute(sql, seq).rowcount > 0]
    rows = [
        (seq, db.resource, as_key(embedder), _encode_vector(db, vector))
        for seq in still_wanted
        for vector in vectors[seq]
    ]
    db.execute_many("INSERT INTO legato_vectors (message, resource, embedder, embedding) VALUES ($1, $2, $3, $4)", rows)


def delete_vectors(db: Session) -> None:
    """Delete the resource's vectors, so that they are made again."""
    db.execute("DELETE FROM legato_vectors WHERE resource = $1", db.resource)
    db.execute("UPDATE legato_messages SET embedded = 0 WHERE resource = $1", db.resource)
    resources.start_new_epoch(db)


def name_embedder(db: Session, label: str, probe: Floats) -> str:
    """A name for an embedder that has none."""
    rows = db.rows("SELECT name, embedding FROM legato_embedders WHERE kind = $1", as_key(label))
    known_probes = {from_key(key): decode_vectors(db, data) for key, data in rows}
    name = name_for_probe(label, probe, known_probes)
    if name not in known_probes:
        sql = "INSERT INTO legato_embedders (name, kind, embedding) VALUES ($1, $2, $3)"
        db.execute(sql, as_key(name), as_key(label), _encode_vector(db, probe))
    return name


def _backlog(db: Session, before_seq: int, limit: int) -> dict[int, list[str]]:
    sql = """SELECT seq, body FROM legato_messages
             WHERE resource = $1 AND embedded = 0 AND seq < $2 ORDER BY seq DESC LIMIT $3"""
    rows = db.rows(sql, db.resource, before_seq, limit)
    return {seq: split_for_embedding(searchable_text(decode_as(Message, body))) for seq, body in rows}
