"""Runs queries that a model wrote. SQLite itself decides what a query may do, so no SQL is parsed here."""

import sqlite3
import time
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

MAX_ROWS = 1_000
MAX_VALUE_BYTES = 100_000
INSTRUCTIONS_BETWEEN_CLOCK_CHECKS = 1_000
HARMLESS_ACTIONS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)


class QueryError(ValueError):
    """A query cannot be used. This is a `ValueError`, so that a validator can hand the reason to the model."""


@dataclass(frozen=True)
class Table:
    """The result of a query."""

    columns: list[str]
    rows: list[tuple[object, ...]]


@dataclass(frozen=True)
class Database:
    """A SQLite file, of which only `tables` may be read."""

    path: Path
    tables: Collection[str]
    timeout: float = 2

    def schema(self) -> str:
        """The `CREATE TABLE` statements of the readable tables, with their comments."""
        with closing(self._connect()) as connection:
            statements = connection.execute("SELECT name, sql FROM sqlite_schema").fetchall()
        return "\n\n".join(sql for name, sql in statements if name in self.tables)

    def query(self, sql: str) -> Table:
        """Run one `SELECT`. Raises `QueryError` if the query is invalid, forbidden, too slow or too large."""
        deadline = time.monotonic() + self.timeout
        with closing(self._connect()) as connection:
            hidden = self._hidden_tables(connection)
            connection.set_authorizer(lambda action, table, *_: _authorize(action, table, hidden))
            connection.set_progress_handler(lambda: time.monotonic() > deadline, INSTRUCTIONS_BETWEEN_CLOCK_CHECKS)
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
            try:
                cursor = connection.execute(sql)
                rows = cursor.fetchmany(MAX_ROWS + 1)
            except sqlite3.Error as error:
                if time.monotonic() > deadline:
                    raise QueryError(f"The query took more than {self.timeout:g} s. Write a simpler one.") from None
                tables = ", ".join(self.tables)
                raise QueryError(f"SQLite says: {error}. Write one SELECT over the tables {tables}.") from None
        if cursor.description is None:
            raise QueryError("The query is empty. Write one SELECT.")
        if len(rows) > MAX_ROWS:
            raise QueryError(f"The query gives more than {MAX_ROWS} rows. Aggregate them, or add a LIMIT.")
        return Table(columns=[column[0] for column in cursor.description], rows=rows)

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(f"{self.path.resolve().as_uri()}?mode=ro", uri=True)

    def _hidden_tables(self, connection: sqlite3.Connection) -> set[str]:
        """SQLite also asks about a query's own `WITH` tables, so the check is for the names that are not allowed."""
        stored = connection.execute("SELECT name FROM sqlite_schema UNION SELECT name FROM pragma_module_list")
        names = {name for (name,) in stored} | {"sqlite_schema", "sqlite_master"}
        return {name.lower() for name in names if name not in self.tables}


def _authorize(action: int, table: str | None, hidden: Collection[str]) -> int:
    """SQLite calls this for each thing that a statement would do, before the statement runs."""
    if action in HARMLESS_ACTIONS:
        return sqlite3.SQLITE_OK
    if action == sqlite3.SQLITE_READ and table and table.lower() not in hidden:
        return sqlite3.SQLITE_OK
    return sqlite3.SQLITE_DENY
