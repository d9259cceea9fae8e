"""Workers. LEGATO_WORKER_RUNS=1000 gives the long form of the tests that kill a worker."""

import asyncio
import os
import subprocess
import sys
from collections import Counter

import pytest

from legato import Approve
from legato.workflows import Workflow
from tests.durable.app import HERE, failure
from tests.durable.shop import Shop, by_step, question_in
from tests.durable.test_batch import results
from tests.support.provider import calling, eventually

pytestmark = pytest.mark.slow
RUNS = int(os.environ.get("LEGATO_WORKER_RUNS", 60))


async def test_a_killed_worker_and_a_restarted_database_lose_nothing(provider, postgres, tmp_path):
    async def reply(body):
        await asyncio.sleep(0.1)
        return by_step(calling(("charge", {"item": question_in(body)})), f"done {question_in(body)}")(body)

    provider.otherwise = reply
    shop = Shop(provider, tmp_path, postgres.new_database())
    (tmp_path / "in.jsonl").write_text("".join(f'{{"input": "n{number}"}}\n' for number in range(RUNS)))
    # On a busy machine a live worker may need seconds to reconnect. A takeover of its runs would repeat more requests.
    with shop.workers(3, "--concurrency", 4, "--takeover-after", 10) as workers:
        job = asyncio.create_task(asyncio.to_thread(shop.batch, "in.jsonl", "-o", "out.jsonl", "--database", shop.url))
        await eventually(lambda: len(provider.requests) > RUNS / 2, 120)
        workers[0].kill()
        await eventually(lambda: len(provider.requests) > RUNS, 120)
        postgres.stop()
        await asyncio.sleep(1)
        postgres.start()
        finished = await job
    rows = results(shop)
    unknown = sum(bool(row["warnings"]) for row in rows)
    assert (finished.returncode, f" {unknown} with errors" in finished.stderr) == (int(unknown > 0), True)
    assert [row["text"] for row in rows] == [f"done n{number}" for number in range(RUNS)]
    assert set(shop.effects().values()) == {1}
    assert RUNS - unknown <= len(shop.effects())
    assert (unknown <= 4, len(provider.requests) <= 2 * RUNS + 4) == (True, True)


async def enqueue_a_hanging_run(app):
    await app.durable.enqueue("hang", run_id="h", memory=HERE)
    return await app.durable.status("h"), await failure(app.durable.wait("h", timeout=0.1))


async def cancel_and_enqueue_more(app):
    durable = app.durable
    await eventually((app.folder / "effects").exists, 120)
    statuses = [await durable.status("h")]
    await durable.cancel("h")
    statuses.append(await durable.status("h"))
    ids = [await durable.enqueue(text) for text in ("a", "b", "c", "d", "ask")]
    reasons = [(await durable.wait(run_id)).finish_reason for run_id in ids]
    await durable.enqueue_resume({"c1": Approve()}, run_id=ids[-1])
    text = (await durable.wait(ids[-1])).text
    stored = [message.role for message in await app.memory.messages("t", resource="u")]
    return statuses, await failure(durable.wait("h")), reasons, text, stored


async def test_enqueue_status_wait_cancel_and_a_shared_limit(shop, provider):
    peak = []

    async def reply(body):
        peak.append(len(provider.answering))
        await asyncio.sleep(0.3)
        return {
            "hang": calling(("charge", {"item": "hang"})),
            "ask": by_step(calling(("refund", {"item": "a"})), "ok")(body),
        }.get(question_in(body), "ok")

    provider.otherwise = reply
    status, timed_out = shop.run(enqueue_a_hanging_run)
    assert (status, "TimeoutError" in timed_out) == ("queued", True)
    with shop.workers(2, "--max-runs", 2, "--rate", 100, "--period", 1) as workers:
        statuses, error, reasons, text, stored = await asyncio.to_thread(shop.run, cancel_and_enqueue_more)
        workers[0].terminate()
        assert workers[0].wait(60) == 0
    assert (statuses, "AbortError" in error, text) == (["running", "cancelled"], True, "ok")
    assert (reasons, max(peak) <= 2, stored) == (["stop"] * 4 + ["tool-calls"], True, ["user", "assistant", "tool"])


async def until_status(durable, run_id, status):
    async with asyncio.timeout(120):
        while await durable.status(run_id) != status:
            await asyncio.sleep(0.05)


