"""When a thread's messages are deleted, the copies that `Runs` has of them go too."""

from __future__ import annotations

import weakref
from collections.abc import Collection
from pkgutil import resolve_name
from typing import NamedTuple, Protocol

from legato.storage.database import Database
from legato.storage.driver import Transaction

# Named by its path, since memory does not depend on `Runs`, and most programs never import it.
_RUNS_TABLE = "legato_hosted_runs"
_DELETE_RUNS = "legato.runs.store.erasing:delete_copies"
_DELETE_CHECKPOINTS = "legato.runs.store.erasing:delete_spare_checkpoints"


class Deletion(NamedTuple):
    """Some messages of a thread, all of them, or all of a resource's threads."""

    resource: str
    thread: str | None = None
    message_ids: Collection[str] | None = None


class Holder(Protocol):
    """Something in this process that may hold copies in another database than the thread's."""

    async def delete_copies(self, source: Database, deletion: Deletion) -> None:
        """Delete the copies of these messages, which `source` had."""


holders: weakref.WeakSet[Holder] = weakref.WeakSet()


def delete_beside(db: Transaction, deletion: Deletion) -> None:
    """Delete the copies in the thread's own database, whichever process made them."""
    if db.has_table(_RUNS_TABLE):
        resolve_name(_DELETE_RUNS)(db, deletion)


async def delete_elsewhere(source: Database, deletion: Deletion) -> None:
    """Delete the copies that `delete_beside` cannot reach: checkpoints, and the other databases of this process."""
    if await source.read(lambda db: db.has_table(_RUNS_TABLE)):
        await resolve_name(_DELETE_CHECKPOINTS)(source)
    for holder in list(holders):
        await holder.delete_copies(source, deletion)
