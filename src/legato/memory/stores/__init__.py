"""The two databases. All that differs between them is in `sqlite.py` and `postgres.py`."""

from legato._database_url import parse_database_url
from legato.memory.stores.store import Session, Store, as_key, from_key

__all__ = ["Session", "Store", "as_key", "from_key", "open_store"]


def open_store(url: str) -> Store:
    """The store for a URL. Nothing connects until it is used."""
    if (read := parse_database_url(url)).is_sqlite:
        from legato.memory.stores.sqlite import SqliteStore

        return SqliteStore(read)
    from legato.memory.stores.postgres import PostgresStore

    return PostgresStore(read)