async def look(app):
    return (await app.durable.generate("Look.", run_id="r")).text


async def look_after_a_takeover(app):
    await until_status(app.durable, "r", "queued")
    await asyncio.sleep(1.2)  # longer than a queue goes unread
    return await app.durable.status("r"), await look(app)


def test_the_worker_of_another_agent_neither_takes_a_run_nor_holds_it_up(local_shop, provider):
    provider.otherwise = by_step(calling(("look", {"item": "a"})), "done")
    local_shop.run(look, die_at="in look a")
    with local_shop.workers(1, name="stranger"):
        assert local_shop.run(look_after_a_takeover) == ("queued", "done")


async def order_many(app, count):
    durable = app.durably(app.orders())
    run_ids = [await durable.enqueue(f"n{number}") for number in range(count)]
    return [(await durable.wait(run_id, timeout=180)).result for run_id in run_ids]


async def test_three_workers_finish_every_workflow_while_one_is_killed(provider, postgres, tmp_path):
    shop = Shop(provider, tmp_path, postgres.new_database())
    with shop.workers(3, "--concurrency", 4, name="flows") as workers:
        ordering = asyncio.create_task(asyncio.to_thread(shop.run, order_many, RUNS))
        await eventually(lambda: len(shop.effect_lines()) > RUNS, 120)
        workers[0].kill()
        assert await ordering == [f"n{number}" for number in range(RUNS)]
    assert len(set(shop.effect_lines())) == len(shop.effects()) == 3 * RUNS  # A repeated step has the same key.
    assert len(shop.effect_lines()) <= 3 * RUNS + 2 * 4  # At most two steps of each of four runs were in flight.


async def sleep_and_answer_on_one_slot(app):
    naps, questions = app.durably(app.naps()), app.durably(app.questions())
    napping = [await naps.enqueue(item) for item in "ab"]
    await until_status(naps, napping[0], "waiting")
    run_id = await questions.enqueue("x")
    left, right = (await questions.wait(run_id, timeout=120)).suspended
    await questions.enqueue_resume("L", run_id=run_id, at=left.id)
    await questions.enqueue_resume("R", run_id=run_id, at=right.id)
    answered = await questions.wait(run_id, timeout=120)
    rested = [await naps.wait(each, timeout=120) for each in napping]
    assert all(each.steps["after"].started_at - each.steps["before"].ended_at >= 2.5 for each in rested)
    return answered.result


def test_a_sleep_and_a_suspension_hold_no_worker(shop):
    with shop.workers(1, "--concurrency", 1, name="flows"):
        assert shop.run(sleep_and_answer_on_one_slot) == {"left": "x L", "right": "x R"}
    assert [line.split()[0] for line in shop.effect_lines()] == ["before", "before", "after", "after"]


async def scheduled_run_ids(app):
    durable = app.durably(Workflow("ticking").then(app.step("tick")))
    return [run.run_id for run in await durable.runs(limit=1000)]


async def test_a_schedule_fires_once_among_all_workers(shop):
    with shop.workers(2, name="ticking"):
        await eventually(lambda: len(shop.effect_lines()) >= 4, 120)
    run_ids = shop.run(scheduled_run_ids)
    assert set(Counter(shop.effect_lines()).values()) == {1}
    assert len({run_id[-20:] for run_id in run_ids}) == len(run_ids) >= len(shop.effect_lines())


def test_a_worker_uses_the_database_of_its_durable_workflow(tmp_path):
    (tmp_path / "flows.py").write_text(
        "from legato.durable import DurableWorkflow\n"
        "from legato.workflows import Workflow\n"
        "durable = DurableWorkflow(Workflow('double').map(lambda number: number * 2), 'sqlite:///runs.db')\n"
    )
    client = (
        "from asyncio import run; from flows import durable\n"
        "print(run(durable.wait(run(durable.enqueue(21)), timeout=60)).result)"
    )
    worker = subprocess.Popen([sys.executable, "-m", "legato", "worker", "flows:durable"], cwd=tmp_path)
    try:
        printed = subprocess.run([sys.executable, "-c", client], cwd=tmp_path, capture_output=True, text=True)
    finally:
        worker.kill()
        worker.wait()
    assert printed.stdout == "42\n", printed.stderr
