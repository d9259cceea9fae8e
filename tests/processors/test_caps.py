"""Every request below a run is counted, and has to pass the run's cap."""

import asyncio
import json
from decimal import Decimal

import pytest

from legato import AbortSignal, Agent, Memory, wait_for_background
from legato.errors import AbortError, ModelError
from legato.models import ModelResponse, Text, TextDelta, Usage
from legato.processors import ModerationProcessor, TokenCostControl
from legato.testing import ScriptedModel, call
from legato.workflows import Workflow
from tests.support.provider import MODELS

PRICES = {"*": {"input": 10_000, "output": 0}}  # A scripted reply costs $0.10.


def look() -> str:
    return "nothing"


def capped(model, max_cost=0.25, guards=(), **options):
    return Agent(model=model, prices=PRICES, input_processors=[TokenCostControl(max_cost=max_cost), *guards], **options)


def slowly(reply):
    async def answer(request):
        await asyncio.sleep(0.01)
        return reply

    return answer


def endless_child(**options):
    model = ScriptedModel([slowly(call("look"))] * 1000)
    return model, Agent(name="child", model=model, tools=[look], default_options={"max_steps": 50}, **options)


def in_a_tool(child):
    async def ask(prompt: str) -> str:
        return (await child.generate(prompt)).text

    return ask


def in_a_sync_tool(child):
    def ask(prompt: str) -> str:
        return child.generate_sync(prompt).text

    return ask


WAYS = {
    "sub-agent": lambda child: child.as_tool(name="ask"),
    "async tool": in_a_tool,
    "sync tool": in_a_sync_tool,
    "agent step": lambda child: Workflow("flow").then(child).as_tool(name="ask"),
    "function step": lambda child: Workflow("flow").then(in_a_tool(child)).as_tool(name="ask"),
}


@pytest.mark.parametrize("children", [1, 20])
@pytest.mark.parametrize("way", WAYS)
async def test_children_stop_at_the_cap_above_them(way, children):
    childs, child = endless_child(prices=PRICES)
    model = ScriptedModel([[call("ask", prompt="Dig.")] * children, "never"])
    result = await capped(model, tools=[WAYS[way](child)]).generate("Go.", tool_concurrency=20)
    assert (result.tripwire.processor_id, result.cost) == ("token-cost-control", Decimal("0.3"))
    assert (len(model.requests), len(childs.requests), result.usage.requests) == (1, 2, 3)


async def test_children_far_from_the_cap_run_at_once():
    everyone = asyncio.Barrier(5)

    async def together(request):
        await everyone.wait()
        return "found"

    child = Agent(name="child", model=ScriptedModel([together] * 5))
    model = ScriptedModel([[call("ask", prompt="Dig.")] * 5, "done"])
    async with asyncio.timeout(20):
        result = await capped(model, max_cost=100, tools=[child.as_tool(name="ask")]).generate("Go.")
    assert (result.text, result.cost) == ("done", Decimal("0.7"))


@pytest.mark.parametrize("error_strategy", ["strict", "warn"])
async def test_a_guard_that_the_cap_refuses_lets_nothing_through(error_strategy):
    judge = ScriptedModel([json.dumps({"category_scores": None, "reason": None})])
    guard = ModerationProcessor(judge, error_strategy=error_strategy)
    result = await capped(ScriptedModel(["unchecked"]), max_cost=0.1, output_processors=[guard]).generate("Hi")
    assert (result.tripwire.processor_id, result.text, judge.requests) == ("token-cost-control", "", [])


async def test_a_guard_on_a_stream_does_not_wait_for_that_stream():
    class Asks:
        async def process_output_stream(self, text, context):
            if not context.final:
                await context.generate("Is this fine?", model=ScriptedModel(["yes"]))

    agent = capped(ScriptedModel(["word"]), max_cost=0.11, output_processors=[Asks()])
    async with asyncio.timeout(20), agent.stream("A question that is long enough to be expected to cost much.") as run:
        result = await run.result()
    assert (result.text, result.usage.requests) == ("word", 2)


async def test_an_agent_that_a_guard_runs_by_itself_is_counted_and_capped():
    childs, checker = endless_child(prices=PRICES)

    class Checks:
        async def process_input(self, messages, context):
            await checker.generate("Is this fine?")

    result = await capped(ScriptedModel([]), guards=[Checks()]).generate("Hi")
    assert (result.finish_reason, len(childs.requests), result.cost) == ("tripwire", 3, Decimal("0.3"))


async def test_a_run_that_on_finish_starts_is_on_its_own():
    texts = []

    async def follow_up(result):
        texts.append((await Agent(model=ScriptedModel(["next"])).generate("And now?")).text)

    result = await capped(ScriptedModel(["first"]), max_cost=0.1).generate("Hi", on_finish=follow_up)
    assert (texts, result.usage.requests) == (["next"], 1)


async def test_a_structuring_model_is_under_the_cap():
    second = ScriptedModel([{"object": {"value": 1}}])
    result = await capped(ScriptedModel(["one"]), max_cost=0.1).generate(
        "Hi", structured_output={"schema": int, "model": second}
    )
    assert (result.finish_reason, second.requests) == ("tripwire", [])


