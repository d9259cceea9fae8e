"""Transactions, off the event loop, on a pool of connections that belongs to no loop."""

from __future__ import annotations

import hashlib
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Concatenate, ParamSpec, TypeVar

from legato._database_url import DatabaseUrl
from legato._tasks import in_thread, uninterrupted
from legato.errors import StoreError
from legato.memory.stores.schema import MIGRATIONS

T = TypeVar("T")
P = ParamSpec("P")
LOCK_SECONDS = 60  # the longest that a write waits for another process's
_LONGEST_KEY = 256


def as_key(text: str) -> str:
    """An id as both databases can hold and index it: no NUL, no half of a surrogate pair, and not too long."""
    if len(text) > _LONGEST_KEY:
        return f"\\sha256:{hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()}"
    return text if text.isprintable() and "\\" not in text else text.encode("unicode_escape").decode()


def from_key(key: str) -> str:
    """A thread's or a resource's id, which is never too long."""
    return key.encode().decode("unicode_escape") if "\\" in key else key


class Session:
    """One transaction, for one resource. SQL takes `?` for its values."""

    def __init__(self, store: Store, connection: Any, resource: str) -> None:
        self.store, self.resource, self._connection = store, as_key(resource), connection

    def run(self, sql: str, *values: object) -> Any:
        """Run a statement, and give its cursor."""
        return self._connection.execute(sql.replace("?", self.store.PLACEHOLDER), values)

    def rows(self, sql: str, *values: object) -> list[Any]:
        """Every row."""
        return list(self.run(sql, *values).fetchall())

    def value(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        return next((row[0] for row in self.rows(sql, *values)), None)


class Store(ABC):
    """A database. Writes for one resource take turns, whichever process makes them; a read sees one moment."""

    PLACEHOLDER: ClassVar[str]
    TYPES: ClassVar[dict[str, str]]
    VECTOR_BYTES: ClassVar[str]  # SQL for an embedding as float32 bytes
    VECTOR_DTYPE: ClassVar[str]
    ERRORS: ClassVar[type[Exception]]

    def __init__(self, url: DatabaseUrl, size: int) -> None:
        self.url, self._size, self._is_ready = url, size, False
        self._inherited: list[Any] = []
        self._idle: list[Any] = []
        self._start_pool()
        weakref.finalize(self, _close_all, self._idle, self._process)

    def _start_pool(self) -> None:
        self._process, self._slots, self._preparing = os.getpid(), threading.Semaphore(self._size), threading.Lock()

    @abstractmethod
    def connect(self) -> Any:
        """A new connection, which starts no transaction by itself."""

    @abstractmethod
    def begin(self, session: Session, *, write: bool) -> None:
        """Start a transaction. For a write, wait for the resource's turn."""

    @abstractmethod
    def has_tables(self, session: Session) -> bool:
        """Whether Legato has set this database up. Raises `StoreError` if it must not."""

    @abstractmethod
    def set_up(self, session: Session) -> None:
        """Do what comes before the first migration."""

    @abstractmethod
    def vector_value(self, vector: Any) -> object:
        """A numpy vector as a value for SQL."""

    async def read(
        self, resource: str, work: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Do `work` in a transaction that only reads."""
        return await in_thread(self.transact, resource, False, lambda session: work(session, *args, **kwargs))

    async def write(
        self, resource: str, work: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Do `work`, all or nothing. A cancellation waits for it, so that nothing is written after a run has ended."""
        return await uninterrupted(in_thread(self.transact, resource, True, lambda db: work(db, *args, **kwargs)))

    def transact(self, resource: str, write: bool, work: Callable[[Session], T]) -> T:
        """The blocking form of `read` and `write`."""
        if self._process != os.getpid():
            self._inherited += self._idle  # a parent's connections are its own, even to close
            self._idle.clear()
            self._start_pool()
        try:
            if not self._is_ready:
                self._migrate()
            with self._transaction(resource, write) as session:
                return work(session)
        except self.ERRORS as error:
            # Not chained: a driver's error can quote the URL.
            raise StoreError(f"The database {self.url!r} failed: {self.url.scrub(error)}") from None

    @contextmanager
    def _transaction(self, resource: str, write: bool) -> Iterator[Session]:
        with self._slots:
            connection, session = self._begun(resource, write)
            try:
                yield session
                connection.commit()
            except BaseException:
                self._roll_back(connection)
                raise
            self._idle.append(connection)

    def _begun(self, resource: str, write: bool) -> tuple[Any, Session]:
        while True:
            try:
                connection, is_new = self._idle.pop(), False
            except IndexError:
                connection, is_new = self.connect(), True
            try:
                self.begin(session := Session(self, connection, resource), write=write)
                return connection, session
            except self.ERRORS:
                was_dropped = getattr(connection, "closed", False)
                self._roll_back(connection)
                if is_new or not was_dropped:
                    raise

    def _roll_back(self, connection: Any) -> None:
        try:
            connection.rollback()
        except self.ERRORS:
            connection.close()
        else:
            self._idle.append(connection)

    def _migrate(self) -> None:
        with self._preparing:
            with self._transaction("", write=False) as session:
                is_behind = self._version(session) < len(MIGRATIONS)
            if is_behind:
                with self._transaction("", write=True) as session:
                    self._apply_migrations(session, self._version(session))  # another process may have been first
            self._is_ready = True

    def _version(self, session: Session) -> int:
        version = session.value("SELECT version FROM legato_schema") if self.has_tables(session) else 0
        if not isinstance(version, int):
            raise StoreError(f"The table legato_schema of {self.url!r} has lost its version. Restore it from a backup.")
        if version > len(MIGRATIONS):
            raise StoreError(
                f"The database {self.url!r} has schema version {version}, which is newer than this Legato's "
                f"({len(MIGRATIONS)}). Upgrade Legato."
            )
        return version

    def _apply_migrations(self, session: Session, version: int) -> None:
        if version == 0:
            self.set_up(session)
            session.run("CREATE TABLE legato_schema (version INTEGER NOT NULL)")
            session.run("INSERT INTO legato_schema VALUES (0)")
        for migration in MIGRATIONS[version:]:
            for statement in migration.format(**self.TYPES).split(";"):
                session.run(statement)
        session.run("UPDATE legato_schema SET version = ?", len(MIGRATIONS))

    def close(self) -> None:
        """Close the idle connections. The store opens new ones if it is used again."""
        _close_all(self._idle, self._process)
        self._is_ready = False


def _close_all(connections: list[Any], process: int) -> None:
    while connections and process == os.getpid():
        connections.pop().close()
