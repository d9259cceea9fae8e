"""Passages' vectors, as they are stored."""

from __future__ import annotations

import functools
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from legato._json import dumps
from legato.knowledge.schema import SKETCH_DIMENSIONS
from legato.knowledge.sql import PASSAGE_SPAN
from legato.retrieval.embedding import Floats
from legato.storage import Transaction

_STORED_TYPE = np.dtype("<f2")


class Vector(NamedTuple):
    """A unit vector, as it is stored. Vectors can be compared if they have the same `embedder`."""

    embedder: str
    data: bytes
    """It is empty for a passage that the embedder refuses."""


def encode_vector(vector: Floats | None) -> bytes:
    """The `data` of a vector, or of a refusal."""
    return b"" if vector is None else vector.astype(_STORED_TYPE).tobytes()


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
    vectors = {id: vector for id, vector in vectors.items() if vector.data}
    rows: Iterable[Sequence[object]]
    if db.dialect.name == "sqlite":
        sql = "INSERT INTO legato_knowledge_vectors VALUES ($1, $2, $3, $4, $5)"
        rows = ((id, id // PASSAGE_SPAN, owner, *vector) for id, vector in vectors.items())
    else:
        sql = "INSERT INTO legato_knowledge_vectors VALUES ($1, $2, $3, $4, $5, $6)"
        rows = ((id, id // PASSAGE_SPAN, owner, *vector, sketch(vector)) for id, vector in vectors.items())
    db.execute_many(sql, rows)
