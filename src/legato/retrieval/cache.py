"""The indexes that a process holds, within a limit in bytes."""

from __future__ import annotations

import threading
from collections import OrderedDict
from typing import Generic, TypeVar

from legato._forks import reset_in_child

T = TypeVar("T")

DEFAULT_CACHE_BYTES = 512 * 2**20
_SMALLEST_ENTRY_BYTES = 10_000  # so that the number of indexes is limited too


class IndexCache(Generic[T]):
    """An index for each owner that was searched recently. Those that were kept longest ago are dropped first."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.clear()
        reset_in_child(self.clear)  # A thread of the parent may have been changing an index at the fork.

    def clear(self) -> None:
        """Drop every index. No other thread may be using the cache."""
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

    def drop(self, owner: str) -> None:
        """Drop the owner's index, if it is held."""
        with self._lock:
            self._drop(owner)

    def _drop(self, owner: str) -> None:
        if owner in self._entries:
            self.nbytes -= self._entries.pop(owner)[1]
