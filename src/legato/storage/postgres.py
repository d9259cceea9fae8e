"""Postgres, through psycopg and its pool.

Nothing here outlives a transaction on the server: there are no prepared statements, session settings or session
locks. That is what a pooler in transaction mode, such as PgBouncer, requires.

Statements go through psycopg's wrapper of libpq. A turn has many short statements, and on a thread that may block, a
cursor costs about three times the CPU of the call itself.
"""

from __future__ import annotations

import hashlib
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from legato._checks import needs_extra
from legato._forks import leave_to_parent, reset_in_child
from legato.errors import StoreError
from legato.storage.driver import LOCK_WAIT_SECONDS, Cursor, Dialect, Row, Transaction, TransientError
from legato.storage.url import POSTGRES_DEFAULTS, DatabaseUrl

with needs_extra("postgres"):
    import psycopg
    from psycopg import errors
    from psycopg.adapt import PyFormat, Transformer
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq import ExecStatus
    from psycopg.pq.abc import PGresult
    from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

T = TypeVar("T")

_CONNECTION_WAIT_SECONDS = 1.0
_CONFLICTS = (errors.LockNotAvailable, errors.DeadlockDetected, errors.SerializationFailure)
_LOCK_TIMEOUT = f"lock_timeout = {int(LOCK_WAIT_SECONDS * 1000)}"


class _Rows:
    """See `Cursor`."""

    def __init__(self, rows: list[Row], rowcount: int) -> None:
        self._rows = rows
        self.rowcount = rowcount

    def fetchall(self) -> list[Row]:
        return self._rows

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows)


class PostgresTransaction(Transaction):
    """A transaction on Postgres."""

    dialect = Dialect(name="postgres", serial="BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", blob="BYTEA")

    def __init__(self, connection: psycopg.Connection[Row]) -> None:
        self._connection = connection
        self._converter = Transformer(connection)

    def execute(self, sql: str, *values: object) -> Cursor:
        converter = self._converter
        dumped = converter.dump_sequence(values, [PyFormat.AUTO] * len(values))
        result = _checked(self._connection.pgconn.exec_params(sql.encode(), dumped, converter.types, converter.formats))
        rows: list[Row] = []
        if result.ntuples:
            converter.set_pgresult(result)
            rows = converter.load_rows(0, result.ntuples, tuple)
        return _Rows(rows, result.command_tuples or 0)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.cursor().executemany(sql, rows)

    def has_table(self, name: str) -> bool:
        # Not to_regclass(), whose cache may be older than the transaction's lock.
        sql = "SELECT 1 FROM pg_tables WHERE tablename = $1 AND schemaname = current_schema()"
        return self.row(sql, name) is not None


def _checked(result: PGresult) -> PGresult:
    if result.status not in (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK):
        raise errors.error_from_result(result)
    return result


class _Pool(ConnectionPool[psycopg.Connection[Row]]):
    def __del__(self) -> None:
        """Do not wait for the pool's threads, which no longer run in a forked child or an exiting interpreter."""


class PostgresDriver:
    """Tables in the first schema of the search path. Writes with different locks run at the same time."""

    def __init__(self, url: DatabaseUrl, pool_size: int, settings: Sequence[str]) -> None:
        self._url = url
        self._set_local = "; ".join(f"SET LOCAL {setting}" for setting in [_LOCK_TIMEOUT, *settings])
        self.max_connections = pool_size
        self._opening = threading.Lock()
        self._pool: _Pool | None = None
        self._close_pool: weakref.finalize[[_Pool], PostgresDriver] | None = None
        reset_in_child(self._leave_pool_to_parent)

    def _leave_pool_to_parent(self) -> None:
        if self._close_pool:
            self._close_pool.detach()
        leave_to_parent(self._pool)
        self._opening = threading.Lock()
        self._pool = None

    def transact(self, work: Callable[[Transaction], T], lock: str | None, synced: bool) -> T:
        """See `Driver`. Every commit is synced, because the server can crash while this machine goes on."""
        # The driver's errors are not chained, because they can quote the URL.
        try:
            with self._connection() as connection:
                _checked(connection.pgconn.exec_(_begin_statements(lock, self._set_local).encode()))
                return work(PostgresTransaction(connection))
        except _CONFLICTS as error:
            raise TransientError(self._url.scrub(error)) from None
        except (PoolTimeout, PoolClosed):
            raise TransientError("the server is down, or has no free connection") from None
        except errors.InsufficientPrivilege as error:
            raise StoreError(
                f"The database {self._url!r} refused this role: {self._url.scrub(error)}. Run `legato migrate URL` as "
                "a role that may create tables, and grant this role SELECT, INSERT, UPDATE and DELETE on them."
            ) from None
        except psycopg.Error as error:
            raise StoreError(f"The database {self._url!r} failed: {self._url.scrub(error)}") from None

    @contextmanager
    def _connection(self) -> Iterator[psycopg.Connection[Row]]:
        """A connection that commits or rolls back when it is given back."""
        pool = self._open_pool()
        connection = pool.getconn(timeout=_CONNECTION_WAIT_SECONDS)
        try:
            yield connection
            _checked(connection.pgconn.exec_(b"COMMIT"))
        except BaseException as error:
            _roll_back(connection)
            if isinstance(error, psycopg.Error) and connection.closed:
                pool.check()  # the idle connections were probably lost too
                raise TransientError(self._url.scrub(error)) from None
            raise
        finally:
            pool.putconn(connection)

    def _open_pool(self) -> _Pool:
        with self._opening:
            if self._pool is None:
                self._pool = self._new_pool()
                self._close_pool = weakref.finalize(self, _close_pool, self._pool)
            return self._pool

    def _new_pool(self) -> _Pool:
        settings: dict[str, Any] = {
            **POSTGRES_DEFAULTS,
            **conninfo_to_dict(self._url.address),
            "client_encoding": "utf8",
            "autocommit": True,
            "prepare_threshold": None,
            "cursor_factory": psycopg.RawCursor,
        }
        # The pool connects in the background and only logs its failures. A wrong address or password should be
        # reported at once, with its cause.
        psycopg.connect(**settings).close()
        return _Pool(
            kwargs=settings,
            name="legato",
            min_size=1,
            max_size=self.max_connections,
            reconnect_timeout=_CONNECTION_WAIT_SECONDS,  # the next attempt asks again, without the pool's long backoff
            open=True,
        )

    def rewrite(self) -> None:
        """See `Driver`. The server reclaims deleted rows by itself, when it vacuums."""

    def empty_log(self) -> None:
        """See `Driver`. The server recycles its log by itself."""

    def close(self) -> None:
        """See `Driver`."""
        self._pool = None
        if self._close_pool:
            self._close_pool()


def _begin_statements(lock: str | None, set_local: str) -> str:
    """The statements that start a transaction, joined so that they take one round trip."""
    if lock is None:
        return f"BEGIN ISOLATION LEVEL REPEATABLE READ; {set_local}"
    digest = hashlib.blake2b(lock.encode(errors="surrogatepass"), digest_size=8, person=b"legato").digest()
    lock_id = int.from_bytes(digest, signed=True)
    return f"BEGIN ISOLATION LEVEL READ COMMITTED; {set_local}; SELECT pg_advisory_xact_lock({lock_id})"


def _roll_back(connection: psycopg.Connection[Row]) -> None:
    try:
        connection.rollback()
    except psycopg.Error:
        connection.close()


def _close_pool(pool: _Pool) -> None:
    with suppress(RuntimeError):  # the garbage collector may run on a thread of the pool, which cannot join itself
        pool.close()
