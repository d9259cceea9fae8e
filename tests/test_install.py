"""The package as users get it."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, missing
from tests.support.provider import calling

pytestmark = pytest.mark.xdist_group("install")
MAIN_JOB = """
import importlib.resources, sys
from legato import Agent, Memory, get_model
from legato.errors import MissingExtraError

def weather(city: str) -> str:
    return "mild"

agent = Agent(model=get_model("vllm/x", base_url=sys.argv[1]), tools=[weather], memory=Memory("sqlite:///chat.db"))
result = agent.generate_legacy_sync("Weather?", memory={"thread": "t", "resource": "u"})
files = importlib.resources.files("legato")
print(result.tool_results[0].output, result.text, (files / "py.typed").is_file(), (files / "server/studio/index.html").is_file())
try:
    Agent(model="local/smollm2-135m").generate_sync("hi")
except MissingExtraError as error:
    print(error)
"""
TYPED = """
from typing import assert_type
from pydantic import BaseModel
from legato import Agent

class Verdict(BaseModel):
    mood: str

async def use(agent: Agent) -> None:
    assert_type((await agent.generate("hi", structured_output={"schema": Verdict})).object, Verdict)
    assert_type((await agent.generate_legacy("hi", output=list[Verdict], temperature=0.5)).object, list[Verdict])
    assert_type(agent.generate_sync("hi", structured_output={"schema": Verdict | int}).object, Verdict | int)
    async with agent.stream("hi", structured_output={"schema": Verdict}) as run:
        assert_type((await run.result()).object, Verdict)
    await agent.generate("hi", structured_output={"schema": {"type": "object"}}, max_steps=2)
"""


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


UV = [sys.executable, "-m", "uv", "--quiet"]


def install_a_wheel(copy, venv):
    run(*UV, "build", "--wheel", copy)
    run(*UV, "venv", "--python", sys.executable, venv)
    run(*UV, "pip", "install", "--python", venv / "bin" / "python", *copy.glob("dist/*.whl"))


def install_as_the_readme_says(copy, venv):
    """From a local git URL, with the pip that comes with this Python."""
    git = [
        shutil.which("git") or missing("git"),
        "-C",
        copy,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
    ]
    for command in (["init"], ["add", "."], ["commit", "-m", "A copy"]):
        run(*git, *command)
    [requirement] = re.findall(r'(?m)^pip install "(.*git\+file:.*)"$', (ROOT / "README.md").read_text("utf-8"))
    requirement = requirement.replace("/path/to/legato", str(copy))
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin" / "pip", "install", "--disable-pip-version-check", "--no-compile", "--no-deps", requirement)
    python = venv / "bin" / "python"
    run(*UV, "pip", "install", "--python", python, "-r", copy / "pyproject.toml")  # uv is much quicker at the rest.
    run(*UV, "pip", "uninstall", "--python", python, "pip", "setuptools")  # They are not Legato's dependencies.


@pytest.mark.parametrize("install", [install_a_wheel, pytest.param(install_as_the_readme_says, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_plain_install_runs_the_main_job(install, provider, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # The checkout must not stand in for what was installed.
    copy = tmp_path / "copy"
    shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    install(copy, tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    provider.script(calling(("weather", {"city": "Oslo"})), "Mild.")
    answered, refused = run(python, "-c", MAIN_JOB, provider.url, cwd=tmp_path).splitlines()
    assert (answered, 'pip install ".[local]"' in refused) == ("mild Mild. True True", True)
    assert "version" in run(python.with_name("legato"), "--version")
    assert len(list(tmp_path.glob("venv/lib/*/site-packages/*.dist-info"))) <= 27


@pytest.mark.slow
def test_the_object_is_typed_for_mypy(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    assert "Success" in run(sys.executable, "-m", "mypy", "--strict", tmp_path / "typed.py", cwd=ROOT)


@pytest.mark.slow
def test_the_object_is_typed_for_pyright(tmp_path):
    pyright = ROOT / "tests" / "js" / "node_modules" / ".bin" / "pyright"
    if not pyright.exists():
        missing("`npm install` in tests/js")
    (tmp_path / "typed.py").write_text(TYPED)
    (tmp_path / "pyrightconfig.json").write_text(json.dumps({"extraPaths": [os.path.relpath(ROOT / "src", tmp_path)]}))
    assert "0 errors" in run(pyright, "--pythonpath", sys.executable, cwd=tmp_path)
