"""Writing to a terminal. Nothing that a model or a user wrote can move the cursor or recolour it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from legato._json import well_formed
from legato.run.contracts.result import Result

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """`text` with its control characters spelled out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], well_formed(text).replace("\r\n", "\n"))


def note(text: str, colour: str | None = None) -> None:
    """Write a line to standard error."""
    click.secho(printable(text), err=True, fg=colour, dim=colour is None)


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
    """A progress bar on standard error. Gives the function that moves it on."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
        task = bar.add_task(label, total=total, completed=done)
        yield lambda: bar.advance(task)


def ending(result: Result[Any]) -> str:
    """Why a run gave no whole answer."""
    waiting = ", ".join(call.tool_name for call in result.pending_tool_calls)
    cause = result.tripwire.reason if result.tripwire else waiting and f"It waits for an answer to {waiting}."
    return f"The run ended with {result.finish_reason}. {cause}".rstrip()
