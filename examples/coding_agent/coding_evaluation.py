"""The coding agent for `legato eval`. Each run works on a copy of the sample, and is scored by what its code does."""

import atexit
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from coding_agent import INSTRUCTIONS, MAX_STEPS, MODEL, SKILLS, build_workspace

from legato import Agent, RequestContext, Tool
from legato.scorers import ScoringRun, create_scorer

SAMPLE = Path(__file__).parent / "sample"


def tools_on_a_copy(request_context: RequestContext) -> Sequence[Tool]:
    """The tools of one run. The run's own context keeps the copy's folder for the scorer."""
    if "project" not in request_context:
        folder = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        request_context["project"] = shutil.copytree(SAMPLE, Path(folder) / "project")
    return build_workspace(request_context["project"]).tools


async def passes_the_check(run: ScoringRun) -> bool:
    """Run the case's `expected`, a program that the agent never saw. It imports the agent's code, so it is sandboxed."""
    tools = {tool.name: tool for tool in build_workspace(run.request_context["project"]).tools}
    output: str = await tools["execute_command"](f"python3 -c {shlex.quote(run.ground_truth)}")
    return output.endswith("[Exit code 0]")


agent = Agent(
    name="coder",
    instructions=INSTRUCTIONS,
    model=MODEL,
    tools=tools_on_a_copy,
    skills=SKILLS,
    scorers=[create_scorer("works").generate_score(passes_the_check)],
    default_options={"max_steps": MAX_STEPS},
)
