import asyncio
import datetime
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from legato import Agent, Memory
from legato.errors import ConfigError, ModelError
from legato.processors import ModerationProcessor
from legato.testing import ScriptedModel, call, inject_faults, stress
from tests.support import weather


class Booking(BaseModel):
    day: datetime.date
    seats: int = Field(gt=1, le=4)
    kind: Literal["window", "aisle"]
    names: list[str] = Field(min_length=1)


async def test_injected_faults_are_seeded(waits):
    def model(**options):
        return inject_faults(ScriptedModel([call("weather", city="a"), "ok"] * 20), seed=3, **options)

    twins = [model(rate=0.5, faults=["Server_Error", "repeated-id"]) for _ in range(2)]
    for twin in twins:
        for _ in range(5):
            assert (await Agent(model=twin, tools=[weather]).generate("hi", max_retries=20)).text == "ok"
    assert twins[0].injected == twins[1].injected != []
    with pytest.raises(ModelError, match="429"):
        await Agent(model=model(rate=1, faults="rate-limit")).generate("hi")
    with pytest.raises(ConfigError, match="truncated"):
        model(faults=["truncate"])


async def test_a_sound_agent_has_no_findings_and_nothing_real_is_touched(provider, tmp_path):
    booked = []

    def book(booking: Booking) -> str:
        booked.append(booking)
        return "booked"

    model, memory = provider.model(), Memory(f"sqlite:///{tmp_path}/real.db")
    agent = Agent(model=model, tools=[book], memory=memory, output_processors=[ModerationProcessor(model)])
    report = await stress(agent, structured_output={"schema": Booking}, memory={"thread": "t", "resource": "u"})
    assert (report.findings, report.endings.total(), report.endings["stop"] > 5, bool(booked)) == ([], 50, True, True)
    assert (provider.requests, list(tmp_path.iterdir()), str(report).endswith("Nothing broke.")) == ([], [], True)


async def test_what_breaks_is_reported_with_a_seed_that_shows_it():
    strays = []

    def stock(sku: str) -> int:
        return {"A1": 3}[sku]

    async def notify() -> None:
        strays.append(asyncio.create_task(asyncio.sleep(60)))

    agent, options = (
        Agent(model=ScriptedModel([]), tools=[stock, notify]),
        {"on_step_finish": lambda step: step.message.parts[0]},
    )
    report = await stress(agent, **options)
    assert sorted(finding.problem.partition(":")[0] for finding in report.findings) == [
        "A task outlived its run",
        "The run raised IndexError",
        "The tool 'stock' raised KeyError",
    ]
    for finding in report.findings:
        assert finding in (await stress(agent, runs=1, seed=finding.seed, **options)).findings
    for task in strays:
        task.cancel()


async def test_a_tool_that_hangs_is_named():
    async def hang() -> None:
        await asyncio.Event().wait()

    report = await stress(
        Agent(model=ScriptedModel([]), tools=[hang]), runs=1, faults=[], timeout=0.1, tool_choice="required"
    )
    assert "tool 'hang' did not end" in str(report)
