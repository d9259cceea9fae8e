"""Connections, transactions and migrations on SQLite and Postgres, for every part of Legato that has tables.

A part describes its tables as a `Component`, and uses them through a `Database`. This package is not public.
"""

from legato.storage import owners
from legato.storage.database import DEFAULT_POOL_SIZE, DEFAULT_TIMEOUT, Database
from legato.storage.driver import Dialect, Row, Transaction, TransientError, placeholders
from legato.storage.erasure import Erasure, caches
from legato.storage.keys import as_key, from_key, optional_key, unhashed
from legato.storage.migrations import Component, Migration
from legato.storage.url import IN_MEMORY, DatabaseUrl, parse_database_url

__all__ = [
    "DEFAULT_POOL_SIZE",
    "DEFAULT_TIMEOUT",
    "IN_MEMORY",
    "Component",
    "Database",
    "DatabaseUrl",
    "Dialect",
    "Erasure",
    "Migration",
    "Row",
    "Transaction",
    "TransientError",
    "as_key",
    "caches",
    "from_key",
    "optional_key",
    "owners",
    "parse_database_url",
    "placeholders",
    "unhashed",
]
