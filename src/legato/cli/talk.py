"""`legato run` and `legato chat`."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click
from msgspec.structs import replace

from legato import Agent, Answer, Approve, Deny, Message, PendingCall, Result, Stream, get_model, parse_messages
from legato._json import dumps, dumps_ascii, jsonable, loads
from legato._tasks import run_sync
from legato.agent import runner_of, with_runner
from legato.cli.following import follow
from legato.cli.options import together
from legato.cli.target import TARGET, load, load_agent
from legato.cli.terminal import ending, has_finished, note, printable, prints_aside, tolerate_any_text
from legato.context import RequestContext
from legato.errors import ConfigError, LegatoError
from legato.loop.config.merge import merge
from legato.loop.contracts.pause import Decision

_shared_options = together(
    click.option("--model", "-m", help="provider/name, or local. Replaces the agent's model."),
    click.option("--base-url", help="Where --model's server is."),
    click.option("--instructions", "-i", help="Replaces the agent's instructions."),
    click.option("--max-steps", type=click.IntRange(1), help="The most replies of the model."),
    click.option("--thread", help="The thread to continue, for an agent with memory."),
    click.option("--resource", default="cli", show_default=True, help="Who owns the thread."),
    click.option(
        "--request-context",
        "--context",
        "context_parts",
        multiple=True,
        metavar="KEY=TEXT|JSON|MODULE:OBJECT",
        help="The request context: one key, a JSON object, or an object of your own. May be repeated.",
    ),
)


@dataclass(frozen=True)
class _Settings:
    """The options that both commands take."""

    model: str | None
    base_url: str | None
    instructions: str | None
    max_steps: int | None
    thread: str | None
    resource: str
    context_parts: Sequence[str]

    def load_agent(self, target: str | None) -> Agent[Any]:
        """The agent that `target` names, or else a bare agent, with the model of `--model`."""
        if self.model is None:
            if self.base_url:
                raise ConfigError("--base-url needs --model.")
            if target is None:
                raise ConfigError(
                    "Name an agent as module:attribute, or a model: --model local, --model openai/gpt-5-mini."
                )
            return load_agent(target)
        model = get_model(self.model, base_url=self.base_url)
        if target is None:
            return Agent(model=model)
        agent = load_agent(target)
        runner = runner_of(agent)
        return with_runner(agent, replace(runner, plan=merge(runner.plan, {"model": model})))

    def call_options(self, agent: Agent[Any]) -> dict[str, Any]:
        """The options for each call of the agent."""
        options: dict[str, Any] = {
            "instructions": self.instructions,
            "max_steps": self.max_steps,
            "request_context": _parse_request_context(self.context_parts),
        }
        if self.thread:
            if agent.memory is None:
                raise ConfigError("--thread needs an agent with memory. Name one as module:attribute.")
            options["memory"] = {"thread": self.thread, "resource": self.resource}
        return options


def _parse_request_context(parts: Sequence[str]) -> Any:
    """The values stay out of the errors, since they may be secrets."""
    if not parts:
        return None
    if len(parts) == 1 and TARGET.fullmatch(parts[0]) and "=" not in parts[0]:
        return load(parts[0])
    context = RequestContext()
    for part in parts:
        key, equals_sign, value = part.partition("=")
        if part.lstrip().startswith("{"):
            try:
                context.update(loads(part))
            except ValueError as error:
                raise ConfigError(f"--request-context is not valid JSON: {error}") from None
        elif equals_sign and key.strip():
            context[key.strip()] = value
        else:
            raise ConfigError("--request-context takes KEY=TEXT, a JSON object, or one module:attribute alone.")
    return context


@click.command()
@click.argument("words", nargs=-1, metavar="[MODULE:AGENT] [PROMPT]")
@_shared_options
@click.option("--input", "input_json", metavar="JSON", help="A workflow's input.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole result as JSON.")
def run(words: tuple[str, ...], input_json: str | None, as_json: bool, **given: Any) -> None:
    """Answer one prompt, or run a workflow. Text on standard input is added to the prompt.

    The answer goes to standard output, and all else to standard error. The exit status is 0 only for a whole answer,
    or for a run that its stop_when ended.
    """
    tolerate_any_text()
    settings = _Settings(**given)
    target, prompt_words = _split_off_target(words, has_model=settings.model is not None)
    if target and _names_workflow(target):
        sys.exit(_run_workflow(load(target), prompt_words, input_json, as_json, settings))
    if input_json is not None:
        raise ConfigError("--input is for a workflow. An agent takes a prompt.")
    with prints_aside():
        agent = settings.load_agent(target)
        options = settings.call_options(agent)
        stream = agent.stream(_read_prompt(prompt_words), **options)

    shows_text = sys.stdout.isatty() and not as_json
    try:
        with contextlib.nullcontext() if shows_text else prints_aside():
            result = run_sync(follow(stream, shows_text=shows_text))
    except LegatoError as error:
        if as_json:
            so_far = error.result.to_dict() if error.result else {}
            click.echo(dumps_ascii(so_far | {"error": {"type": type(error).__name__, "message": str(error)}}))
        raise
    if as_json:
        click.echo(dumps_ascii(result.to_dict()))
    elif not shows_text:
        _print_answer(result)
    if not has_finished(result):
        note(ending(result), "red")
        sys.exit(1)


def _names_workflow(target: str) -> bool:
    """Workflows are slow to import, so an agent's run does not wait for them."""
    with prints_aside():
        value = load(target)
    if isinstance(value, Agent):
        return False
    from legato.cli.workflow import is_workflow

    return is_workflow(value)


