"""`legato run` on a workflow."""

import json
import os
import pty
import subprocess
import sys

import pytest

APP = """
from legato.workflows import StepContext, Workflow, step

def double(number: int, context: StepContext) -> int:
    context.emit("\\x1b[2Jdoubling")
    return number * 2

@step(resume_schema=bool)
def confirm(number: int, context: StepContext) -> dict[str, int]:
    if not context.is_resumed:
        context.suspend({"total": number})
    return {"paid": number if context.resume_data else 0}

plain = Workflow("plain").then(double)
asking = plain.then(confirm)
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "app.py").write_text(APP)

    def run(*arguments, stdin=subprocess.DEVNULL):
        command = [sys.executable, "-m", "legato", "run", *arguments]
        return subprocess.run(command, cwd=tmp_path, stdin=stdin, capture_output=True, text=True, timeout=60)

    return run


def test_the_result_goes_to_standard_output(run):
    done = run("app:plain", "--input", "21")
    assert (done.returncode, done.stdout) == (0, "42\n")
    assert "doubling" in done.stderr
    assert "\x1b" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("given", "message"), [("{", "not JSON"), ('"x"', "Invalid input data")])
def test_bad_input_is_named(run, given, message):
    done = run("app:plain", "--input", given)
    assert done.returncode != 0
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_suspension_is_not_a_success(run):
    done = run("app:asking", "--input", "1", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["suspended"][0]["payload"]) == (1, {"total": 2})
    assert json.loads(result["snapshot"])["version"] == 1


@pytest.mark.slow
def test_a_terminal_is_asked_until_the_answer_fits(run):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, b"perhaps\nYes\n")
        done = run("app:asking", "--input", "2", stdin=terminal)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert "Invalid resume data" in done.stderr
    assert (done.returncode, json.loads(done.stdout)) == (0, {"paid": 4})
