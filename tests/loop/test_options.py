"""How options merge, how retries are counted, and what a run has spent."""

import asyncio
import pickle
from decimal import Decimal

import pytest

from legato import Agent, Memory
from legato.errors import CredentialsError, ModelError
from legato.models import Usage, get_model
from legato.processors import RegexFilterProcessor
from legato.testing import ScriptedModel, call
from tests.support import weather

HERE = {"thread": "t", "resource": "u"}


def busy(**details):
    return ModelError("busy", status=429, **details)


class NoApologies:
    def process_output_step(self, message, context):
        if "sorry" in message.text:
            context.abort("It apologises.", retry=True)


async def test_provider_options_merge_by_key():
    model = ScriptedModel(["ok"])
    own = {"OpenAI": {"store": True, "reasoning_effort": "low"}, "anthropic": {"a": 1}}
    agent = Agent(model=model, default_options={"provider_options": own})
    await agent.generate("hi", provider_options={"openai": {"reasoningEffort": "high"}})
    assert model.requests[0].provider_options == {
        "openai": {"store": True, "reasoningEffort": "high"},
        "anthropic": {"a": 1},
    }


async def test_memory_that_is_assigned_is_used():
    agent = Agent(model=ScriptedModel(["ok"]))
    agent.memory = Memory("sqlite://")
    assert (await agent.generate("hi", memory=HERE)).warnings == []
    assert len(await agent.memory.messages("t", resource="u")) == 2


async def test_a_guards_retries_are_counted_apart(waits):
    agent = Agent(model=ScriptedModel([busy(), "sorry", "fine"]), output_processors=[NoApologies()])
    result = await agent.generate("hi", max_processor_retries=1, max_retries=5)
    assert (result.text, result.steps[0].attempts) == ("fine", 3)
    assert "max_processor_retries=1 overrides max_retries=5" in result.warnings[0]


@pytest.mark.parametrize("order", [1, -1])
async def test_the_model_sees_its_rejected_reply_without_what_a_guard_removed(order):
    model = ScriptedModel(["sorry CANARY", "fine"])
    guards = [NoApologies(), RegexFilterProcessor(["CANARY"], replacement="X")][::order]
    result = await Agent(model=model, output_processors=guards).generate("hi", max_processor_retries=1)
    shown, complaint = model.requests[1].messages[1:]
    assert (shown.role, shown.text, "It apologises." in complaint.text) == ("assistant", "sorry X", True)
    assert "sorry" not in repr(result)


async def test_a_rejected_reply_that_another_guard_blocks_is_not_shown():
    class Blocks:
        def process_output_step(self, message, context):
            if "CANARY" in message.text:
                context.abort("no")

    model = ScriptedModel(["sorry CANARY", "fine"])
    await Agent(model=model, output_processors=[NoApologies(), Blocks()]).generate("hi", max_processor_retries=1)
    assert "CANARY" not in repr(model.requests[1].messages)


async def test_runs_that_are_told_the_same_wait_come_back_at_different_times(waits):
    for _ in range(20):
        await Agent(model=ScriptedModel([busy(retry_after=2), "ok"])).generate("hi")
    assert (len(set(waits)), min(waits) >= 2, max(waits) <= 2.5) == (20, True, True)


async def test_a_model_without_a_key_falls_back_with_a_warning():
    keyless = get_model("anthropic/claude-sonnet-4-5")  # It is refused before any request.
    result = await Agent(model=[keyless, ScriptedModel(["ok"])]).generate("hi")
    assert (result.text, "no credentials" in result.warnings[0]) == ("ok", True)
    with pytest.raises(CredentialsError, match="ANTHROPIC_API_KEY"):
        await Agent(model=keyless).generate("hi")


async def test_tokens_that_were_reported_before_a_failure_are_counted(waits):
    def cut(request):
        request.report.usage = Usage(input_tokens=9000)
        return busy()

    result = await Agent(model=ScriptedModel([cut, "ok"])).generate("hi")
    assert (result.usage.input_tokens, result.usage.requests) == (9010, 2)


async def test_cost_uses_the_nearest_agents_prices_and_is_never_a_guess():
    child = Agent(name="child", model=ScriptedModel(["ok", "ok"], name="test/small"))
    model = ScriptedModel([call("agent-child", prompt="go"), "ok"] * 2, name="test/large")
    prices = {"test/large": {"input": 100, "output": 200}}
    assert (await Agent(model=model, agents=[child], prices=prices).generate("hi")).cost is None
    prices["test/small"] = {"input": 1, "output": 2}
    result = await Agent(model=model, agents=[child], prices=prices).generate("hi")
    assert result.cost == pickle.loads(pickle.dumps(result)).cost == Decimal("0.00402")
    assert Decimal(result.to_dict()["cost"]) == result.cost


def test_a_run_that_is_cancelled_as_the_program_ends_stores_what_finished(database_url):
    memory = Memory(database_url)

    async def main():
        waiting = asyncio.Event()

        async def hang(request):
            waiting.set()
            await asyncio.Event().wait()

        agent = Agent(model=ScriptedModel([call("weather", city="Oslo"), hang]), tools=[weather], memory=memory)
        task = asyncio.create_task(agent.generate("hi", memory=HERE))
        await waiting.wait()
        task.cancel()
        await asyncio.sleep(0)  # The save has been started, and asyncio.run now cancels every task.

    async def stored():
        messages = await memory.messages("t", resource="u")
        await memory.aclose()
        return [message.role for message in messages]

    asyncio.run(main())
    assert asyncio.run(stored()) == ["user", "assistant", "tool"]
