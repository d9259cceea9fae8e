"""The `legato` command."""

from __future__ import annotations

import logging
import sys
from typing import Any

import click

from legato.cli import evaluate, jobs, memory, migrate, serve, talk
from legato.cli.terminal import note, printable
from legato.errors import ConfigError, LegatoError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (LegatoError, OSError) as error:
            if isinstance(error, BrokenPipeError):
                raise
            note(f"Error: {error}", "red")
            sys.exit(2 if isinstance(error, ConfigError) else 1)
        except KeyboardInterrupt:
            note("Stopped.")
            sys.exit(130)


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


@click.group(
    cls=_Commands,
    commands=[
        talk.run,
        talk.chat,
        evaluate.evaluate,
        memory.memory,
        migrate.migrate,
        serve.serve,
        serve.mcp,
        jobs.worker,
        jobs.batch,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="legato")
def main() -> None:
    """Run, serve and evaluate agents. An agent is named as module:attribute, or as path/to/file.py:attribute."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable("%(levelname)s: %(message)s"))
    logging.getLogger("legato").addHandler(handler)
