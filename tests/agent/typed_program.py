"""Ordinary code that has to pass a strict type checker. It is checked, and never run."""

from typing import Any, assert_type

from pydantic import BaseModel

from legato import Agent, Memory, NextStep, Options, PendingCall, StepOptions, Tripwire, tool


class Verdict(BaseModel):
    sentiment: str


def plain(city: str) -> float:
    return 21


@tool(timeout=5)
def decorated(amount: int) -> str:
    return "paid"


def prepare(step: NextStep) -> StepOptions | None:
    return {"active_tools": ["plain"]} if step.number == 1 else None


async def main() -> None:
    tools = [plain, decorated]
    assert_type(decorated(3), str)
    untyped = Agent(model="openai/gpt-5-mini", tools=tools, memory=Memory("sqlite://"))
    judge = Agent(name="judge", model="openai/gpt-5-mini", default_options={"structured_output": {"schema": Verdict}})
    team: Agent = Agent(model="openai/gpt-5-mini", agents=[judge, untyped], handoffs=lambda context: [judge])

    assert_type((await untyped.generate("hi")).object, Any)
    assert_type((await judge.generate("hi", max_steps=2, prepare_step=prepare)).object, Verdict)
    assert_type((await judge.generate("hi", structured_output={"schema": list[int]})).object, list[int])
    assert_type(judge.generate_sync("hi").object, Verdict)

    options: Options = {"max_steps": 3, "stop_when": lambda steps: len(steps) > 2}
    result = await team.generate("hi", **options)
    assert_type(result.pending_tool_calls, list[PendingCall])
    assert_type(result.tripwire, Tripwire | None)
    async with judge.stream("hi") as run:
        async for event in run:
            if event.type == "text-delta":
                assert_type(event.text, str)
        assert_type((await run.result()).object, Verdict)
