"""An agent as a tool with options, as a handoff with a filter, and as a clone."""

import asyncio

import pytest
from pydantic import BaseModel

from legato import Agent, Approve, Memory
from legato.errors import OptionError
from legato.testing import ScriptedModel, call


class Trip(BaseModel):
    city: str
    nights: int = 1


async def test_a_child_takes_typed_arguments_and_the_options_of_a_tool():
    child_model = ScriptedModel(["Booked."])
    book = Agent(model=child_model).as_tool(
        name="book", input=Trip, requires_approval=lambda args: args["nights"] > 2, to_model_output=str.upper
    )
    model = ScriptedModel([call("book", nights=3), call("book", city="Oslo", nights="3"), "Done."])
    agent = Agent(model=model, tools=[book])
    paused = await agent.generate("Go.")
    assert "city" in paused.tool_results[0].text
    await agent.resume({paused.pending_tool_calls[0].tool_call_id: Approve()}, state=paused.state)
    assert child_model.requests[0].messages[-1].text == '{"city":"Oslo","nights":3}'
    assert model.requests[-1].messages[-1].tool_results[0].text == "BOOKED."


async def test_a_child_has_a_timeout():
    slow = Agent(name="slow", model=ScriptedModel([lambda request: asyncio.sleep(10)])).as_tool(timeout=0.01)
    result = await Agent(model=ScriptedModel([call("slow", prompt="Go."), "Late."]), tools=[slow]).generate("Go.")
    assert result.tool_results[0].outcome == "unknown"


async def test_a_handoff_filters_the_earlier_messages_in_this_turn_and_the_next(tmp_path):
    def lookup() -> str:
        return "internal"

    model = ScriptedModel([call("lookup"), "Which one?", "Mended."])
    billing = Agent(name="billing", instructions="Bill.", model=model, tools={"lookup": lambda: "own"})
    desk = Agent(
        name="desk",
        model=ScriptedModel([call("lookup"), call("transfer_to_billing")]),
        tools=[lookup],
        handoffs=[billing.as_handoff(history=lambda messages: [each for each in messages if each.role == "user"])],
        memory=Memory(f"sqlite:///{tmp_path}/m.db"),
    )
    thread = {"thread": "t", "resource": "r"}
    for message in ("My invoice.", "Number 17."):
        await desk.generate(message, memory=thread)
    texts = [
        message.text or "".join(result.text for result in message.tool_results)
        for message in model.requests[-1].messages
    ]
    assert texts == ["Bill.", "My invoice.", "", "own", "Which one?", "Number 17."]
    assert "internal" in repr(await desk.memory.messages("t", resource="r"))


async def test_a_clone_has_the_changes_and_leaves_the_original():
    class Desk(Agent):
        def __init__(self, model):
            super().__init__(model=model, instructions="Be brief.", tools={"clock": lambda: "noon"})

    model = ScriptedModel(["a", "b"])
    original = Desk(model)
    original.name = "desk"
    cloned = original.clone(instructions="Be kind.")
    for agent in (cloned, original):
        await agent.generate("Hi")
    assert [(each.messages[0].text, each.tools[0].name) for each in model.requests] == [
        ("Be kind.", "clock"),
        ("Be brief.", "clock"),
    ]
    assert (type(cloned), cloned.name, cloned.clone(name="other").name) == (Desk, "desk", "other")
    with pytest.raises(OptionError, match="instructions"):
        original.clone(instruction="x")
