import asyncio
import json

import pytest

from legato import Agent, wait_for_background
from legato.errors import ConfigError, ScorerError
from legato.models import legacy
from legato.processors import StreamErrorRetryProcessor
from legato.scorers import answer_relevancy, checks, create_scorer, faithfulness, rubric, tool_call_accuracy
from legato.testing import ScriptedModel, call
from tests.support import weather
from tests.support.provider import failing


def verdicts(*words):
    return ScriptedModel([{"object": {"verdicts": [{"about": "x", "reason": "y", "verdict": word} for word in words]}}])


async def test_four_stages_of_functions_and_prompts():
    judge = ScriptedModel(['["a", "b"]', '{"score": 0.5}', "Half."])
    score = await (
        create_scorer("words", judge={"model": judge, "instructions": "Be fair."})
        .preprocess(lambda run: run.output_text.upper())
        .analyze({"createPrompt": lambda run: f"Split {run.preprocess_result}", "outputSchema": list[str]})
        .generate_score({"create_prompt": lambda run: f"Rate {run.analyze_result}"})
        .generate_reason({"create_prompt": lambda run: f"Explain {run.score}"})
        .run(input="q", output="a b")
    )
    assert (score.score, score.reason, score.usage.requests) == (0.5, "Half.", 3)
    assert score.prompts == {"analyze": "Split A B", "score": "Rate ['a', 'b']", "reason": "Explain 0.5"}


BUDGET = {"error_processors": [StreamErrorRetryProcessor(max_retries=3)], "max_processor_retries": 3}


@pytest.mark.parametrize(
    ("wrap", "options", "requests"),
    [(legacy, {}, 3), (legacy, BUDGET, 3), (legacy, {"max_retries": 0}, 1), (None, {}, 3), (None, BUDGET, 4)],
)
async def test_a_judges_requests_under_a_constant_503(wrap, options, requests, provider, waits):
    provider.otherwise = failing(503)
    with pytest.raises(ScorerError, match="503"):
        await answer_relevancy({"model": wrap(provider.model()) if wrap else provider.model(), **options}).run(
            input="q", output="a"
        )
    assert len(provider.requests) == requests


async def test_the_built_in_scorers():
    result = await Agent(model=ScriptedModel([call("weather", city="Oslo"), "It is  MILD."]), tools=[weather]).generate(
        "q"
    )
    sources = verdicts("yes", "unsure")
    expected = {
        answer_relevancy(verdicts("yes", "unsure", "no")): 0.43,
        answer_relevancy(verdicts()): 0,
        faithfulness(sources): 0.5,
        rubric(verdicts("yes", "no"), ["Is short.", "Is rude."]): 0.5,
        tool_call_accuracy([{"name": "weather", "args": {"city": "Oslo"}}], strict=True): 1,
        tool_call_accuracy(["weather", "weather"]): 0,
        tool_call_accuracy([]): 0,
        checks.includes(): 1,
        checks.excludes("mild"): 0,
        checks.equals("it is mild."): 1,
        checks.matches(r"\d"): 0,
        checks.called_tool("weather"): 1,
        checks.did_not_call("weather"): 0,
        checks.max_tool_calls(1): 1,
        checks.no_tool_errors(): 1,
    }
    assert {s: (await s.run(input="q", output=result, ground_truth="is mild")).score for s in expected} == expected
    assert json.loads(sources.requests[0].messages[-1].text.splitlines()[-1])["sources"] == ['{"celsius":21}']


async def test_a_judge_that_skips_a_criterion_or_a_score_that_is_no_number_fails():
    for scorer in (rubric(verdicts("yes"), ["a", "b"]), create_scorer("x").generate_score(lambda _: float("nan"))):
        with pytest.raises(ScorerError):
            await scorer.run(input="q", output="a")
    with pytest.raises(ConfigError, match="needs a judge"):
        create_scorer("x").analyze({"create_prompt": str})


async def test_an_agents_scorers_run_sampled_off_the_callers_path(caplog):
    release, scores = asyncio.Event(), []

    async def slow(run):
        return await release.wait()

    sampled = {
        "scorer": create_scorer("slow").generate_score(slow),
        "sampling": {"rate": 0.3},
        "on_score": scores.append,
    }
    agent = Agent(
        model=ScriptedModel(["a"] * 100), scorers=[sampled, create_scorer("bad").generate_score(lambda _: 1 / 0)]
    )
    for number in range(100):
        await agent.generate("q", run_id=f"run-{number}")
    assert scores == []
    release.set()
    await wait_for_background()
    assert 15 < len(scores) < 45
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("finish", ["length", "content-filter"])
async def test_a_judges_unfinished_text_is_not_used(finish):
    scorer = create_scorer("x", judge=ScriptedModel([{"text": "It is", "finish_reason": finish}]))
    with pytest.raises(ScorerError, match=finish):
        await (
            scorer.analyze({"create_prompt": lambda _: "Well?"}).generate_score(lambda _: 1).run(input="q", output="a")
        )


