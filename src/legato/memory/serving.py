"""What Legato's server asks of a memory. A `Memory` has it, and so has a wrapper that passes attributes on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol, TypeGuard

from legato._json import decode_as, loads
from legato.loop.contracts.memory import parse_id
from legato.loop.contracts.pause import Pause, PendingCall
from legato.memory.settings import Settings
from legato.memory.tables import calls, claims, endings, history, paging, threads
from legato.memory.tables.endings import PlacedEnding
from legato.memory.tables.paging import parse_page
from legato.memory.tables.store import NO_RESOURCE, Session
from legato.memory.tables.threads import Thread, ThreadQuery
from legato.memory.turns.backend import Backend
from legato.messages import Message, MessagesLike
from legato.storage import as_key, from_key

__all__ = ["Lookups", "PlacedEnding", "ServedMemory", "ThreadAddress", "ThreadQuery", "WaitingRun", "is_served"]


class ThreadAddress(NamedTuple):
    """A thread's id, and its resource."""

    thread: str
    resource: str


class ThreadPage(NamedTuple):
    """A page of threads, and how many threads match in all."""

    threads: list[Thread]
    total: int


class MessagePage(NamedTuple):
    """A page of a thread as front ends show it, read at one moment."""

    groups: list[list[Message]]
    """Oldest first. All that the assistant did between two other messages is one group."""
    total: int
    """How many groups the thread has."""
    pending: list[PendingCall]


class WaitingRun(NamedTuple):
    """A run whose calls wait in a thread."""

    run_id: str
    address: ThreadAddress
    agent: str | None
    since: datetime
    """When the thread last changed."""
    pending: list[PendingCall]


class ServedMemory(Protocol):
    """The methods of `Memory` that the server's routes call. `Memory` documents them."""

    @property
    def served(self) -> Lookups: ...

    async def append(self, thread: str, messages: MessagesLike, *, resource: str, tenant: str | None) -> None: ...

    async def messages(self, thread: str, *, resource: str) -> list[Message]: ...

    async def delete_messages(self, thread: str, message_ids: Sequence[str], *, resource: str) -> int: ...

    async def pending_tool_calls(self, thread: str, *, resource: str) -> list[PendingCall]: ...

    async def recall(self, query: str, *, resource: str, limit: int, thread: str | None) -> list[Message]: ...

    async def thread(self, thread: str, *, resource: str) -> Thread | None: ...

    async def create_thread(
        self,
        thread: str,
        *,
        resource: str,
        tenant: str | None,
        title: str | None,
        metadata: Mapping[str, Any] | None,
        agent: str | None,
    ) -> Thread: ...

    async def update_thread(
        self, thread: str, *, resource: str, title: str | None, metadata: Mapping[str, Any] | None
    ) -> Thread: ...

    async def delete_thread(self, thread: str, *, resource: str) -> bool: ...

    async def working_memory(self, *, resource: str, thread: str | None) -> Any: ...

    async def set_working_memory(self, document: Any, *, resource: str, thread: str | None) -> None: ...


def is_served(memory: object) -> TypeGuard[ServedMemory]:
    """Whether the server can browse this memory. A memory that has only `open_turn` serves runs, and nothing else."""
    return hasattr(memory, "served")


