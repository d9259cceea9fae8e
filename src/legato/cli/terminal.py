"""Writing to a terminal. Nothing that a model or a user wrote can move the cursor or recolour it."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from typing import Any

import click

from legato._json import well_formed
from legato.loop.contracts.result import SUCCESSFUL_ENDINGS, Result

# Control characters other than tab and newline, and the marks that reverse the direction of text.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """`text` with its control characters spelled out."""
    return _CONTROL.sub(_spell_out, well_formed(text).replace("\r\n", "\n"))


def _spell_out(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def shorten(text: str, limit: int) -> str:
    """`text`, or its first `limit` characters and an ellipsis."""
    return text if len(text) <= limit else f"{text[:limit]}..."


def tolerate_any_text() -> None:
    """Keep standard input and output from failing on a character that their encoding lacks."""
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def prints_aside() -> AbstractContextManager[object]:
    """Send what the user's code prints to standard error, so that standard output has only the command's result."""
    return redirect_stdout(sys.stderr)


def note(text: str, colour: str | None = None) -> None:
    """Write a line to standard error."""
    click.secho(printable(text), err=True, fg=colour, dim=colour is None)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """A progress bar on standard error. Gives the function that moves the bar on."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)


def has_finished(result: Result[Any]) -> bool:
    """Whether a run ended as it was meant to: with an answer, or because its own `stop_when` said so."""
    return result.finish_reason in SUCCESSFUL_ENDINGS


def ending(result: Result[Any]) -> str:
    """Why a run gave no whole answer."""
    sentence = f"The run ended with {result.finish_reason}."
    if result.tripwire:
        return f"{sentence} {result.tripwire.reason}".rstrip()
    if result.pending_tool_calls:
        names = ", ".join(call.tool_name for call in result.pending_tool_calls)
        return f"{sentence} It waits for an answer to {names}."
    return sentence
