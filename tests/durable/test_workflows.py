"""Durable workflows, in the process that calls them."""

import asyncio
import itertools
import os
import random
import signal
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import pytest
from croniter import croniter

from legato import Agent, Approve, Deny
from legato.durable import Schedule
from legato.durable.adapters.workflows import DurableWorkflowAdapter
from legato.durable.checkpoints.log import CheckpointLog
from legato.durable.schedules import workflow_firing
from legato.errors import ConfigError
from legato.runs import service
from legato.testing import ScriptedModel, call
from legato.workflows import Workflow, step
from tests.durable.app import failure
from tests.durable.shop import by_step
from tests.durable.test_agents import charging
from tests.support.provider import calling
from tests.workflows import test_properties as drawing
from tests.workflows.cases import CASES, Driver, check_case


class DurableDriver(Driver):
    """Carries a case by the database alone. Steps' counts live in the process, so a crash is a lost checkpoint."""

    def __init__(self, app, run_id):
        super().__init__()
        self.app = app
        self.run_id = run_id

    async def start(self, flow, input, state):
        self.input = input
        return await self.app.durably(flow).start(input, state=state, run_id=self.run_id)

    async def resume(self, flow, data, at):
        return await self.app.durably(flow).resume(data, run_id=self.run_id, at=at)

    async def cancel(self, flow):
        await self.app.durably(flow).cancel(self.run_id)

    async def start_and_crash(self, flow, input, step_id, execution):
        async def crash_here(current):
            if current == step_id and self.counts[step_id] == execution:
                await asyncio.sleep(0.3)  # Parallel arms end meanwhile.
                raise SystemExit

        self.interrupt = crash_here
        await failure(self.start(flow, input, None))
        self.interrupt = None

    async def restart(self, flow):
        return await self.start(flow, self.input, None)


async def check_cases(app):
    failures = {}
    for name in CASES:
        try:
            await check_case(name, DurableDriver(app, name))
        except (Exception, pytest.fail.Exception) as error:
            failures[name] = repr(error)[:300]
    return failures


@pytest.mark.slow
def test_the_recorded_runs(local_shop):
    assert local_shop.run(check_cases) == {}


async def order(app):
    return (await app.durably(app.orders()).start("a", run_id="r")).result


def test_only_the_step_that_was_running_runs_again_and_with_the_same_key(shop):
    shop.run(order, die_at="after 1")
    shop.run(order, die_at="in bill a")
    assert shop.run(order) == shop.run(order) == "a"
    assert (shop.effects()["pick a"], shop.effects()["bill a"], len(set(shop.effect_lines()))) == (1, 2, 3)


class Context(dict):
    """Plain data, as a durable run demands of a request context, with the attributes of a `World`."""


def new_world(seed):
    world = Context()
    vars(world).update(vars(drawing.World(seed, suspends=True)))
    return world


async def answer_to_the_end(durable, seed, run_id, world):
    """Start a drawn run or go on with it, and give random sets of answers at once until it has ended."""
    options = {"run_id": run_id, "request_context": world}
    result = await durable.start(seed, state={"sum": 0}, **options)
    while result.status == "suspended":
        chosen = world.rng.sample(result.suspended, world.rng.randint(1, len(result.suspended)))
        answers = [durable.resume(each.payload + 1, at=each.id, **options) for each in chosen]
        for outcome in await asyncio.gather(*answers, return_exceptions=True):
            assert not isinstance(outcome, Exception) or "was cancelled" in str(outcome), outcome
        result = await durable.wait(run_id, timeout=60)
    return result


async def advance_drawn_runs(app, seeds, writes):
    """Take every run as far as it goes, answering at random, and die after so many checkpoints."""
    put, numbers = CheckpointLog.put, itertools.count(1)

    async def put_and_count(log, key, data):
        await put(log, key, data)
        if data["status"] in ("success", "bailed"):
            with (app.folder / "effects").open("a") as file:
                file.write(f"{run_id} {data['key']} -\n")
        if next(numbers) == writes:
            os.kill(os.getpid(), signal.SIGKILL)

    CheckpointLog.put = put_and_count
    for seed in seeds:
        flow, _, expected = await drawing.undisturbed(seed)
        run_id = str(seed)
        result = await answer_to_the_end(app.durably(flow), seed, run_id, new_world(seed))
        assert (result.result, result.state) == (expected.result, expected.state), seed


@pytest.mark.slow
def test_drawn_graphs_end_the_same_after_kills_and_answers_at_once(local_shop):
    seeds, rng = range(int(os.environ.get("LEGATO_DRAWN_GRAPHS", 8))), random.Random(0)
    for _ in range(len(seeds)):
        local_shop.run(advance_drawn_runs, seeds, rng.randint(1, 9), die_at="a drawn checkpoint")
    local_shop.run(advance_drawn_runs, seeds, None)
    assert set(local_shop.effects().values()) == {1}


