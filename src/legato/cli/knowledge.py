"""`legato knowledge`."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import cache
from typing import TYPE_CHECKING, Any

import click

from legato._json import loads
from legato._tasks import run_sync
from legato.cli.options import check_database_exists
from legato.cli.target import load
from legato.cli.terminal import note, printable, prints_aside, progress
from legato.errors import ConfigError, DocumentError
from legato.knowledge import Hit, SyncProgress

if TYPE_CHECKING:
    from legato.knowledge import Knowledge


def _parse_object(context: click.Context, option: click.Parameter, text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        value = loads(text)
    except ValueError as error:
        raise click.BadParameter(f"this is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise click.BadParameter('this must be a JSON object, such as {"year": 2026}')
    return value


_store = click.argument("store", metavar="URL|MODULE:KNOWLEDGE")
_embedder = click.option("--embedder", help="provider/model, for a store named by its URL. By default, local.")
_owner = click.option("--resource", help="The only resource that may find the documents.")
_tenant = click.option("--tenant", help="The only tenant that may find the documents, or the tenant of --resource.")
_metadata = click.option("--metadata", metavar="JSON", callback=_parse_object, help="The metadata of each document.")


def _open(store: str, embedder: str | None, *, may_create: bool = False) -> Knowledge:
    from legato.knowledge import Knowledge

    if "://" in store:
        if not may_create:
            check_database_exists(store)
        return Knowledge(store, embedder=embedder)
    found = load(store)
    if not isinstance(found, Knowledge) or embedder:
        raise ConfigError(f"{store} must be a Knowledge. --embedder goes with a URL only.")
    return found


@click.group()
def knowledge() -> None:
    """Add and search documents, in a store named by its URL or as the module:attribute of a Knowledge."""


@knowledge.command()
@_store
@click.argument("files", nargs=-1, required=True)
@_metadata
@_owner
@_tenant
@_embedder
def add(
    store: str,
    files: tuple[str, ...],
    metadata: dict[str, Any] | None,
    resource: str | None,
    tenant: str | None,
    embedder: str | None,
) -> None:
    """Add documents, sheets, slides, mail and scans. The exit status is 1 if a file was skipped."""
    docs = _open(store, embedder, may_create=True)
    has_skipped = False
    for file in files:
        try:
            document = run_sync(docs.add_file(file, metadata=metadata, resource=resource, tenant=tenant))
        except DocumentError as error:
            note(f"Skipped: {error}", "yellow")
            has_skipped = True
        else:
            note(f"Added {document.id}. Passages: {document.passages:,}.")
    if has_skipped:
        sys.exit(1)


@knowledge.command()
@_store
@click.argument("folder")
@click.option("--name", help="What the ids begin with. A folder with a name is the same folder wherever it is.")
@click.option("--allow-empty", is_flag=True, help="Remove the folder's documents even if the folder has no files.")
@_metadata
@_owner
@_tenant
@_embedder
def sync(
    store: str,
    folder: str,
    name: str | None,
    allow_empty: bool,
    metadata: dict[str, Any] | None,
    resource: str | None,
    tenant: str | None,
    embedder: str | None,
) -> None:
    """Add a folder's new and changed files, and remove those that are gone. The exit status is 1 if one was skipped."""
    docs = _open(store, embedder, may_create=True)
    with _showing_progress() as show:
        report = run_sync(
            docs.sync(
                folder,
                name=name,
                metadata=metadata,
                resource=resource,
                tenant=tenant,
                on_progress=show,
                allow_empty=allow_empty,
            )
        )
    for id in report.removed:
        note(f"removed {id}")
    outcomes = ("added", "updated", "unchanged", "removed", "skipped")
    note(", ".join(f"{len(getattr(report, outcome)):,} {outcome}" for outcome in outcomes) + ".")
    if report.warnings:
        note(f"Files that were read only in part: {len(report.warnings):,}.", "yellow")
    if report.skipped:
        sys.exit(1)


@contextmanager
def _showing_progress() -> Iterator[Callable[[SyncProgress], None]]:
    """A bar in a terminal, and a line for each changed file in a log. The total is known only after the first file."""
    with ExitStack() as stack:
        bar_for = cache(lambda total: stack.enter_context(progress("Reading", total)))

        def show(file: SyncProgress) -> None:
            if sys.stderr.isatty():
                advance = bar_for(file.total)
                advance()
            elif file.outcome in ("added", "updated"):
                note(f"[{file.done:,}/{file.total:,}] {file.outcome} {file.document}")

        yield show


@knowledge.command()
@_store
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", default=5, show_default=True, help="The most passages to show.")
@click.option(
    "--where", metavar="JSON", callback=_parse_object, help="A filter on the metadata, the document or the page."
)
@click.option("--resource", help="Search this resource's own documents too.")
@click.option("--tenant", help="Search this tenant's documents too.")
@click.option("--json", "as_json", is_flag=True, help="Write the hits as a JSON array.")
@_embedder
def search(
    store: str,
    query: tuple[str, ...],
    limit: int,
    where: dict[str, Any] | None,
    resource: str | None,
    tenant: str | None,
    as_json: bool,
    embedder: str | None,
) -> None:
    """Show the passages that bear on a query, best first."""
    with prints_aside():
        docs = _open(store, embedder)
        hits = run_sync(docs.search(" ".join(query), limit=limit, where=where, resource=resource, tenant=tenant))
    if as_json:
        click.echo(json.dumps([asdict(hit) for hit in hits], indent=2))
        return
    if not hits:
        note("No passage was found.")
    for hit in hits:
        click.secho(printable(_place(hit)), bold=True)
        click.echo(printable(hit.text if hit.columns is None else f"{hit.columns}\n{hit.text}") + "\n")


def _place(hit: Hit) -> str:
    place = f"{hit.document}#{hit.start}-{hit.end}"
    if hit.page is not None:
        place += f", page {hit.page}"
    if hit.sheet is not None:
        place += f", sheet {hit.sheet}"
    if hit.slide is not None:
        place += f", slide {hit.slide}"
    if hit.heading not in (None, hit.sheet):
        place += f", {hit.heading}"
    return place


@knowledge.command()
@_store
@_embedder
def reindex(store: str, embedder: str | None) -> None:
    """Make all vectors again, as after a change of embedder."""
    run_sync(_open(store, embedder).reindex())
    note("Indexed.")