class Lookups:
    """What the server reads of a memory, beyond the methods that users have.

    The lookups serve a client that names only an id. With `resource=None` they search every resource, and the server
    then checks access as usual.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._store = self._backend.store
        self.database = self._store.database

    def settings(self, options: Mapping[str, Any] | None = None) -> Settings:
        """The memory's settings, under a call's `memory["options"]`."""
        return self._backend.settings.overridden(options) if options else self._backend.settings

    async def thread_page(self, query: ThreadQuery, *, resource: str, page: int, per_page: int) -> ThreadPage:
        """One page of the resource's threads."""
        wanted = parse_page(page, per_page)

        def read_page(db: Session) -> ThreadPage:
            found = threads.select(db, query, limit=len(wanted), offset=wanted.start)
            return ThreadPage(found, threads.count(db, query))

        return await self._store.read(parse_id("resource", resource), read_page)

    async def message_page(
        self, thread: str, *, resource: str, page: int, per_page: int, from_newest: bool = True
    ) -> MessagePage:
        """One page of a thread's groups. Page 0 has the newest groups, or without `from_newest` the oldest."""
        wanted = parse_page(page, per_page)

        def read_page(db: Session) -> MessagePage:
            total = paging.counts(db, thread).groups
            if from_newest:
                groups = paging.groups(db, thread, total - wanted.stop, total - wanted.start)
            else:
                groups = paging.groups(db, thread, wanted.start, wanted.stop)
            return MessagePage(groups, total, calls.pending(db, thread))

        return await claims.read_thread(self._store, parse_id("resource", resource), thread, read_page)

    async def endings_following(self, thread: str, message_ids: Sequence[str], *, resource: str) -> list[PlacedEnding]:
        """How the runs ended that these messages are the last of. The empty id stands for the thread's start."""

        def read_endings(db: Session) -> list[PlacedEnding]:
            threads.find(db, thread)
            return endings.following(db, thread, message_ids)

        return await self._store.read(parse_id("resource", resource), read_endings)

    async def run_ids(self, thread: str, messages: Iterable[Message], *, resource: str) -> dict[str, str]:
        """By message id, the run that wrote each of these replies. A reply that no run wrote is left out."""
        run_keys = {message.id: _run_key_in(message.id) for message in messages if message.role == "assistant"}

        def read_ids(db: Session) -> dict[str, str]:
            threads.find(db, thread)
            found = endings.of_runs(db, thread, set(run_keys.values()))
            return {message_id: found[key].run_id for message_id, key in run_keys.items() if key in found}

        return await self._store.read(parse_id("resource", resource), read_ids)

    async def messages_from(self, thread: str, message_id: str, *, resource: str) -> list[Message]:
        """A message and all that follow it. The list is empty if the thread has no such message."""

        def read_rest(db: Session) -> list[Message]:
            threads.find(db, thread)
            first = history.find(db, thread, message_id)
            return [] if first is None else history.between(db, thread, first.place, history.END)

        return await self._store.read(parse_id("resource", resource), read_rest)

    async def ids_shown_as(self, thread: str, message_ids: Iterable[str], *, resource: str) -> list[str]:
        """The stored messages that a client means by these ids. The id of a group's first message means the group."""
        wanted_ids = list(message_ids)

        def read_ids(db: Session) -> list[str]:
            threads.find(db, thread)
            found: list[str] = []
            for message_id in wanted_ids:
                if stored := history.find(db, thread, message_id):
                    found += [message.id for message in paging.group_from(db, thread, stored.place)]
            return found

        return await self._store.read(parse_id("resource", resource), read_ids)

    async def owner_of(self, thread: str) -> str | None:
        """A thread's resource, or None if there is no such thread."""
        sql = "SELECT resource FROM legato_threads WHERE id = $1"
        key = await self._store.read(NO_RESOURCE, lambda db: db.value(sql, as_key(thread)))
        return None if key is None else from_key(key)

    async def threads_with_message(self, message_id: str, *, resource: str | None) -> list[ThreadAddress]:
        """The threads that have a message with this id."""
        sql = f"""SELECT t.id, t.resource FROM legato_threads t JOIN legato_messages m ON m.thread = t.id
                  WHERE {_resource_condition(resource)} AND m.id = $2"""
        rows = await self._store.read(resource or NO_RESOURCE, lambda db: db.rows(sql, db.resource, as_key(message_id)))
        return [ThreadAddress(from_key(thread), from_key(owner)) for thread, owner in rows]

    async def threads_waiting_on(
        self, run_id: str, call_id: str | None, *, resource: str | None
    ) -> list[ThreadAddress]:
        """The threads in which this run waits on this call, or on any call if `call_id` is None."""
        if call_id is None:
            runs = await self.waiting_runs(resource=resource)
            return [run.address for run in runs if run.run_id == run_id]
        # The id of a sub-agent's call starts with the id of the stored call.
        sql = f"""SELECT t.id, t.resource, c.pause FROM legato_calls c JOIN legato_threads t ON c.thread = t.id
                  WHERE {_resource_condition(resource)} AND c.pause IS NOT NULL AND c.owner IS NULL
                  AND c.id = substr($2, 1, length(c.id))"""
        rows = await self._store.read(resource or NO_RESOURCE, lambda db: db.rows(sql, db.resource, as_key(call_id)))
        found = []
        for thread, owner, text in rows:
            pause = decode_as(Pause, text)
            if pause.run_id == run_id and pause.is_decided([call_id]):
                found.append(ThreadAddress(from_key(thread), from_key(owner)))
        return found

    async def waiting_runs(self, *, resource: str | None, thread: str | None = None) -> list[WaitingRun]:
        """The runs that have calls waiting, in one thread or in all. The latest used thread comes first."""
        sql = f"""SELECT t.id, t.resource, t.agent, t.updated_at, c.pause
                  FROM legato_calls c JOIN legato_threads t ON c.thread = t.id
                  WHERE {_resource_condition(resource)} AND c.pause IS NOT NULL AND c.owner IS NULL
                  AND ($2 = '' OR t.id = $2) ORDER BY t.updated_at DESC, c.seq"""
        thread_key = as_key(thread) if thread else ""
        rows = await self._store.read(resource or NO_RESOURCE, lambda db: db.rows(sql, db.resource, thread_key))
        runs: dict[tuple[str, str], WaitingRun] = {}
        for key, owner, agent, updated_at, text in rows:
            pause = decode_as(Pause, text)
            run = WaitingRun(
                run_id=pause.run_id or "",
                address=ThreadAddress(from_key(key), from_key(owner)),
                agent=None if agent is None else loads(agent),
                since=datetime.fromtimestamp(updated_at, UTC),
                pending=[],
            )
            runs.setdefault((key, run.run_id), run).pending.extend(pause.pending)
        return list(runs.values())

    async def has_other_call(self, thread: str, call_id: str, *, resource: str, run_key: str) -> bool:
        """Whether another run has made a call with this id in the thread. This run's call then gets a new id."""
        sql = "SELECT 1 FROM legato_calls WHERE thread = $1 AND id = $2 AND coalesce(owner, '') <> $3"
        row = await self._store.read(resource, lambda db: db.row(sql, as_key(thread), as_key(call_id), run_key))
        return row is not None


def _run_key_in(message_id: str) -> str:
    """The id of a run's message is the run's key, a dash, and the message's position."""
    return message_id.rpartition("-")[0]


def _resource_condition(resource: str | None) -> str:
    """Without a resource `$1` is `NO_RESOURCE`, which every thread's resource differs from."""
    return "t.resource = $1" if resource else "t.resource <> $1"
