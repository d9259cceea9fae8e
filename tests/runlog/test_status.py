"""A run is in the log while it is under way, and its status is true after a crash too."""

import asyncio
import subprocess
import sys
from contextlib import suppress

import pytest

from legato import AbortSignal, Approve, Memory, tool, wait_for_background
from legato.errors import LegatoError, ModelError
from legato.observing.log import heartbeat, status
from legato.observing.log.log import report_status
from legato.observing.log.writing import Batch
from legato.runs import Runs
from legato.testing import ScriptedModel, call
from tests.runlog.support import PRICES, only_record, outline, scripted, weather


async def eventually(read):
    async with asyncio.timeout(60):
        while not (found := await read()):
            await asyncio.sleep(0.02)
    return found


async def test_a_run_under_way_is_running_and_then_has_one_record(each_log):
    is_waiting, may_answer = asyncio.Event(), asyncio.Event()

    async def late(request):
        is_waiting.set()
        await may_answer.wait()
        return "Sunny."

    agent = scripted(each_log, call("weather", city="Oslo"), late, tools=[weather], prices=PRICES)
    task = asyncio.create_task(agent.generate("Oslo?", tenant="acme"))
    await is_waiting.wait()
    [running] = await eventually(lambda: each_log.runs(status="running", tenant="acme", text="oslo"))
    assert (running.status, running.finish_reason, running.output) == ("running", "running", None)
    assert outline(running.spans) == ["model test/desk", "tool weather", "model test/desk"]
    assert [(total.group, total.runs, total.cost) for total in await each_log.totals("tenant")] == [
        ("acme", 1, running.cost)
    ]

    [total] = await each_log.totals("agent")
    assert (total.timed_runs, total.mean_seconds, total.max_seconds) == (0, 0, 0)
    await scripted(each_log, "Hello.").generate("Hi.", run_id="short")
    await each_log.flush()
    short = await each_log.run("short")
    [total] = await each_log.totals("agent")
    assert (total.runs, total.timed_runs, total.mean_seconds) == (2, 1, pytest.approx(short.seconds, abs=1e-5))

    may_answer.set()
    result = await task
    await each_log.flush()
    [record] = await each_log.runs(tenant="acme")
    assert (record.key, record.status, record.cost) == (running.key, "finished", result.cost)
    [total] = await each_log.totals("tenant", tenant="acme")
    assert (total.runs, total.timed_runs, total.cost) == (1, 1, result.cost)
    assert await each_log.runs(status="running") == []


async def test_a_short_run_is_written_once(log, monkeypatch):
    monkeypatch.setattr(heartbeat, "_SHORT_RUN_SECONDS", 60)
    added = []
    monkeypatch.setattr(Batch, "add", lambda batch, entry: added.append(entry))
    await scripted(log, call("weather", city="Oslo"), "Sunny.", tools=[weather]).generate("Oslo?")
    await log.flush()
    assert len(added) == 1


async def test_each_ending_has_its_status(log):
    stopped = AbortSignal()
    stopped.abort()
    approved = {"tools": [tool(requires_approval=True)(weather)]}
    for reply, signal in (("ok", None), (ModelError("no", status=400), None), ("ok", stopped)):
        with suppress(LegatoError):
            await scripted(log, reply).generate("hi", abort_signal=signal)
    await scripted(log, call("weather", city="Oslo"), **approved).generate("hi", run_id="paused")
    await log.flush()
    assert [record.status for record in await log.runs()] == ["waiting", "stopped", "failed", "finished"]

    report_status(log, "desk", "paused", "stopped")
    await log.flush()
    assert (await log.run("paused")).status == "stopped"


