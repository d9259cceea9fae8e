"""Saved evaluations and case files of every released version still open. Never edit a sample."""

import json
from decimal import Decimal

import pytest

from legato import Agent, parse_messages
from legato.errors import ConfigError
from legato.evals import Case, Evaluation, compare, evaluate, read_cases
from legato.testing import ScriptedModel
from tests.support import ROOT

SAMPLES = ROOT / "tests" / "released"


async def test_evaluation_version_1_is_a_baseline_for_the_same_cases():
    baseline = Evaluation.load(SAMPLES / "evaluation-v1.json")
    assert [case.scores["includes"] for case in baseline.cases] == [1, 0.5, 0.5]
    assert (baseline.cases[2].errors, baseline.cost) == (["refused"], Decimal("0.0001"))
    cases = [
        Case("Capital of France?", "Paris"),
        Case("Capital of Norway?", "Oslo", request_context={"user": "ada"}),
        Case("2 + 2", 4),
    ]
    evaluation = await evaluate(Agent(model=ScriptedModel(["Paris", "Oslo", "4"])), cases, concurrency=1)
    comparison = compare(evaluation, baseline)
    assert (comparison.paired_cases, len(comparison.changes)) == (3, 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"version": 2}, "newer Legato"), ({"cases": []}, "damaged"), ({"scorers": ["other"]}, "lacks a score")],
)
def test_a_newer_or_damaged_evaluation_is_refused(change, cause, tmp_path):
    data = json.loads((SAMPLES / "evaluation-v1.json").read_text())
    (tmp_path / "a.json").write_text(json.dumps(data | change))
    with pytest.raises(ConfigError, match=cause):
        Evaluation.load(tmp_path / "a.json")


def test_cases_version_1():
    first, second = read_cases(SAMPLES / "cases-v1.jsonl")
    assert first == Case("Capital of France?", "Paris", id="fr", metadata={"level": "easy"})
    assert [message.text for message in parse_messages(second.input)] == ["Capital of Norway?"]
