"""The application on scripted models."""

from pathlib import Path

import pytest
from research import main

from legato.errors import ModelError
from legato.models import ModelRequest
from legato.testing import ScriptedModel, call, override


def research(request: ModelRequest) -> object:
    """A researcher's reply. The researchers run at once, so the reply depends on the request and not on its turn."""
    topic = next(message.text for message in request.messages if message.role == "user")
    results = request.messages[-1].tool_results
    if not results:
        return call("search_library", words=[topic])
    [hit, *_] = results[0].output
    return {"object": {"topic": topic, "summary": hit["text"], "sources": [hit["source"]]}}


@pytest.fixture(autouse=True)
def planned(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]) -> None:
    monkeypatch.chdir(tmp_path)
    with override(ScriptedModel([{"object": {"topics": ["diesel", "old town"]}}])):
        assert main(["ask", "Bikes or vans?"]) == 0
    assert "- diesel\n- old town" in capsys.readouterr().out


def test_an_approved_plan_is_researched(capsys: pytest.CaptureFixture[str]) -> None:
    model = ScriptedModel([research] * 4 + ["Bikes in town [trial.md]."])
    with override(model):
        assert main(["approve"]) == 0
    brief = model.requests[-1].messages[-1].text
    assert "Question: Bikes or vans?" in brief
    assert brief.index("41 euros") < brief.index("11 deliveries")
    assert capsys.readouterr().out == "Bikes in town [trial.md].\n"
    assert not Path("research.json").exists()


def test_a_person_may_change_the_topics() -> None:
    model = ScriptedModel([research, research, "Storms stop the bikes."])
    with override(model):
        assert main(["approve", "storm"]) == 0
    assert "three days of storm" in model.requests[-1].messages[-1].text


def test_a_rejected_plan_calls_no_model(capsys: pytest.CaptureFixture[str]) -> None:
    with override(ScriptedModel([])):
        assert main(["reject"]) == 0
    assert "rejected" in capsys.readouterr().out


def test_a_failure_keeps_the_plan(capsys: pytest.CaptureFixture[str]) -> None:
    with override(ScriptedModel([ModelError("no credit", status=402)] * 2)):
        assert main(["approve", "storm"]) == 1
    assert "no credit" in capsys.readouterr().err
    assert Path("research.json").exists()
