"""Memory's side of the loop's contract: superseded messages, amended calls, handoffs, claims and stopped runs."""

import asyncio
import subprocess
import sys

import pytest

from legato import AbortSignal, Agent, Approve, Memory, tool
from legato.errors import MessageError
from legato.loop.contracts.memory import ThreadRequest
from legato.loop.contracts.pause import Pause
from legato.messages import Message, Text, ToolCall, ToolResult, parse_messages
from legato.storage import Database
from legato.testing import ScriptedModel, call
from tests.support import python, weather

HERE = {"thread": "t", "resource": "u"}
CALL = ToolCall("c", "refund", {"amount": 5})


@pytest.fixture
async def open_turn():
    turns = []

    async def open_turn(memory, key="run", **request):
        turns.append(await memory.open_turn(ThreadRequest("t", "u", None, {}, {}, **request), key))
        return turns[-1]

    yield open_turn
    for turn in turns:
        await turn.close()


def said(role, text, message_id):
    return Message(role, (Text(text),), message_id)


async def stored(memory):
    return [message.text or message.parts[0].type for message in await memory.messages("t", resource="u")]


async def pause_for_approval(memory, open_turn):
    turn = await open_turn(memory, "pausing")
    made = await turn.reserve_ids(Message("assistant", (CALL,), "made"))
    return await turn.save([said("user", "Refund.", "asked"), made], [Pause(CALL, needs_approval=True)], None)


async def test_superseded_messages_go_with_the_first_save_and_only_then(new_memory, open_turn):
    memory = new_memory(semantic_recall=True, embedder=lambda texts: [[1.0]] * len(texts))
    await memory.append("t", "first", resource="u")
    await pause_for_approval(memory, open_turn)
    edited = said("user", "Exchange.", "asked")
    turn = await open_turn(memory, replaces=("asked", "made"))
    loaded = await turn.load([edited], {})
    assert ([message.text for message in loaded.history], loaded.new, loaded.recalled) == (["first"], [edited], [])
    assert await stored(memory) == ["first", "Refund.", "tool-call"]
    assert len(await memory.pending_tool_calls("t", resource="u")) == 1
    number = await turn.save([edited], [], None)
    replayed = await open_turn(memory, replaces=("asked", "made"))
    await replayed.save([said("assistant", "Done.", "reply")], [], number)
    assert await stored(memory) == ["first", "Exchange.", "Done."]
    assert await memory.pending_tool_calls("t", resource="u") == []


async def test_an_amended_call_is_stored_in_its_message_and_its_pause(new_memory, open_turn):
    await pause_for_approval(memory := new_memory(), open_turn)
    turn = await open_turn(memory)
    for _ in range(2):
        await turn.amend([ToolCall("c", "refund", {"amount": 2})])
    [pending], (_, made) = await memory.pending_tool_calls("t", resource="u"), await memory.messages("t", resource="u")
    assert pending.args == made.tool_calls[0].args == {"amount": 2}


async def test_continued_has_the_pause_that_the_input_answers(new_memory, open_turn):
    await (memory := new_memory()).append("t", ["Refund.", Message("assistant", (CALL,))], resource="u")
    answer = parse_messages({"role": "tool", "tool_call_id": "c", "content": "done"})
    loaded = await (await open_turn(memory)).load(answer, {})
    assert (loaded.pauses, [pause.call for pause in loaded.continued]) == ([], [CALL])


async def test_a_handoff_is_kept_for_the_agent_that_made_it(new_memory, open_turn, tmp_path):
    turn = await open_turn(memory := new_memory(), agent="desk")
    turn.agent_path = ("billing",)
    await turn.save([said("user", "hi", "m")], [], None)
    await memory.export_jsonl(tmp_path / "all.jsonl")
    await (copy := Memory("sqlite://")).import_jsonl(tmp_path / "all.jsonl")
    for each in (new_memory(), copy):
        assert [(await open_turn(each, agent=name)).agent_path for name in ("desk", "other")] == [("billing",), ()]
        assert [(thread.agent, thread.metadata) for thread in await each.threads(resource="u")] == [("desk", {})]


async def test_an_edited_message_keeps_the_ending_that_follows_it(new_memory):
    memory = new_memory()
    await Agent(model=ScriptedModel(["Helo."]), memory=memory).generate("Hi.", memory=HERE)
    reply = (await memory.messages("t", resource="u"))[-1]
    await memory.edit_message("t", reply.id, "Hello.", resource="u")
    [placed] = await memory.served.endings_following("t", [reply.id], resource="u")
    assert placed.ending.finish_reason == "stop"


