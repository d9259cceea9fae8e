"""`legato serve`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from legato import Agent
from legato._local import local_folder
from legato.cli.target import load, load_runnables, plain
from legato.cli.terminal import note
from legato.errors import ConfigError

if TYPE_CHECKING:
    from fastapi import FastAPI

_targets = click.argument("targets", nargs=-1, required=True, metavar="MODULE:AGENT...")
_option = partial(click.option, show_default=True)
_PORT = click.IntRange(0, 65535)
_POSITIVE = click.IntRange(1)


def _permission(name: str, action: str) -> Callable[[Any], Any]:
    text = f"Whether a client may {action}. Off with --authenticate, and on otherwise."
    return click.option(f"--allow-{name}/--no-allow-{name}", default=None, help=text)


@click.command()
@_targets
@_option("--port", type=_PORT, default=4111)
@_option("--host", default="127.0.0.1", help="Any but loopback needs a token or --authenticate.")
@_option("--workers", type=_POSITIVE, default=1, help="The number of processes that serve requests.")
@_option("--token", envvar="LEGATO_TOKEN", show_envvar=True, help="The bearer token that every caller must send.")
@_option(
    "--authenticate", metavar="MODULE:FUNCTION", help="Gives a request's Caller or resource, or None to refuse it."
)
@_option("--request-context", metavar="MODULE:FUNCTION", help="Gives a request's context.")
@_option("--resume-context", metavar="MODULE:FUNCTION", help="Gives the context of a run that staff have answered.")
@_option("--runs", metavar="URL", help="The database for runs. By default, the memory's, or else a file in .legato/.")
@_option(
    "--on-disconnect",
    type=click.Choice(["hold", "continue", "stop"], case_sensitive=False),
    default="hold",
    help="What becomes of a run whose last client has gone.",
)
@_option("--hold-seconds", type=click.FloatRange(0), default=60, help="How long a held run waits for a client.")
@_permission("instructions", "read and set instructions")
@_permission("request-context", "set requestContext")
@_permission("options", "set a run's options, such as model settings")
@_permission("edited-arguments", "edit a call that it approves")
@_permission("history", "supply earlier replies and tool results")
@_permission("state", "set thread metadata, and set and see workflow state")
@_permission("cloud-files", "name files in cloud storage")
@_option("--allow-origin", "allowed_origins", multiple=True, help="An origin whose pages may call the API.")
@_option("--allow-host", "allowed_hosts", multiple=True, help="A name by which the server may be reached.")
@_option("--max-steps", type=_POSITIVE, default=20, help="The most that a body can ask for.")
@_option("--max-runs", type=_POSITIVE, default=256, help="Runs at once in each worker; more get a 429.")
@_option("--max-runs-per-resource", type=_POSITIVE, help="Runs at once for each resource; more get a 429.")
@_option("--max-runs-per-minute", type=_POSITIVE, help="Runs a minute for each resource; more get a 429.")
@_option("--max-runs-per-tenant", type=_POSITIVE, help="Runs at once for each tenant; more get a 429.")
@_option("--max-tenant-runs-per-minute", type=_POSITIVE, help="Runs a minute for each tenant; more get a 429.")
@_option("--max-body-bytes", type=_POSITIVE, default=64 * 1024 * 1024)
@_option("--send-timeout", type=click.FloatRange(0.01), default=60, help="Seconds that a client may stall.")
@_option("--grace", type=click.IntRange(0), default=300, help="Seconds for runs to end on SIGTERM.")
@_option("--run-log", metavar="URL", help="Record every run in this database.")
@_option("--log-format", type=click.Choice(["text", "json"], case_sensitive=False), default="text")
@_option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="warning",
    help="With info, each run gets a line.",
)
def serve(
    targets: Sequence[str],
    port: int,
    host: str,
    workers: int,
    grace: int,
    log_format: str,
    log_level: str,
    **options: Any,
) -> None:
    """Serve agents and workflows: Mastra's HTTP API under /api, and a studio at /."""
    from legato.server import process, supervisor
    from legato.server.gate import is_loopback

    if not (is_loopback(host) or options["token"] or options["authenticate"]):
        raise ConfigError(f"Others can reach {host}, so it needs --token (or LEGATO_TOKEN) or --authenticate.")
    settings = process.Settings(
        make_app=partial(_make_app, targets, options), grace=grace, logs_json=log_format == "json", log_level=log_level
    )
    app = process.prepare(settings)
    listener = process.listen(host, port, send_timeout=options["send_timeout"])

    shown_host = f"[{host}]" if ":" in host else host
    names = ", ".join([*app.state.host.agents, *app.state.host.workflows])
    banner = f"Serving {names} at http://{shown_host}:{listener.getsockname()[1]}/"
    if settings.logs_json:
        process.announce(banner)
    else:
        note(banner)
    if workers == 1:
        process.serve(app, listener, settings)
    else:
        supervisor.supervise(listener, settings, workers)


def _make_app(targets: Sequence[str], options: dict[str, Any]) -> FastAPI:
    """Each worker process calls this for itself."""
    from legato.runlog import RunLog
    from legato.server import create_app
    from legato.server.serving import shared_database

    options = dict(options)
    for name in ("authenticate", "request_context", "resume_context"):
        if options[name]:
            options[name] = load(options[name])
    if options["run_log"]:
        options["run_log"] = RunLog(options["run_log"])
    served = [item for target in targets for item in load_runnables(target)]
    agents = [item for item in served if isinstance(plain(item), Agent)]
    workflows = [item for item in served if item not in agents]
    if not options["runs"] and not shared_database(map(plain, agents)):
        options["runs"] = _local_store()
    return create_app(agents, workflows=workflows, **options)


def _local_store() -> str:
    try:
        return f"sqlite:///{local_folder() / 'runs.db'}"
    except OSError as error:
        raise ConfigError(
            f"The runs cannot be kept in .legato/ ({error.strerror}). Name a database with --runs."
        ) from None
