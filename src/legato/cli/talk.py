"""`legato run` and `legato chat`."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import json
import os
import stat
import sys
from collections.abc import Callable
from typing import Any

import click

from legato import Agent, Approve, Deny, Message, Result, Stream, events, get_model, parse_messages
from legato._json import dumps, jsonable
from legato._tasks import run_sync
from legato.agent import runner_of, with_runner
from legato.cli.target import TARGET, load_agent
from legato.cli.terminal import ending, note, printable
from legato.errors import ConfigError, LegatoError
from legato.run.config.merge import merge

_SHOWN_CHARACTERS = 300


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--resource", default="cli", show_default=True, help="Who owns the thread."),
        click.option("--thread", help="The thread to continue, for an agent with memory."),
        click.option("--max-steps", type=click.IntRange(1), help="The most replies of the model."),
        click.option("--instructions", "-i", help="Replaces the agent's instructions."),
        click.option("--base-url", help="Where --model's server is."),
        click.option("--model", "-m", help="provider/name, or local. Replaces the agent's model."),
    ):
        command = option(command)
    return command


def _set_up(target: str | None, given: dict[str, Any]) -> tuple[Agent, dict[str, Any]]:
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):  # its encoding may not hold every character
            stream.reconfigure(errors="backslashreplace" if stream is sys.stdout else "replace")
    if given["base_url"] and not given["model"]:
        raise ConfigError("--base-url needs --model.")
    model = given["model"] and get_model(given["model"], base_url=given["base_url"])
    if not target and not model:
        raise ConfigError("Name an agent as module:attribute, or a model: --model local, --model openai/gpt-5-mini.")
    agent = load_agent(target) if target else Agent(model=model)
    if model:
        runner = runner_of(agent)
        agent = with_runner(agent, dataclasses.replace(runner, plan=merge(runner.plan, {"model": model})))
    options = {name: given[name] for name in ("instructions", "max_steps")}
    if given["thread"]:
        if agent.memory is None:
            raise ConfigError("--thread needs an agent with memory. Name one as module:attribute.")
        options["memory"] = {"thread": given["thread"], "resource": given["resource"]}
    return agent, options


async def _follow(stream: Stream[Any], *, live: bool) -> Result[Any]:
    """Show the calls as they happen, and with `live` the text too."""
    line_is_open = False
    async with stream:
        try:
            async for event in stream:
                if isinstance(event, events.TextDelta) and live:
                    click.echo(printable(event.text), nl=False)
                    line_is_open = True
                elif line := _describe(event):
                    click.echo("\n" * line_is_open, nl=False)
                    line_is_open = False
                    note(line if len(line) <= _SHOWN_CHARACTERS else f"{line[:_SHOWN_CHARACTERS]}...")
        finally:
            click.echo("\n" * line_is_open, nl=False)
        result = await stream.result()
    for warning in dict.fromkeys(warning for step in result.steps for warning in step.warnings):
        note(f"WARNING: {warning}", "yellow")  # the others have been logged
    if result.tripwire:
        note(f"Stopped by {result.tripwire.processor_id}: {result.tripwire.reason}", "red")
    return result


def _describe(event: events.Event) -> str | None:
    match event:
        case events.ToolCall():
            return f"-> {event.tool_name}({dumps(event.args)})"
        case events.ToolResult():
            return f"<- {event.text}"
        case events.ChildEvent() if inner := _describe(event.event):
            return f"   {inner}"
    return None


@click.command()
@click.argument("words", nargs=-1, metavar="[MODULE:AGENT] [PROMPT]")
@_shared_options
@click.option("--json", "as_json", is_flag=True, help="Print the whole result as JSON.")
def run(words: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Answer one prompt. Text on standard input is added to it.

    The answer goes to standard output, and all else to standard error. The exit status is 0 only for a whole answer.
    """
    names_agent = words and TARGET.fullmatch(words[0]) and (len(words) > 1 or not given["model"])
    agent, options = _set_up(words[0] if names_agent else None, given)
    words = words[bool(names_agent) :]
    asks_for_stdin = words[-1:] == ("-",)
    prompt = " ".join(words[:-1] if asks_for_stdin else words)
    piped = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if _reads_stdin(prompt, asks_for_stdin) else ""
    stream = agent.stream("\n\n".join(filter(None, [prompt, piped.strip("\r\n")])), **options)
    live = sys.stdout.isatty() and not as_json
    try:
        result = run_sync(_follow(stream, live=live))
    except LegatoError as error:
        if as_json:
            so_far = error.result.to_dict() if error.result else {}
            click.echo(json.dumps(so_far | {"error": {"type": type(error).__name__, "message": str(error)}}))
        raise
    if as_json:
        click.echo(json.dumps(result.to_dict()))
    elif not live and (answer := result.text if result.object is None else dumps(jsonable(result.object))):
        click.echo(printable(answer))
    if result.finish_reason != "stop":
        note(ending(result), "red")
        sys.exit(1)


def _reads_stdin(prompt: str, asked: bool) -> bool:
    """Beside a prompt, only a pipe or a file is read: a terminal or a socket that is just left open never ends."""
    if not sys.stdin:
        return False
    mode = os.fstat(sys.stdin.fileno()).st_mode
    return asked or stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or not (prompt or sys.stdin.isatty())


@click.command()
@click.argument("target", required=False, metavar="[MODULE:AGENT]")
@_shared_options
def chat(target: str | None, **given: Any) -> None:
    """Hold a conversation. Ctrl-C stops an answer; Ctrl-D or /exit leaves."""
    agent, options = _set_up(target, given)
    remembers = agent.memory is not None and "memory" in options
    history: list[Message] = []
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  # gives input() editing and history
    while (line := _ask("> ")) not in (None, "/exit", "/quit"):
        if not line:
            continue
        said = parse_messages(line)
        try:
            new = _take_turn(agent, said if remembers else [*history, *said], options)
        except KeyboardInterrupt:
            note("Stopped.")
        except LegatoError as error:
            note(f"Error: {error}", "red")
            history += [*said, *error.result.messages] if error.result and error.result.messages else []
        else:
            history += [*said, *new] if new else []


def _take_turn(agent: Agent, messages: list[Message], options: dict[str, Any]) -> list[Message]:
    result = run_sync(_follow(agent.stream(messages, **options), live=True))
    new = list(result.messages)
    while waiting := [call for call in result.pending_tool_calls if call.needs_approval]:
        decisions: dict[str, Approve | Deny] = {}
        for call in waiting:
            answer = _ask(printable(f"Run {call.tool_name}({dumps(call.args)})? [y/N] ")) or ""
            decisions[call.tool_call_id] = Approve() if answer.lower() in ("y", "yes") else Deny()
        result = run_sync(_follow(agent.resume_stream(decisions, state=result.state, **options), live=True))
        new += result.messages
    return new


def _ask(prompt: str) -> str | None:
    if not sys.stdin:
        return None
    try:
        if sys.stdout.isatty():
            return input(prompt).strip()
        click.echo(prompt, nl=False, err=True)
        return input().strip()
    except EOFError:
        return None
