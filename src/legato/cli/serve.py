"""`legato serve` and `legato mcp`."""

from __future__ import annotations

import contextlib
import signal
import socket
import sys
from collections.abc import Sequence
from typing import Any

import click

from legato import Agent
from legato._checks import needs_extra
from legato._json import dumps, jsonable
from legato._tasks import log
from legato.cli.target import load, load_agents
from legato.cli.terminal import note
from legato.errors import ConfigError, LegatoError
from legato.tools.tool import safe_name

_targets = click.argument("targets", nargs=-1, required=True, metavar="MODULE:AGENT...")
_PORT = click.IntRange(0, 65535)


@click.command()
@_targets
@click.option("--port", type=_PORT, default=4111, show_default=True)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any but loopback needs a token or --authenticate."
)
@click.option("--token", envvar="LEGATO_TOKEN", show_envvar=True, help="The bearer token that every caller must send.")
@click.option("--authenticate", metavar="MODULE:FUNCTION", help="Gives a request's resource, or None to refuse it.")
@click.option("--request-context", metavar="MODULE:FUNCTION", help="Gives a request's context.")
@click.option("--allow-origin", "allowed_origins", multiple=True, help="An origin whose pages may call the API.")
@click.option("--allow-host", "allowed_hosts", multiple=True, help="A name by which the server may be reached.")
@click.option(
    "--max-steps", type=click.IntRange(1), default=20, show_default=True, help="The most that a body can ask for."
)
@click.option(
    "--max-runs", type=click.IntRange(1), default=256, show_default=True, help="Runs at once; more get a 429."
)
@click.option("--max-body-bytes", type=click.IntRange(1), default=64 * 1024 * 1024, show_default=True)
@click.option(
    "--grace", type=click.IntRange(0), default=300, show_default=True, help="Seconds for runs to end on SIGTERM."
)
def serve(targets: Sequence[str], port: int, host: str, grace: int, **options: Any) -> None:
    """Serve agents: Mastra's HTTP API under /api, and a studio at /."""
    from legato.server import create_app
    from legato.server.gate import is_loopback

    with needs_extra("server"):
        import uvicorn
    if not (is_loopback(host) or options["token"] or options["authenticate"]):
        raise ConfigError(f"Others can reach {host}, so it needs --token (or LEGATO_TOKEN) or --authenticate.")
    options |= {name: load(options[name]) for name in ("authenticate", "request_context") if options[name]}
    agents = [agent for target in targets for agent in load_agents(target)]
    app = create_app(agents, **options)
    listener = socket.create_server(
        (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
    )
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    names = ", ".join(agent.name for agent in agents)
    note(f"Serving {names} at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises the signal again once it has drained
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=grace)).run([listener])


@click.command()
@_targets
@click.option("--port", type=_PORT, help="Speak streamable HTTP, on loopback at /mcp, instead of stdio.")
def mcp(targets: Sequence[str], port: int | None) -> None:
    """Offer each agent as an MCP tool that takes a prompt."""
    with needs_extra("mcp"):
        from mcp.server import MCPServer

    server = MCPServer("legato", log_level="WARNING")
    with contextlib.redirect_stdout(sys.stderr):  # standard output is the protocol's
        agents = [agent for target in targets for agent in load_agents(target)]
    if len({safe_name(agent.name) for agent in agents}) < len(agents):
        raise ConfigError("Each agent needs a name of its own, since that names its tool: Agent(name=...).")
    for agent in agents:
        server.add_tool(_asker(agent), safe_name(agent.name), description=f"Ask the {agent.name} agent.")
    if port is None:
        server.run("stdio")
    else:
        server.run("streamable-http", host="127.0.0.1", port=port)


def _asker(agent: Agent) -> Any:
    from mcp.server.mcpserver.exceptions import ToolError

    async def ask(prompt: str) -> str:
        try:
            result = await agent.generate(prompt)
        except LegatoError as error:
            log.error("The run failed: %s", error)
            raise ToolError(f"The agent failed with {type(error).__name__}.") from None
        if result.finish_reason != "stop":
            raise ToolError(f"The agent did not finish: it ended with {result.finish_reason}.")
        return result.text if result.object is None else dumps(jsonable(result.object))

    return ask
