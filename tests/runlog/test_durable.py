"""A durable run has one record, however often it is replayed."""

import pytest

from tests.runlog.support import only_record, outline
from tests.support import python

PROGRAM = """
import asyncio, os, signal, sys
from legato import Agent
from legato.durable import DurableAgent
from legato.errors import ModelError
from legato.runlog import RunLog
from legato.testing import ScriptedModel, call

async def research() -> str:
    return (await Agent(name="inner", model=ScriptedModel(["found"])).generate("look")).text

def reply(request):
    if not request.messages[-1].tool_results:
        return call("research")
    if sys.argv[1] == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    return ModelError("refused", status=400) if sys.argv[1] == "fail" else "Done."

agent = Agent(model=ScriptedModel([reply] * 2), tools=[research], run_log=RunLog("sqlite:///runs.db"))
result = asyncio.run(DurableAgent(agent, "sqlite:///jobs.db").generate("hi", run_id="job"))
print(result.usage.requests)
"""


@pytest.mark.slow
@pytest.mark.parametrize("mishap", ["crash", "fail"])
async def test_a_replayed_run_is_recorded_once(mishap, log, tmp_path):
    assert python(PROGRAM, mishap, cwd=tmp_path, strict=False).returncode != 0
    for _ in range(2):
        done = python(PROGRAM, "finish", cwd=tmp_path, strict=False)
        assert done.stdout == "4\n", done.stderr[-2000:]  # The lost or refused request counts too.
    record = await only_record(log)
    assert (record.run_id, record.finish_reason, record.usage.requests) == ("job", "stop", 4)
    *replayed, last = record.spans
    assert {"model scripted", "tool research"} <= set(outline(replayed))
    assert [span.started_at for span in replayed] == [None] * len(replayed)
    assert last.seconds > 0
    assert len(last.input) == 3


CRASHING_WORKFLOW = """
import asyncio, os, signal
from legato import Deny
from legato.durable import DurableWorkflow
from legato.runlog import RunLog
from legato.workflows import Workflow, step

log = RunLog("sqlite:///runs.db")

@step(idempotent=False)
async def pay(order: str) -> str:
    await log.flush()
    os.kill(os.getpid(), signal.SIGKILL)

async def main():
    flow = DurableWorkflow(Workflow("payout", run_log=log).then(pay), "sqlite:///jobs.db")
    await flow.start("A17", run_id="job")
    print((await flow.resume(Deny(), run_id="job")).status)

asyncio.run(main())
"""


@pytest.mark.slow
async def test_a_step_that_crashed_and_is_denied_leaves_no_record_waiting(log, tmp_path):
    assert python(CRASHING_WORKFLOW, cwd=tmp_path, strict=False).returncode != 0
    done = python(CRASHING_WORKFLOW, cwd=tmp_path, strict=False)
    assert done.stdout == "failed\n", done.stderr[-2000:]
    second, first = await log.runs()
    assert (second.status, first.status, first.next_key) == ("failed", "finished", second.key)


CRASHING_AGENT = """
import asyncio, os, signal, sys
from legato import Agent
from legato.durable import DurableAgent
from legato.runlog import RunLog
from legato.testing import ScriptedModel, call

log = RunLog("sqlite:///runs.db")

async def crash() -> str:
    await log.flush()
    os.kill(os.getpid(), signal.SIGKILL)

async def main():
    prices = {"*": {"input": 1, "output": 2}}
    agent = Agent(model=ScriptedModel([call("crash")]), tools=[crash], prices=prices, run_log=log)
    durable = DurableAgent(agent, "sqlite:///jobs.db")
    if sys.argv[1] == "crash":
        await durable.generate("hi", run_id="job")
    await DurableAgent(Agent(name="other", model=ScriptedModel(["ok"])), "sqlite:///jobs.db").generate("hi")
    while await durable.status("job") != "queued":  # A process that executes runs notices those that have died.
        await asyncio.sleep(0.05)
    await durable.cancel("job")

asyncio.run(main())
"""


@pytest.mark.slow
async def test_a_run_that_crashed_and_is_cancelled_stays_in_the_totals_at_an_unknown_cost(log, tmp_path):
    assert python(CRASHING_AGENT, "crash", cwd=tmp_path, strict=False).returncode != 0
    done = python(CRASHING_AGENT, "cancel", cwd=tmp_path, strict=False)
    assert done.returncode == 0, done.stderr[-2000:]
    for by in ("agent", "model"):
        assert [(total.runs, total.usage.requests, total.cost) for total in await log.totals(by)] == [(1, 1, None)]
    [record] = await log.runs()
    assert (record.status, record.finish_reason, record.cost) == ("stopped", "stopped", None)
