"""A snapshot of each released version can be resumed."""

from datetime import date
from pathlib import Path

from pydantic import BaseModel

from legato import Agent, Approve, tool
from legato.testing import ScriptedModel
from legato.workflows import StepContext, Workflow, step


class Booking(BaseModel):
    guests: list[str]
    day: date


def guests(booking: Booking, context: StepContext) -> list[str]:
    context.set_state({"days": (booking.day,)})
    return booking.guests


@step(resume_schema=bool)
def invite(guest: str, context: StepContext) -> bool:
    if not context.is_resumed:
        context.suspend({"guest": guest})
    return context.resume_data


@tool(requires_approval=True)
def reserve(seats: int) -> str:
    return f"{seats} seats"


def build(model):
    host = Workflow("host").map(lambda _: "Reserve a table.", id="prompt").then(Agent(model=model, tools=[reserve]))
    invitations = Workflow("invitations").foreach(invite, concurrency=2)
    flow = Workflow("dinner").then(guests).sleep(0).dountil(step(sorted), lambda _: True)
    return flow.branch([(bool, invitations), (bool, host)])


async def test_version_1():
    """The sample was made after the first guest had accepted, while the second guest and the agent's call waited."""
    snapshot = (Path(__file__).parent / "workflow-snapshot-v1.json").read_text()
    model = ScriptedModel(["Reserved."])
    answers = {"3:invitations/0:invite[1]#1": False, "3:host/1:agent#1": Approve()}
    result = await build(model).resume_many(answers, snapshot=snapshot)
    assert result.result == {"invitations": [True, False], "host": "Reserved."}
    assert result.input == Booking(guests=["Bob", "Ada"], day=date(2027, 1, 2))
    assert (result.state, result.usage.requests) == ({"days": (date(2027, 1, 2),)}, 2)
    assert model.requests[0].messages[-1].tool_results[0].output == "2 seats"
