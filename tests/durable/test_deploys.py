"""Deploys, rollbacks and dying workers harm no run."""

import asyncio
import os
import signal
import threading
import time

import pytest
from pydantic import BaseModel, create_model

from legato import Approve, Memory, forget
from legato.durable import Schedule
from legato.runlog import RunLog
from legato.runs import Runs
from legato.workflows import Workflow
from tests.durable.app import HERE, failure
from tests.durable.shop import Shop, by_step
from tests.storage.test_forget import dump
from tests.support import legato, streamed
from tests.support.provider import calling, eventually

pytestmark = pytest.mark.slow


async def enqueue_payments(app, count):
    return [await app.durably(app.payments()).enqueue("slow") for _ in range(count)]


async def statuses_of_payments(app, run_ids):
    return [(await app.durably(app.payments()).wait(run_id, timeout=60)).status for run_id in run_ids]


async def test_a_worker_that_is_told_to_stop_finishes_its_steps_and_hands_its_runs_on(shop):
    run_ids = shop.run(enqueue_payments, 4)
    with shop.workers(1, name="payments") as [old]:
        await eventually(lambda: len(shop.effect_lines()) >= 4)
        old.terminate()
        assert await asyncio.to_thread(old.wait, 20) == 0
    assert len(shop.effect_lines()) <= 8
    with shop.workers(1, name="payments"):
        assert shop.run(statuses_of_payments, run_ids) == ["success"] * 4
    assert len(set(shop.effect_lines())) == len(shop.effect_lines()) == 4 * 4


async def test_a_frozen_worker_loses_its_runs_and_repeats_nothing_when_it_wakes(provider, postgres, tmp_path):
    charge = calling(("charge", {"item": "a"}))
    is_frozen = threading.Event()

    async def charge_once_frozen(body):
        await eventually(is_frozen.is_set)
        return charge

    provider.script(charge_once_frozen)
    provider.otherwise = by_step(charge, "taken over")
    shop = Shop(provider, tmp_path, postgres.new_database())
    with shop.workers(1) as [frozen]:
        shop.run(enqueue_one)
        await eventually(lambda: provider.requests)
        await asyncio.sleep(0.3)  # The worker stores its events, and so has nothing to learn its loss from.
        os.kill(frozen.pid, signal.SIGSTOP)
        is_frozen.set()
        with shop.workers(1):
            assert await asyncio.to_thread(shop.run, text_of_one) == "taken over"
        os.kill(frozen.pid, signal.SIGCONT)
        await asyncio.sleep(1)
        frozen.terminate()
        await asyncio.to_thread(frozen.wait, 30)
    assert (shop.effects(), len(provider.requests)) == ({"charge a": 1}, 3)


async def enqueue_one(app):
    await app.durable.enqueue("hi", run_id="r", memory=HERE)  # Loading the thread is its first checkpoint.


async def text_of_one(app):
    return (await app.durable.wait("r", timeout=60)).text


def shipping(app, **new_fields):
    order_type = create_model("Order", __base__=BaseModel, item=(str, ...), **new_fields)

    def pack(item: str) -> dict:
        return {"item": item}

    def ship(order: order_type) -> str:
        return f"shipped {order.item}"

    flow = Workflow("shipping").then(app.step("charge", idempotent=False)).then(app.question("ask")).then(pack)
    return app.durably(flow.then(ship))


async def start_shipping(app):
    return (await shipping(app).start("a", run_id="r")).status


async def answer_with_a_new_field(app):
    flow = shipping(app, address=(str, ...))
    error = await failure(flow.resume("yes", run_id="r"))
    run = await Runs(app.url, [flow]).get("r")
    return error, run.status, run.problem


async def finish_shipping(app):
    return (await shipping(app).resume("yes", run_id="r")).result


