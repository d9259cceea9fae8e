"""`legato mcp`."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

import click

from legato._checks import needs_extra
from legato.cli.target import load_items
from legato.cli.terminal import prints_aside
from legato.errors import ConfigError


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="MODULE:ATTRIBUTE...")
@click.option(
    "--port", type=click.IntRange(0, 65535), help="Speak streamable HTTP, on loopback at /mcp, instead of stdio."
)
def mcp(targets: Sequence[str], port: int | None) -> None:
    """Offer agents, workflows and tools as the tools of an MCP server."""
    with needs_extra("mcp"):
        import uvicorn

        from legato.cli.mcp_server import make_server, offer, serve_on_stdio

    offers = []
    with prints_aside():
        for target in targets:
            items = load_items(target)
            if not items:
                raise ConfigError(f"{target} is empty.")
            offers += [offer(target, item) for item in items]
    server = make_server(offers)
    if port is None:
        asyncio.run(serve_on_stdio(server))
    else:
        uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=port, log_level="warning")