async def test_each_part_of_a_run_that_keeps_its_id_has_its_own_key(each_log):
    agent = scripted(each_log, call("weather", city="Oslo"), "Done.", tools=[tool(requires_approval=True)(weather)])
    paused = await agent.generate("hi")
    await each_log.add_feedback(paused.run_id, 0)
    decisions = {paused.pending_tool_calls[0].tool_call_id: Approve()}
    await agent.resume(decisions, state=paused.state, run_id=paused.run_id)
    await each_log.flush()
    second, first = await each_log.runs()
    assert [await each_log.run(name) for name in (first.key, second.key, paused.run_id)] == [first, second, second]
    assert await each_log.runs(before=second.key) == [first]
    assert await each_log.runs(before=first.key) == []
    assert (first.next_key, await each_log.runs(status="waiting")) == (second.key, [])
    assert await each_log.runs(feedback={"thumbs": 0}) == [second]


PROGRAM = """
import sys, time
from legato import Agent
from legato.observing.log import heartbeat
from legato.runlog import RunLog
from legato.testing import ScriptedModel

heartbeat.HEARTBEAT_SECONDS = 0.1

async def blocks_the_loop(request):
    time.sleep(100)

model = ScriptedModel([blocks_the_loop])
Agent(model=model, run_log=RunLog(sys.argv[1])).generate_sync("Where is A17?", run_id="doomed")
"""


@pytest.mark.slow
async def test_a_run_whose_process_died_is_interrupted(each_log, database_url, monkeypatch):
    await each_log.runs()
    with subprocess.Popen([sys.executable, "-c", PROGRAM, database_url]) as process:
        try:
            first = await eventually(lambda: each_log.run("doomed"))

            async def has_beaten():
                return (await each_log.run("doomed")).ended_at.timestamp() > first.ended_at.timestamp() + 0.5

            await eventually(has_beaten)
        finally:
            process.kill()
    monkeypatch.setattr(status, "SILENCE_SECONDS", 0.3)
    [record] = await eventually(lambda: each_log.runs(status="interrupted"))
    assert (record.status, record.cost, record.input[0]["parts"][0]["text"]) == ("interrupted", None, "Where is A17?")
    assert await each_log.runs(status="running") == []
    assert [(total.runs, total.cost) for total in await each_log.totals("agent")] == [(1, None)]


async def test_memorys_background_work_is_billed_to_its_owner(log):
    observer = ScriptedModel(["The user said a lot."] * 3, name="test/observer")
    memory = Memory("sqlite://", observational_memory={"model": observer, "observation": {"message_tokens": 100}})
    agent = scripted(log, "ok", "ok", memory=memory)
    for _ in range(2):
        await agent.generate("word " * 110, memory={"thread": "t", "resource": "ada"})
        await wait_for_background()
    await log.flush()
    [total] = await log.totals("resource")
    assert (total.group, total.usage.requests) == ("ada", 2 + len(observer.requests))
    assert {record.kind for record in await log.runs(agent="desk")} == {"agent", "background"}


async def test_a_run_that_a_shutdown_interrupts_is_found_by_its_status(each_log):
    is_asked = asyncio.Event()

    async def never(request):
        is_asked.set()
        await asyncio.Event().wait()

    runs = Runs("sqlite://", [scripted(each_log, never, prices=PRICES)])
    await runs.start("desk", "hi")
    await is_asked.wait()
    await runs.aclose()
    record = await only_record(each_log)
    assert (record.status, await each_log.runs(status="interrupted")) == ("interrupted", [record])
    assert await each_log.runs(status="queued") == []
    assert record.cost is None
    for by, filters in (("agent", {}), ("model", {}), ("agent", {"status": "interrupted"})):
        [total] = await each_log.totals(by, **filters)
        assert (total.usage.requests, total.cost, total.known_cost, total.unpriced_runs) == (1, None, 0, 1)


async def test_a_late_report_of_a_hand_on_leaves_a_finished_record_alone(log):
    await scripted(log, "ok").generate("hi", run_id="r")
    record = await only_record(log)
    report_status(log, "desk", "r", "queued", record.key.removeprefix("record-"))
    assert await only_record(log) == record
