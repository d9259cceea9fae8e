"""From a thumbs-down in Mastra's client to a comparison that says "better", on the support desk."""

import asyncio
import json
import runpy
from functools import partial
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from legato import Agent, ToolContext
from legato.cli.runs import runs as runs_command
from legato.evals import cases_from_log, compare, evaluate, evaluate_sync, read_cases
from legato.knowledge import Knowledge
from legato.runlog import RunLog
from legato.scorers import checks
from legato.testing import ScriptedModel, call, override
from tests.knowledge.conftest import WordEmbedder
from tests.server.test_js_clients import converse
from tests.support import ROOT, legato

DESK = ROOT / "examples" / "support_desk"
CAREFUL = "Look at the orders before you hand over."


def model_reply(request):
    """A model that refunds the wrong order, unless it has been told to look first."""
    results = [result.tool_name for message in request.messages for result in message.tool_results]
    is_careful = CAREFUL in request.messages[0].text or "list_orders" in results
    if is_careful and not results:
        return call("list_orders")
    if "transfer_to_billing" not in results:
        return call("transfer_to_billing")
    return call("refund", order_id="A17" if is_careful else "A18", euros=9)


@pytest.mark.slow
def test_the_whole_loop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(DESK)
    monkeypatch.setenv("DESK_DATABASE", f"sqlite:///{tmp_path}/desk.db")
    monkeypatch.setattr("legato.knowledge.Knowledge", partial(Knowledge, embedder=WordEmbedder()))
    desk = SimpleNamespace(**runpy.run_path(str(DESK / "support_desk.py")))
    with override(ScriptedModel([model_reply] * 200, name="openai/gpt-5-mini")):
        converse(desk.app, "complaints", "desk")
        spent, totals = asyncio.run(desk.budget.spent("tea")), asyncio.run(desk.log.totals("resource"))

        exported = CliRunner().invoke(runs_command, "export bad.jsonl --log desk.db --feedback thumbs=0")
        assert exported.exit_code == 0, exported.output
        cases = read_cases(tmp_path / "bad.jsonl")
        assert {(case.tenant, case.resource, case.metadata["comment"]) for case in cases} == {
            ("tea", "tea:ada", "Wrong order.")
        }
        scorers = [checks.called_tool("refund", {"order_id": "A17"})]
        before = evaluate_sync(desk.agent, cases, scorers=scorers)
        after = evaluate_sync(desk.agent, cases, scorers=scorers, instructions=CAREFUL)

    assert (len(cases), *before.means.values(), *after.means.values()) == (8, 0, 1)
    assert [difference.verdict for difference in compare(after, before).differences.values()] == ["better"]
    assert [order.refunded_euros for order in desk.orders.of("tea:ada")] == [0, 0]
    asyncio.run(desk.log.flush())
    assert (asyncio.run(desk.budget.spent("tea")), asyncio.run(desk.log.totals("resource"))) == (spent, totals)


async def test_a_replay_repeats_no_effect_and_reports_a_new_call():
    sent, log = [], RunLog("sqlite://")

    def send(to: str, context: ToolContext) -> str:
        sent.append(to)
        return f"sent to {to}"

    def recite(request):
        return f"{request.messages[0].text} " + " ".join(result.text for result in request.messages[-1].tool_results)

    ada, bo = call("send", to="ada"), call("send", to="bo")
    model = ScriptedModel([ada, "Sent.", [ada, bo], recite])
    agent = Agent(model=model, instructions=lambda context: context.get("who", "nobody"), tools=[send], run_log=log)
    await agent.generate("Send it.", resource="ada")
    await log.flush()
    [trial] = (await evaluate(agent, await cases_from_log(log), request_context=lambda c: {"who": c.resource})).trials
    assert trial.answer.startswith("ada sent to ada Not run")
    assert (sent, [each.args for each in trial.unrecorded_calls]) == (["ada"], [{"to": "bo"}])


FAILING = """
from legato import Agent
from legato.errors import ModelError
from legato.runlog import RunLog
from legato.testing import ScriptedModel

agent = Agent(model=ScriptedModel([ModelError("refused", status=400), "Fine."]), run_log=RunLog("sqlite:///log.db"))
mended = Agent(model=ScriptedModel(["Fine."]))
"""


def test_one_failed_run_becomes_a_case_that_runs_as_it_is(tmp_path):
    (tmp_path / "app.py").write_text(FAILING)
    assert legato("run", "app:agent", "Where is my parcel?", cwd=tmp_path).returncode == 1
    [found] = json.loads(legato("runs", "--log", "log.db", "--text", "parcel", "--json", cwd=tmp_path).stdout)
    assert (
        legato("runs", "export", "one.jsonl", "--log", "log.db", "--run-id", found["run_id"], cwd=tmp_path).returncode
        == 0
    )
    done = legato("eval", "app:mended", "one.jsonl", cwd=tmp_path)
    assert (done.returncode, "no expected answer" in done.stdout) == (0, True), done.stderr


async def test_a_case_has_the_correction_that_was_sent_during_its_run(tmp_path):
    async def look() -> str:
        await run.send("Make it blue.")
        return "found"

    log = RunLog(f"sqlite:///{tmp_path}/log.db")
    agent = Agent(model=ScriptedModel([call("look"), "Red it is."]), tools=[look], run_log=log)
    async with agent.stream("Paint it.") as run:
        await run.result()
    await log.flush()
    [case] = await cases_from_log(log, text="blue")
    assert [message["parts"][0]["text"] for message in case.input] == ["Paint it.", "Make it blue."]
