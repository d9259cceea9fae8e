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
        assert done.stdout == "3\n", done.stderr[-2000:]
    record = await only_record(log)
    assert (record.run_id, record.finish_reason, record.usage.requests) == ("job", "stop", 3)
    *replayed, last = record.spans
    assert {"model scripted", "tool research"} <= set(outline(replayed))
    assert [span.started_at for span in replayed] == [None] * len(replayed)
    assert last.seconds > 0
    assert len(last.input) == 3
