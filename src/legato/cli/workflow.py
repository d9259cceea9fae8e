"""`legato run` for a workflow."""

from __future__ import annotations

import asyncio
import sys
from typing import Any

import click
import msgspec

from legato._json import dumps, dumps_ascii, dumps_for_wire, jsonable, loads
from legato.cli.target import plain
from legato.cli.terminal import note, printable, prints_aside
from legato.errors import ResumeError
from legato.loop.contracts.answers import parse_answer
from legato.workflows import Suspension, Workflow, WorkflowResult, WorkflowStream
from legato.workflows.events import StepFinished, StepOutput, StepWaiting


def is_workflow(target: object) -> bool:
    """Whether `target` is a `Workflow` or a `DurableWorkflow`."""
    return isinstance(plain(target), Workflow)


def run_workflow(flow: Any, input_json: str | None, as_json: bool, *, request_context: Any = None) -> int:
    """Run a workflow, print its result, and give the exit code. At a terminal, its suspensions are asked there."""
    try:
        data = None if input_json is None else loads(input_json)
    except ValueError as error:
        advice = """Text needs its own quotes: --input '"hello"'."""
        raise click.BadParameter(f"it is not JSON ({error}). {advice}", param_hint="--input") from None
    # Ctrl-C has to work at a prompt, so the prompts are outside the event loop.
    with prints_aside(), asyncio.Runner() as runner:
        result = runner.run(_follow(flow.stream(data, request_context=request_context)))
        while result.status == "suspended" and sys.stdin.isatty() and not as_json:
            try:
                result = runner.run(_follow(_answered(flow, result, request_context)))
            except ResumeError as error:
                note(str(error), "red")
    _show(result, as_json)
    return 0 if result.status == "success" else 1


async def _follow(stream: WorkflowStream) -> WorkflowResult:
    async with stream as run:
        async for event in run:
            if isinstance(event, StepFinished):
                note(f"{_name(event.path, event.index)}: {event.status}")
            elif isinstance(event, StepOutput):
                note(f"{_name(event.path, event.index)}: {dumps(event.data)}")
            elif isinstance(event, StepWaiting):
                note(f"{_name(event.path, event.index)}: sleeping")
        return await run.result()


def _answered(flow: Any, result: WorkflowResult, request_context: Any) -> WorkflowStream:
    """Ask for the answer to the first suspension, and give the stream that goes on from there."""
    suspension = result.suspended[0]
    note(_describe(suspension), "yellow")
    if suspension.kind == "question":
        data = _parse_typed(click.prompt("Answer", err=True), suspension)
    else:
        data = click.confirm("Approve?", err=True)
    answer = parse_answer(data, is_question=suspension.kind == "question")
    where = {"snapshot": result.snapshot} if isinstance(flow, Workflow) else {"run_id": result.run_id}
    stream: WorkflowStream = flow.resume_stream(answer, at=suspension.id, request_context=request_context, **where)
    return stream


def _parse_typed(line: str, suspension: Suspension) -> Any:
    """A line is JSON, or yes or no where a boolean is wanted, or else text."""
    wanted = (suspension.answer_schema or {}).get("type")
    word = line.strip().lower()
    if wanted == "boolean" and word in ("y", "yes", "true", "n", "no", "false"):
        return word in ("y", "yes", "true")
    if wanted == "string":
        return line
    try:
        return loads(line)
    except ValueError:
        return line


def _show(result: WorkflowResult, as_json: bool) -> None:
    if as_json:
        click.echo(dumps_ascii(result.to_dict() | {"snapshot": result.snapshot}))
    elif result.status == "success":
        output = result.result
        text = output if isinstance(output, str) else msgspec.json.format(dumps_for_wire(jsonable(output))).decode()
        click.echo(printable(text))
    else:
        note(f"The run {result.run_id} ended with the status {result.status}. {result.error or ''}".rstrip(), "red")
        for suspension in result.suspended:
            note(_describe(suspension), "yellow")


def _describe(suspension: Suspension) -> str:
    return f"{_name(suspension.path, suspension.index)} waits: {dumps(jsonable(suspension.payload))}"


def _name(path: tuple[str, ...], index: int | None) -> str:
    return ".".join(path) + ("" if index is None else f"[{index}]")