async def interrupt_drawn_runs(app, seeds):
    """Cancel each run's callers at drawn steps, which changes nothing. Then cancel a second run for good."""
    loop = asyncio.get_running_loop()
    for seed in seeds:
        flow, calm, expected = await drawing.undisturbed(seed)
        durable, rng = app.durably(flow), random.Random(seed)

        world = new_world(seed)
        while True:
            caller = asyncio.create_task(answer_to_the_end(durable, seed, "r", world))
            world.stop = partial(loop.call_soon_threadsafe, caller.cancel)
            world.stop_at = world.begun + rng.randint(1, 6)
            await asyncio.wait([caller])
            if not caller.cancelled():
                break
        result = caller.result()
        assert (result.result, result.state, world.finished) == (expected.result, expected.state, calm.finished), seed
        await durable.delete("r")

        if calm.begun:
            await cancel_at_a_step(durable, seed, rng.randint(1, calm.begun))


async def cancel_at_a_step(durable, seed, number):
    loop, world, run_id = asyncio.get_running_loop(), new_world(seed), f"cancelled-{seed}"
    service._SECONDS_TO_STOP = 0.05  # The step blocks the run's loop until `cancel` returns.
    world.stop_at = number
    world.stop = lambda: asyncio.run_coroutine_threadsafe(durable.cancel(run_id), loop).result(60)
    result = await answer_to_the_end(durable, seed, run_id, world)
    assert (result.status, result.suspended, await durable.status(run_id)) == ("cancelled", [], "cancelled"), seed
    again = await durable.start(seed, state={"sum": 0}, run_id=run_id, request_context=new_world(seed))
    assert (again.status, set(world.finished.values()) <= {1}) == ("cancelled", True), seed


@pytest.mark.slow
def test_drawn_graphs_outlive_a_cancelled_caller_and_stay_stopped_after_a_cancel(shop):
    shop.run(interrupt_drawn_runs, range(int(os.environ.get("LEGATO_DRAWN_GRAPHS", 8))))


async def answer_in_many_ways(app):
    durable = app.durably(app.questions())
    left, right = (await durable.start("x", run_id="r")).suspended
    for reason, answer in [("say which", {"data": "L"}), ("Invalid", {"data": 5, "at": left.id})]:
        assert reason in await failure(durable.resume(run_id="r", **answer))
    assert "other input" in await failure(durable.start("y", run_id="r"))
    assert (await durable.status("r"), await durable.purge(older_than=timedelta(0))) == ("suspended", 0)
    answers = [("L", left.id), ("R", right), ("L", left.id)]
    await asyncio.gather(*(durable.resume(data, run_id="r", at=at) for data, at in answers))
    assert "different answer" in await failure(durable.resume("other", run_id="r", at=left.id))
    return (await durable.resume("L", run_id="r", at=left.id)).result


def test_answers_at_once_all_take_effect_and_a_repeat_changes_nothing(shop):
    assert shop.run(answer_in_many_ways) == {"left": "x L", "right": "x R"}


async def pay_once(app, decision=None):
    durable = app.durably(Workflow("pay").then(app.step("pay", idempotent=False)))
    [suspension] = (await durable.start("a", run_id="r")).suspended
    return suspension.kind, (await durable.resume(decision, run_id="r")).status


@pytest.mark.parametrize(("decision", "status", "times"), [(Approve(), "success", 2), (Deny(), "failed", 1)])
@pytest.mark.slow
def test_a_person_decides_on_an_interrupted_step_that_is_not_idempotent(decision, status, times, local_shop):
    local_shop.run(pay_once, die_at="in pay a")
    assert (local_shop.run(pay_once, decision), local_shop.effects()) == (("interrupted", status), {"pay a": times})


async def ask_an_agent(app):
    durable = app.durably(Workflow("ask").then(app.plain_agent("clerk")))
    await durable.start("go", run_id="r")
    result = await durable.resume(Approve(), run_id="r")
    return result.result, result.usage.requests


def test_an_agent_step_is_checkpointed_inside(local_shop, provider):
    look, refund = calling(("c2", "look", {"item": "a"})), calling(("c3", "refund", {"item": "a"}))
    provider.otherwise = by_step(charging("a"), look, refund, "done")
    local_shop.run(ask_an_agent, die_at="in look a")
    assert local_shop.run(ask_an_agent) == ("done", 4)
    assert (local_shop.effects(), len(provider.requests)) == ({"charge a": 1, "look a": 2, "refund a": 1}, 4)


async def nap(app):
    result = await app.durably(app.naps()).start("a", run_id="r")
    [sleep] = [each for name, each in result.steps.items() if name not in ("before", "after")]
    return result.status, sleep.started_at, sleep.ended_at


@pytest.mark.slow
def test_a_sleep_keeps_its_deadline(local_shop):
    local_shop.run(nap, die_at="after 2")
    killed_at = datetime.now(UTC).timestamp()
    status, started_at, ended_at = local_shop.run(nap)
    assert (status, started_at < killed_at, ended_at - started_at >= 2.5) == ("success", True, True)


async def order_with_another_graph(app):
    flow = Workflow("orders").then(app.step("choose")).then(app.step("pack"))
    return await failure(app.durably(flow).start("a", run_id="r"))


