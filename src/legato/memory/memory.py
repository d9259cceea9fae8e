"""`Memory`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from legato._checks import as_list, check_number, check_type, needs_extra, parse_keys
from legato._json import jsonable
from legato._tasks import in_thread, log
from legato.errors import ConfigError, OptionError
from legato.memory import calls, history, observing, threads, transfer, working
from legato.memory.settings import MemoryOptions, Settings
from legato.memory.stores import Session, open_store
from legato.memory.threads import Thread
from legato.memory.turn import ThreadTurn
from legato.messages import Message, MessagesLike, parse_messages
from legato.models.embeddings import Embedder, embedding_function, get_embedder
from legato.run.contracts.memory import ThreadRequest, parse_id
from legato.run.contracts.pause import PendingCall

if TYPE_CHECKING:
    from legato.memory.recall.search import Recaller

T = TypeVar("T")


class Memory:
    """Threads of messages, at `sqlite:///path.db` or `postgresql://...`. Any number of processes may share them.

    `embedder` is `"local"`, `"provider/model"`, what `get_embedder` gives, or a function from a list of texts to their
    vectors. `reranker` is a function from a query and a list of texts to their scores. Either may be async. Every
    method takes the `resource` that acts, and raises `ThreadAccessError` for another's thread.
    """

    def __init__(
        self,
        url: str,
        *,
        embedder: str | Embedder | Callable[[list[str]], Any] | None = None,
        reranker: Callable[[str, list[str]], Any] | None = None,
        **options: Unpack[MemoryOptions],
    ) -> None:
        self._settings = Settings(parse_keys("Memory()", options, MemoryOptions.__annotations__))
        self._store = open_store(url)
        self._embedder = get_embedder(embedder) if isinstance(embedder, str) else embedder
        if embedder is not None:
            embedding_function(self._embedder)
        if reranker is not None and not callable(reranker):
            raise OptionError("reranker must be a function of a query and a list of texts.")
        self._reranker = reranker
        if self._settings.recall:
            _ = self._recaller  # importing numpy would hold up the event loop

    def __repr__(self) -> str:
        return f"Memory({self._store.url!r})"

    @functools.cached_property
    def _recaller(self) -> Recaller:
        with needs_extra("recall"):
            from legato.memory.recall.search import Recaller
        embedder = get_embedder("local") if self._embedder is None else self._embedder
        return Recaller(self._store, embedder, self._reranker)

    async def open_turn(self, request: ThreadRequest, run_key: str) -> ThreadTurn:
        """An agent calls this at the start of a run."""
        settings = self._settings.overridden(request.options) if request.options else self._settings
        turn = ThreadTurn(self, settings, request, run_key)
        await turn.open()
        return turn

    async def append(self, thread: str, messages: MessagesLike, *, resource: str) -> None:
        """Store messages as one turn, creating the thread if it is new. One whose id is stored already is skipped."""
        resource = parse_id("resource", resource)
        await self._store.write(resource, history.append, parse_id("thread", thread), parse_messages(messages))
        if self._settings.recall:
            await self._recaller.embed_backlog(resource, log.warning)

    async def messages(
        self, thread: str, *, resource: str, page: int | None = None, per_page: int | None = None
    ) -> list[Message]:
        """A thread's messages, oldest first: all of them, or one page. Pages count from 0, and hold 40 by default."""
        return await self._read(resource, history.page, parse_id("thread", thread), *_window(page, per_page))

    async def recall(self, query: str, *, resource: str, limit: int = 12, thread: str | None = None) -> list[Message]:
        """At most `limit` of the resource's messages, or of one thread's, that bear on the query. The best is first."""
        check_type("query", query, str, "a string")
        check_number("limit", limit, 0, whole=True)
        thread = _optional_thread(thread)
        return await self._recaller.search(parse_id("resource", resource), query, limit, log.warning, thread=thread)

    async def threads(self, *, resource: str, page: int | None = None, per_page: int | None = None) -> list[Thread]:
        """The resource's threads, the latest used first: all of them, or one page."""
        return await self._read(resource, threads.listed, *_window(page, per_page))

    async def thread(self, thread: str, *, resource: str) -> Thread | None:
        """One thread, or None."""
        return await self._read(resource, threads.find, parse_id("thread", thread))

    async def create_thread(
        self, thread: str, *, resource: str, title: str | None = None, metadata: Mapping[str, Any] | None = None
    ) -> Thread:
        """The thread, created if it is new."""
        return await self._write(resource, threads.ensure, parse_id("thread", thread), *_about(title, metadata))

    async def update_thread(
        self, thread: str, *, resource: str, title: str | None = None, metadata: Mapping[str, Any] | None = None
    ) -> Thread:
        """Rename a thread, or merge into its metadata."""
        return await self._write(resource, threads.update, parse_id("thread", thread), *_about(title, metadata))

    async def pending_tool_calls(self, thread: str, *, resource: str) -> list[PendingCall]:
        """The calls that wait for an approval or for the client."""

        def pending(db: Session, thread: str) -> list[PendingCall]:
            threads.find(db, thread)
            return [call for _, pause in calls.waiting(db, thread) for call in pause.pending]

        return await self._read(resource, pending, parse_id("thread", thread))

    async def working_memory(self, *, resource: str, thread: str | None = None) -> Any:
        """The resource's working memory, or with `thread` that thread's own: Markdown, a dict, or None."""
        return await self._read(resource, working.read, _optional_thread(thread))

    async def set_working_memory(self, document: Any, *, resource: str, thread: str | None = None) -> None:
        """Replace it. None clears it."""
        await self._write(resource, working.write, _optional_thread(thread), jsonable(document))

    async def observations(self, thread: str, *, resource: str) -> str:
        """The notes that stand in for the thread's old messages."""
        return await self._read(resource, observing.read_notes, parse_id("thread", thread))

    async def edit_message(self, thread: str, message_id: str, text: str, *, resource: str) -> None:
        """Replace a message's text. Recall follows."""
        check_type("text", text, str, "a string")
        await self._write(resource, history.edit, parse_id("thread", thread), str(message_id), text)

    async def delete_messages(self, thread: str, message_ids: Sequence[str], *, resource: str) -> int:
        """Delete messages with their vectors, and the thread's notes if those cover one. Gives how many there were."""
        return await self._write(
            resource, history.delete, parse_id("thread", thread), [*map(str, as_list(message_ids))]
        )

    async def delete_thread(self, thread: str, *, resource: str) -> bool:
        """Delete a thread with its messages, vectors and notes. False if there was none."""
        return await self._write(resource, threads.delete, parse_id("thread", thread))

    async def delete_resource(self, resource: str) -> None:
        """Delete all of a resource's threads, and its working memory."""
        await self._write(resource, threads.delete_resource)

    async def reindex(self, *, resource: str | None = None) -> None:
        """Make all vectors anew with this `Memory`'s embedder, for one resource or for all."""
        chosen = (
            [parse_id("resource", resource)] if resource is not None else await self._store.read("", transfer.resources)
        )
        for each in chosen:
            await self._recaller.reindex(each)

    async def export_jsonl(self, path: str | os.PathLike[str], *, resource: str | None = None) -> int:
        """Write one resource, or all, to a file. Vectors are left out. Gives the number of messages."""
        chosen = None if resource is None else parse_id("resource", resource)
        try:
            return await in_thread(transfer.export, self._store, Path(path), chosen)
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None

    async def import_jsonl(self, path: str | os.PathLike[str]) -> int:
        """Add what an export has and this store lacks. A bad file changes nothing. Gives the number of messages."""
        return await in_thread(transfer.import_, self._store, Path(path))

    async def aclose(self) -> None:
        """Close the connections. A program exits cleanly without this."""
        await in_thread(self._store.close)

    async def _read(self, resource: str, work: Callable[..., T], *values: object) -> T:
        return await self._store.read(parse_id("resource", resource), work, *values)

    async def _write(self, resource: str, work: Callable[..., T], *values: object) -> T:
        return await self._store.write(parse_id("resource", resource), work, *values)


def _optional_thread(thread: str | None) -> str | None:
    return None if thread is None else parse_id("thread", thread)


def _window(page: int | None, per_page: int | None) -> tuple[int, int]:
    if page is None and per_page is None:
        return history.EVERYTHING, 0
    check_number("page", page := page or 0, 0, 2**31, whole=True)
    check_number("per_page", per_page := 40 if per_page is None else per_page, 1, 2**31, whole=True)
    return per_page, page * per_page


def _about(title: str | None, metadata: Mapping[str, Any] | None) -> tuple[str | None, Any]:
    check_type("title", title or "", str, "a string")
    check_type("metadata", metadata or {}, Mapping, "a dict")
    return title, jsonable(dict(metadata or {}))
