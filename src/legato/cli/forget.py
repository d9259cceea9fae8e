"""`legato forget`."""

from __future__ import annotations

import click

from legato._tasks import run_sync
from legato.cli.options import check_database_exists
from legato.errors import ConfigError


@click.command()
@click.argument("urls", nargs=-1, required=True, metavar="URL...")
@click.option("--resource", help="The resource to forget, such as a user's id.")
@click.option("--tenant", help="The tenant to forget, with all of its resources.")
def forget(urls: tuple[str, ...], resource: str | None, tenant: str | None) -> None:
    """Stop a customer's runs, and delete all of the customer's data in these databases. This cannot be undone."""
    from legato import forgetting

    if resource is None and tenant is None:
        raise ConfigError("Say whom to forget, with --resource or --tenant.")
    for url in urls:
        check_database_exists(url)
    counts = run_sync(forgetting.forget(*urls, resource=resource, tenant=tenant))
    for kind, count in counts.items():
        click.echo(f"{kind}: {count}")
