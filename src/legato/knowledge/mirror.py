"""A user's vector store, as a copy of the database's vectors. The store only proposes candidates.

`legato_knowledge_namespaces` has a row for each namespace of each store, with the revision that the store has reached.
A row without an owner stands for a namespace that the store has yet to drop.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from legato._tasks import call_off_loop
from legato.errors import ConfigError, StoreError
from legato.knowledge.changes import Holdings, read_holdings
from legato.knowledge.filters import Filter, Subject
from legato.knowledge.owners import admit
from legato.knowledge.scope import Scope
from legato.knowledge.sql import PASSAGE_SPAN, Parameters, in_document
from legato.knowledge.vectors import Vector, decode_vectors
from legato.retrieval.stores import VectorEntry, VectorStore
from legato.storage import Database, Transaction, as_key

_ENTRIES_AT_ONCE = 256
_ROUNDS_IN_A_SEARCH = 8  # a search sends only this much, so that its user does not wait long


class VectorStoreError(StoreError):
    """A user's vector store failed."""


class _Changes(NamedTuple):
    """The next changes that a namespace lacks."""

    holdings: Holdings
    embedder: str
    old_revision: int
    new_revision: int
    removed: list[int]
    vectors: list[tuple[int, bytes]]

    @property
    def namespace(self) -> str:
        return _namespace(self.holdings, self.embedder)


