"""`legato migrate`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from pkgutil import resolve_name

import click

from legato._components import COMPONENTS
from legato._tasks import run_sync
from legato.cli.terminal import note
from legato.errors import MissingExtraError


async def _migrate_component(import_path: str, url: str) -> str:
    from legato.storage import Database

    component = resolve_name(import_path)
    database = Database(url, component)
    try:
        old_version = await database.migrate()
    finally:
        await database.aclose()
    if old_version == component.version:
        return f"already at version {component.version}"
    if old_version == 0:
        return f"created at version {component.version}"
    return f"upgraded from version {old_version} to {component.version}"


async def _migrate_durable(url: str) -> str:
    try:
        from legato.durable.migrating import migrate_database
    except MissingExtraError:
        return "skipped, because the durable extra is not installed"
    return await migrate_database(url)


# Each part that has tables, with a function that migrates the database at a URL and says what it did.
_MIGRATORS: dict[str, Callable[[str], Awaitable[str]]] = {
    **{name: partial(_migrate_component, path) for name, path in COMPONENTS.items()},
    "durable": _migrate_durable,
}


@click.command()
@click.argument("url")
@click.option(
    "--only",
    multiple=True,
    type=click.Choice(list(_MIGRATORS), case_sensitive=False),
    help="Only this component's tables. May be repeated.",
)
def migrate(url: str, only: tuple[str, ...]) -> None:
    """Create or upgrade Legato's tables, so that a role that cannot create tables can use them."""
    run_sync(_migrate(url, only))


async def _migrate(url: str, only: tuple[str, ...]) -> None:
    from legato.knowledge.schema import MissingPgvectorError

    for name in only or _MIGRATORS:
        try:
            note(f"{name}: {await _MIGRATORS[name](url)}")
        except MissingPgvectorError as error:
            if only:
                raise
            note(f"{name}: skipped. {error}", "yellow")  # a server without pgvector can still hold the other parts
