"""Sub-agents and handoffs."""

import pytest

from legato import Agent, Approve, tool
from legato.errors import ConfigError, OptionError
from legato.events import Handoff
from legato.messages import Source
from legato.processors import RegexFilterProcessor
from legato.testing import ScriptedModel, call
from tests.support import streamed, text_of, weather
from tests.support.provider import MODELS, calling

HERE = {"thread": "t", "resource": "u"}
TO_BILLING = call("transfer_to_billing")


def offered(request):
    return [each.name for each in request.tools]


def system_of(request):
    return [message.text for message in request.messages if message.role == "system"]


def approved_tool(name, ran):
    return tool(lambda: ran.append(name), name=name, requires_approval=True)


def approve_all(paused):
    return {pending.tool_call_id: Approve() for pending in paused.pending_tool_calls}


@pytest.mark.parametrize("dynamic", [False, True])
async def test_agents_become_tools(dynamic):
    scout = Agent(name="scout", description="Looks around.", model=ScriptedModel(["All clear."]))
    model = ScriptedModel([call("agent-scout", prompt="Look."), "Fine."])
    result = await Agent(model=model, agents=(lambda _: [scout]) if dynamic else [scout]).generate("hi")
    assert [(each.name, each.description) for each in model.requests[0].tools] == [("agent-scout", "Looks around.")]
    assert (result.tool_results[0].output, result.usage.requests) == ("All clear.", 3)


async def test_a_sub_agent_with_history_sees_the_conversation_but_not_the_instructions():
    child_model = ScriptedModel(["Ada."])
    ask = Agent(name="child", instructions="Help.", model=child_model).as_tool(history=True)
    parent = Agent(instructions="SECRET", model=ScriptedModel([call("child", prompt="Who?"), "ok"]), tools=[ask])
    await parent.generate([{"role": "system", "content": "PRIVATE"}, "I am Ada."])
    assert [message.text for message in child_model.requests[0].messages] == ["Help.", "I am Ada.", "Who?"]


@pytest.mark.parametrize("is_sync", [False, True])
async def test_an_agent_inside_a_plain_tool_counts_towards_the_run(is_sync):
    inner = Agent(model=ScriptedModel(["inner"], name="inner"))

    async def ask() -> str:
        return (await inner.generate("hi")).text

    function = (lambda: inner.generate_sync("hi").text) if is_sync else ask
    result = await Agent(model=ScriptedModel([call("ask"), "ok"]), tools=[tool(function, name="ask")]).generate("hi")
    assert (result.usage.requests, result.usage.by_model["inner"].input_tokens) == (3, 10)


async def test_a_handoff_changes_the_model_instructions_tools_and_settings():
    desk_model, billing_model = ScriptedModel([TO_BILLING]), ScriptedModel(["Refunded."])
    billing = Agent(
        name="billing",
        description="Refunds.",
        instructions="You bill.",
        model=billing_model,
        tools=[weather],
        default_options={"model_settings": {"seed": 2}},
    )
    desk = Agent(
        name="desk",
        instructions="You greet.",
        model=desk_model,
        handoffs=[billing],
        default_options={"model_settings": {"top_k": 1}},
    )
    events, result = await streamed(desk, "My money!", model_settings={"temperature": 0})
    [transfer] = desk_model.requests[0].tools
    assert (transfer.name, transfer.parameters["properties"]) == ("transfer_to_billing", {})
    assert "Refunds." in transfer.description
    [request] = billing_model.requests
    assert (system_of(request), offered(request), request.messages[1].text) == (["You bill."], ["weather"], "My money!")
    assert request.settings == {"seed": 2, "temperature": 0}
    assert (result.agent_name, result.text, result.usage.requests) == ("billing", "Refunded.", 2)
    assert [event for event in events if event.type == "handoff"] == [Handoff("billing", "desk")]


@pytest.mark.parametrize("model", MODELS)
async def test_a_handoff_passes_every_protocol(model, provider):
    provider.script(calling(("transfer_to_billing", {})), "Refunded.")
    billing = Agent(name="billing", model=provider.model(model))
    result = await Agent(name="desk", model=provider.model(model), handoffs=[billing]).generate("hi")
    assert (result.agent_name, result.text) == ("billing", "Refunded.")


@pytest.mark.parametrize("save_per_step", [False, True])
async def test_a_thread_stays_with_its_agent_until_it_is_handed_back(save_per_step, new_memory):
    billing_model = ScriptedModel(["One.", "Two.", call("transfer_to_desk")])
    billing = Agent(name="billing", model=billing_model, handoffs=lambda _: [desk])
    desk_model = ScriptedModel([TO_BILLING, "Back.", "Still me."])
    desk = Agent(name="desk", model=desk_model, handoffs=[billing], memory=new_memory(last_messages=1))
    results = [await desk.generate("hi", memory=HERE, save_per_step=save_per_step) for _ in range(4)]
    assert [result.agent_name for result in results] == ["billing", "billing", "desk", "desk"]


