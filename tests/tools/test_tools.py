import argparse
import asyncio
import datetime
import enum
import functools
import gc
import sys
import threading
import weakref
from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import BaseModel

from legato import Agent, RequestContext, Tool, ToolContext, tool
from legato.errors import ConfigError, SchemaError, ToolError
from legato.testing import ScriptedModel, call
from tests.support import streamed, weather
from tests.support.provider import calling, eventually


class Unit(enum.Enum):
    C = "c"
    F = "f"


class Place(BaseModel):
    city: str


def test_a_signature_and_a_docstring_describe_a_tool():
    def forecast(city: str, context: ToolContext, days: int = 3) -> str:
        """The forecast.

        Args:
            city: Where.
        """

    described = tool(forecast)
    assert (described.name, described.description) == ("forecast", "The forecast.")
    assert described.parameters["properties"] == {
        "city": {"type": "string", "description": "Where."},
        "days": {"type": "integer", "default": 3},
    }
    assert described.parameters["required"] == ["city"]


async def test_arguments_arrive_typed_and_null_means_the_default():
    def plan(place: Place, day: datetime.date, unit: Unit = Unit.C) -> Place:
        assert (day, unit) == (datetime.date(2026, 1, 2), Unit.C)
        return place

    model = ScriptedModel([call("plan", place={"city": "Oslo"}, day="2026-01-02", unit=None), "ok"])
    assert (await Agent(model=model, tools=[plan]).generate_legacy("hi")).tool_results[0].output == {"city": "Oslo"}


async def test_methods_partials_and_raw_schemas_are_tools():
    @dataclass
    class Shop:
        stock: int

        @tool
        def count(self, sku: str) -> int:
            return self.stock

    def scale(x: int, by: int) -> int:
        return x * by

    raw = Tool(name="echo", parameters={"properties": {"a": {"type": "integer"}}}, execute=lambda a: a)
    model = ScriptedModel([[call("count", sku="a"), call("scale", x=2), call("echo", a=1), call("echo", a="x")], "ok"])
    result = await Agent(model=model, tools=[Shop(7).count, functools.partial(scale, by=5), raw]).generate("hi")
    assert [r.is_error or r.output for r in result.tool_results] == [7, 10, 1, True]
    assert [r.is_error for r in result.tool_results] == [False, False, False, True]


def untyped(city): ...
def starred(*cities): ...
def opaque(lock: threading.Event): ...


@pytest.mark.parametrize(("function", "named"), [(untyped, "city"), (starred, "cities"), (opaque, "lock")])
def test_a_tool_that_cannot_be_described_is_refused(function, named):
    with pytest.raises(SchemaError, match=named):
        Agent(model=ScriptedModel([]), tools=[function])


async def test_two_tools_of_one_name_are_refused():
    with pytest.raises(ConfigError, match="Two tools"):
        await Agent(model=ScriptedModel([]), tools=[weather]).generate("hi", client_tools=[{"name": "weather"}])


async def test_the_context_reaches_tools_and_callables_but_not_the_model():
    def whoami(context: ToolContext[RequestContext]) -> str:
        assert (context.request_context["token"], context.run_id) == ("s3cret", "run-1")
        return context.tool_call_id

    async def instructions(context):
        return f"Serve {context['user']}."

    model = ScriptedModel([call("whoami"), "ok"])
    agent = Agent(model=lambda _: model, instructions=instructions, tools=lambda _: [whoami])
    result = await agent.generate("hi", request_context=RequestContext(user="Ada", token="s3cret"), run_id="run-1")
    assert result.tool_results[0].output == result.tool_calls[0].tool_call_id
    assert model.requests[0].messages[0].text == "Serve Ada."
    assert "s3cret" not in repr([model.requests, result])


@pytest.mark.parametrize("limit", [1, 3])
async def test_calls_run_together_bounded_and_report_in_order(limit):
    running, peak = set(), []

    async def work(n: int) -> int:
        running.add(n)
        peak.append(len(running))
        for _ in range(20 - 3 * n):
            await asyncio.sleep(0)
        running.remove(n)
        return n

    model = ScriptedModel([[call("work", n=n) for n in range(6)], "ok"])
    events, result = await streamed(Agent(model=model, tools=[work]), tool_concurrency=limit)
    assert max(peak) == limit
    assert (
        [e.output for e in events if e.type == "tool-result"] == [r.output for r in result.tool_results] == [*range(6)]
    )


async def test_a_sync_tool_does_not_block_the_loop():
    released = threading.Event()

    def wait() -> bool:
        return released.wait(20)

    async def release() -> None:
        released.set()

    model = ScriptedModel([[call("wait"), call("release")], "ok"])
    assert (await Agent(model=model, tools=[wait, release]).generate("hi")).tool_results[0].output is True


