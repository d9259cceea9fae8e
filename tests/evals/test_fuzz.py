"""Any case, and any answer to check, gives a value or a typed error. --hypothesis-profile=long gives the long form."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from legato import Agent
from legato._tasks import run_sync
from legato.errors import ConfigError, ScorerError
from legato.evals import Case, Evaluation, evaluate_sync, read_cases, write_cases
from legato.scorers import checks, tool_call_accuracy
from legato.testing import ScriptedModel, call
from tests.support import weather
from tests.test_fuzz import json_of, mutated, words_of

CASE = {
    "legato_case": 2,
    "id": "a",
    "turns": ["Weather?", [{"role": "user", "parts": [{"type": "text", "text": "And now?"}]}], 7],
    "expected": "mild",
    "answers": [{"approved": True}],
    "resource": "ada",
    "tenant": 7,
    "request_context": {"plan": "pro"},
    "recorded_calls": [{"name": "weather", "args": {"city": "Oslo"}, "output": "mild", "is_error": False}],
    "metadata": {"topic": "weather"},
}
JUNK = json_of(words_of(CASE) | {"input", "is_agent", "", "\ud83d", "\x00", "[", "[]", '["a"]', "null"})
CASES = mutated(CASE, JUNK).flatmap(lambda once: st.just(once) | mutated(once, JUNK))


@given(CASES)
def test_any_case_is_refused_or_can_be_written_and_read_again(tmp_path_factory, case):
    path = tmp_path_factory.getbasetemp() / "fuzzed.jsonl"
    path.write_text(json.dumps(case))
    try:
        cases = read_cases(path)
    except ConfigError:
        return
    write_cases(path, cases)
    assert [each.recorded_calls for each in read_cases(path)] == [each.recorded_calls for each in cases]


@given(CASES)
def test_any_case_is_refused_or_evaluated(case):
    agent = Agent(model=ScriptedModel([call("weather", city="Oslo"), *["mild"] * 9]), tools=[weather])
    with contextlib.suppress(ConfigError):
        assert json.dumps(evaluate_sync(agent, [case]).to_dict())


@given(st.sampled_from(["turns", "answers", "recorded_calls"]), st.data())
def test_any_list_in_a_case_made_in_code_is_refused_or_evaluated(name, data):
    case = Case(**{"turns": ["Weather?"], "expected": "mild", name: data.draw(mutated(CASE[name], JUNK))})
    agent = Agent(model=ScriptedModel([call("weather", city="Oslo"), *["mild"] * 9]), tools=[weather])
    with contextlib.suppress(ConfigError):
        assert json.dumps(evaluate_sync(agent, [case]).to_dict())


TEXTS = st.lists(
    st.sampled_from([*"a1.,-' {}[]\"ß不三한\u0301\u0663\ud83d", "'t", ".00"]) | st.text(max_size=2), max_size=6
).map("".join)


@given(TEXTS, TEXTS)
def test_any_phrase_is_either_included_or_excluded_and_is_found_in_itself(answer, phrase):
    def score(check, output):
        return run_sync(check(phrase).run(input="", output=output)).score

    assert score(checks.includes, answer) + score(checks.excludes, answer) == 1
    assert score(checks.includes, phrase) == 1


@given(mutated(["weather", {"name": "weather", "args": {"city": "Oslo"}}], JUNK), st.booleans())
def test_any_expected_calls_are_read_or_refused(expected, is_text):
    given_calls = json.dumps(expected) if is_text else expected
    with contextlib.suppress(ScorerError):
        run_sync(tool_call_accuracy().run(input="", output="", ground_truth=given_calls))
    with contextlib.suppress(ConfigError):
        check = checks.called_in_order(*expected if isinstance(expected, list) else [expected])
        run_sync(check.run(input="", output=""))


def test_half_a_surrogate_in_a_key_is_a_config_error():
    with pytest.raises(ConfigError, match="damaged"):
        evaluate_sync(str, [{"input": "a", "recorded_calls": [{"\ud83d": 1}]}])
    with pytest.raises(ConfigError, match="damaged"):
        Evaluation.parse(json.dumps({"format": "legato-evaluation", "version": 1, "\ud83d": 1}))
