"""`Runs`, from the process that has a run and from another."""

import asyncio
import signal
import time

import pytest

from legato import Agent, Answer, Approve, Deny, forget
from legato.errors import AbortError, ConfigError, MessageError, ResumeError, RunNotFoundError, ThreadBusyError
from legato.processors import PIIDetector, RegexFilterProcessor
from legato.runlog import RunLog
from legato.runs import Runs
from legato.testing import ScriptedModel, call
from legato.workflows import StepContext, Workflow, step
from tests.runs.conftest import THREAD
from tests.support import ROOT, python, text_of

CARD = "4111 1111 1111 1111"
WORK, PAY = call("work"), call("pay", euros=5)


async def events_of(runs, run_id, after=0):
    return [entry async for entry in runs.attach(run_id, after=after)]


async def test_a_reader_elsewhere_gets_every_event_once_from_any_cursor(new_desk):
    desk = new_desk(WORK, "One two three.")
    run = await desk.start()
    reader = asyncio.create_task(events_of(desk.there, run.id))
    await desk.is_working.wait()
    assert (await desk.there.get(run.id)).status == "running"
    desk.may_finish.set()
    entries = await reader
    assert [entry.number for entry in entries] == list(range(1, len(entries) + 1))
    assert text_of(entry.event for entry in entries) == "One two three."
    for after in range(len(entries) + 1):
        assert [entry.number for entry in await events_of(desk.there, run.id, after)] == [
            entry.number for entry in entries[after:]
        ]
    with pytest.raises(ConfigError, match="after"):
        await events_of(desk.there, run.id, len(entries) + 1)
    assert (await desk.there.wait(run.id)).text == "One two three."


async def test_the_same_id_starts_nothing_and_another_input_is_refused(new_desk):
    desk = new_desk("Hello.")
    first, second = await asyncio.gather(
        desk.start(run_id="r"), desk.there.start("desk", "Help.", run_id="r", memory=THREAD)
    )
    assert first.id == second.id == "r"
    assert (await desk.there.wait("r")).text == "Hello."
    for changed in ({"text": "Other."}, {"memory": {"thread": "u", "resource": "bo"}}):
        with pytest.raises(ConfigError):
            await desk.start(run_id="r", **changed)
    assert len(desk.model.requests) == 1


async def test_of_two_answers_one_wins(new_desk):
    desk = new_desk(PAY, "Paid.")
    run = await desk.ask()
    [wait] = run.waits
    assert (run.status, wait.kind, wait.tool_name, wait.args) == ("waiting", "approval", "pay", {"euros": 5})
    with pytest.raises(ResumeError):
        await desk.there.answer(run.id, {wait.id: Approve(args={"euros": "many"})})
    assert (await desk.here.get(run.id)).waits == [wait]

    answers = [runs.answer(run.id, {wait.id: Approve()}, by="grace") for runs in (desk.here, desk.there)]
    outcomes = await asyncio.gather(*answers, return_exceptions=True)
    assert sorted(isinstance(each, ResumeError) for each in outcomes) == [False, True]
    assert (await desk.here.wait(run.id)).text == "Paid."
    assert desk.paid == [(5, "grace")]
    [answered] = (await desk.there.get(run.id)).answered
    assert (answered.decision, answered.answered_by, answered.answered_at is None) == ("approved", "grace", False)


async def test_a_new_message_denies_a_wait_and_stops_its_run(new_desk):
    desk = new_desk(PAY, "Fine.")
    run = await desk.ask()
    await desk.ask("Never mind.")
    assert (await desk.here.get(run.id)).status == "stopped"
    with pytest.raises(ResumeError):
        await desk.there.answer(run.id, {run.waits[0].id: Approve()})
    assert desk.paid == []


