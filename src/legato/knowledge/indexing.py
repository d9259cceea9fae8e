"""Adding a document: it is split and embedded first, and then stored in one transaction."""

from __future__ import annotations

import hashlib
import json
import logging
from functools import partial
from pathlib import Path

from legato._tasks import in_thread
from legato.errors import DocumentError, ModelError
from legato.knowledge import documents, reading
from legato.knowledge.documents import Details, Entry
from legato.knowledge.passages import Passage
from legato.knowledge.splitting import Content, parse_markdown, split
from legato.knowledge.vectorizer import Vectorizer
from legato.knowledge.vectors import Vector
from legato.storage import Database

log = logging.getLogger("legato")


class Indexer:
    """Adds documents to a database."""

    def __init__(self, database: Database, vectorizer: Vectorizer, *, passage_size: int, max_bytes: int) -> None:
        self.database = database
        self.vectorizer = vectorizer
        self._passage_size = passage_size
        self._max_bytes = max_bytes

    async def add_text(self, text: str, *, owner: str, details: Details) -> int:
        """Store a text, which may be Markdown. Returns the number of its passages."""
        data = text.encode(errors="surrogatepass")
        if len(data) > self._max_bytes:
            raise DocumentError(
                f"{details.id} is too large: it has {len(data):,} bytes, and max_bytes is {self._max_bytes:,}."
            )
        entry = Entry(owner=owner, details=details, fingerprint=self._fingerprint(data, details))
        return await self._store(entry, await in_thread(parse_markdown, text))

    async def add_file(
        self, path: Path, *, owner: str, details: Details, folder: str | None = None, unless: str | None = None
    ) -> int | None:
        """Store a file. Returns the number of its passages, or None if its fingerprint is `unless`."""
        data = await in_thread(reading.read_bytes, path, self._max_bytes)
        fingerprint = await in_thread(self._fingerprint, data, details)
        if fingerprint == unless:
            return None
        content = await in_thread(reading.parse_file, path, data, self._max_bytes)
        if not content.text.strip():
            log.warning("%s has no text, so no search will find it.", path)
        return await self._store(Entry(owner=owner, details=details, fingerprint=fingerprint, folder=folder), content)

    def _fingerprint(self, data: bytes, details: Details) -> str:
        digest = hashlib.sha256(json.dumps([self._passage_size, details.metadata], sort_keys=True).encode())
        digest.update(data)
        return digest.hexdigest()

    async def _store(self, entry: Entry, content: Content) -> int:
        passages = await in_thread(split, content, self._passage_size)
        vectors = await self._vectors(entry, passages)
        terms = await in_thread(lambda: [passage.stored_terms() for passage in passages])
        replace = partial(documents.replace, entry=entry, passages=passages, terms=terms, vectors=vectors)
        await self.database.write(replace, lock=entry.owner, long=True)
        await self.vectorizer.update_store(entry.owner)
        return len(passages)

    async def _vectors(self, entry: Entry, passages: list[Passage]) -> dict[str, Vector]:
        """The passages' vectors, by text. A passage that the document already had is not embedded again."""
        read_vectors = partial(documents.stored_vectors, owner=entry.owner, id=entry.details.id)
        vectors = await self.database.read(read_vectors, long=True)
        texts = dict.fromkeys(passage.searchable_text for passage in passages)
        if not vectors.keys().isdisjoint(texts):
            vectors = await self._still_usable(vectors)
        new_vectors, failure = await self.vectorizer.embed_what_it_can([text for text in texts if text not in vectors])
        if failure is not None:
            message = "Some passages of %s have no vectors yet, and are found by their words alone: %s"
            log.warning(message, entry.details.id, failure)
        return vectors | new_vectors

    async def _still_usable(self, vectors: dict[str, Vector]) -> dict[str, Vector]:
        """The vectors that the present embedder made."""
        try:
            embedder = await self.vectorizer.current_embedder()
        except ModelError:  # an embedder that is down has nothing better to offer
            return vectors
        return {text: vector for text, vector in vectors.items() if vector.embedder == embedder}
