"""The user's say between steps: prepare_step, stop_when, active_tools, on_finish, validators, edits and progress."""

import asyncio

import pytest
from pydantic import BaseModel

from legato import Agent, Approve, Tool, ToolContext, tool
from legato.errors import ConfigError, MessageError, OptionError, StructuredOutputError
from legato.models import ModelResponse, ToolCall
from legato.processors import RegexFilterProcessor
from legato.testing import ScriptedModel, call
from tests.support import streamed, weather

HERE = {"thread": "t", "resource": "u"}
OSLO = call("weather", city="Oslo")


def offered(request):
    return [each.name for each in request.tools]


def counting(ran, name="wipe", **options):
    async def execute(amount: int = 0) -> str:
        ran.append(amount)
        return "done"

    return tool(execute, name=name, **options)


async def test_a_tool_that_is_not_active_is_neither_offered_nor_run():
    ran = []
    model = ScriptedModel([call("wipe"), "Sorry."])
    result = await Agent(model=model, tools=[weather, counting(ran)]).generate("hi", active_tools=["weather"])
    assert (offered(model.requests[0]), ran, result.tool_results[0].is_error) == (["weather"], [], True)


async def test_an_empty_list_of_active_tools_means_none():
    model = ScriptedModel(["ok"])
    await Agent(model=model, tools=[weather]).generate("hi", active_tools=[])
    assert offered(model.requests[0]) == []


async def test_a_misspelled_active_tool_is_refused_before_any_request():
    with pytest.raises(ConfigError, match="Did you mean 'weather'"):
        await Agent(model=ScriptedModel([]), tools=[weather]).generate("hi", active_tools=["wether"])


async def test_prepare_step_changes_one_step_only():
    ran, seen = [], []
    usual, special = ScriptedModel([OSLO, "Done."]), ScriptedModel([call("wipe")], name="special")

    async def prepare(step):
        seen.append((step.number, len(step.steps), step.messages[-1].role, step.request_context))
        if step.number == 2:
            return {
                "model": special,
                "instructions": "Tidy up.",
                "tools": [counting(ran)],
                "toolChoice": "required",
                "model_settings": {"temperature": 1},
                "provider_options": {"openai": {"b": 2}},
            }

    agent = Agent(model=usual, instructions="Be brief.", tools=[weather])
    options = {"model_settings": {"top_p": 0.5}, "provider_options": {"openai": {"a": 1}}}
    result = await agent.generate("hi", prepare_step=prepare, request_context="ada", **options)
    assert seen == [(1, 0, "user", "ada"), (2, 1, "tool", "ada"), (3, 2, "tool", "ada")]
    [changed] = special.requests
    assert (changed.messages[0].text, offered(changed), changed.tool_choice) == ("Tidy up.", ["wipe"], "required")
    assert (changed.settings, changed.provider_options) == (
        {"top_p": 0.5, "temperature": 1},
        {"openai": {"a": 1, "b": 2}},
    )
    last = usual.requests[1]
    assert (last.messages[0].text, offered(last), last.tool_choice) == ("Be brief.", ["weather"], "auto")
    assert (last.settings, ran, result.text) == ({"top_p": 0.5}, [0], "Done.")


@pytest.mark.parametrize(
    ("returned", "said"),
    [
        ({"modle": "x"}, "Did you mean 'model'"),
        ("text", "must be a dict"),
        ({"tool_choice": {"tool_name": "x"}}, "'x'"),
    ],
)
async def test_what_prepare_step_returns_is_checked(returned, said):
    with pytest.raises(ConfigError, match=said):
        await Agent(model=ScriptedModel([]), tools=[weather]).generate("hi", prepare_step=lambda _: returned)


async def test_a_tool_from_prepare_step_can_be_approved():
    ran = []
    agent = Agent(model=ScriptedModel([call("wipe"), "Done."]))
    options = {"prepare_step": lambda _: {"tools": [counting(ran, requires_approval=True)]}}
    paused = await agent.generate("hi", **options)
    await agent.resume({paused.pending_tool_calls[0].tool_call_id: Approve()}, state=paused.state, **options)
    assert ran == [0]


async def test_stop_when_ends_the_run_after_the_tools_and_the_thread_goes_on(new_memory):
    agent = Agent(model=ScriptedModel([OSLO, OSLO, "Later."]), tools=[weather], memory=new_memory())
    result = await agent.generate("hi", memory=HERE, stop_when=lambda steps: len(steps) == 2, max_steps=2)
    assert (result.finish_reason, len(result.tool_results), result.warnings) == ("stop-condition", 2, [])
    assert (await agent.generate("And?", memory=HERE, stop_when=[lambda _: True])).finish_reason == "stop"