async def test_a_thread_whose_agent_is_gone_returns_to_the_first(new_memory):
    billing = Agent(name="billing", model=ScriptedModel(["Hello."]))
    before = Agent(name="desk", model=ScriptedModel([TO_BILLING]), handoffs=[billing], memory=new_memory())
    await before.generate("hi", memory=HERE)
    after = Agent(name="desk", model=ScriptedModel(["Me again.", "And again."]), memory=new_memory())
    result = await after.generate("hi", memory=HERE)
    assert (result.agent_name, "no longer exists" in result.warnings[0]) == ("desk", True)
    assert (await after.generate("hi", memory=HERE)).warnings == []


async def test_a_handoff_loop_ends_at_max_steps():
    ping = Agent(name="ping", model=ScriptedModel([call("transfer_to_pong")] * 3), handoffs=lambda _: [pong])
    pong = Agent(name="pong", model=ScriptedModel([call("transfer_to_ping")] * 3), handoffs=[ping])
    result = await ping.generate("hi")
    assert (result.finish_reason, len(result.steps)) == ("max-steps", 5)


async def test_of_two_handoffs_the_first_counts_and_every_call_has_a_result():
    billing, sales = (Agent(name=name, model=ScriptedModel([name])) for name in ("billing", "sales"))
    model = ScriptedModel([[call("weather", city="Oslo"), TO_BILLING, call("transfer_to_sales")]])
    result = await Agent(name="desk", model=model, tools=[weather], handoffs=[billing, sales]).generate("hi")
    assert ([each.is_error for each in result.tool_results], result.text) == ([False, False, True], "billing")


@pytest.mark.parametrize("stored", [True, False])
async def test_each_approval_runs_as_the_agent_that_asked(stored, new_memory):
    ran = []
    billing = Agent(
        name="billing", model=ScriptedModel([call("refund"), "Done."]), tools=[approved_tool("refund", ran)]
    )
    desk = Agent(
        name="desk",
        model=ScriptedModel([[call("note"), TO_BILLING]]),
        tools=[approved_tool("note", ran)],
        handoffs=[billing],
        memory=new_memory(),
    )
    result = await desk.generate("hi", memory=HERE if stored else None)
    for _ in range(2):
        result = await desk.resume(approve_all(result), **({"memory": HERE} if stored else {"state": result.state}))
    assert (ran, result.agent_name, result.text, result.warnings) == (["note", "refund"], "billing", "Done.", [])


async def test_both_agents_guards_apply_after_a_handoff(new_memory):
    billing_model = ScriptedModel(["FIRST SECOND", "FIRST SECOND"])
    billing = Agent(
        name="billing",
        model=billing_model,
        input_processors=[RegexFilterProcessor(["CARD"])],
        output_processors=[RegexFilterProcessor(["SECOND"])],
    )
    desk = Agent(name="desk", model=ScriptedModel([TO_BILLING]), handoffs=[billing], memory=new_memory())
    for _ in range(2):
        events, result = await streamed(
            desk, "my CARD", memory=HERE, output_processors=[RegexFilterProcessor(["FIRST"])]
        )
        stored = await desk.memory.messages("t", resource="u")
        shown = repr([events, result, stored, [request.messages for request in billing_model.requests]])
        assert [word for word in ("FIRST", "SECOND", "CARD") if word in shown] == []


class AtTheEnd:
    def process_output_result(self, messages, context):
        return [message.map_text(lambda text: text.replace("CANARY", "bird")) for message in messages]


async def test_a_guard_on_the_whole_result_holds_from_the_handoff_even_after_handing_back():
    billing_model = ScriptedModel([["A CANARY. ", call("transfer_to_desk")]])
    billing = Agent(name="billing", model=billing_model, output_processors=[AtTheEnd()], handoffs=lambda _: [desk])
    desk = Agent(name="desk", model=ScriptedModel([["One moment. ", TO_BILLING], "Bye."]), handoffs=[billing])
    events, result = await streamed(desk)
    assert (text_of(events), "CANARY" in repr(result)) == ("One moment. A bird. Bye.", False)
    assert [event.agent_name for event in events if event.type == "handoff"] == ["billing", "desk"]


async def test_a_hook_can_refuse_a_handoff_and_keeps_applying_after_one():
    seen = []
    billing = Agent(name="billing", model=ScriptedModel([call("weather", city="Oslo"), "ok"]), tools=[weather])
    desk = Agent(name="desk", model=ScriptedModel([TO_BILLING, "No.", TO_BILLING]), handoffs=[billing])
    assert (await desk.generate("hi", hooks={"before_tool_call": lambda _: False})).agent_name == "desk"
    await desk.generate("hi", hooks={"before_tool_call": lambda event: seen.append(event.tool_name)})
    assert seen == ["transfer_to_billing", "weather"]


