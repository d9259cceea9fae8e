"""The part of `forget`, and of deleting a message, that DBOS's tables need."""

from __future__ import annotations

from functools import partial

from legato.durable.engine.upkeep import collect
from legato.durable.schedules import delete_schedule, stored_firings
from legato.durable.tables.client import Client, off_loop
from legato.durable.upgrade.jobs import import_old_runs
from legato.runs.store import erasing
from legato.storage import Database, Erasure


async def erase(database: Database, erasure: Erasure) -> dict[str, int]:
    """Delete the owner's schedules, runs and checkpoints. This needs no engine, so it works on any database."""
    client = await off_loop(Client, database.url)
    try:
        await import_old_runs(client, database)
        firings = [
            firing
            for firing in await off_loop(stored_firings, client)
            if firing.resource in erasure.resources or (erasure.tenant and firing.tenant == erasure.tenant)
        ]
        for firing in firings:
            await off_loop(delete_schedule, client, firing)
        counts = await database.write(partial(erasing.erase, erasure=erasure), long=True)
        await collect(client, database)
    finally:
        await off_loop(client.close)
    return {**counts, "schedules": len(firings)}


async def delete_orphans(database: Database) -> None:
    """Delete the jobs that belong to no run, in a process that may have no engine."""
    client = await off_loop(Client, database.url)
    try:
        await collect(client, database)
    finally:
        await off_loop(client.close)
