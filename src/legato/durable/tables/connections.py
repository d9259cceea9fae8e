"""The connections through which DBOS reaches its tables, and the making of those tables."""

from __future__ import annotations

import sqlite3
import time
import weakref
from contextlib import closing, suppress
from typing import Any
from urllib.parse import quote

import psycopg
import sqlalchemy
from dbos import DBOS
from dbos import error as dbos_error
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.pool import PoolProxiedConnection

from legato._forks import at_fork
from legato.durable.tables.locks import FileLocks
from legato.errors import StoreError
from legato.storage import DatabaseUrl, TransientError
from legato.storage.url import POSTGRES_DEFAULTS

DATABASE_ERRORS = (SQLAlchemyError, psycopg.Error, sqlite3.Error, dbos_error.DBOSException, OSError, TransientError)

_SQLITE_LOCK_WAIT_SECONDS = 5
_POOL_WAIT_SECONDS = 10


def store_error(url: DatabaseUrl, error: BaseException) -> StoreError:
    """A database's error as Legato's, without the statement and the password."""
    cause = getattr(error, "orig", error)
    message = f"The database {url!r} failed: {url.scrub(cause)}"
    if isinstance(cause, psycopg.errors.InsufficientPrivilege):
        message += ". Run `legato migrate URL` as a role that may create tables, and grant this role their use."
    return StoreError(message)


def is_transient(error: BaseException) -> bool:
    """Whether the error may pass by itself: a Postgres that has gone away, a held lock, or a busy pool."""
    cause = getattr(error, "orig", error)
    if isinstance(cause, psycopg.OperationalError | sqlalchemy.exc.TimeoutError | TransientError):
        return True
    return _is_locked_file(cause)


def _is_locked_file(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def dbos_url(url: DatabaseUrl) -> str:
    """The URL as DBOS reads it."""
    return f"sqlite:///{quote(url.address)}" if url.is_sqlite else url.address


def create_tables(url: DatabaseUrl) -> None:
    """Create or upgrade DBOS's tables. Tables that are up to date need no right to create anything."""
    if url.is_sqlite:
        with FileLocks(url).exclusively():
            with closing(_connect_to_sqlite(url)) as file:
                file.execute("PRAGMA journal_mode = WAL")  # Readers then never wait for a checkpoint's write.
            DBOS.migrate(dbos_url(url))
        return
    with _connect_to_postgres(url) as connection:
        [(tables,)] = connection.execute("SELECT to_regclass('dbos.dbos_migrations')")
        is_pooled = _is_pooled(connection)
    if not is_pooled:
        DBOS.migrate(dbos_url(url))
    elif tables is None:  # DBOS migrates under a session's lock, which a pooler would keep for good.
        raise StoreError(
            f"{url!r} is a connection pooler, through which the tables of durable runs cannot be created. "
            "Run `legato migrate URL` once with the database's own address. Durable runs then work through the pooler."
        )


def open_pool(url: DatabaseUrl, size: int, *, gives_up_on_locks: bool) -> sqlalchemy.Engine:
    """A bounded pool. Its connections keep nothing on the server between transactions, as a pooler requires."""
    limits = {"pool_size": size, "max_overflow": 0, "pool_timeout": _POOL_WAIT_SECONDS}
    if not url.is_sqlite:
        return sqlalchemy.create_engine(
            "postgresql+psycopg://", creator=lambda: _connect_to_postgres(url), pool_pre_ping=True, **limits
        )
    file = sqlalchemy.URL.create("sqlite", database=url.address)
    pool = sqlalchemy.create_engine(file, creator=lambda: _connect_to_sqlite(url), **limits)
    if gives_up_on_locks:
        sqlalchemy.event.listen(pool, "handle_error", _hide_lock_from_dbos)
    _sqlite_pools[pool] = size
    return pool


def _hide_lock_from_dbos(context: ExceptionContext) -> None:
    """DBOS retries for ever when it sees SQLite's own error for a locked file."""
    if _is_locked_file(context.original_exception):
        raise TransientError("another connection holds the file's lock")


def stop_retries_after(pool: sqlalchemy.Engine, seconds: float) -> None:
    """From then on, DBOS sees no error that it would retry. Its endless retries would keep the process from ending."""
    deadline = time.monotonic() + seconds

    def hide_error(context: ExceptionContext) -> None:
        if time.monotonic() > deadline:
            raise TransientError("the process is ending")

    sqlalchemy.event.listen(pool, "handle_error", hide_error)


def _connect_to_postgres(url: DatabaseUrl) -> psycopg.Connection[Any]:
    settings: dict[str, Any] = {**POSTGRES_DEFAULTS, **conninfo_to_dict(url.address)}
    connection = psycopg.connect(**settings, prepare_threshold=None)
    if not _is_pooled(connection):  # A process that freezes inside a transaction must not keep its jobs locked.
        connection.execute("SET idle_in_transaction_session_timeout = 10000")
    connection.commit()
    return connection


def _is_pooled(connection: psycopg.Connection[Any]) -> bool:
    """A pooler makes up the process id that it announces."""
    [(backend,)] = connection.execute("SELECT pg_backend_pid()")
    return bool(backend != connection.info.backend_pid)


def _connect_to_sqlite(url: DatabaseUrl) -> sqlite3.Connection:
    """With the settings that DBOS gives its own connections."""
    connection = sqlite3.connect(
        url.address, timeout=_SQLITE_LOCK_WAIT_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
    )
    connection.execute("PRAGMA foreign_keys = ON")
    return connection


# No SQLite file may be open across a fork: the child would believe that it holds the parent's locks. So a fork waits
# until it has every connection of every pool, and closes them.
_sqlite_pools: weakref.WeakKeyDictionary[sqlalchemy.Engine, int] = weakref.WeakKeyDictionary()
_held_for_fork: list[PoolProxiedConnection] = []


def _close_files_before_fork() -> None:
    for pool, size in list(_sqlite_pools.items()):
        with suppress(*DATABASE_ERRORS):
            for _ in range(size):
                connection = pool.raw_connection()
                _held_for_fork.append(connection)
                assert connection.dbapi_connection
                connection.dbapi_connection.close()


def _release_connections() -> None:
    while _held_for_fork:
        _held_for_fork.pop().invalidate()


def _forget_pools() -> None:
    _sqlite_pools.clear()
    _release_connections()


at_fork(before=_close_files_before_fork, after_in_parent=_release_connections, after_in_child=_forget_pools)
