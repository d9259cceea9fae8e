"""What the user's code prints does not get into a command's JSON."""

import json

import pytest

from tests.support import legato

APP = """
from legato import Agent
from legato.runlog import RunLog
from legato.testing import ScriptedModel, call
from legato.workflows import Workflow

print("Loading")

def look(text: str) -> str:
    print("Looking")
    return text

agent = Agent(model=ScriptedModel([call("look", text="a"), "a"]), tools=[look])
flow = Workflow("flow").then(look)
log = RunLog("sqlite:///runs.db")
"""


@pytest.mark.parametrize(
    "command", ["eval app:agent cases.csv", "run app:agent a", 'run app:flow --input "a"', "runs --log app:log"]
)
def test_prints_go_to_standard_error(tmp_path, command):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "cases.csv").write_text("input,expected\na,a\n")
    done = legato(*command.split(), "--json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    json.loads(done.stdout)
    assert "Loading" in done.stderr
