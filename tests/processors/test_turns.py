"""Processors whose work spans the runs of a paused turn, and caps at the prices of `result.cost`."""

from decimal import Decimal

import pytest

from legato import Agent, Approve, Memory, tool
from legato.errors import ConfigError
from legato.processors import CompactionProcessor, TokenCostControl
from legato.testing import ScriptedModel, call
from tests.support import weather

THREAD = {"thread": "t", "resource": "r"}


def read(page: int) -> str:
    return f"page {page} " * 40


async def approve_all(agent, *, with_memory=False):
    """The last result of a turn in which every call is approved."""
    options = {"max_steps": 30, "memory": THREAD} if with_memory else {"max_steps": 30}
    result = await agent.generate("Read.", **options)
    while result.pending_tool_calls:
        decisions = {pending.tool_call_id: Approve() for pending in result.pending_tool_calls}
        if not with_memory:
            options["state"] = result.state
        result = await agent.resume(decisions, **options)
    return result


def reader(processor, *, pauses, pages=20, **options):
    model = ScriptedModel([*(call("read", page=page) for page in range(pages)), "done"])
    agent = Agent(model=model, tools=[tool(read, requires_approval=pauses)], input_processors=[processor], **options)
    return agent, model


@pytest.mark.parametrize("window", [None, 10, 500])
async def test_a_summary_survives_a_pause(window, tmp_path):
    summary_requests = []
    for pauses in (False, True):
        writer = ScriptedModel(["The story so far."] * 200)
        memory = Memory(f"sqlite:///{tmp_path}/{pauses}.db", last_messages=window) if window else None
        agent, model = reader(CompactionProcessor(400, model=writer), pauses=pauses, memory=memory)
        assert (await approve_all(agent, with_memory=bool(memory))).text == "done"
        assert all(words in repr(model.requests[-1].messages) for words in ("Read.", "The story so far.", "page 19"))
        summary_requests.append(len(writer.requests))
        if memory:
            await memory.aclose()
    assert 0 < summary_requests[1] <= summary_requests[0] + 1


@pytest.mark.parametrize("cap", [{"max_tokens": 30}, {"max_cost": 4e-5, "prices": {"*": {"input": 1, "output": 2}}}])
async def test_a_cap_for_the_turn_counts_across_resumes(cap):
    agent, model = reader(TokenCostControl(**cap, scope="turn"), pauses=True, pages=4)
    result = await approve_all(agent)
    assert (result.tripwire.reason.startswith("The turn has reached"), len(model.requests)) == (True, 2)
    agent, _ = reader(TokenCostControl(**cap), pauses=True, pages=4)
    assert (await approve_all(agent)).text == "done"


async def test_a_new_turn_has_the_whole_cap(tmp_path):
    memory = Memory(f"sqlite:///{tmp_path}/chat.db")
    agent, model = reader(TokenCostControl(max_tokens=30, scope="turn"), pauses=True, pages=2, memory=memory)
    assert (await approve_all(agent, with_memory=True)).tripwire
    assert (await agent.generate("Go on.", memory=THREAD)).text == "done"
    assert len(model.requests) == 3
    await memory.aclose()


async def test_a_cost_cap_without_prices_uses_those_of_the_result():
    model = ScriptedModel([call("weather", city="a")] * 5)
    cap = TokenCostControl(max_cost=Decimal("0.00004"))
    agent = Agent(model=model, tools=[weather], input_processors=[cap], prices={"scripted": {"input": 1, "output": 2}})
    result = await agent.generate("hi")
    assert (result.finish_reason, len(model.requests), result.cost >= Decimal("0.00004")) == ("tripwire", 2, True)


async def test_an_unknown_price_never_counts_as_zero():
    model = ScriptedModel([call("weather", city="a")] * 2)
    agent = Agent(model=model, tools=[weather], input_processors=[TokenCostControl(max_cost=1)])
    with pytest.raises(ConfigError, match=r"no price for 'scripted'.*set_price"):
        await agent.generate("hi")
    assert len(model.requests) == 1
