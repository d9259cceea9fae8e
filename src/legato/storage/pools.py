"""The connections and threads that reach one database."""

from __future__ import annotations

from weakref import WeakValueDictionary

from legato._forks import reset_in_child
from legato.storage.driver import Driver
from legato.storage.migrations import Component
from legato.storage.url import IN_MEMORY, DatabaseUrl
from legato.storage.workers import Workers

_of_files: WeakValueDictionary[str, Pool] = WeakValueDictionary()


class Pool:
    """A driver, and the threads that use it."""

    def __init__(self, driver: Driver, *, is_shared: bool = False) -> None:
        self.driver = driver
        self.is_shared = is_shared
        self.commits = 0
        self._make_workers()
        reset_in_child(self._make_workers)

    def _make_workers(self) -> None:
        self.workers = Workers(self.driver.max_connections)


def pool_for(url: DatabaseUrl, size: int, component: Component) -> Pool:
    """The components in one SQLite file share a pool, if it is large enough.

    Their writes then wait in one queue, and not in SQLite's sleeps. They also use one connection's cache of pages,
    which SQLite empties whenever another connection has written.
    """
    # Each driver is imported only when it is used: psycopg is optional, and slow to import.
    if not url.is_sqlite:
        from legato.storage.postgres import PostgresDriver

        return Pool(PostgresDriver(url, size, component.postgres_settings))
    from legato.storage.sqlite import SqliteDriver

    if url.address == IN_MEMORY:
        return Pool(SqliteDriver(url, size))
    pool = _of_files.get(url.address)
    if pool is None or pool.driver.max_connections < size:
        pool = _of_files[url.address] = Pool(SqliteDriver(url, size), is_shared=True)
    return pool
