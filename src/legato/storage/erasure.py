"""What `forget` asks of each component, and of each cache."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from legato.storage.driver import Transaction
from legato.storage.keys import as_key


@dataclass(frozen=True)
class Erasure:
    """Whose data to delete: one resource, or a tenant with all of its resources."""

    resources: Sequence[str]
    tenant: str | None = None
    """Set only if the whole tenant is forgotten."""

    @property
    def resource_keys(self) -> list[str]:
        """The resources, as `as_key` writes them."""
        return [as_key(resource) for resource in self.resources]

    def delete_rows(self, db: Transaction, table: str, *, has_tenant: bool = False) -> int:
        """Delete a table's rows by its indexed column `resource`, and by `tenant` if it has one. Gives how many."""
        sql = f"DELETE FROM {table} WHERE resource = $1"
        count = sum(db.execute(sql, key).rowcount for key in self.resource_keys)
        if has_tenant and self.tenant is not None:
            count += db.execute(f"DELETE FROM {table} WHERE tenant = $1", as_key(self.tenant)).rowcount
        return count


class Cache(Protocol):
    """Something in this process that holds copies of customers' data."""

    def drop(self, erasure: Erasure) -> None:
        """Let go of what is held of this owner. Any thread may call this."""


caches: weakref.WeakSet[Cache] = weakref.WeakSet()
"""A cache adds itself here. One in another process is not told, so it also has to notice deletions when it is used."""
