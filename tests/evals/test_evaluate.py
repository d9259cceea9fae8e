import re
from decimal import Decimal

import pytest

from legato import Agent, ToolContext, tool, wait_for_background
from legato.errors import ConfigError, ModelError, OptionError
from legato.evals import Case, Evaluation, compare, evaluate, evaluate_sync, read_cases, write_cases, write_report
from legato.models import prices
from legato.processors import RegexFilterProcessor
from legato.scorers import checks, create_scorer, rubric
from legato.testing import ScriptedModel, call
from tests.support import weather


def echo(request):
    return request.messages[-1].text


def echoing(**options):
    return Agent(model=ScriptedModel([echo] * 200), **options)


@pytest.fixture
def priced(monkeypatch):
    """A scripted reply, of 10 and 5 tokens, costs two cents."""
    monkeypatch.setattr(prices, "_process_prices", prices.Prices({}))
    prices.set_price("scripted", input=1000, output=2000)


def test_in_an_ordinary_test():
    evaluation = evaluate_sync(
        echoing(), [Case("Paris", "paris"), {"Question": "Rome", "groundTruth": "Oslo", "id": 7}]
    )
    assert (evaluation.means, evaluation.cost) == ({"includes": 0.5}, None)
    assert "cost unknown" in str(evaluation)
    evaluation.assert_passed(0.5)
    with pytest.raises(AssertionError, match=r"Case 2 \(7\), 'Rome': includes: The answer does not include 'Oslo'"):
        evaluation.assert_passed()


async def test_another_model_and_instructions_leave_the_agent_alone_and_its_scorers_run_once():
    graded = []
    scorer = create_scorer("own").generate_score(lambda run: graded.append(run.output_text) or 1)
    first, other = ScriptedModel(["first"]), ScriptedModel(["other"] * 3)
    agent = Agent(model=first, instructions="Old.", scorers=[{"scorer": scorer, "sampling": {"rate": 1}}])
    evaluation = await evaluate(agent, ["q"], model=other, instructions="New.", repeat=3)
    await wait_for_background()
    assert (graded, evaluation.means) == (["other"] * 3, {"own": 1})
    assert [message.text for message in other.requests[0].messages] == ["New.", "q"]
    assert (await agent.generate("q")).text == "first"
    await wait_for_background()


async def test_the_request_context_reaches_tools_and_scorers_and_no_file(tmp_path):
    def whoami(context: ToolContext) -> str:
        """The user."""
        assert "seen" not in context.request_context
        context.request_context["seen"] = True
        return context.request_context["user"]

    (tmp_path / "a.csv").write_text('input,expected,Request context\nq,ada,"{""user"": ""ada"", ""key"": ""s3cret""}"')
    agent = Agent(
        model=ScriptedModel([call("whoami"), lambda r: r.messages[-1].tool_results[0].text] * 2), tools=[whoami]
    )
    sees = create_scorer("sees").generate_score(lambda run: run.request_context["user"] == "ada")
    evaluation = await evaluate(agent, tmp_path / "a.csv", scorers=[checks.equals(), sees], repeat=2, concurrency=1)
    assert evaluation.means == {"equals": 1, "sees": 1}
    assert "s3cret" not in str(evaluation.to_dict())


async def test_a_case_says_whom_its_run_acts_for(tmp_path):
    def whoami(context: ToolContext) -> str:
        """The user."""
        return context.resource or "nobody"

    (tmp_path / "a.csv").write_text("input,Resource\nq, ada\nq,17\nq,\n")
    write_cases(tmp_path / "a.jsonl", read_cases(tmp_path / "a.csv"))
    agent = Agent(
        model=ScriptedModel([call("whoami"), lambda r: r.messages[-1].tool_results[0].text] * 3), tools=[whoami]
    )
    evaluation = await evaluate(agent, tmp_path / "a.jsonl", scorers=checks.no_tool_errors(), concurrency=1)
    assert [case.trials[0].answer for case in evaluation.cases] == ["ada", "17", "nobody"]
    assert len({case.key.partition("-")[0] for case in evaluation.cases}) == 3
    with pytest.raises(ConfigError, match="Case 1: its resource must be a text"):
        await evaluate(agent, [{"input": "q", "resource": ["ada"]}])


@pytest.mark.parametrize("failure", [ModelError("down", status=400), KeyError("bug")])
async def test_a_run_that_spends_and_then_raises_is_counted(failure, priced):
    agent = Agent(model=ScriptedModel([call("weather", city="Oslo"), failure]), tools=[weather])
    evaluation = await evaluate(agent, [Case("q", "a")])
    assert (evaluation.spending.tokens, evaluation.cost) == (15, Decimal("0.02"))
    assert evaluation.failures() == ["1 case had an error."]


async def test_judges_are_counted_apart_also_when_they_fail(priced):
    verdict = {"object": {"verdicts": [{"about": "x", "reason": "y", "verdict": "yes"}]}}
    judge = ScriptedModel([verdict, {"text": "{", "finish_reason": "length"}])
    evaluation = await evaluate(echoing(), ["a", "b"], scorers=rubric(judge, ["Is short."]), concurrency=1)
    assert (evaluation.means, evaluation.judge_spending.tokens) == ({"rubric": 0.5}, 30)
    assert (evaluation.spending.cost, evaluation.cost) == (Decimal("0.04"), Decimal("0.08"))