@pytest.mark.parametrize(
    ("truth", "answer"),
    [({"b": True, "a": "é"}, '{"a":"\\u00e9","b":true}'), ("[1,2]", "[1, 2]"), ("cafe\u0301", "Café"), (4, "4")],
)
async def test_checks_compare_data_and_not_its_spelling(truth, answer):
    scores = [await checks.equals().run(input="q", output=each, ground_truth=truth) for each in (answer, "[1]")]
    assert [each.score for each in scores] == [1, 0]


@pytest.mark.parametrize("cell", ["weather, weather", '["weather", {"name": "weather", "args": {"city": "b"}}]'])
async def test_expected_calls_as_a_spreadsheet_holds_them(cell):
    model = ScriptedModel([call("weather", city="a"), call("weather", city="b"), "ok"])
    result = await Agent(model=model, tools=[weather]).generate("q")
    assert (await tool_call_accuracy(strict=True).run(input="q", output=result, ground_truth=cell)).score == 1


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        (
            42,
            ["42", "It is 42.", "$42.00", "42km", "40-42", "答案是42。", "142 or 42"],
            ["142", "42.5", "1,042", "42,000", "-42", "0.42", "A42"],
        ),
        ("No", ["No.", "I say no, sorry"], ["I know", "Nobody", "nö"]),
        ("correct", ["Correct!", "_correct_"], ["incorrect", "correctly"]),
        ("can", ["I can."], ["I can't.", "I can\u2019t."]),
        ("Ada's", ["It is Ada\u2019s."], ["Ada"]),
        ("$5", ["It is $5.", "$3-$5", "- $5"], ["-$5", "\u2212$5", "$50"]),
        (5, ["€5", "3 €-5 €", "3%-5%", "3\u20135"], ["-€5", "\u2013€ 5", "-US$5", "1'5", "5'250"]),
        (4.5, ["4.50", "$4.50 each"], ["4.55", "4.505", "4.500", "4.50.1", "4.50 million"]),
        ("5 €", ["5€", "It is 5\u00a0€."], ["15€", "5 $"]),
        ("$5", ["$ 5", "2 $5 notes", "$5 kits"], ["$5k", "$5.00m", "$5bn", "$5 million"]),
        ("5%", ["5 %"], ["5.5 %"]),
        (1, ["1/2/2026", "a.example/1/2", "$1/day", "1m"], ["1/2", "2/1", "1½"]),
        ("1/2", ["Add 1/2."], ["11/2", "1/25"]),
        (10, ["10 m²"], ["10^6", "2^10", "10⁶", "10²"]),
        (5, ["EUR 5", "EUR 3-EUR 5", "3月-5月", "-top 5", "5€ 20 times"], ["-EUR 5", "余额-5元", "5万", "EUR 5k"]),
        (20, ["5€ 20 times"], ["-€ 20"]),
        ("5 €", ["5 € 20 times", "5€ 20 times"], []),
        ("R$5", ["R$5"], ["-R$5"]),
        (".5", [".5"], ["-.5"]),
        (-5, ["\u22125"], ["5", "3-5"]),
        ("верно", ["Это верно."], ["неверно"]),
        ("राम", ["राम है"], ["रामा", "आराम"]),
        ("正确", ["这是正确的"], ["不正确"]),
        ("四十二", ["是四十二个"], ["一百四十二"]),
        ("가능", ["가능합니다"], ["불가능"]),
        ("C++", ["In C++17"], ["ObjC++"]),
    ],
)
async def test_includes_goes_by_whole_words_and_numbers(expected, right, wrong):
    for answer in right + wrong:
        for check, wanted in ((checks.includes(), answer in right), (checks.excludes(), answer in wrong)):
            assert (await check.run(input="q", output=answer, ground_truth=expected)).score == wanted, answer


@pytest.mark.parametrize(
    ("check", "argument"),
    [
        (checks.max_tool_calls, "3"),
        (checks.max_tool_calls, -1),
        (checks.matches, "("),
        (checks.called_in_order, {"args": {"city": "Oslo"}}),
        (checks.called_in_order, {"name": "weather", "args": "Oslo"}),
    ],
)
def test_a_check_that_could_never_work_is_refused_when_it_is_made(check, argument):
    with pytest.raises(ConfigError):
        check(argument)