def test_code_that_does_not_fit_leaves_the_run_for_code_that_does(shop):
    assert shop.run(start_shipping) == "suspended"
    error, status, problem = shop.run(answer_with_a_new_field)
    assert (error.startswith("WorkflowChangedError"), status, "ship" in problem) == (True, "queued", True)
    listed = legato("runs", "--log", shop.url, "--status", "queued")
    assert "ship" in listed.stdout + listed.stderr
    assert (shop.run(finish_shipping), shop.effects()) == ("shipped a yes", {"charge a": 1})


async def read_and_cancel_with_another_graph(app):
    flow = app.durably(Workflow("shipping").then(app.step("new")).then(app.question("ask")))
    listed = [run.status for run in await flow.runs()]
    before = (await flow.result("r")).status
    await flow.cancel("r")
    return listed, before, await flow.status("r")


def test_runs_of_an_older_graph_can_be_read_and_cancelled(local_shop):
    local_shop.run(start_shipping)
    assert local_shop.run(read_and_cancel_with_another_graph) == (["suspended"], "suspended", "cancelled")


async def pay(app, idempotent):
    result = await app.durably(Workflow("pay").then(app.step("pay", idempotent=idempotent))).start("a", run_id="r")
    return result.status, [wait.kind for wait in result.suspended]


def test_a_step_that_new_code_may_not_repeat_asks_a_person(local_shop):
    local_shop.run(pay, True, die_at="in pay a")
    assert (local_shop.run(pay, False), local_shop.effects()) == (("suspended", ["interrupted"]), {"pay a": 1})


async def enqueue_an_order(app):
    await app.durably(app.orders()).enqueue("poison", run_id="bad")


async def problem_of_the_order(app):
    runs = Runs(app.url, [])
    while not (run := await runs.get("bad")).problem:
        await asyncio.sleep(0.2)
    return run.status, run.problem


async def test_a_run_that_kills_its_process_is_set_aside_by_name(local_shop):
    local_shop.run(enqueue_an_order)
    local_shop.settings["die_at"] = "in pick poison"
    for _ in range(3):
        with local_shop.workers(1, name="flows") as [worker]:
            assert await asyncio.to_thread(worker.wait, 40) == -signal.SIGKILL
    with local_shop.workers(1, name="flows") as [worker]:
        assert "'bad'" in await asyncio.to_thread(worker.stderr.readline)
        status, problem = local_shop.run(problem_of_the_order)
        assert (status, "set aside" in problem, worker.poll()) == ("queued", True, None)
    assert local_shop.effects() == {"pick poison": 3}


async def stream_twice(app):
    durable = app.durably(app.new_agent(run_log=RunLog(app.url)))
    asked, paused = await streamed(durable, run_id="r", memory=HERE)
    decisions = {call.tool_call_id: Approve() for call in paused.pending_tool_calls}
    async with durable.resume_stream(decisions, run_id="r") as run:
        answered = [event async for event in run]
    again, _ = await streamed(durable, run_id="r", memory=HERE)
    return [event.type for event in [*asked[:-1], *answered[1:]]], [event.type for event in again]


def test_streaming_a_finished_run_again_gives_the_same_events(local_shop, provider):
    provider.otherwise = by_step(calling(("refund", {"item": "a"})), "done")
    first, again = local_shop.run(stream_twice)
    assert (again, {"tool-call", "tool-result"} <= set(again)) == (first, True)


async def answer_many(app):
    flow = app.durably(Workflow("each").foreach(app.question("ask"), concurrency=20))
    waiting = (await flow.start([f"n{number}" for number in range(20)], run_id="r")).suspended
    result = await flow.resume_many({wait.id: "yes" for wait in waiting}, run_id="r")
    await flow.delete("r")
    return result.result, await flow.status("r")


def test_many_answers_at_once_and_deleting_a_run(local_shop):
    assert local_shop.run(answer_many) == ([f"n{number} yes" for number in range(20)], None)


async def schedule_a_reminder(app):
    schedule_id = await app.durable.add_schedule(Schedule("* * * * * *", input="Remind me.", resource="u", thread="t"))
    listed = await app.durable.list_schedules(resource="u"), await app.durable.list_schedules(resource="other")
    deadline = time.monotonic() + 30
    while not await app.durable.runs(status="finished"):
        assert time.monotonic() < deadline
        await asyncio.sleep(0.1)
    await app.durable.remove_schedule(schedule_id)
    said = [message.text for message in await app.memory.messages("t", resource="u")]
    return [list(each) == [schedule_id] for each in listed], said[:2], await app.durable.list_schedules()


