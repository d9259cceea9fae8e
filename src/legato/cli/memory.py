"""`legato memory`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from legato._tasks import run_sync
from legato.cli.options import check_database_exists
from legato.cli.target import load
from legato.cli.terminal import note
from legato.errors import ConfigError

if TYPE_CHECKING:
    from legato.memory import Memory

_store = click.argument("store", metavar="URL|MODULE:MEMORY")
_resource = click.option("--resource", help="Only this resource.")


def _open(store: str, embedder: str | None = None, *, may_create: bool = False) -> Memory:
    from legato.memory import Memory

    if "://" in store:
        if not may_create:
            check_database_exists(store)
        return Memory(store, embedder=embedder)
    target = load(store)
    found = getattr(target, "memory", target)
    if not isinstance(found, Memory) or embedder:
        raise ConfigError(f"{store} must be a Memory, or an agent that has one. --embedder goes with a URL only.")
    return found


@click.group()
def memory() -> None:
    """Export, import or index a store, named by its URL or as the module:attribute of a Memory or its agent."""


@memory.command()
@_store
@click.argument("file", type=click.Path(dir_okay=False))
@_resource
def export(store: str, file: str, resource: str | None) -> None:
    """Write threads, messages, notes and working memory to a JSON Lines file."""
    count = run_sync(_open(store).export_jsonl(file, resource=resource))
    note(f"Exported {count:,} messages.")


@memory.command("import")
@_store
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
def import_(store: str, file: str) -> None:
    """Add what an export has and the store lacks."""
    count = run_sync(_open(store, may_create=True).import_jsonl(file))
    note(f"Imported {count:,} messages.")


@memory.command()
@_store
@click.option("--embedder", help="provider/model, for a store named by its URL. By default, local.")
@_resource
def reindex(store: str, embedder: str | None, resource: str | None) -> None:
    """Make all vectors anew, as after a change of embedder."""
    run_sync(_open(store, embedder).reindex(resource=resource))
    note("Indexed.")
