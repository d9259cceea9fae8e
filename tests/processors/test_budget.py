import asyncio
import sys
from datetime import datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from legato import AbortSignal, Agent, parse_messages, wait_for_background
from legato.agent import runner_of
from legato.errors import AbortError, ConfigError, ModelError, ThreadAccessError
from legato.loop.config.request import NewRun
from legato.processors import Budget
from legato.processors.spending import budget as budget_module
from legato.storage import Database
from legato.testing import ScriptedModel, call

PRICES = {"*": {"input": 10_000, "output": 0}}  # A scripted reply costs $0.10.


@pytest.fixture
async def new_budget(database_url):
    made = []
    yield lambda **options: made.append(Budget(database_url, **options)) or made[-1]
    for budget in made:
        await budget.aclose()


def agent(budget, replies=("ok",), **options):
    return Agent(model=ScriptedModel(replies), input_processors=[budget], prices=PRICES, **options)


async def test_a_budget_counts_across_runs_for_each_tenant(new_budget):
    async def limit_of(tenant):
        return {"acme": 0.25, "globex": 0.1}[tenant]

    results = [
        await agent(new_budget(max_cost=limit_of)).generate("Hi", tenant=tenant) for tenant in ["acme", "globex"] * 4
    ]
    assert [result.text for result in results] == ["ok", "ok", "ok", "", "ok", "", "", ""]
    assert (results[-1].tripwire.processor_id, results[-1].usage.requests) == ("budget", 0)
    budget = new_budget(max_cost=1)
    assert [await budget.spent(key) for key in ("acme", "globex", "nobody")] == [Decimal("0.3"), Decimal("0.1"), 0]


async def test_everything_below_a_run_is_charged_once(new_budget):
    class Asks:
        async def process_input(self, messages, context):
            await context.generate("Is this fine?", model=ScriptedModel(["yes"]))

        async def run(self, *, input, output, request_context=None):
            await Agent(model=ScriptedModel(["good"]), prices=PRICES).generate(output.text)

    budget, daily_for_each = new_budget(max_cost=9), new_budget(max_cost=9, per="resource")
    children = [agent(budget), agent(new_budget(max_cost=8)), Agent(model=ScriptedModel(["ok"]))]
    model = ScriptedModel([[call(name, prompt="Hi") for name in "abc"], "done"])
    result = await Agent(
        model=model,
        tools=[child.as_tool(name=name, description="A child.") for child, name in zip(children, "abc", strict=True)],
        input_processors=[Asks(), budget, daily_for_each],
        scorers=[Asks()],
        prices=PRICES,
    ).generate("Go.", resource="acme:ada", tenant="acme")
    await wait_for_background()
    assert result.cost == Decimal("0.6")
    assert await budget.spent("acme") == await daily_for_each.spent("acme:ada") == Decimal("0.7")


@pytest.mark.parametrize("how", ["abort", "cancel"])
async def test_a_stopped_run_is_charged(new_budget, how):
    budget, signal = new_budget(max_cost=9), AbortSignal()

    async def hang(request):
        signal.abort() if how == "abort" else task.cancel()
        await asyncio.Event().wait()

    task = asyncio.create_task(agent(budget, [hang]).generate("abc " * 6, tenant="acme", abort_signal=signal))
    with pytest.raises((AbortError, asyncio.CancelledError)):
        await task
    assert await budget.spent("acme") == Decimal("0.1")


async def test_a_failed_run_pays_for_its_replies_but_not_for_a_refusal(new_budget):
    budget = new_budget(max_cost=9)
    with pytest.raises(ModelError):
        await agent(budget, [call("missing"), ModelError("no", status=400)]).generate("Hi", tenant="acme")
    assert await budget.spent("acme") == Decimal("0.1")


async def test_a_request_that_another_cap_refuses_costs_nothing(new_budget):
    daily, hourly = new_budget(max_cost=9), new_budget(max_cost=0, period="hour")
    result = await agent(daily).generate("Hi", tenant="acme", input_processors=[daily, hourly])
    assert (result.tripwire.reason, await daily.spent("acme")) == ("The budget for this hour is spent.", 0)


async def test_a_run_without_the_key_or_a_price_is_refused(new_budget):
    budget, model = new_budget(max_cost=9), ScriptedModel([])
    with pytest.raises(ConfigError, match="Pass tenant="):
        await agent(budget, []).generate("Hi", resource="ada")
    with pytest.raises(ConfigError, match="no price for 'scripted'"):
        await Agent(model=model, input_processors=[budget]).generate("Hi", tenant="acme")
    assert not model.requests


async def test_a_budget_shares_the_binding_with_memory(new_budget, new_memory):
    budget = new_budget(max_cost=9)
    await agent(budget).generate("Hi", resource="ada", tenant="acme")
    await agent(budget).generate("Hi", resource="ada")
    with pytest.raises(ThreadAccessError):
        await agent(budget).generate("Hi", resource="ada", tenant="globex")
    with pytest.raises(ThreadAccessError):
        await new_memory().create_thread("t", resource="ada", tenant="globex")
    assert (await budget.spent("acme"), await budget.spent("globex")) == (Decimal("0.2"), 0)