@pytest.fixture
def transactions(monkeypatch):
    """What SQLite was set to for each transaction that is committed."""
    seen, transact = [], Database.transact

    def watch(database, work, lock, *synced):
        def watched(db):
            seen.append("read" if lock is None else {1: "write", 2: "synced write"}[db.value("PRAGMA synchronous")])
            return work(db)

        return transact(database, watched, lock, *synced)

    monkeypatch.setattr(Database, "transact", watch)
    return seen


async def test_the_transactions_of_a_turn(transactions, tmp_path):
    memory = Memory(f"sqlite:///{tmp_path}/a.db")
    await memory.create_thread("t", resource="u", agent="desk")
    await memory.append("t", "Hello.", resource="u")
    model = ScriptedModel([call("weather", city="Oslo"), "Mild."])
    transactions.clear()
    await Agent(name="desk", model=model, tools=[weather], memory=memory).generate("Oslo?", memory=HERE)
    assert transactions == ["read", "write", "synced write"]


DURABLE_TURN = """
import asyncio, sys
from legato import Agent, Memory
from legato.durable import DurableAgent
from legato.memory.tables import calls
from legato.testing import ScriptedModel, call

def reserve_and_tell(db, reserve=calls.reserve_ids, **arguments):
    print(db.value("PRAGMA synchronous"))
    return reserve(db, **arguments)

calls.reserve_ids = reserve_and_tell
model = ScriptedModel([call("any"), "Done."])
memory = Memory(f"sqlite:///{sys.argv[1]}/chat.db")
agent = Agent(model=model, memory=memory, default_options={"telemetry": {"is_enabled": True}})
durable = DurableAgent(agent, f"sqlite:///{sys.argv[1]}/runs.db")
asyncio.run(durable.generate("Go.", memory={"thread": "t", "resource": "u"}))
"""


@pytest.mark.slow
def test_a_durable_run_syncs_its_call_ids(tmp_path):
    done = python(DURABLE_TURN, str(tmp_path))
    assert done.stdout.split() == ["2"], done.stderr  # 2 is SQLite's FULL


@pytest.mark.parametrize("during", ["guard", "instructions"])
async def test_a_message_that_is_deleted_while_a_run_is_admitted_is_not_in_its_prompt(during, new_memory):
    memory, model = new_memory(), ScriptedModel(["ok"])
    await memory.append("t", [said("user", "Forget this.", "old")], resource="u")

    async def delete(_):
        await memory.delete_messages("t", ["old"], resource="u")
        return "Be brief."

    class Guard:
        id = "deleting"

        async def process_input(self, messages, context):
            await delete(context)
            return messages

    options = {"input_processors": [Guard()]} if during == "guard" else {"instructions": delete}
    await Agent(model=model, memory=memory, **options).generate("Hi.", memory=HERE)
    assert [message.text for message in model.requests[0].messages if message.role == "user"] == ["Hi."]


async def test_a_thread_that_is_deleted_while_a_run_opens_it_is_not_in_its_prompt(new_memory, monkeypatch):
    memory, model = new_memory(), ScriptedModel(["ok"])
    await memory.append("t", [said("user", "Forget this.", "old")], resource="u")
    write = Database.write

    async def write_after_a_deletion(*args, **options):
        monkeypatch.setattr(Database, "write", write)
        await memory.delete_thread("t", resource="u")
        return await write(*args, **options)

    monkeypatch.setattr(Database, "write", write_after_a_deletion)
    thread = {"id": "t", "metadata": {"seen": "today"}}
    await Agent(model=model, memory=memory).generate("Hi.", memory={"thread": thread, "resource": "u"})
    assert [message.text for message in model.requests[0].messages] == ["Hi."]


async def test_a_run_that_answers_the_call_that_it_paused_ends_the_pause(new_memory, open_turn):
    turn = await open_turn(memory := new_memory())
    made = await turn.reserve_ids(Message("assistant", (CALL,), "made"))
    number = await turn.save([said("user", "Refund.", "asked"), made], [Pause(CALL, needs_approval=True)], None)
    await turn.save([made, Message("tool", (ToolResult("c", "refund", "Not run."),))], [], number)
    assert await memory.pending_tool_calls("t", resource="u") == []


