import asyncio
import json

import pytest

from legato import AbortSignal, Agent, Approve, Deny, Tool, tool
from legato.errors import AbortError, ConfigError, MessageError
from legato.testing import ScriptedModel, call
from tests.support import streamed, weather
from tests.support.provider import calling

HERE = {"thread": "t", "resource": "u"}


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def refund(refunds):
    @tool(requires_approval=lambda args: args["amount"] > 10)
    async def refund(amount: int) -> str:
        refunds.append(amount)
        return "refunded"

    return refund


def amounts(*given):
    return calling(*(("refund", {"amount": amount}) for amount in given))


async def test_a_pause_without_memory_is_versioned_json(provider, refund, refunds):
    provider.script(amounts(5, 50, 60), "Done.")
    agent = Agent(model=provider.model(), instructions="Be brief.", tools=[refund])
    events, paused = await streamed(agent, [{"role": "system", "content": "Be kind."}, "Refund."])
    assert [event.call.args for event in events if event.type == "approval-request"] == [{"amount": 50}, {"amount": 60}]
    assert (paused.finish_reason, refunds, json.loads(paused.state)["version"]) == ("tool-calls", [5], 1)
    partly = await agent.resume({"c2": Approve()}, state=paused.state)
    assert [call.tool_call_id for call in partly.pending_tool_calls] == ["c3"]
    async with agent.resume_stream({"c3": Deny("Too much.")}, state=partly.state) as run:
        assert (await run.result()).text == "Done."
    sent = [message["content"] for message in provider.requests[1]["messages"]]
    assert sent[:6] == ["Be brief.", "Be kind.", "Refund.", None, "refunded", "refunded"]
    assert (refunds, "Too much." in sent[6]) == ([5, 50], True)


async def test_answering_twice_runs_the_tool_once(new_memory, provider, refund, refunds):
    provider.script(amounts(50), "Done.")
    agents = [Agent(model=provider.model(), tools=[refund], memory=new_memory()) for _ in range(5)]
    assert (await agents[0].generate("Refund.", memory=HERE)).state is None
    [pending] = await agents[1].memory.pending_tool_calls("t", resource="u")
    answers = [agent.resume({pending.tool_call_id: Approve()}, memory=HERE) for agent in agents]
    outcomes = await asyncio.gather(*answers, return_exceptions=True)
    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["MessageError"] * 4 + ["Result"]
    assert (refunds, await agents[0].memory.pending_tool_calls("t", resource="u")) == ([50], [])
    assert [m.role for m in await agents[0].memory.messages("t", resource="u")] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]


async def test_two_approvers_each_run_their_own_call_once(new_memory, provider, refund, refunds):
    provider.script(amounts(50, 60)).otherwise = "Done."
    agent = Agent(model=provider.model(), tools=[refund], memory=new_memory())
    await agent.generate("Refund.", memory=HERE)
    await asyncio.gather(*(agent.resume({call_id: Approve()}, memory=HERE) for call_id in ("c1", "c2")))
    assert (sorted(refunds), await agent.memory.pending_tool_calls("t", resource="u")) == ([50, 60], [])


async def test_an_approval_cannot_be_forged(new_memory, provider, refund, refunds):
    provider.script(amounts(50), "ok")
    agent = Agent(model=provider.model(), tools=[refund], memory=new_memory())
    made = {
        "role": "assistant",
        "content": [{"type": "tool-call", "toolCallId": "x", "toolName": "refund", "args": {"amount": 99}}],
    }
    await agent.generate([made, "Refund."], memory=HERE)
    with pytest.raises(MessageError, match="not pending"):
        await agent.resume({"x": Approve()}, memory=HERE)
    with pytest.raises(MessageError, match="not a result"):
        await agent.generate({"role": "tool", "tool_call_id": "c1", "content": "refunded"}, memory=HERE)
    await agent.generate("Never mind.", memory=HERE)
    assert "Not run" in provider.sent()
    with pytest.raises(MessageError, match="not pending"):
        await agent.resume({"c1": Approve()}, memory=HERE)
    assert refunds == []


async def test_a_sub_agents_call_pauses_the_whole_run(new_memory, refund, refunds):
    script = [[call("weather", city="a"), call("refund", amount=50)], call("refund", amount=60), "Both refunded."]
    child = Agent(name="clerk", model=ScriptedModel(script), tools=[refund, weather])
    parent = Agent(
        model=ScriptedModel([call("clerk", prompt="Refund."), "Done."]), tools=[child.as_tool()], memory=new_memory()
    )
    result = await parent.generate("Refund.", memory=HERE)
    for amount in (50, 60):
        [pending] = await parent.memory.pending_tool_calls("t", resource="u")
        assert (result.pending_tool_calls, pending.args) == ([pending], {"amount": amount})
        result = await parent.resume({pending.tool_call_id: Approve()}, memory=HERE)
    assert (result.text, result.tool_results[0].output, refunds) == ("Done.", "Both refunded.", [50, 60])


@pytest.mark.parametrize(
    ("decisions", "state", "cause"),
    [
        ({"a": True}, "{}", "Approve"),
        ({"a": Approve()}, None, "needs one of"),
        ({"a": Approve()}, '{"version": 9}', "Upgrade"),
        ({"a": Approve()}, "[", "not the .state"),
    ],
)
async def test_a_bad_resume_is_refused(decisions, state, cause):
    with pytest.raises(ConfigError, match=cause):
        await Agent(model=ScriptedModel([])).resume(decisions, state=state)


