"""The `legato` command."""

from __future__ import annotations

import logging
import sys
from typing import Any

import click

from legato.cli import dev, evaluate, forget, jobs, knowledge, mcp, memory, migrate, runs, serve, talk
from legato.cli.terminal import note, printable
from legato.errors import ConfigError, LegatoError


class _Commands(click.Group):
    """Reports an error in one line. The exit status is 2 for a mistake in what was asked, and 1 for a failure."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has left.
        except (LegatoError, OSError) as error:
            note(f"Error: {error}", "red")
            sys.exit(2 if isinstance(error, ConfigError) else 1)
        except KeyboardInterrupt:
            note("Stopped.")
            sys.exit(130)


class _PrintableFormatter(logging.Formatter):
    """A log line may quote a model or a user."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


@click.group(
    cls=_Commands,
    commands=[
        talk.run,
        talk.chat,
        evaluate.evaluate,
        runs.runs,
        memory.memory,
        knowledge.knowledge,
        migrate.migrate,
        forget.forget,
        dev.dev,
        serve.serve,
        mcp.mcp,
        jobs.worker,
        jobs.batch,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="legato")
def main() -> None:
    """Run, serve and evaluate agents. An agent is named as module:attribute, or as path/to/file.py:attribute."""
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter("%(levelname)s: %(message)s"))
    logging.getLogger("legato").addHandler(handler)