@tool(requires_approval=True)
def refund() -> str:
    """Refund."""
    return "done"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("banned", "tripwire"),
        ({"text": "a", "finish_reason": "length"}, "length"),
    ],
)
async def test_a_run_without_a_whole_answer_cannot_pass(reply, cause):
    guard = RegexFilterProcessor(["banned"], strategy="block")
    agent = Agent(model=ScriptedModel([reply]), tools=[refund], output_processors=[guard])
    evaluation = await evaluate(agent, ["q"], scorers={"polite": checks.excludes("rude")})
    assert evaluation.means == {"polite": 0}
    with pytest.raises(AssertionError, match=cause):
        evaluation.assert_passed(0.5)


async def test_the_report_gives_every_failure_a_reason_and_reaches_every_case(tmp_path):
    broken = ScriptedModel([ModelError("down", status=400)] * 30, name="first")
    agent = Agent(model=[broken, ScriptedModel([echo] * 30, name="spare")])
    cases = [Case(f"q{n}", "other" if n < 8 else f"q{n}") for n in range(30)]
    silent = create_scorer("silent").generate_score(lambda run: 0.5 if run.output_text == "q0" else 1)
    evaluation = await evaluate(agent, cases, scorers=[checks.includes(), silent])
    write_report(tmp_path / "r.html", evaluation, threshold=0.8)
    page = (tmp_path / "r.html").read_text()
    failed, passed = page.rsplit("<details>", 1)
    assert re.findall(r">q(\d+)<", failed)[::2] == [str(n) for n in range(8)]
    assert len(set(re.findall(r">q(\d+)<", passed))) == 22
    assert failed.count("The answer does not include") == 8
    assert "silent: The score is 0.500 of 1." in failed
    assert "Answered by spare in 30 runs." in page


@pytest.mark.parametrize(("score", "shown"), [(0.798, "0.798."), (0.79996, "0.79996.")])
async def test_a_mean_under_the_threshold_never_reads_like_the_threshold(score, shown):
    evaluation = await evaluate(echoing(), ["q"], scorers=create_scorer("x").generate_score(lambda _: score))
    assert evaluation.failures(0.8)[0].endswith(shown)


@pytest.mark.parametrize(
    ("cases", "options", "cause"),
    [
        ([], {}, "no cases"),
        ([Case("a", "a"), {"inptu": "b"}], {}, "Case 2: it has no input"),
        ([Case("a", "a"), Case([], "b")], {}, "Case 2"),
        (["a"], {}, "no 'expected'"),
        ([Case("a", "a")], {"repeat": 0}, "repeat"),
        ([Case("a", "a")], {"repeats": 2}, "Did you mean 'repeat'"),
    ],
)
async def test_bad_arguments_are_refused_before_any_run(cases, options, cause):
    model = ScriptedModel([])
    with pytest.raises((ConfigError, OptionError), match=cause):
        await evaluate(Agent(model=model), cases, **options)
    assert model.requests == []


async def test_cases_are_paired_by_content_wherever_they_stand(tmp_path, priced):
    (await evaluate(echoing(), [Case("a", "a"), Case("b", "b"), Case("4", 4), Case("gone", "x")])).save(
        tmp_path / "b.json"
    )
    agent = Agent(model=ScriptedModel([lambda request: echo(request).replace("b", "\ud83d")] * 8))
    cases = [Case("new", "x"), Case("4", "4"), Case("b", "b"), Case([{"role": "user", "content": "a"}], "a")]
    evaluation = await evaluate(agent, cases, repeat=2)
    comparison = compare(evaluation, tmp_path / "b.json")
    assert (comparison.paired_cases, comparison.new_cases, comparison.removed_cases) == (3, 1, 1)
    assert [(change.input, change.before, change.after) for change in comparison.changes] == [("b", 1, 0)]
    assert comparison.differences["includes"].difference == pytest.approx(-1 / 3)
    assert comparison.before.cost == comparison.after.cost == Decimal("0.02")
    comparison.assert_not_worse()
    with pytest.raises(AssertionError, match=r"'b': includes 1\.000 to 0\.000"):
        comparison.assert_not_worse(max_drop=0.1)
    evaluation.save(tmp_path / "a.json")
    assert Evaluation.load(tmp_path / "a.json") == evaluation


async def test_a_comparison_of_nothing_is_refused_and_one_case_proves_nothing():
    baseline = await evaluate(echoing(), [Case("a", "a")])
    with pytest.raises(ConfigError, match="none of these cases"):
        compare(await evaluate(echoing(), [Case("b", "b")]), baseline)
    with pytest.raises(ConfigError, match="none of these scorers"):
        compare(await evaluate(echoing(), [Case("a", "a")], scorers=checks.equals()), baseline)
    difference = compare(baseline, baseline).to_dict()["differences"]["includes"]
    assert (difference["low"], difference["verdict"]) == (None, "unclear")


async def test_a_run_that_a_users_callback_breaks_is_counted_at_the_agents_own_prices():
    agent = echoing(
        prices={"scripted": {"input": 1000, "output": 2000}},
        default_options={"on_step_finish": lambda step: 1 / 0},
    )
    evaluation = await evaluate(agent, [Case("a", "a")])
    assert (evaluation.means, evaluation.cost) == ({"includes": 0}, Decimal("0.02"))
    assert "ZeroDivisionError" in evaluation.cases[0].errors[0]


async def test_the_model_gets_a_cases_files_and_the_results_name_them(tmp_path):
    (tmp_path / "bill.txt").write_text("Total: 5")
    model = ScriptedModel(["5"])
    case = {"input": "Total?", "files": [tmp_path / "bill.txt"], "expected": "5"}
    evaluation = await evaluate(Agent(model=model), [case])
    assert model.requests[0].messages[-1].parts[1].media_type == "text/plain"
    assert evaluation.cases[0].input == "Total? [bill.txt]"