def test_an_agents_schedule_is_made_and_removed_while_a_worker_runs(shop, provider):
    provider.otherwise = "Tea time."
    with shop.workers(1):
        assert shop.run(schedule_a_reminder) == ([True, False], ["Remind me.", "Tea time."], {})


def beside_its_memory(app):
    memory = Memory(app.url)
    return memory, app.durably(app.new_agent(memory=memory))


async def say_two_things(app):
    _, durable = beside_its_memory(app)
    for word in ("xylophone", "zither"):
        await durable.generate({"role": "user", "content": word, "id": word[0]}, memory=HERE)


@pytest.mark.parametrize(("message_ids", "is_later_kept"), [(["x"], True), (None, False)])
async def test_deleted_words_leave_the_checkpoints_at_once(message_ids, is_later_kept, provider, postgres, tmp_path):
    provider.otherwise = "Noted."
    shop = Shop(provider, tmp_path, postgres.new_database())
    await asyncio.to_thread(shop.run, say_two_things)
    memory = Memory(shop.url)
    if message_ids:
        await memory.delete_messages("t", message_ids, resource="u")
    else:
        await memory.delete_thread("t", resource="u")
    await memory.aclose()
    left = await dump(shop.url)
    assert ("xylophone" in left, "zither" in left) == (False, is_later_kept)


async def delete_the_thread_during_a_call(app):
    memory, durable = beside_its_memory(app)
    running = asyncio.create_task(failure(durable.generate("Pay.", memory=HERE)))
    await eventually((app.folder / "effects").exists)
    await memory.delete_thread("t", resource="u")
    return await asyncio.wait_for(running, 20), await durable.runs(), await memory.threads(resource="u")


def test_a_run_ends_when_its_thread_is_deleted(shop, provider):
    provider.otherwise = by_step(calling(("charge", {"item": "slow"})), calling(("c2", "charge", {"item": "b"})))
    error, runs, threads = shop.run(delete_the_thread_during_a_call)
    assert ("deleted" in error, runs, threads, shop.effects()) == (True, [], [], {"charge slow": 1})


async def die_in_a_call(app):
    await app.durable.generate("Pay.", run_id="r", memory=HERE)


async def send_a_correction(app):
    runs = Runs(app.url, [app.durable])
    await runs.send("r", "In blue.")
    await app.durable.generate("Pay.", run_id="r", memory=HERE)
    await runs.aclose()
    return [message.text for message in await app.memory.messages("t", resource="u") if message.role == "user"]


def test_a_message_reaches_a_run_whose_process_has_just_died(shop, provider):
    provider.script(calling(("charge", {"item": "a"})))
    provider.otherwise = "Done."
    shop.run(die_in_a_call, die_at="in charge a")
    assert shop.run(send_a_correction) == ["Pay.", "In blue."]


async def wait_and_be_forgotten(app):
    for user in ("ada", "bo"):
        await app.durable.generate(f"xylophone-{user}", run_id=user, memory={"thread": user, "resource": user})
        await app.durably(app.questions()).start(f"xylophone-{user}", run_id=user, resource=user)
        await app.durable.add_schedule(Schedule("0 9 * * *", input=f"xylophone-{user}", resource=user))
    await forget(app.url, resource="ada")
    return [await app.durable.status(user) for user in ("ada", "bo")]


def test_forget_leaves_no_trace_of_durable_runs_that_wait(shop, provider):
    provider.otherwise = lambda body: calling(("refund", {"item": body["messages"][-1]["content"]}))
    assert shop.run(wait_and_be_forgotten) == [None, "paused"]
    left = asyncio.run(dump(shop.url))
    assert ("xylophone-ada" in left, "xylophone-bo" in left) == (False, True)
