"""`legato forget`."""

from __future__ import annotations

from pathlib import Path

import click

from legato._tasks import run_sync
from legato.errors import ConfigError


@click.command()
@click.argument("urls", nargs=-1, required=True, metavar="URL...")
@click.option("--resource", help="The resource to forget, such as a user's id.")
@click.option("--tenant", help="The tenant to forget, with all of its resources.")
def forget(urls: tuple[str, ...], resource: str | None, tenant: str | None) -> None:
    """Stop a customer's runs, and delete all of the customer's data in these databases. This cannot be undone."""
    from legato import forgetting
    from legato.storage import parse_database_url

    if resource is None and tenant is None:
        raise ConfigError("Say whom to forget, with --resource or --tenant.")
    for url in map(parse_database_url, urls):
        if url.is_sqlite and not Path(url.address).is_file():  # A mistyped path must not look like a success.
            raise ConfigError(f"There is no database at {url!r}.")
    counts = run_sync(forgetting.forget(*urls, resource=resource, tenant=tenant))
    for kind, count in counts.items():
        click.echo(f"{kind}: {count}")
