"""The application on a scripted model, with the real sandbox."""

import shutil
from pathlib import Path
from typing import Any

import pytest
from coding_agent import MODEL, build_agent, main
from coding_evaluation import agent

from legato.evals import evaluate_sync
from legato.testing import ScriptedModel, call, override

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")]

FIX = """\
    if len(ordered) % 2 == 0:
        return (ordered[middle - 1] + ordered[middle]) / 2
    return ordered[middle]"""


@pytest.fixture
def project(tmp_path: Path) -> Path:
    return Path(shutil.copytree(Path(__file__).parent / "sample", tmp_path / "project"))


def tool_outputs(model: ScriptedModel) -> list[str]:
    """What the model was told by each tool call."""
    return [str(result.output) for message in model.requests[-1].messages for result in message.tool_results]


def test_it_fixes_the_bug(project: Path, capsys: pytest.CaptureFixture[str]) -> None:
    model = ScriptedModel(
        [
            call("skill", name="fix-a-bug"),
            call("execute_command", command="python3 check.py"),
            call("read_file", path="stats.py"),
            call("edit_file", path="stats.py", old_string="    return ordered[middle]", new_string=FIX),
            call("execute_command", command="python3 check.py"),
            "The median now handles an even count.",
        ]
    )
    with override(model):
        assert main([str(project), "A test fails. Fix it."]) == 0
    skill, before, _, _, after = tool_outputs(model)
    assert "Fix the cause" in skill
    assert "FAILED" in before
    assert after.endswith("OK\n[Exit code 0]")
    printed = capsys.readouterr().out
    assert "> edit_file" in printed
    assert "The median now handles an even count." in printed


def test_it_cannot_read_outside_the_project(project: Path) -> None:
    (project.parent / "private.txt").write_text("not for the model")
    attempts = [call("read_file", path="../private.txt"), call("execute_command", command="cat ../private.txt")]
    model = ScriptedModel([attempts, "I cannot read that file."])
    with override(model):
        main([str(project), "Read ../private.txt."])
    by_tool, by_command = tool_outputs(model)
    assert "outside the root" in by_tool
    assert "No such file" in by_command


def test_running_out_of_steps_is_a_failure(project: Path, capsys: pytest.CaptureFixture[str]) -> None:
    with override(ScriptedModel([call("list_files"), call("list_files")])):
        assert main([str(project), "Look around.", "--max-steps", "2"]) == 1
    assert "max_steps" in capsys.readouterr().err


def test_the_agent_has_room_for_a_long_task_whoever_calls_it(project: Path) -> None:
    script: list[Any] = [*[call("list_files")] * 10, "Done."]
    with override(ScriptedModel(script)):
        assert build_agent(project, MODEL).generate_sync("Look around.").text == "Done."


def test_the_evaluation_scores_each_runs_own_copy() -> None:
    fix = call("edit_file", path="stats.py", old_string="    return ordered[middle]", new_string=FIX)
    first_round: list[Any] = [fix, "Fixed.", "Done.", "Done."]
    second_round = ["Fixed.", "Done.", "Done."]
    with override(ScriptedModel([*first_round, *second_round])):
        evaluation = evaluate_sync(agent, Path(__file__).parent / "cases.jsonl", repeat=2, concurrency=1)
    assert [case.scores["works"] for case in evaluation.cases] == [0.5, 0, 0]
    assert not any(case.errors for case in evaluation.cases)
