"""`Memory`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, Unpack

from legato._checks import as_list, check_number, check_type, parse_keys
from legato._tasks import log
from legato.errors import ConfigError, OptionError
from legato.loop.contracts.memory import ThreadRequest, parse_data, parse_id, parse_owner
from legato.loop.contracts.pause import PendingCall
from legato.memory import transfer
from legato.memory.prompt import observing, working
from legato.memory.serving import Lookups
from legato.memory.settings import MemoryOptions, Settings
from legato.memory.tables import calls, claims, paging, resources, threads, writing
from legato.memory.tables.schema import MEMORY
from legato.memory.tables.store import NO_RESOURCE, Session, Store
from legato.memory.tables.threads import Thread, ThreadQuery
from legato.memory.turns.backend import Backend
from legato.memory.turns.turn import ThreadTurn
from legato.messages import Message, MessagesLike, parse_messages
from legato.models.embeddings import Embedder, embedding_function, get_embedder
from legato.storage import DEFAULT_POOL_SIZE, DEFAULT_TIMEOUT, Database, copies
from legato.storage.copies import Deletion

T = TypeVar("T")

_DEFAULT_RECALL_CACHE_BYTES = 512 * 2**20


class Memory:
    """Threads of messages, at `sqlite:///path.db` or `postgresql://...`. Any number of processes may share them.

    `embedder` is `"local"`, `"provider/model"`, what `get_embedder` gives, or a function from a list of texts to their
    vectors. `reranker` is a function from a query and a list of texts to their scores. Either may be async.

    `pool_size` limits the connections of this process, and `timeout` the seconds that one operation may wait for the
    database. `recall_cache_bytes` limits the recall indexes that this process holds.

    Every method takes the `resource` that acts, and raises `ThreadAccessError` for another resource's thread.
    """

    def __init__(
        self,
        url: str,
        *,
        embedder: str | Embedder | Callable[[list[str]], Any] | None = None,
        reranker: Callable[[str, list[str]], Any] | None = None,
        pool_size: int = DEFAULT_POOL_SIZE,
        timeout: float = DEFAULT_TIMEOUT,
        recall_cache_bytes: int = _DEFAULT_RECALL_CACHE_BYTES,
        **options: Unpack[MemoryOptions],
    ) -> None:
        settings = Settings(parse_keys("Memory()", options, MemoryOptions.__annotations__))
        self._store = Store(Database(url, MEMORY, pool_size=pool_size, timeout=timeout))
        if isinstance(embedder, str):
            embedder = get_embedder(embedder)
        if embedder is not None:
            embedding_function(embedder)  # refuses what cannot embed
        if reranker is not None and not callable(reranker):
            raise OptionError("reranker must be a function of a query and a list of texts.")
        check_number("recall_cache_bytes", recall_cache_bytes, 2**20, whole=True)
        self._backend = Backend(
            self._store, settings, embedder=embedder, reranker=reranker, recall_cache_bytes=recall_cache_bytes
        )

    def __repr__(self) -> str:
        return f"Memory({self._store.database.url!r})"

    @cached_property
    def served(self) -> Lookups:
        """Legato's server reads threads through this. A wrapper around a `Memory` passes it on, as any attribute."""
        return Lookups(self._backend)

    def empty_copy(self) -> Memory:
        """A memory with the same settings and no threads, which lives in this process only."""
        copy = Memory("sqlite://")
        copy._backend = self._backend.on(copy._store)
        return copy

    async def open_turn(self, request: ThreadRequest, run_key: str) -> ThreadTurn:
        """An agent calls this at the start of a run."""
        settings = self._backend.settings
        if request.options:
            settings = settings.overridden(request.options)
        turn = ThreadTurn(self._backend, settings, request, run_key)
        await turn.open()
        return turn

    async def append(self, thread: str, messages: MessagesLike, *, resource: str, tenant: str | None = None) -> None:
        """Store messages as one turn, creating the thread if it is new. A message whose id is stored is skipped."""
        resource = parse_id("resource", resource)
        append = partial(writing.append, thread=parse_id("thread", thread), messages=parse_messages(messages))
        await self._store.write(resource, append, tenant=parse_owner("tenant", tenant))
        if self._backend.settings.semantic_recall:
            await self._backend.recaller.embed_backlog(resource, log.warning)

    async def messages(
        self, thread: str, *, resource: str, page: int | None = None, per_page: int | None = None
    ) -> list[Message]:
        """A thread's messages, oldest first: all of them, or one page. Pages count from 0, and hold 40 by default."""
        thread = parse_id("thread", thread)
        wanted = paging.parse_page(page, per_page)
        read_page = partial(paging.messages, thread=thread, start=wanted.start, stop=wanted.stop)
        return await claims.read_thread(self._store, parse_id("resource", resource), thread, read_page)

    async def recall(self, query: str, *, resource: str, limit: int = 12, thread: str | None = None) -> list[Message]:
        """At most `limit` of the resource's messages, or of one thread's, that bear on the query. The best is first."""
        check_type("query", query, str, "a string")
        check_number("limit", limit, 0, whole=True)
        return await self._backend.recaller.search(
            query,
            limit,
            resource=parse_id("resource", resource),
            thread=_parse_optional_thread(thread),
            warn=log.warning,
        )

    async def threads(
        self,
        *,
        resource: str,
        page: int | None = None,
        per_page: int | None = None,
        agent: str | None = None,
        search: str | None = None,
    ) -> list[Thread]:
        """The resource's threads, the latest used first: all of them, or one page.

        `agent` leaves out the threads of other agents. `search` keeps the threads whose title has each of its words.
        """
        wanted = paging.parse_page(page, per_page)
        query = ThreadQuery(agent=agent, search=search or "")
        return await self._read(resource, partial(threads.select, query=query, limit=len(wanted), offset=wanted.start))

    async def thread(self, thread: str, *, resource: str) -> Thread | None:
        """One thread, or None."""
        return await self._read(resource, partial(threads.find, thread=parse_id("thread", thread)))

    async def create_thread(
        self,
        thread: str,
        *,
        resource: str,
        tenant: str | None = None,
        title: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        agent: str | None = None,
    ) -> Thread:
        """The thread, created if it is new. `agent` is the name of the agent that the thread belongs to."""
        check_type("agent", agent or "", str, "an agent's name")
        create = partial(
            threads.ensure,
            thread=parse_id("thread", thread),
            title=_parse_title(title),
            metadata=_parse_metadata(metadata),
            agent=agent,
        )
        return await self._store.write(parse_id("resource", resource), create, tenant=parse_owner("tenant", tenant))

    async def update_thread(
        self, thread: str, *, resource: str, title: str | None = None, metadata: Mapping[str, Any] | None = None
    ) -> Thread:
        """Rename a thread, or merge into its metadata."""
        update = partial(
            threads.update,
            thread=parse_id("thread", thread),
            title=_parse_title(title),
            metadata=_parse_metadata(metadata),
        )
        return await self._write(resource, update)

    async def pending_tool_calls(self, thread: str, *, resource: str) -> list[PendingCall]:
        """The calls that wait for an approval or for the client."""
        thread = parse_id("thread", thread)
        read_pending = partial(calls.pending, thread=thread)
        return await claims.read_thread(self._store, parse_id("resource", resource), thread, read_pending)

    async def working_memory(self, *, resource: str, thread: str | None = None) -> Any:
        """The resource's working memory, or with `thread` that thread's own: Markdown, a dict, or None."""
        return await self._read(resource, partial(working.read_document, thread=_parse_optional_thread(thread)))

    async def set_working_memory(self, document: Any, *, resource: str, thread: str | None = None) -> None:
        """Replace the working memory. None clears it."""
        document = parse_data("Working memory", document)
        write = partial(working.write_document, thread=_parse_optional_thread(thread), document=document)
        await self._write(resource, write)

    async def observations(self, thread: str, *, resource: str) -> str:
        """The notes that stand in for the thread's old messages."""
        return await self._read(resource, partial(observing.read_notes, thread=parse_id("thread", thread)))

    async def edit_message(self, thread: str, message_id: str, text: str, *, resource: str) -> None:
        """Replace a message's text. Recall then finds the new text."""
        check_type("text", text, str, "a string")
        thread, message_id = parse_id("thread", thread), str(message_id)
        edit = partial(writing.edit, thread=thread, message_id=message_id, text=text)
        await self._delete(Deletion(parse_id("resource", resource), thread, [message_id]), edit)

    async def delete_messages(self, thread: str, message_ids: Sequence[str], *, resource: str) -> int:
        """Delete messages with their vectors, and the thread's notes if they cover one. Returns how many there were."""
        ids = [str(message_id) for message_id in as_list(message_ids)]
        thread = parse_id("thread", thread)
        delete = partial(writing.delete, thread=thread, message_ids=ids)
        return await self._delete(Deletion(parse_id("resource", resource), thread, ids), delete)

    async def delete_thread(self, thread: str, *, resource: str) -> bool:
        """Delete a thread with its messages, vectors and notes. Returns False if there was no such thread."""
        resource, thread = parse_id("resource", resource), parse_id("thread", thread)
        return await self._delete(Deletion(resource, thread), partial(threads.delete, thread=thread))

    async def delete_resource(self, resource: str) -> None:
        """Delete all of a resource's threads, and its working memory."""
        await self._delete(Deletion(parse_id("resource", resource)), resources.delete)

    async def reindex(self, *, resource: str | None = None) -> None:
        """Make all vectors anew with this `Memory`'s embedder, for one resource or for all."""
        if resource is None:
            chosen = await self._store.read(NO_RESOURCE, resources.all_ids)
        else:
            chosen = [parse_id("resource", resource)]
        for each in chosen:
            await self._backend.recaller.reindex(each)

    async def export_jsonl(self, path: str | os.PathLike[str], *, resource: str | None = None) -> int:
        """Write one resource, or all, to a file. Vectors are left out. Returns the number of messages."""
        chosen = None if resource is None else parse_id("resource", resource)
        try:
            return await transfer.export_file(self._store, Path(path), chosen)
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None

    async def import_jsonl(self, path: str | os.PathLike[str]) -> int:
        """Add what an export has and this store lacks. A bad file changes nothing. Returns the number of messages."""
        return await transfer.import_file(self._store, Path(path))

    async def aclose(self) -> None:
        """Close the connections. A program exits cleanly without this."""
        await self._store.database.aclose()

    async def _delete(self, deletion: Deletion, work: Callable[[Session], T]) -> T:
        """Do `work`, which removes messages, and delete the copies that runs have of them."""

        def delete_with_copies(db: Session) -> T:
            result = work(db)
            copies.delete_beside(db.transaction, deletion)
            return result

        result = await self._write(deletion.resource, delete_with_copies, long=True)
        await copies.delete_elsewhere(self._store.database, deletion)
        return result

    async def _read(self, resource: str, work: Callable[[Session], T]) -> T:
        return await self._store.read(parse_id("resource", resource), work)

    async def _write(self, resource: str, work: Callable[[Session], T], *, long: bool = False) -> T:
        return await self._store.write(parse_id("resource", resource), work, long=long)


def _parse_optional_thread(thread: str | None) -> str | None:
    return None if thread is None else parse_id("thread", thread)


def _parse_title(title: str | None) -> str | None:
    check_type("title", title or "", str, "a string")
    return title


def _parse_metadata(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    check_type("metadata", metadata or {}, Mapping, "a dict")
    return dict(parse_data("A thread's metadata", dict(metadata or {})))
