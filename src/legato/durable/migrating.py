"""What `legato migrate` does for durable runs."""

from __future__ import annotations

from contextlib import aclosing

from legato.durable.tables.client import Client, off_loop
from legato.durable.upgrade.jobs import import_old_runs
from legato.runs.store.schema import RUNS, has_engine_tables
from legato.storage import Database


async def migrate_database(url: str) -> str:
    """Create or upgrade the tables, and say what was done."""
    async with aclosing(Database(url, RUNS, pool_size=1)) as database:
        if database.url.is_sqlite and not await database.read(has_engine_tables):
            return "skipped, because a SQLite file is set up for durable runs at its first such run"
        client = await off_loop(Client, database.url)
        try:
            await import_old_runs(client, database)
        finally:
            await off_loop(client.close)
    return "up to date"
