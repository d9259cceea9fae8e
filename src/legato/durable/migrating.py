"""What `legato migrate` does for durable runs."""

from __future__ import annotations

from legato.durable.engine import Database
from legato.durable.engine.executions import off_loop
from legato.storage import parse_database_url


async def migrate_database(url: str) -> str:
    """Create or upgrade the tables, and say what was done."""
    parsed = parse_database_url(url)
    if parsed.is_sqlite:
        return "skipped, because on SQLite durable runs have a file of their own, which is set up at its first use"
    database = await off_loop(Database, parsed)
    await off_loop(database.close)
    return "up to date"
