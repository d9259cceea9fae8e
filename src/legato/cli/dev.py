"""`legato dev`."""

from __future__ import annotations

import logging
import os
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from legato._checks import needs_extra
from legato._local import local_folder
from legato.cli.runs import LOCAL_LOG
from legato.cli.serve import serve
from legato.cli.target import TARGET
from legato.cli.terminal import note

_DEFAULT_ENV_FILE = Path(".env")
_GRACE_SECONDS = 1  # A reload should not wait for a long run.


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, required=True, type=click.UNPROCESSED, metavar="MODULE:AGENT... [SERVE OPTIONS]")
@click.option(
    "--env-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The file of environment variables. By default .env, if it exists.",
)
@click.option("--reload/--no-reload", default=True, help="Start again when a Python file, a skill or .env changes.")
@click.pass_context
def dev(context: click.Context, arguments: Sequence[str], env_file: Path | None, reload: bool) -> None:
    """Serve agents while you work on them: with reloading, .env, and a run log in .legato/runs.db.

    The options of `legato serve`, such as --port, work here too.
    """
    if reload:
        serve.make_context("serve", list(arguments), parent=context)  # Refuses a bad option before any watching.
        _serve_and_reload(arguments, env_file)
    else:
        _serve_once(context, arguments, env_file or _DEFAULT_ENV_FILE)


def _serve_once(context: click.Context, arguments: Sequence[str], env_file: Path) -> None:
    with needs_extra("server"):
        from dotenv import load_dotenv

    load_dotenv(env_file, encoding="utf-8-sig")  # A variable that is already set keeps its value.
    local_folder()
    defaults = {"run_log": f"sqlite:///{LOCAL_LOG}", "grace": _GRACE_SECONDS}
    with serve.make_context("serve", list(arguments), parent=context, default_map=defaults) as serving:
        serve.invoke(serving)


def _serve_and_reload(arguments: Sequence[str], env_file: Path | None) -> None:
    with needs_extra("server"):
        import watchfiles

    logging.getLogger("watchfiles").setLevel(logging.ERROR)  # It warns of every ordinary stop.
    env_path = os.path.abspath(env_file or _DEFAULT_ENV_FILE)
    is_source = watchfiles.PythonFilter(extra_extensions=["SKILL.md"])

    def matters(change: watchfiles.Change, path: str) -> bool:
        return path == env_path or (is_source(change, path) and "site-packages" not in Path(path).parts)

    def announce(changes: set[tuple[watchfiles.Change, str]]) -> None:
        names = sorted({os.path.basename(path) for _, path in changes})
        note(f"Reloading, because {', '.join(names)} changed.")

    command = ["dev", "--no-reload", *arguments]
    if env_file:
        command += ["--env-file", str(env_file)]
    watchfiles.run_process(
        *_watched_folders(arguments, env_path),
        target=_run_command,
        args=(command,),
        watch_filter=matters,
        callback=announce,
        ignore_permission_denied=True,
    )


def _watched_folders(arguments: Sequence[str], env_path: str) -> set[str]:
    """The current folder, and the folders of the files that were named."""
    folders = {os.getcwd(), os.path.dirname(env_path)}
    for argument in arguments:
        match = TARGET.fullmatch(argument)
        if match and os.path.isfile(match["source"]):
            folders.add(os.path.dirname(os.path.abspath(match["source"])))
    return folders


def _run_command(command: Sequence[str]) -> None:
    """Run `legato` in this process, which the watcher has just started."""
    # Python tells a stale cache by a file's size and its time in whole seconds, which two quick edits can share.
    sys.dont_write_bytecode = True
    sys.argv = ["legato", *command]
    runpy.run_module("legato", run_name="__main__")