async def test_a_timeout_is_reported_to_the_model():
    @tool(timeout=0.01)
    async def hang() -> None:
        await asyncio.Event().wait()

    result = await Agent(model=ScriptedModel([call("hang"), "ok"]), tools=[hang]).generate("hi")
    assert "timed out" in result.tool_results[0].output


async def test_a_tools_stuck_calls_are_bounded():
    released, started = threading.Event(), []

    def stuck() -> str:
        started.append(threading.current_thread().name)
        released.wait(60)
        return "free"

    async def run(*calls, **options):
        agent = Agent(model=ScriptedModel([list(calls), "ok"]), tools=[stuck, weather])
        return (await agent.generate("hi", **options)).tool_results

    aborted = asyncio.create_task(run(*[call("stuck")] * 64, tool_concurrency=64))
    try:
        await eventually(lambda: len(started) == 64)
        aborted.cancel()
        await asyncio.wait([aborted])
        refused, other = await run(call("stuck"), call("weather", city="Oslo"))
    finally:
        released.set()
    assert ("was not run" in refused.text, other.output, len(started)) == (True, {"celsius": 21}, 64)
    assert all(name.startswith("legato-tool") for name in started)
    async with asyncio.timeout(20):
        while (await run(call("stuck")))[0].output != "free":
            await asyncio.sleep(0.01)


async def test_broken_arguments_are_corrected_by_the_model(provider):
    ran = []

    def stock(sku: str) -> int:
        ran.append(sku)
        return 4

    provider.script(calling(("a", "stock", '{"sku": "A1"')), calling(("b", "stock", {"sku": "A1"})), "Four.")
    result = await Agent(model=provider.model(), tools=[stock]).generate("How many A1?")
    assert (result.text, ran, [r.is_error for r in result.tool_results]) == ("Four.", ["A1"], [True, False])


async def test_an_invented_name_is_answered_with_the_real_ones():
    script = [call("weather", city="a"), call("waether", city="b"), call("weather", city="b"), "ok"]
    result = await Agent(model=ScriptedModel(script), tools=[weather]).generate("hi")
    assert "now: weather" in result.tool_results[1].output
    with pytest.raises(ToolError, match="waether") as caught:
        await Agent(model=ScriptedModel(script), tools=[weather]).generate_legacy("hi")
    assert caught.value.result.tool_results[0].output == {"celsius": 21}


async def test_a_tool_error_is_told_and_a_fatal_one_ends_the_run():
    def pay(fatal: bool) -> None:
        raise ToolError("The card was declined.", fatal=fatal)

    model = ScriptedModel([[call("pay", fatal=False), call("weather", city="a")], call("pay", fatal=True)])
    with pytest.raises(ToolError, match="declined") as caught:
        await Agent(model=model, tools=[pay, weather]).generate("hi")
    assert [r.output for r in model.requests[1].messages[-1].tool_results] == [
        "The card was declined.",
        {"celsius": 21},
    ]
    assert caught.value.tool_name == "pay"


async def test_a_sync_tool_that_exits_fails_its_call_and_nothing_else():
    def command(line: str) -> str:
        return str(argparse.ArgumentParser().parse_args(line.split()))

    result = await Agent(model=ScriptedModel([call("command", line="--wrong"), "Sorry."]), tools=[command]).generate(
        "Go"
    )
    assert (result.text, str(result.tool_results[0].error)) == ("Sorry.", "the function called sys.exit(2)")


def test_an_async_tool_that_exits_does_not_hang_a_sync_call():
    async def leave():
        sys.exit(3)

    with pytest.raises(SystemExit, match="3"):
        Agent(model=ScriptedModel([call("leave")]), tools=[leave]).generate_sync("Go")
    assert Agent(model=ScriptedModel(["Here."])).generate_sync("Hello").text == "Here."


async def test_to_model_output_sends_a_result_short():
    model = ScriptedModel([call("weather", city="a"), "ok"])
    result = await Agent(model=model, tools=[tool(weather, to_model_output=lambda _: "mild")]).generate("hi")
    assert (result.tool_results[0].output, model.requests[1].messages[-1].parts[0].text) == ({"celsius": 21}, "mild")


async def test_a_calls_hook_replaces_the_agents_of_that_name():
    seen = []
    hooks = {"before_tool_call": lambda _: seen.append("agent"), "after_tool_call": lambda e: seen.append(e.output)}

    async def before(event):
        return {"proceed": False, "output": "closed"} if event.args["city"] == "Rome" else None

    model = ScriptedModel([[call("weather", city="Oslo"), call("weather", city="Rome")], "ok"])
    result = await Agent(model=model, tools=[weather], hooks=hooks).generate_legacy(
        "hi", hooks={"beforeToolCall": before}
    )
    assert [r.output for r in result.tool_results] == [{"celsius": 21}, "closed"]
    assert seen == [{"celsius": 21}]


