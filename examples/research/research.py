"""Research a question with several agents at once, after a person has approved the plan."""

import argparse
import asyncio
import sys
from pathlib import Path

from pydantic import BaseModel, Field

from legato import Agent, ToolContext
from legato.errors import LegatoError
from legato.workflows import StepContext, Workflow, WorkflowResult, step

MODEL = "openai/gpt-5-mini"
LIBRARY = Path(__file__).parent / "library"


class Plan(BaseModel):
    """What to find out."""

    topics: list[str] = Field(min_length=1, max_length=6)


class Review(BaseModel):
    """A person's verdict on the plan. Topics that are given replace the planned topics."""

    approved: bool
    topics: list[str] = []


class Finding(BaseModel):
    """What the library says on one topic."""

    topic: str
    summary: str
    sources: list[str]


def search_library(words: list[str], context: ToolContext) -> list[dict[str, str]]:
    """Find the paragraphs of the library that contain any of these words."""
    hits = []
    for path in sorted(Path(context.request_context.get("library", LIBRARY)).glob("*.md")):
        for paragraph in path.read_text(encoding="utf-8").split("\n\n"):
            if any(word.lower() in paragraph.lower() for word in words):
                hits.append({"source": path.name, "text": paragraph})
    return hits[:20]


planner = Agent(
    name="planner",
    model=MODEL,
    instructions="Split the question into two to four topics that can be researched separately.",
    default_options={"structured_output": {"schema": Plan}},
)
researcher = Agent(
    name="researcher",
    model=MODEL,
    instructions="Search the library for the topic. Report only what you find there, and name the files.",
    tools=[search_library],
    default_options={"structured_output": {"schema": Finding}},
)
writer = Agent(
    name="writer",
    model=MODEL,
    instructions="Answer the question in a short report. Use only the findings, and cite each file in brackets.",
)


@step(resume_schema=Review)
def review(plan: Plan, context: StepContext) -> list[str]:
    """Let a person approve, change or reject the plan before the research is paid for."""
    if not context.is_resumed:
        context.suspend(plan)
    verdict: Review = context.resume_data
    if not verdict.approved:
        context.bail("The plan was rejected.")
    return verdict.topics or plan.topics


def brief(findings: list[Finding], context: StepContext) -> str:
    """Put the question and the findings into the writer's prompt."""
    lines = [f"- {finding.topic}: {finding.summary} {finding.sources}" for finding in findings]
    return "\n".join([f"Question: {context.input}", "Findings:", *lines])


flow = (
    Workflow("research", description="Plans, researches and reports.")
    .then(planner)
    .then(review)
    .foreach(step(researcher, retries=1), concurrency=4)
    .then(brief)
    .then(writer)
)


async def run(arguments: argparse.Namespace) -> WorkflowResult[str]:
    """Start a run, or go on with the run that is stored in the file."""
    if arguments.command == "ask":
        return await flow.start(arguments.question, request_context={"library": arguments.library})
    verdict = Review(approved=arguments.command == "approve", topics=getattr(arguments, "topics", []))
    snapshot = arguments.file.read_text(encoding="utf-8")
    return await flow.resume(verdict, snapshot=snapshot, request_context={"library": arguments.library})


def parse_command_line(argv: list[str] | None) -> argparse.Namespace:
    """Read the command and its options."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=LIBRARY, help="a folder of Markdown files")
    parser.add_argument("--file", type=Path, default=Path("research.json"), help="where a waiting run is kept")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("ask", help="make a plan").add_argument("question")
    commands.add_parser("approve", help="research the plan, or these topics").add_argument("topics", nargs="*")
    commands.add_parser("reject", help="drop the plan")
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> int:
    """Run one command, and give the exit code."""
    arguments = parse_command_line(argv)
    try:
        result = asyncio.run(run(arguments))
        result.raise_for_status()
    except (LegatoError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    if result.status == "suspended":
        arguments.file.write_text(result.snapshot, encoding="utf-8")
        plan: Plan = result.suspended[0].payload
        print("The plan:", *plan.topics, sep="\n- ")
        print("Go on with the command approve or reject.")
    else:
        arguments.file.unlink()  # Resuming the same snapshot again would repeat the research.
        print(result.result)
    return 0


if __name__ == "__main__":
    sys.exit(main())
