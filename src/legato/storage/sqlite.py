"""SQLite, through the standard library."""

from __future__ import annotations

import functools
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from queue import SimpleQueue
from typing import TypeVar

from legato._forks import at_fork
from legato.errors import StoreError
from legato.storage.driver import LOCK_WAIT_SECONDS, Cursor, Dialect, Transaction, TransientError
from legato.storage.url import IN_MEMORY, DatabaseUrl

T = TypeVar("T")

_APPLICATION_ID = int.from_bytes(b"Lgto")
_BUSY_ERRORS = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL")


class SqliteTransaction(Transaction):
    """A transaction on SQLite."""

    dialect = Dialect(name="sqlite", serial="INTEGER PRIMARY KEY AUTOINCREMENT", blob="BLOB")

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def execute(self, sql: str, *values: object) -> Cursor:
        return self._connection.execute(sql, _by_name(values))

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(sql, map(_by_name, rows))

    def has_table(self, name: str) -> bool:
        return self.row("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = $1", name) is not None


def _by_name(values: Sequence[object]) -> dict[str, object]:
    """To SQLite, `$1` is a parameter with the name "1"."""
    return dict(zip(_parameter_names(len(values)), values, strict=True))


@functools.lru_cache(maxsize=64)
def _parameter_names(count: int) -> tuple[str, ...]:
    return tuple(str(number) for number in range(1, count + 1))


class SqliteDriver:
    """One file, which any number of processes on one machine may share. The whole file has one write lock."""

    def __init__(self, url: DatabaseUrl, pool_size: int) -> None:
        self._url = url
        # Each connection to ":memory:" would be a database of its own.
        self.max_connections = 1 if url.address == IN_MEMORY else pool_size
        self._idle: list[sqlite3.Connection] = []
        self._slots = _free_slots(self.max_connections)
        weakref.finalize(self, _close_all, self._idle)
        with _forking:
            _drivers.add(self)

    def transact(self, work: Callable[[Transaction], T], lock: str | None, synced: bool) -> T:
        """See `Driver`."""

        def in_transaction(connection: sqlite3.Connection) -> T:
            if lock is None:
                connection.execute("BEGIN")
            else:
                connection.execute("PRAGMA synchronous = FULL" if synced else "PRAGMA synchronous = NORMAL")
                connection.execute("BEGIN IMMEDIATE")
            result = work(SqliteTransaction(connection))
            connection.commit()
            return result

        return self._with_connection(in_transaction)

    def rewrite(self) -> None:
        """See `Driver`. `secure_delete` is not enough: a row that has moved between pages may leave a copy behind."""
        self._with_connection(lambda connection: connection.execute("VACUUM"))

    def empty_log(self) -> None:
        """See `Driver`."""
        rows = self._with_connection(
            lambda connection: connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        )
        [(is_busy, _, _)] = rows
        if is_busy:
            raise TransientError("a transaction still uses the write-ahead log")

    def _with_connection(self, work: Callable[[sqlite3.Connection], T]) -> T:
        self._slots.get()
        try:
            connection = self._take_connection()
            try:
                result = work(connection)
            except BaseException:
                self._roll_back(connection)
                raise
            self._idle.append(connection)
            return result
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith(_BUSY_ERRORS):
                raise TransientError(str(error)) from None
            raise StoreError(f"The database {self._url!r} failed: {error}") from None
        finally:
            self._slots.put(None)

    def _take_connection(self) -> sqlite3.Connection:
        try:
            return self._idle.pop()
        except IndexError:
            return self._connect()

    def _roll_back(self, connection: sqlite3.Connection) -> None:
        try:
            connection.rollback()
        except sqlite3.Error:
            connection.close()
        else:
            self._idle.append(connection)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._url.address,
            timeout=LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=512,
        )
        try:
            self._claim_file(connection)
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = ON")
        except BaseException:
            connection.close()
            raise
        return connection

    def _claim_file(self, connection: sqlite3.Connection) -> None:
        """Mark an empty file as Legato's, and refuse another program's file before anything in it is changed."""
        sql = "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        [(application_id, table_count)] = connection.execute(sql).fetchall()
        if application_id == _APPLICATION_ID:
            return
        is_of_durable_runs = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'dbos_migrations'").fetchall()
        if application_id or (table_count and not is_of_durable_runs):
            raise StoreError(f"{self._url!r} is another program's database, not Legato's. Use a file of its own.")
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")

    def close(self) -> None:
        """See `Driver`."""
        _close_all(self._idle)

    def pause(self) -> None:
        """Wait for the open transactions, and close the file until `resume`."""
        for _ in range(self.max_connections):
            self._slots.get()
        if self._url.address != IN_MEMORY:
            self.close()

    def resume(self, *, in_child: bool) -> None:
        """Allow transactions again."""
        if in_child:  # the old queue may have waiting threads that exist only in the parent
            self._slots = _free_slots(self.max_connections)
        else:
            for _ in range(self.max_connections):
                self._slots.put(None)


def _free_slots(count: int) -> SimpleQueue[None]:
    """A queue that serves as a semaphore. `threading.Semaphore` is written in Python, and costs far more."""
    slots: SimpleQueue[None] = SimpleQueue()
    for _ in range(count):
        slots.put(None)
    return slots


def _close_all(connections: list[sqlite3.Connection]) -> None:
    while connections:
        connections.pop().close()


# No file may be open across a fork. The child would inherit SQLite's belief that it holds the file's locks, but not
# the locks, and so could write to a log that its parent has deleted.
_drivers: weakref.WeakSet[SqliteDriver] = weakref.WeakSet()
_paused: list[SqliteDriver] = []
_forking = threading.Lock()


def _before_fork() -> None:
    _forking.acquire()
    for driver in list(_drivers):
        driver.pause()
        _paused.append(driver)


def _after_fork(*, in_child: bool) -> None:
    while _paused:
        _paused.pop().resume(in_child=in_child)
    _forking.release()


at_fork(
    before=_before_fork,
    after_in_parent=lambda: _after_fork(in_child=False),
    after_in_child=lambda: _after_fork(in_child=True),
)