class Mirror:
    """Keeps a store up to date, and searches it. The methods raise `VectorStoreError` if the store fails."""

    def __init__(self, database: Database, store: VectorStore) -> None:
        name = getattr(store, "name", None)
        has_methods = all(callable(getattr(store, method, None)) for method in ("add", "remove", "nearest"))
        if not (isinstance(name, str) and name and has_methods):
            raise ConfigError("vector_store must have a name, and the methods add, remove and nearest.")
        self._database = database
        self._store = store
        self._key = as_key(name)

    async def update(self, owner: str, embedder: str | None, *, max_rounds: float = math.inf) -> bool:
        """Send the owner's changes, for `embedder` and any that the store has had. Returns whether that was all."""
        for namespace in await self._database.read(self._void_namespaces):
            await self._call(self._store.remove, namespace, None)
            await self._database.write(partial(self._delete_row, namespace=namespace), lock=":namespaces")
        rounds = 0
        while changes := await self._database.read(partial(self._next_changes, owner=owner, embedder=embedder)):
            if rounds == max_rounds:
                return False
            await self._send(changes)
            rounds += 1
        return True

    async def _send(self, changes: _Changes) -> None:
        owner = changes.holdings.owner
        if changes.old_revision == 0:  # the namespace gets its row first, so that a crash leaves none unknown
            await self._database.write(partial(self._set_revision, changes=changes, revision=0), lock=owner)
        if changes.removed:
            await self._call(self._store.remove, changes.namespace, changes.removed)
        for start in range(0, len(changes.vectors), _ENTRIES_AT_ONCE):
            ids, embeddings = zip(*changes.vectors[start : start + _ENTRIES_AT_ONCE], strict=True)
            entries = [
                VectorEntry(id=id, document=id // PASSAGE_SPAN, vector=vector)
                for id, vector in zip(ids, decode_vectors(embeddings).tolist(), strict=True)
            ]
            await self._call(self._store.add, changes.namespace, entries)
        set_revision = partial(self._set_revision, changes=changes, revision=changes.new_revision)
        await self._database.write(set_revision, lock=owner)

    async def nearest(self, scope: Scope, query: Vector, count: int) -> set[int] | None:
        """The nearest passages of each of the scope's owners, or None if the store cannot tell yet."""
        for owner in scope.owners:
            if not await self.update(owner, query.embedder, max_rounds=_ROUNDS_IN_A_SEARCH):
                return None
        if scope.is_by_passage:  # a store knows no places
            return None
        vector = decode_vectors([query.data])[0].tolist()
        found: set[int] = set()
        for holdings in await self._database.read(partial(read_holdings, owners=scope.owners)):
            documents = None
            if scope.where is not None:
                documents = await self._database.read(partial(_passing, owner=holdings.owner, where=scope.where))
                if not documents:
                    continue
            namespace = _namespace(holdings, query.embedder)
            found.update(_parse_ids(await self._call(self._store.nearest, namespace, vector, count, documents)))
        return found

    async def _call(self, method: Callable[..., Any], *arguments: object) -> Any:
        try:
            return await call_off_loop(method, *arguments)
        except Exception as error:  # its text may hold secrets
            raise VectorStoreError(f"The vector store {self._store.name} raised {type(error).__name__}.") from error

    def _void_namespaces(self, db: Transaction) -> list[str]:
        sql = "SELECT namespace FROM legato_knowledge_namespaces WHERE owner IS NULL AND store = $1"
        return [namespace for (namespace,) in db.rows(sql, self._key)]

    def _delete_row(self, db: Transaction, namespace: str) -> None:
        db.execute("DELETE FROM legato_knowledge_namespaces WHERE store = $1 AND namespace = $2", self._key, namespace)

    def _next_changes(self, db: Transaction, owner: str, embedder: str | None) -> _Changes | None:
        sql = "SELECT embedder, revision FROM legato_knowledge_namespaces WHERE owner = $1 AND store = $2"
        revisions: dict[str, int] = {} if embedder is None else {embedder: 0}
        revisions.update(db.rows(sql, owner, self._key))
        for holdings in read_holdings(db, [owner]):
            for its_embedder, revision in revisions.items():
                if revision < holdings.revision:
                    return _read_changes(db, holdings, its_embedder, revision)
        return None

    def _set_revision(self, db: Transaction, changes: _Changes, revision: int) -> None:
        """If another process has overtaken this one, the revision goes back, and what that process sent is sent again.

        So a document that was removed while this process was sending its vectors does not stay in the store.
        """
        owner = changes.holdings.owner
        admit(db, owner)
        is_current = [each.salt for each in read_holdings(db, [owner])] == [changes.holdings.salt]
        sql = """INSERT INTO legato_knowledge_namespaces VALUES ($1, $2, $3, $4, $5)
                 ON CONFLICT (store, namespace) DO UPDATE SET revision = excluded.revision"""
        db.execute(sql, self._key, changes.namespace, owner if is_current else None, changes.embedder, revision)


def _read_changes(db: Transaction, holdings: Holdings, embedder: str, after: int) -> _Changes:
    sql = """SELECT revision, document FROM legato_knowledge_changes
             WHERE owner = $1 AND revision > $2 ORDER BY revision LIMIT $3"""
    removed: list[int] = []
    vectors: list[tuple[int, bytes]] = []
    reached = after
    for revision, document in db.rows(sql, holdings.owner, after, _ENTRIES_AT_ONCE):
        sql = f"SELECT id, embedding FROM legato_knowledge_vectors WHERE {in_document(document)} AND embedder = $1"
        if rows := db.rows(sql, embedder):
            vectors += rows
        else:
            removed.append(document)
        reached = revision
        if len(vectors) >= _ENTRIES_AT_ONCE:
            break
    return _Changes(holdings, embedder, after, reached, removed, vectors)


def _passing(db: Transaction, owner: str, where: Filter) -> list[int]:
    parameters = Parameters()
    condition = Scope([owner], where).condition(parameters, Subject("d.number", None))
    sql = f"SELECT number FROM legato_knowledge_documents d WHERE {condition}"
    return [number for (number,) in db.rows(sql, *parameters.values)]


def _namespace(holdings: Holdings, embedder: str) -> str:
    return hashlib.blake2s(f"{holdings.salt}:{embedder}".encode(), digest_size=16).hexdigest()


def _parse_ids(ids: Sequence[int]) -> list[int]:
    try:
        return [int(id) for id in ids]
    except (TypeError, ValueError):
        raise VectorStoreError("The vector store's nearest() did not give a list of ids.") from None