async def test_the_observer_in_the_background_is_charged(new_budget, new_memory):
    budget, observer = new_budget(max_cost=9), ScriptedModel(["Notes."] * 9)
    memory = new_memory(observational_memory={"model": observer, "observation": {"message_tokens": 100}})
    for _ in range(2):
        await agent(budget, memory=memory).generate("abc " * 60, resource="ada", tenant="acme", memory={"thread": "t"})
    await wait_for_background()
    assert observer.requests
    assert await budget.spent("acme") == Decimal("0.1") * (2 + len(observer.requests))


async def test_an_evaluation_touches_no_budget(new_budget):
    budget = new_budget(max_cost=0, per="resource")
    childs = ScriptedModel(["ok"])
    child = Agent(model=childs, input_processors=[budget]).as_tool(name="child")
    parent = agent(budget, [call("child", prompt="Hi"), "done"], tools=[child])
    runner = runner_of(parent)
    await runner.prepare(NewRun(replace(runner.plan, resource="ada", is_evaluation=True), parse_messages("Hi"))).run()
    assert (len(childs.requests), await budget.spent("ada")) == (1, 0)


async def test_a_run_is_refused_if_the_database_is_down(tmp_path):
    result = await agent(Budget(f"sqlite:///{tmp_path}/gone/app.db", max_cost=9), []).generate("Hi", tenant="acme")
    assert (result.tripwire.processor_id, result.usage.requests) == ("budget", 0)
    assert "unavailable" in result.tripwire.reason


async def test_a_request_takes_two_transactions(new_budget, monkeypatch):
    budget, transactions, transact = new_budget(max_cost=9), [], Database.transact
    await budget.spent("acme")
    monkeypatch.setattr(Database, "transact", lambda *given: transactions.append(1) or transact(*given))
    parent = agent(budget, [call("child", prompt="Hi"), "done"], tools=[agent(budget).as_tool(name="child")])
    result = await parent.generate("Hi", resource="acme:ada", tenant="acme")
    assert (result.usage.requests, len(transactions)) == (3, 6)


@pytest.mark.parametrize(
    ("period", "first", "last", "next_one"),
    [
        ("hour", "2026-10-25T02:00+02:00", "2026-10-25T02:59+02:00", "2026-10-25T02:00+01:00"),
        ("day", "2026-10-25T00:00+02:00", "2026-10-25T23:59+01:00", "2026-10-26T00:00+01:00"),
        ("month", "2026-10-01T00:00+02:00", "2026-10-31T23:59+01:00", "2026-11-01T00:00+01:00"),
    ],
)
async def test_a_period_follows_the_time_zone_when_the_clocks_change(
    new_budget, monkeypatch, period, first, last, next_one
):
    budget = new_budget(max_cost=0.1, period=period, timezone="Europe/Berlin")
    texts = []
    for moment in (first, last, next_one):
        monkeypatch.setattr(budget_module, "time", SimpleNamespace(time=datetime.fromisoformat(moment).timestamp))
        texts.append((await agent(budget).generate("Hi", tenant="acme")).text)
    assert texts == ["ok", "", "ok"]


@pytest.mark.parametrize("bad", [{"per": "user"}, {"period": "week"}, {"timezone": "Mars"}, {"max_cost": -1}])
def test_a_bad_setting_is_refused(bad):
    with pytest.raises(ConfigError, match=r"per|period|time zone|max_cost"):
        Budget("sqlite://", **{"max_cost": 1} | bad)


CROWD = """
import asyncio, sys
from legato import Agent
from legato.processors import Budget
from legato.testing import ScriptedModel

async def slowly(request):
    await asyncio.sleep(0.2)
    return "ok"

async def main():
    model, budget = ScriptedModel([slowly] * 100), Budget(sys.argv[1], max_cost=3, period="month", timeout=100)
    agent = Agent(model=model, input_processors=[budget], prices={"*": {"input": 10_000, "output": 0}})
    results = await asyncio.gather(*(agent.generate("abc " * 6, tenant="acme") for _ in range(100)))
    assert {result.tripwire.reason for result in results if result.tripwire} == {"The budget for this month is spent."}
    print(len(model.requests))

asyncio.run(main())
"""


@pytest.mark.slow
async def test_200_runs_at_once_in_two_processes_stay_within_the_budget(database_url, new_budget):
    command = [sys.executable, "-c", CROWD, database_url]
    processes = [await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE) for _ in range(2)]
    outputs = await asyncio.gather(*(process.communicate() for process in processes))
    assert sum(int(printed) for printed, _ in outputs) == 30  # The prompt is as large as the model says.
    assert await new_budget(max_cost=3, period="month").spent("acme") == 3


async def test_per_is_read_in_any_letter_case(new_budget):
    budget = new_budget(max_cost=9, per="Resource")
    await agent(budget).generate("Hi", resource="ada", tenant="acme")
    assert [await budget.spent(key) for key in ("ada", "acme")] == [Decimal("0.1"), 0]
