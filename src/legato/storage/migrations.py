"""Each component's tables have a version of their own, and are upgraded one step at a time."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from legato.errors import StoreError
from legato.storage.driver import Transaction
from legato.storage.erasure import Erasure
from legato.storage.url import DatabaseUrl

Migration = Callable[[Transaction], None]


@dataclass(frozen=True)
class Component:
    """A part of Legato that has tables. Any number of components may share a database."""

    name: str
    version_table: str
    """The table whose one row holds the version that the component's tables are at."""
    migrations: Sequence[Migration]
    """The first migration makes version 1, and so on. To change the tables, add a migration at the end."""
    erase: Callable[[Transaction, Erasure], Mapping[str, int]] | None
    """For `forget`: deletes all that the tables hold of an owner, and gives how many things of each kind that was.

    It finds the rows by an index. Every write for an owner has to begin with `owners.admit_write`.
    None states that the tables hold nothing of any customer.
    """
    stop: Callable[[str, Erasure], Awaitable[Mapping[str, int]]] | None = None
    """For `forget`, before any `erase`: stops the owner's runs in the database at a URL.

    It may also delete what a transaction cannot reach, and gives the counts of that.
    """
    has_older_tables: Callable[[Transaction], bool] = lambda db: False
    """For `forget`: whether the component has data in a database that lacks its `version_table`."""
    postgres_settings: Sequence[str] = ()
    """Assignments such as `enable_bitmapscan = off`, which hold in each of the component's transactions."""

    @property
    def version(self) -> int:
        """The version that this Legato uses."""
        return len(self.migrations)


def stored_version(db: Transaction, component: Component, url: DatabaseUrl) -> int:
    """The version of the component's tables, or 0 if there are none. Raises `StoreError` if they cannot be used."""
    table = component.version_table
    if not db.has_table(table):
        return 0
    version = db.value(f"SELECT version FROM {table}")
    if not isinstance(version, int):
        raise StoreError(f"The table {table} of {url!r} has lost its version. Restore it from a backup.")
    if version > component.version:
        raise StoreError(
            f"The database {url!r} has {component.name} schema version {version}, which is newer than this Legato's "
            f"({component.version}). Upgrade Legato."
        )
    return version


def upgrade(db: Transaction, component: Component, url: DatabaseUrl) -> int:
    """Apply the migrations that the database lacks. Returns the version that it had before."""
    table = component.version_table
    version = stored_version(db, component, url)
    if version == component.version:  # another process was first
        return version
    if version == 0:
        db.execute(f"CREATE TABLE {table} (version INTEGER NOT NULL)")
        db.execute(f"INSERT INTO {table} VALUES (0)")
    for migration in component.migrations[version:]:
        migration(db)
    db.execute(f"UPDATE {table} SET version = $1", component.version)
    return version
