"""What `legato chat` remembers of a turn that broke off."""

import pytest

from tests.support import legato

APP = """
import asyncio, signal, threading
from legato import Agent, tool
from legato.errors import ModelError
from legato.testing import ScriptedModel, call

@tool(requires_approval=True)
def pay() -> str:
    return "paid"

async def wait() -> None:
    await asyncio.sleep(0.5)  # Lets the main thread begin to wait for the run.
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    await asyncio.sleep(60)

def recall(request):
    calls = [each.tool_name for message in request.messages for each in message.tool_calls]
    results = [each.text for message in request.messages for each in message.tool_results]
    return f"Remembered: {calls[:1]} {results[:1]}"

failing = Agent(model=ScriptedModel([call("pay"), ModelError("down", status=400), recall]), tools=[pay])
stopped = Agent(model=ScriptedModel([call("pay"), call("wait"), recall]), tools=[pay, wait])
"""


@pytest.mark.parametrize("agent", ["failing", "stopped"])
def test_a_finished_tool_stays_in_the_conversation(tmp_path, agent):
    (tmp_path / "app.py").write_text(APP)
    done = legato("chat", f"app:{agent}", input="Pay\ny\nDid you?\n", cwd=tmp_path, timeout=60)
    assert "Remembered: ['pay'] ['paid']" in done.stdout, done.stderr
