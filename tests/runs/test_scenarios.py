"""One table of scenarios, played in every way of running. Each way has to leave what the direct call leaves."""

import asyncio
import itertools
import threading
from typing import NamedTuple

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from legato import Agent, Memory, tool
from legato.processors import RegexFilterProcessor
from legato.runlog import RunLog
from legato.workflows import Workflow
from tests.durable.shop import Shop
from tests.runs.ways import THREAD, running
from tests.support.provider import calling, eventually

ITEM = {"item": "a"}
ASK_CLERK = calling(("k1", "agent-clerk", {"prompt": "Refund it."}))


class Scenario(NamedTuple):
    replies: list
    effects: list
    approvals: int = 0
    question: str = "Help."
    is_workflow: bool = False
    stops: bool = False


SCENARIOS = {
    "tools": Scenario([calling(("look", ITEM), ("look", {"item": "b"})), "Two items."], ["look a", "look b"]),
    "approval": Scenario([calling(("refund", ITEM)), "Refunded."], ["refund a"], approvals=1),
    "a sub-agent's pause": Scenario([ASK_CLERK, calling(("refund", ITEM)), "Paid.", "Done."], ["refund a"], 1),
    "handoff": Scenario(
        [calling(("h1", "transfer_to_billing", {})), calling(("refund", ITEM)), "Billing here."], ["refund a"], 1
    ),
    "guards": Scenario([calling(("look", ITEM)), "It is CANARY blue."], ["look a"], question="Is CANARY there?"),
    "workflow": Scenario([calling(("refund", ITEM)), "Refunded."], ["refund a"], approvals=1, is_workflow=True),
    "stop": Scenario([calling(("look", ITEM)), calling(("w1", "linger", {}))], ["look a"], stops=True),
}


class Product:
    def __init__(self, app, name):
        self.url = app.url
        self.effects = []
        self.lingers = threading.Event()
        self.spans = InMemorySpanExporter()
        self.memory = Memory(f"sqlite:///{app.folder}/{name}.db")
        self.log = RunLog(f"sqlite:///{app.folder}/{name}.db")
        tracing = TracerProvider()
        tracing.add_span_processor(SimpleSpanProcessor(self.spans))
        trace.set_tracer_provider(tracing)  # Each way is played in a process of its own.

        async def look(item: str) -> str:
            self.effects.append(f"look {item}")
            return "there"

        @tool(requires_approval=True)
        def refund(item: str) -> str:
            self.effects.append(f"refund {item}")
            return "refunded"

        async def linger() -> str:
            self.lingers.set()
            await asyncio.sleep(60)

        guard = RegexFilterProcessor(["CANARY"])
        shared = {"model": app.model, "tools": [look, refund, linger]}
        traced = {"telemetry": {"is_enabled": True}}
        self.agent = Agent(
            name="desk",
            agents=[Agent(name="clerk", **shared)],
            handoffs=[Agent(name="billing", **shared)],
            memory=self.memory,
            run_log=self.log,
            input_processors=[guard],
            output_processors=[guard],
            default_options=traced,
            **shared,
        )
        self.flow = Workflow("flow", run_log=self.log).then(Agent(name="step", default_options=traced, **shared))

    async def left_behind(self, events):
        await self.log.flush()
        records = (await self.log.runs())[::-1]
        stored = await self.memory.messages(THREAD["thread"], resource=THREAD["resource"])
        spans = [span for span in self.spans.get_finished_spans() if span.instrumentation_scope.name == "legato"]
        return {
            "effects": sorted(self.effects),
            "events": [kind for kind, _ in itertools.groupby(event.type for event in events)],
            "text": "".join(event.text for event in events if event.type == "text-delta"),
            "messages": [(each.role, each.text, [r.text for r in each.tool_results]) for each in stored],
            "records": [(each.run_id, each.status, each.finish_reason, each.resource) for each in records],
            "logged calls": [span.name for each in records for span in each.walk() if span.kind == "tool"],
            "cost": sum(each.cost for each in records),
            # A durable run's input guards do their work before the run is stored, and so outside its trace.
            "spans": sorted(span.name for span in spans if not span.name.startswith("guard")),
        }


async def play(app, way, name):
    scenario, product = SCENARIOS[name], Product(app, way)
    async with running(way, product.flow if scenario.is_workflow else product.agent, app.url) as runner:
        started = asyncio.create_task(runner.start(scenario.question))
        if scenario.stops:
            await eventually(product.lingers.is_set)
            await runner.stop()
        await started
        for _ in range(scenario.approvals):
            assert not any(effect.startswith("refund") for effect in product.effects)
            await runner.approve()
        events = await runner.events()
    if scenario.stops:  # A direct stream ends at the stop, whatever it had yet to give.
        events = events[: [event.type for event in events].index("step-finish")]
    return await product.left_behind(events)


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize(
    "way", ["hosted", "served", *(pytest.param(way, marks=pytest.mark.slow) for way in ("durable", "served durable"))]
)
def test_a_scenario(way, name, provider, tmp_path, database_url):
    shop = Shop(provider, tmp_path, database_url)
    provider.script(*SCENARIOS[name].replies * 2)
    direct = shop.run(play, "direct", name)
    assert direct["effects"] == SCENARIOS[name].effects
    assert direct["cost"] > 0
    assert direct["spans"]
    assert "CANARY" not in str(direct)
    other = shop.run(play, way, name)
    for what in direct:
        assert other[what] == direct[what], what
    assert provider.replies == []
