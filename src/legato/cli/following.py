"""Showing a run in the terminal while it goes on."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Any

import click

from legato import Result, Stream, events
from legato._json import dumps
from legato.cli.terminal import note, printable, shorten
from legato.errors import MessageError

_SHOWN_CHARACTERS = 300


async def follow(stream: Stream[Any], *, shows_text: bool, takes_corrections: bool = False) -> Result[Any]:
    """Show calls, progress and handoffs on standard error, and with `shows_text` the answer on standard output."""
    line_is_open = False
    async with stream, _sending_typed_lines(stream) if takes_corrections else nullcontext():
        try:
            async for event in stream:
                if shows_text and isinstance(event, events.TextDelta):
                    click.echo(printable(event.text), nl=False)
                    line_is_open = True
                elif description := _describe(event):
                    if line_is_open:
                        click.echo()
                        line_is_open = False
                    note(shorten(description, _SHOWN_CHARACTERS))
        finally:
            if line_is_open:
                click.echo()
        result = await stream.result()

    # The run's other warnings have already been logged.
    step_warnings = [warning for step in result.steps for warning in step.warnings]
    for warning in dict.fromkeys(step_warnings):
        note(f"WARNING: {warning}", "yellow")
    if result.tripwire:
        note(f"Stopped by {result.tripwire.processor_id}: {result.tripwire.reason}", "red")
    return result


@asynccontextmanager
async def _sending_typed_lines(stream: Stream[Any]) -> AsyncIterator[None]:
    """Send the run each line that is typed meanwhile. The lines of a pipe are later turns, and stay where they are."""
    if not (sys.stdin and sys.stdin.isatty() and os.name == "posix"):
        yield
        return
    loop = asyncio.get_running_loop()
    sending: list[asyncio.Task[None]] = []

    def read_line() -> None:
        line = sys.stdin.readline()
        if line.strip():
            sending.append(asyncio.create_task(_send(stream, line.strip())))
        elif not line:  # The input has ended.
            loop.remove_reader(sys.stdin)

    loop.add_reader(sys.stdin, read_line)
    try:
        yield
    finally:
        loop.remove_reader(sys.stdin)
        await asyncio.gather(*sending)


async def _send(stream: Stream[Any], line: str) -> None:
    try:
        await stream.send(line)
    except MessageError as error:
        note(f"Not sent: {error}", "red")
    else:
        note("Sent. The agent reads it after this step.")


def _describe(event: events.Event) -> str | None:
    match event:
        case events.ToolCall():
            return f"-> {event.tool_name}({dumps(event.args)})"
        case events.ToolResult():
            return f"<- {event.text}"
        case events.ToolProgress():
            report = event.data if isinstance(event.data, str) else dumps(event.data)
            return f".. {event.tool_name}: {report}"
        case events.Handoff(previous_name=None):
            return f"=> {event.agent_name} goes on with the conversation"
        case events.Handoff():
            return f"=> {event.previous_name} hands over to {event.agent_name}"
        case events.ChildEvent() if description := _describe(event.event):
            return f"   {description}"
    return None
