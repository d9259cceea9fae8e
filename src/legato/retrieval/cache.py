"""The indexes that a process holds, within a limit in bytes."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Generic, Protocol, TypeVar

from legato._forks import reset_in_child
from legato.storage import Erasure, Row, caches
from legato.storage.owners import digest_of

T = TypeVar("T")

DEFAULT_CACHE_BYTES = 512 * 2**20
_SMALLEST_ENTRY_BYTES = 10_000  # so that the number of indexes is limited too
_SECONDS_BETWEEN_LOOKS = 1


class Queries(Protocol):
    """The part of a transaction that the cache uses."""

    @property
    def rows(self) -> Callable[..., list[Row]]:
        """See `Transaction.rows`."""


class IndexCache(Generic[T]):
    """An index for each owner that was searched recently, under `digest_of` the owner. The oldest are dropped first."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._next_look = 0.0
        self._last_forgotten_at = 0.0
        self._reset()
        caches.add(self)
        reset_in_child(self._reset)  # A thread of the parent may have been changing an index at the fork.

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[str, tuple[T, int]] = OrderedDict()
        self.nbytes = 0

    def get(self, owner: str) -> T | None:
        """The owner's index, if it is held."""
        entry = self._entries.get(owner)
        return None if entry is None else entry[0]

    def keep(self, owner: str, index: T, nbytes: int) -> None:
        """Hold an index of this size, as the most recent one."""
        nbytes = max(nbytes, _SMALLEST_ENTRY_BYTES)
        with self._lock:
            self._drop(owner)
            self._entries[owner] = (index, nbytes)
            self.nbytes += nbytes
            while self.nbytes > self.max_bytes:
                self._drop(next(iter(self._entries)))

    def drop_owners(self, owners: Iterable[str]) -> None:
        """Drop these owners' indexes."""
        with self._lock:
            for owner in owners:
                self._drop(owner)

    def drop(self, erasure: Erasure) -> None:
        """Drop the indexes of the owners that this process has forgotten."""
        self.drop_owners(digest_of("resource", resource) for resource in erasure.resources)
        if erasure.tenant is not None:
            self.drop_owners([digest_of("tenant", erasure.tenant)])

    def drop_forgotten(self, db: Queries) -> None:
        """Drop the indexes of the owners that other processes have forgotten. This looks at most once a second.

        That frees what nobody will search again. An index that is searched has to check for itself that it is current.
        """
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        forgotten = db.rows(
            "SELECT owner, forgotten_at FROM legato_forgotten WHERE forgotten_at > $1", self._last_forgotten_at
        )
        self.drop_owners(owner for owner, _ in forgotten)
        self._last_forgotten_at = max((at for _, at in forgotten), default=self._last_forgotten_at)

    def _drop(self, owner: str) -> None:
        if owner in self._entries:
            self.nbytes -= self._entries.pop(owner)[1]
