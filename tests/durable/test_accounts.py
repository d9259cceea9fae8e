"""After a crash, a shutdown or a retry, the run log says what `Runs` says, and passes off no part of a cost as all."""

import asyncio
from decimal import Decimal

import pytest

from legato import Approve, ToolContext, tool
from legato.runlog import RunLog
from legato.runs import Runs, service
from legato.testing import ScriptedModel, call
from legato.workflows import Workflow
from tests.durable.app import Total, failure
from tests.runlog.support import PRICES, assert_adds_up

pytestmark = pytest.mark.slow
REPLY = Decimal("0.00002")


def subject(app, kind, log, second_reply):
    """Two requests: as an agent with a tool between them, or as a workflow's two steps."""

    async def reply(request):
        if kind == "agent" and not request.messages[-1].tool_results:
            return call("look", item="a")
        if request.messages[-1].text == "hi":
            return "First."
        if app.death:
            await log.flush()
            app.die_at("in request")
        return await second_reply()

    options = {"model": ScriptedModel([reply] * 2), "prices": PRICES}
    if kind == "agent":
        return app.durably(app.plain_agent("job", run_log=log, **options))
    first, second = (app.plain_agent(name, **options) for name in ("first", "second"))
    return app.durably(Workflow("job", run_log=log).then(first).then(second))


async def done():
    return "Done."


async def finish(app, kind):
    runs = Runs(app.url, [subject(app, kind, RunLog(app.url), done)])
    await runs.start("job", "hi", run_id="r")
    result = await runs.wait("r")
    return result.usage.requests, result.usage.estimated_requests, result.cost


async def records_of(url):
    """The records, which the totals have to agree with, whether they come from the stored sums or not."""
    log = RunLog(url)
    try:
        records = await log.runs()
        costs = [record.cost for record in records]
        expected = (None if None in costs else sum(costs), sum(filter(None, costs)), costs.count(None))
        for filters in ({}, {"run_id": "r"}):
            [total] = await log.totals("agent", **filters)
            assert (total.cost, total.known_cost, total.unpriced_runs) == expected
        return records
    finally:
        await log.aclose()


@pytest.mark.parametrize("kind", ["agent", "workflow"])
async def test_a_request_that_was_in_flight_at_a_crash_is_estimated(shop, kind):
    shop.run(finish, kind, die_at="in request")
    assert shop.run(finish, kind) == shop.run(finish, kind) == (3, 1, 3 * REPLY)
    [record] = await records_of(shop.url)
    assert_adds_up(record)
    assert (record.status, record.usage.requests, record.usage.estimated_requests) == ("finished", 3, 1)
    assert record.cost == 3 * REPLY


async def test_a_crash_in_a_tool_leaves_the_cost_exact(shop):
    shop.run(finish, "agent", die_at="in look a")
    assert shop.run(finish, "agent") == (2, 0, 2 * REPLY)
    assert [record.cost for record in await records_of(shop.url)] == [2 * REPLY]


async def shut_down_in_a_request(app, kind):
    is_asked, loop = asyncio.Event(), asyncio.get_running_loop()

    async def never():
        loop.call_soon_threadsafe(is_asked.set)
        await asyncio.Event().wait()

    runs = Runs(app.url, [subject(app, kind, RunLog(app.url), never)])
    await runs.start("job", "hi", run_id="r")
    await is_asked.wait()
    await runs.aclose()


@pytest.mark.parametrize("kind", ["agent", "workflow"])
async def test_a_run_that_was_handed_on_keeps_every_request(shop, kind):
    shop.run(shut_down_in_a_request, kind)
    [record] = await records_of(shop.url)
    assert (record.status, record.cost) == ("queued", None)
    counted = shop.run(finish, kind)
    [record] = await records_of(shop.url)
    if kind == "agent":
        assert counted == (3, 1, record.cost)
    assert_adds_up(record)
    assert (record.status, record.usage.requests, record.usage.estimated_requests) == ("finished", 3, 1)
    assert record.cost > 2 * REPLY


async def ask_for_a_total(app, reply):
    agent = app.plain_agent("job", model=ScriptedModel([reply]), prices=PRICES, run_log=RunLog(app.url))
    options = {"schema": Total, "repair_attempts": 0}
    return await failure(app.durably(agent).generate("hi", run_id="r", structured_output=options))


async def test_a_retried_run_keeps_the_requests_of_its_failed_tries(local_shop):
    errors = [local_shop.run(ask_for_a_total, reply) for reply in ("no", "no", '{"total": 1}')]
    assert [error is None for error in errors] == [False, False, True]
    [record] = await records_of(local_shop.url)
    assert (record.status, record.usage.requests, record.cost) == ("finished", 3, 3 * REPLY)


async def cancel(app, kind="agent"):
    service._SECONDS_TO_STOP = 0.01
    durable = subject(app, kind, RunLog(app.url), done)
    await durable.cancel("r")
    return await durable.status("r")


async def test_a_failed_run_that_is_cancelled_is_stopped_in_the_log(local_shop):
    local_shop.run(ask_for_a_total, "no")
    assert local_shop.run(cancel) == "cancelled"
    assert [(record.status, record.cost) for record in await records_of(local_shop.url)] == [("stopped", REPLY)]


async def notice_the_death(app):
    """This process has other agents, and so knows nothing of the run's log."""
    runs = Runs(app.url, [app.durably(app.plain_agent("other"))])
    while (await runs.get("r")).status != "stopped":
        await asyncio.sleep(0.05)


async def list_runs(app, kind):
    return [run.status for run in await Runs(app.url, [subject(app, kind, RunLog(app.url), done)]).list()]


@pytest.mark.parametrize("kind", ["agent", "workflow"])
async def test_a_run_that_is_stopped_while_its_dead_host_looks_alive_is_stopped_in_the_log(shop, kind):
    shop.run(finish, kind, die_at="in request")
    assert shop.run(cancel, kind) == "running"
    shop.run(notice_the_death)
    for _ in range(2):
        assert shop.run(list_runs, kind) == ["stopped"]
    statuses = [record.status for record in await records_of(shop.url)]
    assert statuses == ["stopped"] * (1 if kind == "agent" else 2)  # A workflow's cancel has a record of its own.


async def contexts_seen(app):
    seen = []

    @tool(requires_approval=True)
    def note(context: ToolContext) -> None:
        seen.append(dict(context.request_context))

    def instructions(context):
        seen.append(dict(context))
        return "Help."

    model = ScriptedModel([call("note"), "Done."])
    agent = app.plain_agent(
        "job", model=model, tools=[note], instructions=instructions, default_options={"request_context": {"own": 1}}
    )
    runs = Runs(app.url, [app.durably(agent)])
    await runs.start("job", "hi", run_id="r", request_context={})
    await runs.wait("r")
    await runs.answer("r", {wait.id: Approve() for wait in await runs.waits()}, request_context={})
    await runs.wait("r")
    return seen


def test_an_empty_request_context_is_not_replaced_by_the_agents_own(local_shop):
    assert {len(context) for context in local_shop.run(contexts_seen)} == {0}
