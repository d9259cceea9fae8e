"""A record never says "not run" of a sub-agent or a workflow that has done part of its work."""

import pytest

from legato import Agent, Approve, Memory, tool
from legato.errors import ModelError, ToolError
from legato.processors import PIIDetector, TokenCostControl
from legato.testing import ScriptedModel, call
from legato.workflows import Workflow

THREAD = {"thread": "t", "resource": "r"}


@tool(requires_approval=True)
def pay(to: str) -> str:
    return f"Paid {to}, receipt to {to}@example.com."


def payer():
    return Agent(name="payer", model=ScriptedModel([[call("pay", to="ada"), call("pay", to="bob")]]), tools=[pay])


def middle():
    return Agent(name="middle", model=ScriptedModel([call("payer", prompt="Pay.")]), tools=[payer().as_tool()])


CHILDREN = {
    "agent": lambda: (payer().as_tool(name="child"), {"prompt": "Pay."}),
    "nested": lambda: (middle().as_tool(name="child"), {"prompt": "Pay."}),
    "agent step": lambda: (Workflow("w").then(payer()).as_tool(name="child"), {"inputData": "Pay."}),
    "items": lambda: (Workflow("w").foreach(pay, concurrency=2).as_tool(name="child"), {"inputData": ["ada", "bob"]}),
}


async def abandoned(kind, tmp_path, *, approves, **settings):
    child, arguments = CHILDREN[kind]()
    model = ScriptedModel([call("child", **arguments), "Fine."])
    agent = Agent(model=model, tools=[child], memory=Memory(f"sqlite:///{tmp_path}/m.db"), **settings)
    paused = await agent.generate("Pay both.", memory=THREAD)
    if approves:
        await agent.resume({paused.pending_tool_calls[0].tool_call_id: Approve()}, memory=THREAD)
    await agent.generate("Never mind.", memory=THREAD)
    [told] = [result for message in model.requests[-1].messages for result in message.tool_results]
    [stored] = [result for message in await agent.memory.messages("t", resource="r") for result in message.tool_results]
    assert told == stored
    return stored


@pytest.mark.parametrize("kind", CHILDREN)
async def test_the_model_and_the_thread_are_told_what_ran(kind, tmp_path):
    result = await abandoned(kind, tmp_path, approves=True)
    ran, did_not = ("item 0", "item 1") if kind == "items" else ("Paid ada", "bob")
    assert (ran in result.text, did_not in result.text, "Not run" in result.text) == (True, False, False)
    assert result.outcome == "unknown"


@pytest.mark.parametrize("kind", CHILDREN)
async def test_a_child_that_has_done_nothing_was_not_run(kind, tmp_path):
    result = await abandoned(kind, tmp_path, approves=False)
    assert (result.text.startswith("Not run"), result.outcome) == (True, "denied")


def without_address(message):
    return message.map_text(lambda text: text.replace("ada@example.com", "someone"))


class AtTheEnd:
    def process_output_result(self, messages, context):
        return [without_address(message) for message in messages]


class ByStep:
    def process_output_step(self, message, context):
        return without_address(message)


@pytest.mark.parametrize("kind", ["agent", "nested", "agent step"])
@pytest.mark.parametrize("guard", [PIIDetector(strategy="redact"), AtTheEnd(), ByStep()], ids=["pii", "end", "step"])
async def test_the_report_passes_the_parents_guards(kind, guard, tmp_path):
    result = await abandoned(kind, tmp_path, approves=True, output_processors=[guard])
    assert "Paid ada" in result.text
    assert "ada@example.com" not in result.text


async def test_a_report_that_a_guard_empties_does_not_say_that_nothing_ran(tmp_path):
    class Empties:
        def process_output_result(self, messages, context):
            return [each.map_text(lambda _: "") if each.role == "tool" else each for each in messages]

    result = await abandoned("agent", tmp_path, approves=True, output_processors=[Empties()])
    assert ("may have been done" in result.text, result.outcome) == (True, "unknown")


def charge(to: str) -> str:
    return "Charged."


def receipt(text: str) -> str:
    raise OSError("The printer's password is hunter2.")


def charging_agent(last_reply, **settings):
    model = ScriptedModel([call("charge", to="ada"), last_reply])
    return Agent(name="clerk", model=model, tools=[charge], **settings)


def charger(last_reply, **settings):
    return charging_agent(last_reply, **settings).as_tool(name="child"), {"prompt": "Charge."}


def charging_step(last_reply, **settings):
    return Workflow("w").then(charging_agent(last_reply, **settings)).as_tool(name="child"), {"inputData": "Charge."}


def fail_to_report(step):
    raise OSError("The password is hunter2.")


def refuse_to_report(step):
    raise ToolError("No report.")


FAILING_CHILDREN = {
    "workflow": lambda: (Workflow("w").then(charge).then(receipt).as_tool(name="child"), {"inputData": "ada"}),
    "agent whose model fails": lambda: charger(ModelError("The key is hunter2.", status=401)),
    "agent that is cut off": lambda: charger({"text": "I ha", "finish_reason": "length"}),
    "agent whose callback fails": lambda: charger("Done.", default_options={"on_step_finish": fail_to_report}),
    "agent whose callback refuses": lambda: charger("Done.", default_options={"on_step_finish": refuse_to_report}),
    "step whose model fails": lambda: charging_step(ModelError("The key is hunter2.", status=401)),
    "step that is cut off": lambda: charging_step({"text": "I ha", "finish_reason": "length"}),
    "step at its cap": lambda: charging_step("Done.", input_processors=[TokenCostControl(max_tokens=1)]),
}


@pytest.mark.parametrize("kind", FAILING_CHILDREN)
async def test_a_child_that_fails_after_an_effect_says_what_ran(kind):
    child, arguments = FAILING_CHILDREN[kind]()
    result = await Agent(model=ScriptedModel([call("child", **arguments), "Fine."]), tools=[child]).generate("Go.")
    [told] = result.tool_results
    assert told.is_error
    assert "charge" in told.text.partition("Only this has run:")[2]
    assert "hunter2" not in told.text
