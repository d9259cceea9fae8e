"""Adding a document: it is split and embedded first, and then stored in one transaction."""

from __future__ import annotations

import asyncio
import hashlib
import json
import logging
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from legato._tasks import in_thread
from legato.errors import ModelError
from legato.knowledge import documents
from legato.knowledge.content import Content
from legato.knowledge.documents import Details, Entry, Listed
from legato.knowledge.files import File, check_size
from legato.knowledge.markdown import parse_markdown
from legato.knowledge.passages import Passage
from legato.knowledge.reading import REVISION, processes
from legato.knowledge.reading.protocol import Request, Settings
from legato.knowledge.splitting import split
from legato.knowledge.vectorizer import Vectorizer
from legato.knowledge.vectors import Vector
from legato.storage import Database

log = logging.getLogger("legato")


class Draft(NamedTuple):
    """A document that has been read, and is not stored yet."""

    entry: Entry
    content: Content


class Indexer:
    """Adds documents to a database."""

    def __init__(self, database: Database, vectorizer: Vectorizer, settings: Settings) -> None:
        self.database = database
        self.vectorizer = vectorizer
        self.settings = settings
        self._turns = WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Lock]()

    async def read_text(self, text: str, *, owner: str, details: Details) -> Draft:
        """Read a text, which may be Markdown."""
        data = text.encode(errors="surrogatepass")
        check_size(details.id, len(data), self.settings.max_bytes)
        details = msgspec.structs.replace(details, reader=REVISION)
        entry = Entry(owner=owner, details=details, fingerprint=self._fingerprint(data, details))
        return Draft(entry, await in_thread(parse_markdown, text))

    async def read_file(self, file: File, *, owner: str, details: Details, folder: str | None = None) -> Draft:
        """Read a file, in a child process. Raises `DocumentError`."""
        read = await processes.read(file.name, Request(file.extension, file.data, self.settings))
        details = msgspec.structs.replace(
            details,
            reader=REVISION,
            warnings=tuple(f"{file.name} {warning}" for warning in read.warnings),
            too_few_ocr_pages=self.settings.ocr_pages if read.has_unread_scans else None,
        )
        for warning in details.warnings:
            log.warning("%s", warning)
        fingerprint = await in_thread(self._fingerprint, file.data, details)
        return Draft(Entry(owner=owner, details=details, fingerprint=fingerprint, folder=folder), read.content)

    async def is_current(self, stored: Listed, file: File, details: Details) -> bool:
        """Whether reading the file again would give what is stored."""
        too_few = stored.details.too_few_ocr_pages
        if stored.details.reader < REVISION or (too_few is not None and too_few < self.settings.ocr_pages):
            return False
        return stored.fingerprint == await in_thread(self._fingerprint, file.data, details)

    def _fingerprint(self, data: bytes, details: Details) -> str:
        digest = hashlib.sha256(json.dumps([self.settings.passage_size, details.metadata], sort_keys=True).encode())
        digest.update(data)
        return digest.hexdigest()

    async def store(self, draft: Draft) -> int:
        """Split, embed and store a document. Returns the number of its passages."""
        entry, content = draft
        passages = await in_thread(split, content, self.settings.passage_size)
        vectors = await self._vectors(entry, passages)
        terms = await in_thread(lambda: [passage.stored_terms() for passage in passages])
        replace = partial(documents.replace, entry=entry, passages=passages, terms=terms, vectors=vectors)
        async with self._turn_to_write(entry.owner):
            await self.database.write(replace, lock=entry.owner, long=True)
        await self.vectorizer.update_store(entry.owner)
        return len(passages)

    def _turn_to_write(self, owner: str) -> asyncio.Lock:
        """A large document takes longer to write than the database's timeout, so the next one waits here instead."""
        rivals = "" if self.database.url.is_sqlite else owner  # SQLite has one writer for all owners.
        return self._turns.setdefault((asyncio.get_running_loop(), rivals), asyncio.Lock())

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