KILLED_IN_ITS_TOOL = """
import os, sys
from legato import Agent, Approve, Memory, tool
from legato.memory.tables import claims
from legato.testing import ScriptedModel
import asyncio

claims.LEASE_SECONDS = 0.001

@tool(requires_approval=True)
def refund(amount: int) -> str:
    os.kill(os.getpid(), 9)

agent = Agent(model=ScriptedModel([]), tools=[refund], memory=Memory(sys.argv[1]))
asyncio.run(agent.resume({"c": Approve()}, memory={"thread": "t", "resource": "u"}))
"""


async def test_an_approval_that_a_killed_process_claimed_ends_as_unknown(new_memory, open_turn, database_url):
    await pause_for_approval(memory := new_memory(), open_turn)
    assert subprocess.run([sys.executable, "-c", KILLED_IN_ITS_TOOL, database_url], timeout=60).returncode == -9

    @tool(requires_approval=True)
    def refund(amount: int) -> str:
        raise AssertionError("ran twice")

    agent = Agent(model=(model := ScriptedModel(["ok"])), tools=[refund], memory=memory)
    with pytest.raises(MessageError, match="not pending"):
        await agent.resume({"c": Approve()}, memory=HERE)
    await agent.generate("Did it work?", memory=HERE)
    [result] = model.requests[0].messages[2].tool_results
    assert (result.is_error, "outcome is unknown" in result.text) == (True, True)


async def test_a_live_run_renews_its_claim(open_turn, monkeypatch):
    monkeypatch.setattr("legato.memory.tables.claims.LEASE_SECONDS", 0.04)
    await pause_for_approval(memory := Memory("sqlite://"), open_turn)
    await (await open_turn(memory)).load([], {"c": Approve()})

    def lease_end(db):
        return db.value("SELECT claimed_until FROM legato_calls")

    first = await memory._read("u", lease_end)
    async with asyncio.timeout(30):
        while await memory._read("u", lease_end) == first:
            await asyncio.sleep(0.02)
    assert await memory._read("u", lease_end) > first


async def test_a_late_result_replaces_the_unknown_outcome(new_memory, open_turn, monkeypatch):
    monkeypatch.setattr("legato.memory.tables.claims.LEASE_SECONDS", 0.001)
    number = await pause_for_approval(memory := new_memory(), open_turn)
    await (crashed := await open_turn(memory)).load([], {"c": Approve()})
    await crashed.close()
    await asyncio.sleep(0.01)
    assert await stored(memory) == ["Refund.", "tool-call", "tool-result"]
    recovered = await open_turn(memory)
    await recovered.save([Message("tool", (ToolResult("c", "refund", "refunded"),))], [], number)
    assert [result.output for m in await memory.messages("t", resource="u") for result in m.tool_results] == [
        "refunded"
    ]


@pytest.mark.parametrize("how", ["abort", "cancel"])
async def test_a_turn_sent_right_after_a_stop_sees_the_stopped_turn(how, new_memory):
    started, signal = asyncio.Event(), AbortSignal()

    async def slow_to_stop(_):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.2)

    agent = Agent(model=(model := ScriptedModel([slow_to_stop, "ok"])), memory=new_memory())
    first = asyncio.create_task(agent.generate("one", memory=HERE, abort_signal=signal))
    await started.wait()
    signal.abort() if how == "abort" else first.cancel()
    await agent.generate("two", memory=HERE)
    await asyncio.gather(first, return_exceptions=True)
    assert [message.text for message in model.requests[1].messages] == ["one", "two"]
    assert await stored(agent.memory) == ["one", "two", "ok"]


async def test_a_turn_sent_right_after_a_streams_reader_is_cancelled_sees_it(new_memory, provider):
    provider.script({"chunks": ["Step one is", " never"], "cut": 1, "stall": True}, "ok")
    agent, has_text = Agent(model=provider.model(), memory=new_memory()), asyncio.Event()

    async def read():
        async with agent.stream("one", memory=HERE) as run:
            async for _ in run.text_stream:
                has_text.set()

    reader = asyncio.create_task(read())
    await has_text.wait()
    reader.cancel()
    await agent.generate("two", memory=HERE)
    await asyncio.gather(reader, return_exceptions=True)
    assert [message["content"] for message in provider.requests[1]["messages"]] == ["one", "Step one is", "two"]
    assert await stored(agent.memory) == ["one", "Step one is", "two", "ok"]