def test_a_changed_graph_is_named_and_the_old_code_can_still_finish(local_shop):
    local_shop.run(order, die_at="after 1")
    error = local_shop.run(order_with_another_graph)
    assert (error.startswith("WorkflowChangedError"), "pick" in error) == (True, True)
    assert (local_shop.run(order), local_shop.effects()) == ("a", {"pick a": 1, "pack a": 1, "bill a": 1})


async def stream_list_and_delete(app):
    durable = app.durably(Workflow("one").then(app.step("work")))
    async with durable.stream("a", run_id="read", resource="ada") as run:
        types = [event.type async for event in run]
    async with durable.stream("slow", run_id="left"):
        pass
    async with durable.stream("hang", run_id="cancelled") as run:
        run.cancel()
        assert (await run.result()).status == "cancelled"
    assert (await durable.wait("left", timeout=60)).result == "slow"
    assert "a password" in str((await durable.start("bad", run_id="failed")).error)
    assert "a password" in str((await durable.wait("failed")).error)
    await app.durably(Workflow("ONE").then(app.step("work"))).start("a", run_id="read")
    statuses = {run.run_id: run.status for run in await durable.runs()}
    owned = [run.run_id for owner in ("ada", 7) for run in await durable.runs(resource=owner)]
    await durable.delete("read")
    return types, statuses, owned, await durable.status("read"), await durable.purge(older_than=timedelta(0))


def test_streams_lists_and_deletes(shop):
    types, statuses, owned, deleted, purged = shop.run(stream_list_and_delete)
    assert types == ["workflow-start", "workflow-step-start", "workflow-step-result", "workflow-finish"]
    assert statuses == {"read": "success", "left": "success", "cancelled": "cancelled", "failed": "failed"}
    assert (owned, deleted, purged) == (["read"], None, 3)


def takes_a_number(number: int) -> int:
    return number


GRAPH = Workflow("daily").then(step(takes_a_number)).graph


@pytest.mark.parametrize(("cron", "ticks", "runs"), [("30 1 * * *", 2, 1), ("*/30 * * * *", 8, 8)])
def test_a_time_of_day_fires_once_when_clocks_go_back(cron, ticks, runs):
    firing = workflow_firing(DurableWorkflowAdapter(GRAPH), Schedule(cron, input=1, timezone=" america/new york"))
    midnight = datetime(2026, 11, 1, tzinfo=ZoneInfo("America/New_York"))
    moments = croniter(cron, midnight, second_at_beginning=True).all_next(datetime)
    night = list(itertools.takewhile(lambda moment: moment.timestamp() <= midnight.timestamp() + 4 * 3600, moments))
    assert (len(night), len(Counter(firing.run_id_at(moment) for moment in night))) == (ticks, runs)


@pytest.mark.parametrize(
    ("cron", "options", "said"),
    [
        ("at seven", {}, "cron"),
        ("0 0 30 2 *", {}, "cron"),
        ("0 7 * * *", {"timezone": "Europe/Pariss"}, "Europe/Paris'"),
        ("0 7 * * *", {"input": "many"}, "Invalid input"),
    ],
)
def test_a_schedule_that_cannot_fire_is_refused(cron, options, said):
    with pytest.raises(ConfigError, match=said):
        workflow_firing(DurableWorkflowAdapter(GRAPH), Schedule(cron, **options))


async def leave_a_resumed_stream_at_once(app):
    def ask(_, context):
        return context.resume_data if context.is_resumed else context.suspend()

    durable = app.durably(Workflow("asking").then(ask))
    await durable.start(run_id="left")
    async with durable.resume_stream("yes", run_id="left"):
        pass
    return (await durable.wait("left", timeout=30)).result


def test_a_run_goes_on_when_its_resumed_stream_is_left_at_once(local_shop):
    assert local_shop.run(leave_a_resumed_stream_at_once) == "yes"


async def edit_badly_and_then_well(app, refuser):
    agent = app.new_agent(name="clerk", memory=None)
    if refuser == "sub-agent":
        agent = Agent(name="desk", model=ScriptedModel([call("agent-clerk", prompt="go"), "done"]), agents=[agent])
    durable = app.durably(Workflow("ask").then(agent))
    [waiting] = (await durable.start("go", run_id="r")).suspended
    for wrong in ({"item": "CANARY"}, {"item": "CANARY"}, {"amount": 5}):
        assert "ResumeError" in await failure(durable.resume(Approve(args=wrong), run_id="r", at=waiting))
        assert (await durable.status("r"), (await durable.result("r")).suspended) == ("suspended", [waiting])
    return (await durable.resume(Approve(args={"item": "b"}), run_id="r", at=waiting)).result


@pytest.mark.parametrize("refuser", ["guard", "sub-agent"])
@pytest.mark.slow
def test_a_refused_answer_raises_and_makes_room_for_another(refuser, shop, provider):
    provider.otherwise = by_step(calling(("refund", {"item": "a"})), "done")
    assert (shop.run(edit_badly_and_then_well, refuser), shop.effects()) == ("done", {"refund b": 1})
