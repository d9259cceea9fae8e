"""Workflows, functions, conversations and runs that wait."""

import pytest

from legato import Agent, Memory, tool
from legato.errors import ConfigError
from legato.evals import Case, Evaluation, compare, evaluate, read_cases, write_cases, write_report
from legato.runlog import RunLog
from legato.scorers import checks
from legato.testing import ScriptedModel, call
from legato.workflows import StepContext, Workflow, step

PAY = call("pay", euros=5)


def paying(*replies, paid=None, **options):
    @tool(requires_approval=True)
    def pay(euros: int) -> str:
        paid.append(euros)
        return "paid"

    def look() -> str:
        return "seen"

    return Agent(name="desk", model=ScriptedModel(replies, name="openai/gpt-5-mini"), tools=[pay, look], **options)


@pytest.mark.parametrize(
    ("on_approval", "payments", "ending"), [("score", [], "tool-calls"), ("approve", [5], "stop"), ("deny", [], "stop")]
)
async def test_a_call_that_needs_approval_counts(on_approval, payments, ending):
    paid = []
    scorers = [checks.called_tool("pay", {"euros": 5})]
    evaluation = await evaluate(paying(PAY, "Done.", paid=paid), ["Pay."], scorers=scorers, on_approval=on_approval)
    evaluation.assert_passed()
    assert (paid, evaluation.trials[0].finish_reason) == (payments, ending)


async def test_the_checks_of_a_trajectory():
    scorers = {
        "in order": checks.called_in_order("look", {"name": "pay", "args": {"euros": 5}}),
        "reversed": checks.called_in_order("pay", "look"),
        "not fifty": checks.did_not_call("pay", {"euros": 50}),
        "not at all": checks.did_not_call("pay"),
        "three steps": checks.max_steps(3),
        "two steps": checks.max_steps(2),
        "a cent": checks.max_cost(0.01),
        "free": checks.max_cost(0),
    }
    agent = paying(call("look"), PAY, "Done.", paid=[])
    evaluation = await evaluate(agent, ["Pay."], scorers=scorers, on_approval="approve")
    assert list(evaluation.means.values()) == [1, 0] * 4


@pytest.mark.parametrize("has_memory", [True, False])
async def test_a_conversation_touches_no_customers_memory_and_stays_out_of_the_log(has_memory):
    memory, log = Memory("sqlite://"), RunLog("sqlite://")

    def recite(request):
        return " ".join(message.text for message in request.messages)

    agent = paying("1", "2", recite, memory=memory if has_memory else None, run_log=log)
    evaluation = await evaluate(agent, [Case(turns=["a", "b", "c"], expected="a 1 b 2 c", resource="ada")])
    evaluation.assert_passed()
    await log.flush()
    assert (await memory.threads(resource="ada"), await log.runs(), await log.totals()) == ([], [], [])
    assert len(await log.runs(evaluations=True)) == 3


async def test_a_workflow_with_a_suspension(tmp_path):
    def review(order: dict, context: StepContext) -> str:
        if not context.is_resumed:
            context.suspend("How many?")
        return f"{context.resume_data} of {order['item']}"

    flow = Workflow("orders").then(step(review, resume_schema=int))
    write_cases(
        tmp_path / "cases.jsonl", [Case({"item": "tea"}, "3 of tea", answers=[3]), Case({"item": "a"}, "How many")]
    )
    evaluation = await evaluate(flow, read_cases(tmp_path / "cases.jsonl"))
    evaluation.assert_passed()
    assert [trial.finish_reason for trial in evaluation.trials] == ["success", "suspended"]
    with pytest.raises(ConfigError, match="Case 1: the workflow does not take"):
        await evaluate(flow, [Case(5, "x")])


async def test_a_function_gets_the_input_and_its_agents_are_counted():
    agent = paying("Four.")

    async def answer(given):
        return (await agent.generate(f"What is {given['a']} + 2?")).text

    evaluation = await evaluate(answer, [Case({"a": 2}, "four")])
    assert (evaluation.means, evaluation.agent, evaluation.spending.tokens) == ({"includes": 1}, "answer", 15)


async def test_a_saved_evaluation_and_its_report_say_what_was_tried(tmp_path):
    cases = [Case("Hi", "new")]
    (await evaluate(paying("old answer", instructions="Old prompt."), cases)).save(tmp_path / "before.json")
    agent = paying("new answer", default_options={"model_settings": {"temperature": 0.5}})
    after = await evaluate(agent, cases, instructions="New prompt.")
    assert Evaluation.load(tmp_path / "before.json").setup.instructions == "Old prompt."
    write_report(tmp_path / "report.html", after, comparison=compare(after, tmp_path / "before.json"))
    page = (tmp_path / "report.html").read_text()
    for shown in (
        "Old prompt.",
        "New prompt.",
        "old answer",
        "new answer",
        "temperature",
        f"{after.started_at:%Y-%m-%d}",
    ):
        assert shown in page


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_a_file_as_excel_saves_it(encoding, tmp_path):
    text = 'Question;Expected answer;Tenant;Turns\r\nWhat is a café?;A shop;7;\r\n;Yes;7;"[""Hi"", ""Sure?""]"\r\n'
    (tmp_path / "cases.csv").write_bytes(text.encode(encoding))
    first, second = read_cases(tmp_path / "cases.csv")
    assert (first.input, first.tenant, second.turns) == ("What is a café?", "7", ["Hi", "Sure?"])
