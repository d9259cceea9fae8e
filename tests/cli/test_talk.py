"""What `legato run` passes to a run, and shows of it."""

import json
import os
import subprocess
import sys

import pytest

from legato.tools.mcp import MCPToolset
from tests.support import legato, start_legato

APP = """
from dataclasses import dataclass
from legato import Agent, ToolContext
from legato.testing import ScriptedModel, call
from legato.workflows import StepContext, Workflow

async def look(context: ToolContext) -> str:
    await context.emit({"done": 1})
    return "seen"

billing = Agent(name="billing", model=ScriptedModel([call("look"), "Paid."]), tools=[look])
desk = Agent(name="desk", model=ScriptedModel([call("transfer_to_billing")]), handoffs=[billing])

stopper = Agent(
    name="stopper",
    model=ScriptedModel([["Looking.", call("look")]]),
    tools=[look],
    default_options={"stop_when": lambda steps: True},
)

@dataclass
class User:
    name: str

ada = User("Ada")
echo = Agent(
    model=ScriptedModel([lambda request: request.messages[0].text]),
    instructions=lambda context: repr(context if isinstance(context, User) else dict(context)),
)

def scale(number: int, context: StepContext) -> int:
    return number * context.request_context["factor"]

flow = Workflow("scale").then(scale)
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    return lambda *arguments: legato("run", *arguments, cwd=tmp_path)


def test_a_run_that_stop_when_ends_is_a_success(run):
    done = run("app:stopper", "Look")
    assert (done.returncode, done.stdout) == (0, "Looking.\n")


@pytest.mark.slow
async def test_a_run_that_stop_when_ends_is_no_error_over_mcp(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    command = ["-m", "legato", "mcp", "app:stopper"]
    async with MCPToolset(sys.executable, command, cwd=tmp_path, env=dict(os.environ)) as [ask]:
        assert await ask(prompt="Look") == "Looking."


def test_handoffs_and_progress_are_shown(run):
    done = run("app:desk", "Pay")
    assert done.stdout == "Paid.\n"
    assert '=> desk hands over to billing\n-> look({})\n.. look: {"done":1}\n<- seen\n' in done.stderr


@pytest.mark.slow
def test_a_request_context_reaches_the_run(run):
    done = run("app:echo", "hi", "--request-context", '{"tier": 2}', "--context", "page=a.py:b")
    assert done.stdout == "{'tier': 2, 'page': 'a.py:b'}\n"
    assert run("app:echo", "hi", "--request-context", "app:ada").stdout == "User(name='Ada')\n"
    refused = run("app:echo", "hi", "--request-context", "hunter2")
    assert (refused.returncode, "KEY=TEXT" in refused.stderr, "hunter2" in refused.stderr) == (2, True, False)


def test_a_workflow_is_run(run):
    done = run("app:flow", "--input", "21", "--context", '{"factor": 2}')
    assert (done.returncode, json.loads(done.stdout)) == (0, 42)
    assert "are for an agent" in run("app:flow", "21", "--thread", "t").stderr


def test_a_file_is_not_mistaken_for_another_of_its_name(run, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "app.py").write_text("ada = 'another user'")
    done = run("app.py:echo", "Hi", "--context", "other/app.py:ada")
    assert done.returncode == 2
    assert "another module is named 'app' already" in done.stderr


CORRECTED = """
import asyncio, pathlib
from legato import Agent
from legato.testing import ScriptedModel, call

async def paint() -> str:
    while not pathlib.Path("go").exists():
        await asyncio.sleep(0.01)
    return "painted"

agent = Agent(model=ScriptedModel([call("paint"), lambda request: f"Heard: {request.messages[-1].text}"]), tools=[paint])
"""


def test_a_line_typed_while_the_agent_works_joins_its_run(tmp_path):
    (tmp_path / "app.py").write_text(CORRECTED)
    keyboard, terminal = os.openpty()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with start_legato("chat", "app:agent", cwd=tmp_path, stdin=terminal, **pipes) as chat:
        os.write(keyboard, b"Paint it.\n")
        assert "paint" in chat.stderr.readline()
        os.write(keyboard, b"In blue.\n")
        assert "Sent" in chat.stderr.readline()
        (tmp_path / "go").touch()
        assert chat.stdout.readline() == "Heard: In blue.\n"
        os.write(keyboard, b"/exit\n")
        assert chat.wait(20) == 0
    os.close(keyboard)
    os.close(terminal)
