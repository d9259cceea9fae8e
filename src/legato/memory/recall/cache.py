"""The indexes of the resources that were searched recently, within a limit in bytes."""

from __future__ import annotations

import threading
from collections import OrderedDict
from typing import NamedTuple

from legato._forks import reset_in_child
from legato.memory.recall.index import Index
from legato.memory.tables import resources
from legato.memory.tables.store import Session
from legato.storage import Erasure, caches

_SMALLEST_ENTRY_BYTES = 10_000  # so that the number of indexes is limited too


class _Entry(NamedTuple):
    held: Index
    nbytes: int


class IndexCache:
    """Drops the indexes that were used longest ago. The calls for one resource must take turns."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        caches.add(self)
        self._reset()
        reset_in_child(self._reset)  # A thread of the parent may have been changing an index at the fork.

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._total_bytes = 0

    def current_index(self, db: Session, embedder_name: str) -> Index:
        """The session's resource as it is now. If the whole resource does not fit, its newest messages."""
        revision = resources.revision(db)
        entry = self._entries.get(db.resource)
        if entry and entry.held.embedder_name == embedder_name and entry.held.apply_deletions(db, revision):
            index = entry.held
        else:
            index = Index(embedder_name, revision)
        while not index.read_additions(db, self.max_bytes):
            index = Index(embedder_name, revision, after_seq=_middle_seq(db, index.after_seq))
        self._keep(db.resource, _Entry(index, max(index.nbytes, _SMALLEST_ENTRY_BYTES)))
        return index

    def drop(self, erasure: Erasure) -> None:
        """Let go of the indexes of resources that have been forgotten."""
        with self._lock:
            for resource in erasure.resource_keys:
                if dropped := self._entries.pop(resource, None):
                    self._total_bytes -= dropped.nbytes

    def _keep(self, resource: str, entry: _Entry) -> None:
        with self._lock:
            if replaced := self._entries.pop(resource, None):
                self._total_bytes -= replaced.nbytes
            self._entries[resource] = entry
            self._total_bytes += entry.nbytes
            while self._total_bytes > self.max_bytes:
                _, dropped = self._entries.popitem(last=False)
                self._total_bytes -= dropped.nbytes


def _middle_seq(db: Session, after_seq: int) -> int:
    """The `seq` that has half of the resource's messages after `after_seq` before it."""
    messages = "FROM legato_messages WHERE resource = $1 AND seq > $2"
    count = db.value(f"SELECT count(*) {messages}", db.resource, after_seq)
    middle = db.value(f"SELECT seq {messages} ORDER BY seq LIMIT 1 OFFSET $3", db.resource, after_seq, count // 2)
    return after_seq if middle is None else int(middle)
