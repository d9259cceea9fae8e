"""What SQLite and Postgres each have to provide."""

from __future__ import annotations

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, TypeVar

T = TypeVar("T")
Row = tuple[Any, ...]

# How long one attempt waits for a lock. Longer waits happen between attempts, and hold no thread or connection.
LOCK_WAIT_SECONDS = 0.1
_ROWS_IN_AN_INSERT = 20


class TransientError(Exception):
    """An attempt failed for a reason that may pass, such as a held lock or a lost connection."""


@dataclass(frozen=True)
class Dialect:
    """The SQL that differs between the databases."""

    name: Literal["sqlite", "postgres"]
    serial: str
    """The type of a primary key that counts up, and never gives a number twice."""
    blob: str
    """The type of a column of bytes."""


class Cursor(Protocol):
    """The part of a driver's cursor that Legato uses."""

    @property
    def rowcount(self) -> int:
        """How many rows the statement changed."""

    def fetchall(self) -> list[Row]:
        """The remaining rows."""

    def __iter__(self) -> Iterator[Row]: ...


class Transaction(ABC):
    """An open transaction.

    SQL is one statement, and names its values `$1`, `$2` and so on. Both databases read that form by themselves, so
    a statement is sent exactly as it is written.
    """

    dialect: ClassVar[Dialect]

    @abstractmethod
    def execute(self, sql: str, *values: object) -> Cursor:
        """Run a statement."""

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Run a statement once for each row of values."""

    @abstractmethod
    def has_table(self, name: str) -> bool:
        """Whether the table exists. Asking needs no right to create tables."""

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Insert rows, many to a statement. On Postgres that costs much less than `execute_many`."""
        for start in range(0, len(rows), _ROWS_IN_AN_INSERT):
            batch = rows[start : start + _ROWS_IN_AN_INSERT]
            values = itertools.chain.from_iterable(batch)
            self.execute(_insert_statement(table, tuple(columns), len(batch)), *values)

    def rows(self, sql: str, *values: object) -> list[Row]:
        """Every row of a query."""
        return self.execute(sql, *values).fetchall()

    def row(self, sql: str, *values: object) -> Row | None:
        """The first row of a query, or None."""
        rows = self.rows(sql, *values)
        return rows[0] if rows else None

    def value(self, sql: str, *values: object) -> Any:
        """The first column of the first row of a query, or None."""
        row = self.row(sql, *values)
        return None if row is None else row[0]


def placeholders(count: int, after: int = 0) -> str:
    """`$1, $2` and so on, for a list of values that follow `after` other values."""
    return ", ".join(f"${number}" for number in range(after + 1, after + count + 1))


@functools.lru_cache(maxsize=256)
def _insert_statement(table: str, columns: tuple[str, ...], row_count: int) -> str:
    rows = [f"({placeholders(len(columns), after=row * len(columns))})" for row in range(row_count)]
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES {', '.join(rows)}"


class Driver(Protocol):
    """The connections to one database. Its methods block."""

    max_connections: int

    def transact(self, work: Callable[[Transaction], T], lock: str | None, synced: bool) -> T:
        """Run `work` in a transaction that writes while it holds `lock`, or that only reads if `lock` is None.

        Without `synced`, the commit need only last until this machine goes down.
        The database's own errors are raised as `TransientError` or `StoreError`.
        """

    def rewrite(self) -> None:
        """Write the database's file anew, without what has been deleted, if a client can."""

    def empty_log(self) -> None:
        """Empty the write-ahead log, which holds old pages, if a client can."""

    def close(self) -> None:
        """Close the idle connections. New connections are opened if the driver is used again."""