async def test_a_thread_has_one_run_at_a_time(new_desk):
    desk = new_desk(WORK, "First.", "Second.")
    first = await desk.start("One.")
    await desk.is_working.wait()
    with pytest.raises(ThreadBusyError):
        await desk.there.start("desk", "Refused.", memory=THREAD, if_busy="reject")
    second = await desk.there.start("desk", "Two.", memory=THREAD)
    assert second.status == "queued"
    desk.may_finish.set()
    assert [(await desk.here.wait(run.id)).text for run in (first, second)] == ["First.", "Second."]
    assert await desk.thread() == ["One.", "work", ["worked"], "First.", "Two.", "Second."]


async def test_a_run_is_stopped_or_interrupted_from_elsewhere(new_desk):
    desk = new_desk(WORK, WORK, "Third.")
    first = await desk.start("One.")
    await desk.is_working.wait()
    assert await desk.there.stop(first.id)
    with pytest.raises(AbortError):
        await desk.there.wait(first.id)
    assert not await desk.there.stop(first.id)

    desk.is_working.clear()
    second = await desk.start("Two.")
    await desk.is_working.wait()
    third = await desk.there.start("desk", "Three.", memory=THREAD, if_busy="interrupt")
    assert (await desk.here.wait(third.id)).text == "Third."
    assert [(run.id, run.status) for run in await desk.here.list(thread="t")] == [
        (third.id, "finished"),
        (second.id, "stopped"),
        (first.id, "stopped"),
    ]


@pytest.mark.parametrize("sender", ["here", "there"])
async def test_a_message_is_either_seen_or_refused(sender, new_desk):
    guards = [PIIDetector(), RegexFilterProcessor(["forbidden"], strategy="block")]
    desk = new_desk(WORK, "Noted.", input_processors=guards)
    runs, run = getattr(desk, sender), await desk.start()
    await desk.is_working.wait()
    await runs.send(run.id, f"Use {CARD} instead.")
    with pytest.raises(MessageError):
        await runs.send(run.id, "Something forbidden.")
    desk.may_finish.set()
    await runs.wait(run.id)
    sent = desk.model.requests[-1].messages[-1].text
    assert (sent.startswith("Use "), CARD in sent) == (True, False)
    assert await desk.thread() == ["Help.", "work", ["worked"], sent, "Noted."]
    with pytest.raises(MessageError):
        await runs.send(run.id, "Too late.")


async def test_what_a_guard_removes_is_in_no_table(tmp_path):
    model = ScriptedModel([f"Your card is {CARD}, I see."])
    agent = Agent(name="desk", model=model, input_processors=[PIIDetector()], output_processors=[PIIDetector()])
    runs = Runs(f"sqlite:///{tmp_path}/runs.db", [agent])
    run = await runs.start("desk", f"Remember {CARD}.")
    assert "I see" in (await runs.wait(run.id)).text
    assert not any(b"1111 1111" in file.read_bytes() for file in tmp_path.glob("runs.db*") if file.is_file())
    await runs.aclose()


@pytest.mark.parametrize(
    ("attempt", "error"),
    [
        (lambda runs: runs.get("nope"), RunNotFoundError),
        (lambda runs: runs.stop("nope"), RunNotFoundError),
        (lambda runs: runs.start("dusk", "Hi"), ConfigError),
        (lambda runs: runs.start("desk", "Hi", if_busy="later"), ConfigError),
        (lambda runs: runs.start("desk", "Hi", input_processors=[PIIDetector()]), ConfigError),
        (lambda runs: runs.list(status="paused"), ConfigError),
    ],
)
async def test_bad_input_changes_nothing(attempt, error):
    runs = Runs("sqlite://", [Agent(name="desk", model=ScriptedModel([]))])
    with pytest.raises(error):
        await attempt(runs)
    assert await runs.list() == []
    await runs.aclose()


def asking(name="flow"):
    def ask(item: str, context: StepContext) -> str:
        if not context.is_resumed:
            context.suspend({"item": item})
        return f"{item} {context.resume_data}"

    return Workflow(name).then(step(ask, resume_schema=str))


