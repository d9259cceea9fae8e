"""SQLite, through the standard library."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from legato._database_url import IN_MEMORY, DatabaseUrl
from legato.errors import StoreError
from legato.memory.stores.store import LOCK_SECONDS, Session, Store

T = TypeVar("T")
_APPLICATION_ID = int.from_bytes(b"Lgto")
_stores: weakref.WeakSet[SqliteStore] = weakref.WeakSet()
_paused: list[SqliteStore] = []
_forking = threading.Lock()


class SqliteStore(Store):
    """One file, which any number of processes on one machine may share."""

    PLACEHOLDER, ERRORS = "?", sqlite3.Error
    TYPES: ClassVar[dict[str, str]] = {"serial": "INTEGER PRIMARY KEY AUTOINCREMENT", "vector": "BLOB"}
    VECTOR_BYTES, VECTOR_DTYPE = "embedding", "<f4"

    def __init__(self, url: DatabaseUrl) -> None:
        super().__init__(url, 1 if url.address == IN_MEMORY else 8)
        with _forking:
            _stores.add(self)

    def _start_pool(self) -> None:
        super()._start_pool()
        self._writing = threading.Lock()

    def transact(self, resource: str, write: bool, work: Callable[[Session], T]) -> T:
        if not write:
            return super().transact(resource, write, work)
        with self._writing:  # SQLite's own wait for its lock is a sleep
            return super().transact(resource, write, work)

    def connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.url.address, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            connection.execute("BEGIN")
            self.has_tables(Session(self, connection, ""))  # before anything is changed
            connection.commit()
            _use_write_ahead_log(connection)
            connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
        except BaseException:
            connection.close()
            raise
        return connection

    def begin(self, session: Session, *, write: bool) -> None:
        session.run("BEGIN IMMEDIATE" if write else "BEGIN")

    def has_tables(self, session: Session) -> bool:
        owner = session.value("PRAGMA application_id")
        if owner != _APPLICATION_ID and (owner or session.value("SELECT count(*) FROM sqlite_master")):
            raise StoreError(f"{self.url!r} is another program's database, not Legato's memory. Use a file of its own.")
        return bool(owner)

    def set_up(self, session: Session) -> None:
        session.run(f"PRAGMA application_id = {_APPLICATION_ID}")

    def vector_value(self, vector: Any) -> object:
        return vector.astype(self.VECTOR_DTYPE).tobytes()


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """This switch does not wait for a lock by itself, so processes that start together would fail."""
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if "BUSY" not in error.sqlite_errorname or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _before_fork() -> None:
    """Close every file. A child would inherit SQLite's belief that it holds the file's locks, but not the locks, and
    so could write to a log that its parent has deleted."""
    _forking.acquire()
    for store in list(_stores):
        for _ in range(store._size):
            store._slots.acquire()
        _paused.append(store)
        if store.url.address != IN_MEMORY:
            store.close()


def _after_fork(*, in_child: bool) -> None:
    while _paused:
        store = _paused.pop()
        if in_child:
            store._start_pool()
        else:
            store._slots.release(store._size)
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
