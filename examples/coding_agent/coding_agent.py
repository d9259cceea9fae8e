"""A coding agent. It edits one project, runs commands in a sandbox, and shows its work as it goes."""

import argparse
import asyncio
import sys
import threading
from pathlib import Path

from legato import Agent, Stream
from legato.errors import LegatoError
from legato.events import TextDelta, ToolCall
from legato.workspace import Workspace

SKILLS = Path(__file__).parent / "skills"
MODEL = "openai/gpt-5-mini"
MAX_STEPS = 40
INSTRUCTIONS = """\
You are a careful programmer who works on the project in your workspace.
Read the code before you change it, and make the smallest change that does the task.
Run the project's tests afterwards. End by saying what you changed and what the tests showed.
"""


def build_workspace(project: Path) -> Workspace:
    """File tools for `project`, and a shell that can change nothing else."""
    return Workspace(project, shell="sandbox", readable=[SKILLS], env={"PYTHONDONTWRITEBYTECODE": "1"})


def build_agent(project: Path, model: str, max_steps: int = MAX_STEPS) -> Agent:
    """An agent that can change `project` and nothing else."""
    workspace = build_workspace(project)
    return Agent(
        name="coder",
        instructions=INSTRUCTIONS,
        model=model,
        workspace=workspace,
        skills=SKILLS,
        default_options={"max_steps": max_steps},
    )


def show(text: str) -> None:
    """Print the model's text without control characters, which could command the terminal."""
    printable = [character for character in text if character.isprintable() or character in "\n\t"]
    print("".join(printable), end="", flush=True)


def send_corrections(run: Stream, loop: asyncio.AbstractEventLoop) -> None:
    """Send the run each line that the user types. The agent reads it after the step that is under way."""
    for line in filter(str.strip, sys.stdin):
        try:
            asyncio.run_coroutine_threadsafe(run.send(line.strip()), loop).result()
        except LegatoError as error:
            print(f"Not sent: {error}", file=sys.stderr)


async def work(agent: Agent, task: str) -> bool:
    """Do one task. Returns whether the agent finished, rather than reaching a limit."""
    async with agent.stream(task) as run:
        if sys.stdin.isatty():
            threading.Thread(target=send_corrections, args=(run, asyncio.get_running_loop()), daemon=True).start()
        async for event in run:
            if isinstance(event, TextDelta):
                show(event.text)
            elif isinstance(event, ToolCall):
                show(f"\n> {event.tool_name} {str(event.args)[:160]}\n")
        result = await run.result()
    print(f"\n\n{len(result.steps)} steps, {result.usage.input_tokens + result.usage.output_tokens} tokens")
    for warning in result.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    return result.finish_reason == "stop"


def main(arguments: list[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, help="the folder to work in")
    parser.add_argument("task", help="what to do")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--max-steps", type=int, default=MAX_STEPS)
    options = parser.parse_args(arguments)
    try:
        agent = build_agent(options.project, options.model, options.max_steps)
        finished = asyncio.run(work(agent, options.task))
    except LegatoError as error:
        print(error, file=sys.stderr)
        return 1
    return 0 if finished else 1


if __name__ == "__main__":
    sys.exit(main())