async def test_a_client_tool_pauses_and_continues(provider):
    provider.script(calling(("pick", {"hint": "warm"}), ("weather", {"city": "Oslo"})), "Red it is.")
    agent, pick = Agent(model=provider.model(), tools=[weather]), Tool(name="pick", parameters={"type": "object"})
    paused = await agent.generate_legacy("Pick", client_tools=[pick])
    assert (paused.finish_reason, [c.tool_name for c in paused.pending_tool_calls]) == ("tool-calls", ["pick"])
    answer = {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c1", "result": "red"}]}
    assert (await agent.generate_legacy(["Pick", *paused.messages, answer], client_tools=[pick])).text == "Red it is."
    assert [m["content"] for m in provider.requests[1]["messages"][2:]] == ["red", '{"celsius":21}']


async def test_an_agent_as_a_tool_shares_usage_context_and_events():
    child = Agent(name="scout", model=ScriptedModel([call("weather", city="a"), "Mild."]), tools=lambda c: c["tools"])
    parent = Agent(model=ScriptedModel([call("scout", prompt="Look."), "It is mild."]), tools=[child.as_tool()])
    events, result = await streamed(parent, request_context={"tools": [weather]})
    assert (result.tool_results[0].output, result.usage.input_tokens) == ("Mild.", 40)
    assert {e.tool_call_id for e in events if e.type == "child"} == {result.tool_calls[0].tool_call_id}


async def test_a_child_that_does_not_finish_is_a_tool_error():
    child = Agent(name="scout", model=ScriptedModel([{"text": "Mi", "finish_reason": "length"}]))
    parent = Agent(model=ScriptedModel([call("scout", prompt="Look."), "Sorry."]), tools=[child.as_tool()])
    assert (await parent.generate("hi")).tool_results[0].is_error


def test_without_a_docstring_there_is_no_description():
    def bare(city: str) -> None: ...

    class Lookup:
        def __call__(self, city: str) -> None: ...

    assert [tool(each).description for each in (bare, Lookup(), Lookup().__call__, Place)] == [""] * 4


def test_an_annotated_string_describes_a_parameter():
    def forecast(city: Annotated[str, "In English"]) -> None: ...

    assert tool(forecast).parameters["properties"]["city"]["description"] == "In English"


async def test_a_generator_gives_a_list_of_what_it_yields():
    def lines():
        yield "a"

    async def pages():
        yield "b"

    model = ScriptedModel([[call("lines"), call("pages")], "ok"])
    result = await Agent(model=model, tools=[lines, pages]).generate("hi")
    assert [each.output for each in result.tool_results] == [["a"], ["b"]]


@pytest.mark.parametrize("key", ["requires_approval", "requireApproval", "needsApproval"])
async def test_a_tool_given_as_a_dict_keeps_its_need_for_approval(key):
    agent = Agent(model=ScriptedModel([call("weather", city="Oslo")]), tools=[{"execute": weather, key: True}])
    result = await agent.generate("hi")
    assert (result.finish_reason, result.tool_results) == ("tool-calls", [])


async def test_a_tool_may_be_given_as_in_a_chat_request():
    model = ScriptedModel({"object": 1})
    given = {"type": "function", "function": {"name": "pick", "description": "Pick.", "parameters": {"type": "object"}}}
    assert (await Agent(model=model).generate("hi", client_tools=[given])).text == "1"
    assert [(each.name, each.description) for each in model.requests[0].tools] == [("pick", "Pick.")]


async def test_a_hook_that_returns_false_refuses_the_call():
    agent = Agent(model=ScriptedModel([call("weather", city="Rome"), "ok"]), tools=[weather])
    [refused] = (await agent.generate("hi", hooks={"before_tool_call": lambda _: False})).tool_results
    assert (refused.is_error, "not run" in refused.text) == (True, True)


async def test_a_finished_run_is_freed_without_the_garbage_collector():
    class Session:
        pass

    def whoami(context: ToolContext) -> str:
        return type(context.request_context).__name__

    agent, session = Agent(model=ScriptedModel([call("whoami"), "ok"]), tools=[whoami]), Session()
    alive = weakref.ref(session)
    gc.disable()
    try:
        assert (await agent.generate("hi", request_context=session)).tool_results[0].output == "Session"
        del session
        await eventually(lambda: alive() is None)
    finally:
        gc.enable()