async def test_a_waiting_workflow_outlives_its_process_and_each_has_its_own_ids(database_url):
    before = Runs(database_url, [asking(), asking("other")])
    for name in ("flow", "other"):
        await before.start(name, name, run_id="r", resource="ada")
        assert (await before.wait("r", name=name)).status == "suspended"
    await before.aclose()

    after = Runs(database_url, [asking(), asking("other")])
    with pytest.raises(ConfigError, match="name="):
        await after.get("r")
    [wait] = (await after.get("r", name="flow")).waits
    await after.answer("r", {wait.id: Answer("yes")}, name="flow")
    assert (await after.wait("r", name="flow")).result == "flow yes"
    assert [wait.name for wait in await after.waits(resource="ada")] == ["other"]
    await after.aclose()


async def test_deleting_a_thread_deletes_its_runs(new_desk):
    desk = new_desk("Hello.")
    run = await desk.ask()
    await desk.memory.delete_thread("t", resource="ada")
    with pytest.raises(RunNotFoundError):
        await desk.there.wait(run.id)


async def test_a_sent_message_is_stored_though_its_id_is_taken(new_desk):
    desk = new_desk(WORK, "Noted.")
    run = await desk.start({"role": "user", "content": "Help.", "id": "m1"})
    await desk.is_working.wait()
    await desk.there.send(run.id, {"role": "user", "content": "In blue.", "id": "m1"})
    desk.may_finish.set()
    await desk.here.wait(run.id)
    assert await desk.thread() == ["Help.", "work", ["worked"], "In blue.", "Noted."]


async def test_forget_stops_the_runs_under_way_and_withdraws_the_waits(new_desk):
    desk = new_desk(PAY, PAY, WORK)
    await desk.ask(memory={"thread": "w", "resource": "ada"})
    kept = await desk.ask(memory={"thread": "b", "resource": "bo"})
    await desk.start()
    await desk.is_working.wait()
    await forget(desk.url, resource="ada")
    assert [run.id for run in await desk.here.list()] == [wait.run_id for wait in await desk.here.waits()] == [kept.id]
    assert await desk.memory.threads(resource="ada") == []


DYING = """
import asyncio, os, signal, sys
from legato import Agent, Memory
from legato.runlog import RunLog
from legato.runs import Runs
from legato.testing import ScriptedModel, call

def look() -> str:
    return "seen"

async def work() -> str:
    await runs.start("desk", "And this.", run_id="queued", memory={"thread": "t", "resource": "ada"})
    await log.flush()
    os.kill(os.getpid(), signal.SIGKILL)

url = sys.argv[1]
log = RunLog(url)
model = ScriptedModel([call("look"), call("work")])
runs = Runs(url, [Agent(name="desk", model=model, tools=[look, work], memory=Memory(url), run_log=log)])

async def main():
    await runs.start("desk", "Help.", run_id="r", memory={"thread": "t", "resource": "ada"})
    await asyncio.sleep(60)

asyncio.run(main())
"""


@pytest.mark.slow
async def test_after_a_crash_the_run_is_interrupted_and_its_thread_says_what_ran(new_desk, database_url):
    assert python(DYING, database_url, cwd=ROOT).returncode == -signal.SIGKILL
    died_at = time.monotonic()
    log = RunLog(database_url)
    desk = new_desk("I was cut off.", run_log=log)
    while {run.status for run in await desk.here.list()} != {"interrupted"}:
        assert time.monotonic() < died_at + 60
        await asyncio.sleep(0.2)
    await desk.ask("Well?")
    *before, [unknown], queued, _, _ = await desk.thread()
    assert (before, "unknown" in unknown, queued) == (["Help.", "look", ["seen"], "work"], True, "And this.")
    await log.flush()
    assert (await log.run("r")).status == "interrupted"
    await log.aclose()


async def test_a_denied_call_does_not_run(new_desk):
    desk = new_desk(PAY, "Sorry.")
    run = await desk.ask()
    await desk.there.answer(run.id, {run.waits[0].id: Deny("Too much.")})
    await desk.there.wait(run.id)
    assert (desk.paid, "Too much." in desk.model.requests[-1].messages[-1].tool_results[0].text) == ([], True)