async def test_stopping_before_a_structured_answer_is_no_silent_success():
    agent = Agent(model=ScriptedModel([OSLO]), tools=[weather])
    with pytest.raises(StructuredOutputError, match="stop_when"):
        await agent.generate("hi", stop_when=lambda _: True, structured_output={"schema": int})


async def test_on_finish_gets_the_result_once_it_is_stored(new_memory):
    memory, seen = new_memory(), []

    async def report(result):
        seen.append((result.text, len(await memory.messages("t", resource="u"))))

    await streamed(Agent(model=ScriptedModel(["ok"]), memory=memory), memory=HERE, on_finish=report)
    assert seen == [("ok", 2)]


async def test_a_failing_on_finish_is_a_warning():
    result = await Agent(model=ScriptedModel(["ok"])).generate("hi", on_finish=lambda _: 1 / 0)
    assert (result.text, result.warnings) == ("ok", ["on_finish raised ZeroDivisionError."])


async def test_steering_does_not_belong_to_the_legacy_method():
    with pytest.raises(OptionError, match=r"belongs to generate\(\)"):
        await Agent(model=ScriptedModel([])).generate_legacy("hi", stop_when=bool)


class Order(BaseModel):
    amount: int


@pytest.mark.parametrize("second_model", [False, True])
async def test_a_validator_has_the_answer_repaired(second_model):
    seen = []

    async def within_limit(order, limit):
        seen.append(order.amount)
        if order.amount > limit:
            raise ValueError(f"at most {limit}")

    writer = ScriptedModel([{"object": {"amount": 99}}, {"object": {"amount": 5}}])
    output = {
        "schema": Order,
        "validate": within_limit,
        "repair_attempts": 1,
        "model": writer if second_model else None,
    }
    agent = Agent(model=ScriptedModel(["Five."]) if second_model else writer)
    result = await agent.generate("hi", structured_output=output, request_context=10)
    assert (result.object, seen) == (Order(amount=5), [99, 5])
    shown, complaint = writer.requests[1].messages[-2:]
    assert ("99" in shown.text, "at most 10" in complaint.text) == (True, True)


async def test_a_validator_that_is_never_satisfied_raises():
    def never(order, context):
        raise ValueError("no such customer")

    with pytest.raises(StructuredOutputError, match="no such customer"):
        await Agent(model=ScriptedModel(['{"amount": 1}'])).generate(
            "hi", structured_output={"schema": Order, "validate": never}
        )


@pytest.mark.parametrize("stored", [True, False])
async def test_an_approval_may_edit_the_arguments(stored, new_memory):
    ran, model = [], ScriptedModel([call("refund", amount=500), "Done."])
    agent = Agent(
        model=model,
        tools=[counting(ran, "refund", requires_approval=True)],
        memory=new_memory(),
        output_processors=[RegexFilterProcessor(["666"])],
    )
    paused = await agent.generate("Refund.", memory=HERE if stored else None)
    where = {"memory": HERE} if stored else {"state": paused.state}
    call_id = paused.pending_tool_calls[0].tool_call_id
    for bad, said in (({"amount": "much"}, "amount"), ({"amount": 666}, "guard")):
        with pytest.raises(MessageError, match=said):
            await agent.resume({call_id: Approve(args=bad)}, **where)
    await agent.resume({call_id: Approve(args={"amount": 50})}, **where)
    assert ran == [50]
    assert model.requests[-1].messages[1].tool_calls[0].args == {"amount": 50}
    if stored:
        assert (await agent.memory.messages("t", resource="u"))[1].tool_calls[0].args == {"amount": 50}


async def test_an_edit_reaches_a_sub_agents_call_and_a_bad_one_leaves_it_waiting():
    ran = []
    refund = counting(ran, "refund", requires_approval=True)
    child = Agent(name="clerk", model=ScriptedModel([call("refund", amount=500), "Paid."]), tools=[refund])
    parent = Agent(model=ScriptedModel([call("agent-clerk", prompt="Pay."), "Done."]), agents=[child])
    paused = await parent.generate("hi")
    call_id = paused.pending_tool_calls[0].tool_call_id
    refused = await parent.resume({call_id: Approve(args={"amount": "much"})}, state=paused.state)
    assert (refused.pending_tool_calls, "refused" in refused.warnings[0]) == (paused.pending_tool_calls, True)
    done = await parent.resume({call_id: Approve(args={"amount": 5})}, state=refused.state)
    assert (done.text, ran) == ("Done.", [5])


async def reporting(context: ToolContext) -> str:
    await context.emit({"found": "CANARY", "share": 0.5})
    return "done"


def reporting_in_a_thread(context: ToolContext) -> str:
    return asyncio.run(reporting(context))


class StreamOnly:
    def process_output_stream(self, text, context):
        return text.replace("CANARY", "[REDACTED]")