async def test_a_title_past_the_cap_is_left_out_and_the_answer_stands():
    model = ScriptedModel(["Hello.", "A title"])
    memory = Memory("sqlite://", generate_title=True)
    result = await capped(model, max_cost=0.1, memory=memory).generate("Hi", memory={"thread": "t", "resource": "ada"})
    assert (result.text, len(model.requests)) == ("Hello.", 1)
    assert "cost cap" in result.warnings[0]
    await memory.aclose()


@pytest.mark.parametrize(("max_tokens", "judged"), [(15, 0), (30, 1), (31, 2)])
async def test_scorers_are_under_the_cap_but_not_in_the_result(max_tokens, judged):
    judge = ScriptedModel(["fine"] * 2)

    class Twice:
        async def run(self, *, input, output, request_context=None):
            for _ in range(2):
                await Agent(model=judge).generate(output.text)

    cap = TokenCostControl(max_tokens=max_tokens)
    result = await Agent(model=ScriptedModel(["Hi."]), input_processors=[cap], scorers=[Twice()]).generate("Hi")
    await wait_for_background()
    assert (len(judge.requests), len(result.charges)) == (judged, 1)


async def test_a_task_that_outlives_its_tool_is_counted_and_capped():
    childs, child = endless_child(prices=PRICES)
    tasks = []

    async def later():
        await asyncio.sleep(0.01)
        return await child.generate("Dig.")

    async def start() -> str:
        tasks.append(asyncio.create_task(later()))
        return "started"

    async def wait() -> str:
        return (await tasks[0]).finish_reason

    result = await capped(ScriptedModel([call("start"), call("wait")]), tools=[start, wait]).generate("Go.")
    assert (result.tool_results[1].output, len(childs.requests), result.cost) == ("tripwire", 1, Decimal("0.3"))


async def test_a_cap_holds_when_the_server_reports_no_usage():
    model = ScriptedModel([call("look")] * 20, usage=Usage())
    agent = Agent(model=model, tools=[look], input_processors=[TokenCostControl(max_tokens=100)], prices=PRICES)
    result = await agent.generate("Look around the whole house.", max_steps=20)
    assert (result.finish_reason, result.cost > 0) == ("tripwire", True)
    assert result.usage.estimated_requests == len(model.requests) < 6
    assert "estimate" in result.warnings[0]


class Talks:
    """Writes 199 words, and then fails or falls silent."""

    def __init__(self, error=None, reported=None):
        self.error, self.reported = error, reported
        self.has_written = asyncio.Event()

    async def respond(self, request):
        request.report.usage = self.reported
        for _ in range(199):
            yield TextDelta("abc ")
        self.has_written.set()
        if self.error:
            raise self.error
        await asyncio.Event().wait()
        yield ModelResponse((Text("never"),))


@pytest.mark.parametrize(("reported", "input_tokens"), [(None, 104), (Usage(7, 1), 7)])
async def test_a_stream_that_is_stopped_is_estimated(reported, input_tokens):
    model, signal = Talks(reported=reported), AbortSignal()
    async with Agent(model=model, prices=PRICES).stream("abc " * 100, abort_signal=signal) as run:
        async for _ in run:
            if model.has_written.is_set():
                break
        signal.abort()
        with pytest.raises(AbortError) as raised:
            await run.result()
    result = raised.value.result
    usage = result.usage
    assert (usage.input_tokens, usage.output_tokens, usage.estimated_requests) == (input_tokens, 199, 1)
    assert result.cost == Decimal(input_tokens) / 100


async def test_a_cut_reply_is_estimated_and_a_refused_request_is_free():
    models = [Talks(ModelError("cut")), ScriptedModel([ModelError("busy", status=429)]), ScriptedModel(["ok"])]
    result = await Agent(model=models).generate("Hi", max_retries=0)
    counted = [(charge.usage.output_tokens, charge.usage.estimated_requests) for charge in result.charges]
    assert counted == [(199, 1), (0, 0), (5, 0)]


@pytest.mark.parametrize("name", MODELS)
async def test_a_stream_that_is_left_is_estimated_on_every_protocol(provider, name):
    provider.script({"text": "one two three four five six", "cut": -2, "stall": True})
    async with Agent(model=provider.model(name), prices=PRICES).stream("Count.") as run:
        await anext(event async for event in run if event.type == "text-delta")
    with pytest.raises(AbortError) as raised:
        await run.result()
    result = raised.value.result
    assert (result.usage.estimated_requests, result.usage.output_tokens > 0, result.cost > 0) == (1, True, True)


async def test_a_request_that_times_out_is_estimated(provider):
    provider.script({"stall": True})
    with pytest.raises(ModelError) as raised:
        await Agent(model=provider.model(timeout=0.05)).generate("abc " * 6, max_retries=0)
    usage = raised.value.result.usage
    assert (raised.value.timed_out, usage.input_tokens, usage.estimated_requests) == (True, 10, 1)
