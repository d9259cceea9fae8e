"""Writes never hold up a run, and are not lost without a word."""

import asyncio
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from legato import Agent
from legato.models import Usage
from legato.runlog import RunLog
from legato.testing import ScriptedModel
from tests.runlog.support import scripted
from tests.support import python


async def test_a_log_that_cannot_be_opened_fails_no_run(tmp_path, caplog):
    log = RunLog(f"sqlite:///{tmp_path}/missing/runs.db")
    assert (await scripted(log, "ok").generate("hi")).text == "ok"
    await log.flush()
    assert log.dropped == 1
    assert "dropped 1" in caplog.text
    assert "unable to open" in caplog.text


async def test_a_locked_log_stalls_no_run_and_counts_what_does_not_fit(tmp_path, caplog):
    log = RunLog(f"sqlite:///{tmp_path}/runs.db", max_waiting=5)
    await log.runs()
    with closing(sqlite3.connect(tmp_path / "runs.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        for _ in range(30):
            await scripted(log, "ok").generate("hi")
    await log.flush()
    assert log.dropped >= 20
    assert len(await log.runs()) + log.dropped == 30
    assert "queue is full" in caplog.text


async def test_threads_with_their_own_loops_share_a_log(each_log):
    def work(number):
        return asyncio.run(scripted(each_log, "ok").generate(str(number))).run_id

    with ThreadPoolExecutor(4) as pool:
        run_ids = set(pool.map(work, range(40)))
    await each_log.flush()
    assert {record.run_id for record in await each_log.runs()} == run_ids


async def test_a_cancelled_flush_leaves_the_writer_working(log):
    await scripted(log, "ok").generate("hi")
    flushing = asyncio.create_task(log.flush())
    for _ in range(2):
        await asyncio.sleep(0)
    flushing.cancel()
    await scripted(log, "ok").generate("hi")
    await log.flush()
    assert len(await log.runs()) == 2


PROGRAM = """
import asyncio, multiprocessing, sys
from legato import Agent
from legato.runlog import RunLog
from legato.testing import ScriptedModel

class Late:
    async def run(self, **given):
        await asyncio.sleep(0.3)
        return 1

log = RunLog(sys.argv[1])

def ask(run_id, **options):
    Agent(model=ScriptedModel(["ok"]), run_log=log, **options).generate_sync("hi", run_id=run_id)

ask("before")
child = multiprocessing.get_context("fork").Process(target=ask, args=["child"])
child.start()
child.join()
ask("last", scorers=[Late()])
"""


async def test_a_program_and_its_forked_child_write_everything_before_they_exit(each_log, database_url):
    subprocess.run([sys.executable, "-c", PROGRAM, database_url], check=True, timeout=120)
    records = await each_log.runs()
    assert [record.run_id for record in records] == ["last", "child", "before"]
    assert [score.score for score in records[0].scores] == [1]


def test_a_program_without_a_log_does_not_load_it():
    program = "import legato, sys; legato.Agent(model='openai/x'); print(*sys.modules)"
    loaded = [name for name in python(program).stdout.split() if name.startswith("legato.observing.log")]
    assert loaded == []


async def test_a_record_that_cannot_be_stored_is_dropped_alone(database_url):
    log = RunLog(database_url)
    for number in range(20):
        model = ScriptedModel(["ok"], usage=Usage(input_tokens=2**63 if number == 7 else 1, requests=1))
        await Agent(model=model, run_log=log).generate("hi")
    await log.flush()
    assert (len(await log.runs()), log.dropped) == (19, 1)
    await log.aclose()


async def test_a_record_that_the_database_refuses_is_dropped_alone(tmp_path):
    log = RunLog(f"sqlite:///{tmp_path}/runs.db")
    await log.runs()
    with closing(sqlite3.connect(tmp_path / "runs.db")) as db:
        db.execute(
            "CREATE TRIGGER picky BEFORE INSERT ON legato_runs WHEN new.run_id = '7' BEGIN SELECT raise(ABORT, 'no'); END"
        )
    for number in range(20):
        await scripted(log, "ok").generate("hi", run_id=str(number))
    await log.flush()
    assert (len(await log.runs()), log.dropped) == (19, 1)
    await log.aclose()