def test_a_team_is_checked_when_it_is_built():
    unnamed = Agent(model=ScriptedModel([]))
    with pytest.raises(ConfigError, match="own name"):
        Agent(model=ScriptedModel([]), handoffs=[unnamed])
    with pytest.raises(OptionError, match="must be an Agent"):
        Agent(model=ScriptedModel([]), agents=[weather])
    with pytest.raises(OptionError, match="a list of agents"):
        Agent(model=ScriptedModel([]), handoffs=unnamed)


async def test_a_schema_that_a_handoff_ignores_is_warned_of():
    billing = Agent(name="billing", model=ScriptedModel(["ok"]), default_options={"structured_output": {"schema": int}})
    result = await Agent(name="desk", model=ScriptedModel([TO_BILLING]), handoffs=[billing]).generate("hi")
    assert (result.object, "schema of the agent 'billing' was ignored" in result.warnings[0]) == (None, True)


async def test_a_hook_that_skips_a_handoff_keeps_the_agent():
    billing = Agent(name="billing", model=ScriptedModel([]))
    desk = Agent(name="desk", model=ScriptedModel([TO_BILLING, "No."]), handoffs=[billing])
    result = await desk.generate("hi", hooks={"before_tool_call": lambda _: {"proceed": False, "output": "Closed."}})
    assert (result.agent_name, result.tool_results[0].output) == ("desk", "Closed.")


@pytest.mark.parametrize("pauses", [False, True])
async def test_the_next_agents_guards_see_all_that_the_caller_said_in_the_turn(pauses, new_memory):
    model, guard = ScriptedModel(["ok"]), RegexFilterProcessor(rules=["SECRET"], strategy="redact")
    billing = Agent(name="billing", model=model, input_processors=[guard])
    script = [call("sign"), TO_BILLING] if pauses else [TO_BILLING]
    desk = Agent(
        model=ScriptedModel(script), tools=[approved_tool("sign", [])], handoffs=[billing], memory=new_memory()
    )
    options = {"memory": HERE, "context": [{"role": "system", "content": "Rule SECRET"}, "Note SECRET"]}
    result = await desk.generate("Ask SECRET", **options)
    if pauses:
        await desk.resume(approve_all(result), **options)
    said = [message.text for message in model.requests[0].messages if message.text]
    assert said == ["Rule [REDACTED]", "Note [REDACTED]", "Ask [REDACTED]"]
    stored = await desk.memory.messages("t", resource="u")
    assert [message.text[:3] for message in stored if message.text] == ["Ask", "ok"]


@pytest.mark.parametrize("names", [("客服", "销售"), ("a" * 70 + "1", "a" * 70 + "2")])
async def test_agents_of_any_name_get_tools_of_their_own(names):
    team = [Agent(name=name, model=ScriptedModel(["ok"])) for name in names]
    model = ScriptedModel([lambda request: call(offered(request)[-1])])
    result = await Agent(model=model, agents=team, handoffs=team).generate("hi")
    assert (len(set(offered(model.requests[0]))), result.agent_name) == (4, names[1])


@pytest.mark.parametrize("pauses", [False, True])
async def test_a_sub_agents_sources_reach_the_parent_through_its_guards(pauses):
    search = tool(lambda: [Source("https://example.com/a", "The SECRET plan")], name="search")
    script = [call("search"), *[call("sign")] * pauses, "Found."]
    child = Agent(name="librarian", model=ScriptedModel(script), tools=[search, approved_tool("sign", [])])
    guard = RegexFilterProcessor(rules=["SECRET"], strategy="redact")
    model = ScriptedModel([call("agent-librarian", prompt="Look."), "ok"])
    parent = Agent(model=model, agents=[child], output_processors=[guard])
    result = await parent.generate("hi")
    if pauses:
        result = await parent.resume(approve_all(result), state=result.state)
    assert result.sources == [Source("https://example.com/a", "The [REDACTED] plan")]
    assert result.tool_results[0].text == "Found."


async def test_the_call_of_an_agent_that_is_gone_does_not_run_another_agents_tool(new_memory):
    ran = []
    team = [Agent(name="billing", model=ScriptedModel([call("pay")]), tools=[approved_tool("pay", [])])]
    model = ScriptedModel([TO_BILLING, "Sorry."])
    desk = Agent(model=model, tools=[approved_tool("pay", ran)], handoffs=lambda _: team, memory=new_memory())
    paused = await desk.generate("hi", memory=HERE)
    team.clear()
    result = await desk.resume(approve_all(paused), memory=HERE)
    assert (ran, result.tool_results[0].outcome, result.text) == ([], "not-run", "Sorry.")
    assert any("was not run" in warning for warning in result.warnings)