def _run_workflow(
    flow: object, words: Sequence[str], input_json: str | None, as_json: bool, settings: _Settings
) -> int:
    """The input is JSON: that of `--input`, or else the words or the text on standard input."""
    from legato.cli.workflow import run_workflow

    if settings.model or settings.base_url or settings.instructions or settings.max_steps or settings.thread:
        raise ConfigError("--model, --base-url, --instructions, --max-steps and --thread are for an agent.")
    if input_json is None:
        input_json = _read_prompt(words) or None
    elif words:
        raise ConfigError("Give the workflow's input once: after its name, or with --input.")
    with prints_aside():
        request_context = _parse_request_context(settings.context_parts)
    return run_workflow(flow, input_json, as_json, request_context=request_context)


def _split_off_target(words: Sequence[str], *, has_model: bool) -> tuple[str | None, Sequence[str]]:
    """With `--model`, a single word is the prompt even if it has a colon."""
    if not words or not TARGET.fullmatch(words[0]) or (has_model and len(words) == 1):
        return None, words
    return words[0], words[1:]


def _read_prompt(words: Sequence[str]) -> str:
    """The words, and then the text on standard input. A last word `-` asks for that text."""
    asks_for_stdin = bool(words) and words[-1] == "-"
    prompt = " ".join(words[:-1] if asks_for_stdin else words)
    if not sys.stdin or not (asks_for_stdin or _stdin_has_text(prompt)):
        return prompt
    piped = sys.stdin.buffer.read().decode("utf-8-sig", "replace").strip("\r\n")
    return "\n\n".join(text for text in (prompt, piped) if text)


def _stdin_has_text(prompt: str) -> bool:
    """Beside a prompt, only a pipe or a file is read: a terminal or a socket that is just left open never ends."""
    mode = os.fstat(sys.stdin.fileno()).st_mode
    if stat.S_ISFIFO(mode) or stat.S_ISREG(mode):
        return True
    return not prompt and not sys.stdin.isatty()


def _print_answer(result: Result[Any]) -> None:
    answer = result.text if result.object is None else dumps(jsonable(result.object))
    if answer:
        click.echo(printable(answer))


@click.command()
@click.argument("target", required=False, metavar="[MODULE:AGENT]")
@_shared_options
def chat(target: str | None, **given: Any) -> None:
    """Hold a conversation. A line typed while the agent works joins its run. Ctrl-C stops it, and Ctrl-D leaves."""
    tolerate_any_text()
    settings = _Settings(**given)
    agent = settings.load_agent(target)
    options = settings.call_options(agent)
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  # Importing it gives input() editing and history.

    history: list[Message] = []
    while (line := _ask("> ")) not in (None, "/exit", "/quit"):
        if not line:
            continue
        question = parse_messages(line)
        messages = question if settings.thread else [*history, *question]
        replies: list[Message] = []
        try:
            _take_turn(agent, messages, options, replies)
        except KeyboardInterrupt:
            note("Stopped.")
        except LegatoError as error:
            note(f"Error: {error}", "red")
        if replies:
            history += [*question, *replies]


def _take_turn(agent: Agent[Any], messages: list[Message], options: dict[str, Any], replies: list[Message]) -> None:
    """Run until no call waits for the user. The new messages are added to `replies`, even if the turn breaks off."""
    result = run_sync(_follow_and_keep(agent.stream(messages, **options), replies))
    while waiting := [call for call in result.pending_tool_calls if call.needs_approval]:
        decisions = {call.tool_call_id: _ask_for_decision(call) for call in waiting}
        result = run_sync(_follow_and_keep(agent.resume_stream(decisions, state=result.state, **options), replies))


async def _follow_and_keep(stream: Stream[Any], replies: list[Message]) -> Result[Any]:
    """However the run ends, its messages are kept, so that the model does not call a finished tool again."""
    try:
        return await follow(stream, shows_text=True, takes_corrections=True)
    finally:
        replies += await _messages_so_far(stream)


async def _messages_so_far(stream: Stream[Any]) -> Sequence[Message]:
    try:
        return (await stream.result()).messages
    except LegatoError as error:
        return error.result.messages if error.result else []


def _ask_for_decision(call: PendingCall) -> Decision:
    shown_call = f"{call.tool_name}({dumps(call.args)})"
    if call.answer_schema is None:
        answer = _ask(printable(f"Run {shown_call}? [y/N] ")) or ""
        return Approve() if answer.lower() in ("y", "yes") else Deny()

    answer = _ask(printable(f"{shown_call} asks for {dumps(call.answer_schema)}. Answer, or nothing to refuse: ")) or ""
    if not answer:
        return Deny()
    try:
        return Answer(loads(answer))
    except ValueError:
        return Answer(answer)


def _ask(prompt: str) -> str | None:
    """A line from the user, or None at the end of the input."""
    if not sys.stdin:
        return None
    try:
        if sys.stdout.isatty():
            return input(prompt).strip()
        click.echo(prompt, nl=False, err=True)
        return input().strip()
    except EOFError:
        return None
