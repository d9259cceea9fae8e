"""Showing a run in the terminal while it goes on."""

from __future__ import annotations

from typing import Any

import click

from legato import Result, Stream, events
from legato._json import dumps
from legato.cli.terminal import note, printable, shorten

_SHOWN_CHARACTERS = 300


async def follow(stream: Stream[Any], *, shows_text: bool) -> Result[Any]:
    """Show calls, progress and handoffs on standard error, and with `shows_text` the answer on standard output."""
    line_is_open = False
    async with stream:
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