class StepOnly:
    def process_output_step(self, message, context):
        return message.map_text(lambda text: text.replace("CANARY", "[REDACTED]"))


@pytest.mark.parametrize("function", [reporting, reporting_in_a_thread])
@pytest.mark.parametrize(
    "guard", [None, RegexFilterProcessor(["CANARY"], replacement="[REDACTED]"), StreamOnly(), StepOnly()]
)
async def test_progress_is_streamed_through_the_guards(function, guard):
    agent = Agent(model=ScriptedModel([call("work"), "ok"]), tools=[tool(function, name="work")])
    events, result = await streamed(agent, output_processors=[guard] if guard else [])
    progress, finished = (event for event in events if event.type in ("tool-progress", "tool-result"))
    assert progress.data == {"found": "[REDACTED]" if guard else "CANARY", "share": 0.5}
    assert (progress.tool_call_id, progress.tool_name, result.text) == (finished.tool_call_id, "work", "ok")


async def test_blocked_progress_does_not_interrupt_the_tool():
    agent = Agent(model=ScriptedModel([call("reporting"), "ok"]), tools=[reporting])
    events, result = await streamed(agent, output_processors=[RegexFilterProcessor(["CANARY"], strategy="block")])
    assert ("CANARY" in repr(events), result.tool_results[0].output) == (False, "done")
    assert "blocked a progress report" in result.warnings[0]


async def test_a_tool_knows_its_thread_and_resource_also_in_a_sub_agent(new_memory):
    def whose(context: ToolContext) -> list[str | None]:
        seen.append([context.thread, context.resource])
        return []

    seen = []
    child = Agent(name="child", model=ScriptedModel([call("whose"), "ok"]), tools=[whose])
    model = ScriptedModel([call("whose"), call("agent-child", prompt="go"), "ok", call("whose"), "ok"])
    parent = Agent(model=model, tools=[whose], agents=[child], memory=new_memory())
    await parent.generate("hi", memory=HERE)
    await parent.generate("hi")
    assert seen == [["t", "u"], ["t", "u"], [None, None]]


@pytest.mark.parametrize("waits_for", ["result", "approval"])
async def test_a_providers_own_call_never_runs_a_local_tool_of_its_name(waits_for):
    ran = []
    asked = ModelResponse((ToolCall("c", "shell", {}, waits_for=waits_for),))
    paused = await Agent(model=ScriptedModel([asked]), tools=[counting(ran, "shell")]).generate("hi")
    assert ([each.needs_approval for each in paused.pending_tool_calls], ran) == ([waits_for == "approval"], [])


async def test_a_tools_instructions_and_warnings_reach_the_run_once():
    tools = [Tool(name=name, execute=lambda: "") for name in ("a", "b")]
    for each in tools:
        each.instructions, each.warnings = "Mind the gap.", ("A tool was left out.",)
    model = ScriptedModel(["ok"])
    result = await Agent(model=model, instructions="Be brief.", tools=tools).generate("hi")
    assert [message.text for message in model.requests[0].messages] == ["Be brief.", "Mind the gap.", "hi"]
    assert result.warnings == ["A tool was left out."]


async def test_a_tool_can_warn():
    def search(context: ToolContext) -> str:
        context.warn("The index is stale.")
        return "found"

    result = await Agent(model=ScriptedModel([call("search"), "ok"]), tools=[search]).generate("hi")
    assert result.warnings == ["The index is stale."]


async def test_a_validator_that_returns_false_refuses_the_answer():
    output = {"schema": Order, "validate": lambda order, _: order.amount < 10}
    agent = Agent(model=ScriptedModel(['{"amount": 1}', '{"amount": 99}']))
    assert (await agent.generate("hi", structured_output=output)).object == Order(amount=1)
    with pytest.raises(StructuredOutputError, match="validator refused"):
        await agent.generate("hi", structured_output=output)


@pytest.mark.parametrize("has_namesake", [False, True])
async def test_an_approval_runs_the_tool_that_prepare_step_gave_for_that_step(has_namesake, new_memory):
    prepared = tool(lambda: "prepared", name="pay", requires_approval=True)
    own = [weather, tool(lambda: "the agent's own", name="pay")] if has_namesake else [weather]

    def prepare(step):
        if step.number == 2 and step.steps[-1].tool_results[0].tool_name == "weather":
            return {"tools": [prepared]}
        return None

    model = ScriptedModel([OSLO, call("pay"), "ok"])
    agent = Agent(model=model, tools=own, memory=new_memory(), default_options={"prepare_step": prepare})
    [pending] = (await agent.generate("hi", memory=HERE)).pending_tool_calls
    result = await agent.resume({pending.tool_call_id: Approve()}, memory=HERE)
    assert (result.tool_results[0].output, result.warnings) == ("prepared", [])