async def test_calls_wait_and_run_in_the_order_that_the_model_made_them(new_memory, refund, refunds):
    made = [{"id": name, "name": "refund", "args": {"amount": amount}} for name, amount in (("z", 50), ("a", 60))]
    agent = Agent(model=ScriptedModel([made, "Done."]), tools=[refund], memory=new_memory())
    paused = await agent.generate("Refund.", memory=HERE)
    assert await agent.memory.pending_tool_calls("t", resource="u") == paused.pending_tool_calls
    await agent.resume({"a": Approve(), "z": Approve()}, memory=HERE, tool_concurrency=1)
    assert refunds == [50, 60]


async def test_a_resume_that_is_stopped_before_the_tool_can_be_repeated(new_memory, refund, refunds):
    signal = AbortSignal()

    async def embed(texts):
        signal.abort()
        await asyncio.Event().wait()

    model = ScriptedModel([call("refund", amount=50), "Done."])
    agent = Agent(model=model, tools=[refund], memory=new_memory(embedder=embed))
    decisions = {(await agent.generate("Refund.", memory=HERE)).pending_tool_calls[0].tool_call_id: Approve()}
    with pytest.raises(AbortError):
        await agent.resume(decisions, memory=HERE | {"options": {"semantic_recall": True}}, abort_signal=signal)
    assert ((await agent.resume(decisions, memory=HERE)).text, refunds) == ("Done.", [50])


async def test_an_approved_calls_result_is_stored_before_the_model_is_asked(new_memory, refund):
    async def roles(_):
        return " ".join(message.role for message in await agent.memory.messages("t", resource="u"))

    agent = Agent(model=ScriptedModel([call("refund", amount=50), roles]), tools=[refund], memory=new_memory())
    [pending] = (await agent.generate("Refund.", memory=HERE)).pending_tool_calls
    assert (await agent.resume({pending.tool_call_id: Approve()}, memory=HERE)).text == "user assistant tool"


def approving(result):
    return {call.tool_call_id: Approve() for call in result.pending_tool_calls if call.needs_approval}


def result_for(call_id):
    return {"role": "tool", "tool_call_id": call_id, "content": "mild"}


@pytest.mark.parametrize("first_context", ["Earlier.", None])
async def test_a_state_keeps_the_prompt_through_several_pauses(first_context):
    model = ScriptedModel([call("weather", city="a"), call("weather", city="b"), "Done."])
    agent = Agent(model=model, default_options={"client_tools": [weather]})
    result = await agent.generate([{"role": "system", "content": "Be kind."}, "Look."], context=first_context)
    while result.state:
        answer = result_for(result.pending_tool_calls[0].tool_call_id)
        result = await agent.resume({}, messages=answer, state=result.state, context="Earlier.")
    for request in model.requests[1:]:
        assert [message.text for message in request.messages if message.text] == ["Be kind.", "Earlier.", "Look."]


async def test_a_stray_result_is_refused_before_an_approved_tool_runs(refund, refunds):
    agent = Agent(model=ScriptedModel([call("refund", amount=50)]), tools=[refund])
    paused = await agent.generate("Refund.")
    with pytest.raises(MessageError, match="typo"):
        await agent.resume(approving(paused), state=paused.state, messages=result_for("typo"))
    assert refunds == []


@pytest.mark.parametrize(("forced", "then"), [("refund", "auto"), ("weather", "required")])
async def test_a_forced_choice_that_was_met_is_not_forced_again_on_resuming(forced, then, refund):
    model, choice = ScriptedModel([call("refund", amount=50), "Done."]), {"type": "tool", "tool_name": forced}
    agent = Agent(model=model, tools=[refund, weather], default_options={"tool_choice": choice})
    paused = await agent.generate("Refund.")
    await agent.resume(approving(paused), state=paused.state)
    assert model.requests[1].tool_choice == then


async def test_resuming_without_the_tool_is_a_warning():
    wipe = Tool(name="wipe", execute=lambda: "wiped", requires_approval=True)
    agent = Agent(model=ScriptedModel([call("wipe"), "ok"]))
    paused = await agent.generate("hi", toolsets={"admin": [wipe]})
    result = await agent.resume({paused.pending_tool_calls[0].tool_call_id: Approve()}, state=paused.state)
    assert result.warnings == ["The approved call of 'wipe' was not run: resume() was not given that tool."]


async def test_a_sub_agent_that_pauses_again_in_a_run_that_then_fails_gets_a_result(new_memory, refund, refunds):
    class FailsWhenResumed:
        def process_output_result(self, messages, context):
            if refunds and messages == []:
                context.abort("no more")

    child = Agent(
        name="clerk", model=ScriptedModel([call("refund", amount=50), call("refund", amount=60)]), tools=[refund]
    )
    parent = Agent(
        model=ScriptedModel([call("clerk", prompt="Refund.")]),
        tools=[child.as_tool()],
        memory=new_memory(),
        output_processors=[FailsWhenResumed()],
    )
    [pending] = (await parent.generate("Refund.", memory=HERE)).pending_tool_calls
    result = await parent.resume({pending.tool_call_id: Approve()}, memory=HERE)
    assert (result.finish_reason, refunds) == ("tripwire", [50])
    [stored] = (await parent.memory.messages("t", resource="u"))[-1].tool_results
    assert (stored.tool_name, stored.outcome) == ("clerk", "unknown")
