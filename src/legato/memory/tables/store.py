"""Memory's transactions. Each acts for one resource, and the writes of one resource take turns."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from legato.context import AbortSignal, run_began_at
from legato.storage import Database, Transaction, as_key, owners

T = TypeVar("T")

NO_RESOURCE = ""
"""Acts in the few transactions that are not for one resource. No real resource has this id."""


class Session:
    """A transaction, and the key of the resource that it acts for."""

    def __init__(self, transaction: Transaction, resource: str) -> None:
        self.transaction = transaction
        self.resource = as_key(resource)
        self.dialect = transaction.dialect
        self.execute = transaction.execute
        self.execute_many = transaction.execute_many
        self.insert = transaction.insert
        self.rows = transaction.rows
        self.row = transaction.row
        self.value = transaction.value


class Store:
    """A `Database` whose transactions are sessions."""

    def __init__(self, database: Database) -> None:
        self.database = database

    async def read(
        self, resource: str, work: Callable[[Session], T], *, lane: str | None = None, long: bool = False
    ) -> T:
        """See `Database.read`."""
        return await self.database.read(lambda db: work(Session(db, resource)), lane=lane, long=long)

    async def write(
        self,
        resource: str,
        work: Callable[[Session], T],
        *,
        tenant: str | None = None,
        abort_signal: AbortSignal | None = None,
        long: bool = False,
        synced: bool = True,
    ) -> T:
        """See `Database.write`, and `owners.admit_write`."""
        began_at = run_began_at.get()

        def admitted_work(db: Transaction) -> T:
            if resource != NO_RESOURCE:
                owners.admit_write(db, resource, tenant, began_at=began_at)
            return work(Session(db, resource))

        return await self.database.write(
            admitted_work, lock=resource, abort_signal=abort_signal, long=long, synced=synced
        )
