"""What a run keeps from before a suspension, and what keeps two runs apart."""

import json

import pytest

from legato import Agent, ToolContext, tool
from legato.errors import ResumeError
from legato.messages import Source
from legato.testing import ScriptedModel, call
from legato.workflows import StepContext, Workflow, step

HANDBOOK = Source(url="knowledge:handbook#0-9", title="handbook")


def wait(value, context: StepContext):
    if not context.is_resumed:
        context.suspend(value)
    return context.resource


def look_up() -> dict:
    return {"source": HANDBOOK}


async def test_warnings_and_sources_outlast_suspensions_and_come_once():
    @tool
    def check(value: int, context: ToolContext) -> int:
        context.warn("The index is stale.")
        return value

    agent = Agent(name="reader", model=ScriptedModel([call("look_up"), *["no JSON"] * 3]), tools=[look_up])
    output = {"schema": int, "error_strategy": "fallback", "fallback_value": 7}
    flow = Workflow("w").then(step(agent, options={"structured_output": output})).then(check).then(wait).then(wait)

    first = await flow.start("How many?")
    second = await flow.resume(True, snapshot=first.snapshot)
    done = await flow.resume(True, snapshot=second.snapshot)

    fallback, stale = done.warnings
    assert "fallback value" in fallback
    assert stale == "The index is stale."
    assert done.sources == first.sources == [HANDBOOK]
    assert done.snapshot.count("The index is stale.") == 1


async def test_a_resumed_run_keeps_its_resource():
    flow = Workflow("w").then(wait)
    paused = await flow.start(1, resource="ada")

    assert (await flow.resume(True, snapshot=paused.snapshot)).result == "ada"
    assert (await flow.resume(True, snapshot=paused.snapshot, resource="ada")).result == "ada"
    with pytest.raises(ResumeError, match="another resource"):
        await flow.resume(True, snapshot=paused.snapshot, resource="bob")


async def test_two_workflows_with_one_run_id_share_no_idempotency_key():
    keys = []

    def pay(amount: int, context: StepContext) -> int:
        keys.append(context.idempotency_key)
        return amount

    @tool
    def book(amount: int, context: ToolContext) -> str:
        keys.append(context.idempotency_key)
        return "booked"

    for name in ("charge", "refund"):
        await Workflow(name).then(pay).then(book).start(5, run_id="order-7")
    assert len(set(keys)) == 4


async def test_a_workflows_sources_reach_the_agent_that_called_it():
    reader = Agent(name="reader", model=ScriptedModel([call("look_up"), "Found."]), tools=[look_up])
    model = ScriptedModel([call("workflow-read", inputData="Find it."), "Done."])
    result = await Agent(model=model, workflows=[Workflow("read").then(reader)]).generate("Go.")
    assert result.sources == [HANDBOOK]


async def test_equal_sets_are_stored_alike():
    flow = Workflow("w").then(wait)
    inputs = [json.loads((await flow.start(members)).snapshot)["start"]["input"] for members in ({0, 8}, {8, 0})]
    assert inputs[0] == inputs[1]
