"""Making and storing vectors. A message is stored first, and gets its vectors when the embedder can give them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from legato._json import decode_as, well_formed
from legato._tasks import call_off_loop, in_thread
from legato.errors import ConfigError, ModelError
from legato.memory import threads
from legato.memory.recall.index import searchable_text
from legato.memory.stores import Session, Store, as_key, from_key
from legato.messages import Message
from legato.messages.tokens import truncate_to_tokens
from legato.models.embeddings import embedding_function

_PIECE_TOKENS, _MOST_PIECES = 240, 64  # full-text search covers what lies beyond
_AT_ONCE, _SECONDS = 32, 120
_PROBE = "The quick brown fox jumps over the lazy dog."
_SAME_DISTANCE = 0.25  # other hardware or quantisation moves a unit vector less; another model, by about 1.4


def pieces(text: str) -> list[str]:
    """`text` in pieces that any embedder takes."""
    found: list[str] = []
    while text and len(found) < _MOST_PIECES:
        found.append(truncate_to_tokens(text, _PIECE_TOKENS))
        text = text[len(found[-1]) :]
    return [well_formed(piece) for piece in found if piece.strip()]


async def listed(function: Callable[..., Any], *args: object) -> list[Any]:
    """What a user's function gives. A generator, as fastembed's are, works only as it is read: so, off the loop."""
    given = await call_off_loop(function, *args)
    return given if type(given) is list else await in_thread(list, given)


class Vectors:
    """An embedder, and the store that keeps its vectors."""

    def __init__(self, store: Store, embedder: Any) -> None:
        self._store, self._embed = store, embedding_function(embedder)
        name = getattr(embedder, "name", None)
        self._is_identified = bool(name) and isinstance(name, str)
        self._kind = self.name = str(
            name if self._is_identified else getattr(embedder, "__name__", type(embedder).__name__)
        )

    async def embed(self, texts: list[str]) -> Any:
        """A unit vector for each text. Raises `ModelError`."""
        vectors = await self._unit_vectors(texts)
        if not self._is_identified:
            with suppress(ModelError):  # it takes only some texts, so its kind has to do
                probe = (await self._unit_vectors([_PROBE]))[0]
                self.name = await self._store.write("", _identify, self._kind, probe)
            self._is_identified = True
        return vectors

    async def _unit_vectors(self, texts: list[str]) -> Any:
        try:
            made = []
            for start in range(0, len(texts), _AT_ONCE):
                async with asyncio.timeout(_SECONDS):
                    made += await listed(self._embed, texts[start : start + _AT_ONCE])
            vectors = np.array(made, np.float32) if len(made) == 1 else await in_thread(np.array, made, np.float32)
        except (ConfigError, ModelError):
            raise
        except Exception as error:
            raise ModelError(f"{self.name} raised {type(error).__name__}.") from error
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size or not np.isfinite(vectors).all():
            raise ModelError(f"{self.name} did not give one finite vector for each text.")
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    async def catch_up(self, resource: str, most_batches: float, *, embedder_is_up: bool = False) -> None:
        """Embed the messages that have no vectors, newest first. If the embedder is up, get round those it refuses."""
        before, failure = 2**62, None
        while most_batches > 0 and (batch := await self._store.read(resource, _backlog, before)):
            before, most_batches, queue = batch[-1][0], most_batches - 1, [batch]
            stored_any = False
            for messages in queue:
                try:
                    await self._embed_and_store(resource, messages)
                    stored_any = True
                except ModelError as error:
                    if not embedder_is_up or error.retryable:
                        raise
                    failure, half = error, len(messages) // 2
                    queue += [messages[:half], messages[half:]] if half else []
            if not stored_any:
                break
        if failure:
            raise failure

    async def _embed_and_store(self, resource: str, messages: Sequence[tuple[int, list[str]]]) -> None:
        texts = [piece for _, message in messages for piece in message]
        vectors = iter(await self.embed(texts) if texts else ())

        def store(db: Session) -> None:
            for seq, message in messages:
                own = [next(vectors) for _ in message]
                # Meanwhile the message may have been deleted, or embedded by another process.
                if db.run("UPDATE legato_messages SET embedded = 1 WHERE seq = ? AND embedded = 0", seq).rowcount:
                    for vector in own:
                        sql = "INSERT INTO legato_vectors (message, resource, embedder, embedding) VALUES (?, ?, ?, ?)"
                        db.run(sql, seq, db.resource, as_key(self.name), db.store.vector_value(vector))

        await self._store.write(resource, store)


def _identify(db: Session, kind: str, probe: Any) -> str:
    """A name for an embedder that has none. Any model may stand behind `embed` or a lambda, but it shows in `probe`."""
    known = db.rows(f"SELECT name, {db.store.VECTOR_BYTES} FROM legato_embedders WHERE kind = ?", as_key(kind))
    for key, data in known:
        vector = np.frombuffer(data, db.store.VECTOR_DTYPE)
        if len(vector) == len(probe) and np.linalg.norm(vector - probe) < _SAME_DISTANCE:
            return from_key(key)
    name = f"{kind} #{len(known) + 1}" if known else kind
    sql = "INSERT INTO legato_embedders (name, kind, embedding) VALUES (?, ?, ?)"
    db.run(sql, as_key(name), as_key(kind), db.store.vector_value(probe))
    return name


def _backlog(db: Session, before: int) -> list[tuple[int, list[str]]]:
    sql = """SELECT seq, body FROM legato_messages
             WHERE resource = ? AND embedded = 0 AND seq < ? ORDER BY seq DESC LIMIT ?"""
    return [
        (seq, pieces(searchable_text(decode_as(Message, body))))
        for seq, body in db.rows(sql, db.resource, before, _AT_ONCE)
    ]


def forget(db: Session) -> None:
    """Delete the resource's vectors, so that they are made again."""
    db.run("DELETE FROM legato_vectors WHERE resource = ?", db.resource)
    db.run("UPDATE legato_messages SET embedded = 0 WHERE resource = ?", db.resource)
    threads.new_epoch(db)
