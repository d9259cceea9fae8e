"""Stop means stop, and the sync forms."""

import asyncio
import contextlib
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from legato import AbortSignal, Agent, ToolContext, tool
from legato.errors import AbortError, ToolError
from legato.models import ModelResponse, Text, TextDelta
from legato.testing import ScriptedModel, call
from tests.support.provider import eventually, failing


@pytest.fixture
async def no_task_left():
    yield
    assert len(asyncio.all_tasks()) == 1


async def test_an_aborted_signal_sends_nothing():
    (signal := AbortSignal()).abort("no need")
    with pytest.raises(AbortError, match="no need"):
        await Agent(model=ScriptedModel([])).generate_legacy("hi", abort_signal=signal)


@pytest.mark.parametrize("reply", [{"stall": True}, failing(429, {"retry-after": "50"})], ids=["request", "wait"])
async def test_an_abort_from_another_thread_closes_the_connection(reply, provider, no_task_left):
    signal = AbortSignal()
    provider.script(lambda _: threading.Timer(0.05, signal.abort).start() or reply)
    with pytest.raises(AbortError) as caught:
        await Agent(model=provider.model()).generate("hi", abort_signal=signal)
    assert caught.value.result.finish_reason == "aborted"
    await eventually(lambda: not provider.answering)


async def test_a_signal_can_time_out(provider):
    provider.script({"stall": True})
    with pytest.raises(AbortError, match="time limit"):
        await Agent(model=provider.model()).generate("hi", abort_signal=AbortSignal.timeout(0.2))


async def test_leaving_a_stream_closes_the_connection(provider, no_task_left):
    provider.script({"text": "Step one is", "cut": 2, "stall": True})
    async with Agent(model=provider.model()).stream("hi") as run:
        async for _ in run.text_stream:
            break
    await eventually(lambda: not provider.answering)
    with pytest.raises(AbortError):
        await run.result()


@pytest.mark.parametrize("how", ["fatal", "abort", "cancel", "leave"])
async def test_sibling_tools_do_not_outlive_the_run(how, no_task_left):
    started, ended, signal = asyncio.Event(), [], AbortSignal()

    async def late() -> None:
        started.set()
        try:
            await asyncio.sleep(60)
            ended.append("written")
        finally:
            ended.append("stopped")

    async def boom() -> None:
        await started.wait()
        if how == "fatal":
            raise ToolError("boom", fatal=True)

    async def run():
        agent = Agent(model=ScriptedModel([[call("boom"), call("late")]]), tools=[boom, late])
        async with agent.stream("hi", abort_signal=signal) as stream:
            async for event in stream:
                if event.type == "tool-result" and how == "leave":
                    raise EOFError

    task = asyncio.create_task(run())
    await started.wait()
    {"abort": signal.abort, "cancel": task.cancel}.get(how, int)()
    with pytest.raises({"fatal": ToolError, "abort": AbortError, "leave": EOFError}.get(how, asyncio.CancelledError)):
        await task
    assert ended == ["stopped"]


async def test_a_running_sync_tool_sees_the_abort_and_is_not_waited_for():
    signal, release, saw = AbortSignal(), threading.Event(), []

    def grind(context: ToolContext) -> None:
        signal.abort()
        release.wait(20)
        saw.append(context.abort_signal.aborted)

    with pytest.raises(AbortError) as caught:
        await Agent(model=ScriptedModel([call("grind")]), tools=[grind]).generate("hi", abort_signal=signal)
    assert "unknown" in caught.value.result.tool_results[0].output
    release.set()
    await eventually(lambda: saw == [True])


async def test_a_slow_reader_slows_the_stream():
    made = 0

    class Endless:
        async def respond(self, request):
            nonlocal made
            for made in range(100_000):  # noqa: B007
                yield TextDelta("x")
            yield ModelResponse((Text("x" * 100_000),))

    async with Agent(model=Endless()).stream("hi") as run:
        await anext(run.text_stream)
        await asyncio.sleep(0.02)
        assert made < 500


async def test_the_sync_forms_work_in_a_running_loop_and_in_threads(provider):
    provider.otherwise = "ok"
    agent = Agent(model=provider.model())
    assert agent.generate_sync("hi").text == agent.generate_legacy_sync("hi").text == "ok"
    assert len(provider.ports) == 1
    with ThreadPoolExecutor(8) as threads:
        results = [*threads.map(agent.generate_sync, ["hi"] * 16)]
        results += threads.map(lambda text: asyncio.run(agent.generate(text)), ["hi"] * 16)
    assert {result.text for result in results} == {"ok"}


def test_a_sync_call_inside_a_tool_keeps_context_variables():
    user = contextvars.ContextVar("user")

    def who() -> str:
        return user.get()

    async def delegate() -> str:
        return Agent(model=ScriptedModel([call("who"), "ok"]), tools=[who]).generate_sync("hi").tool_results[0].output

    user.set("Ada")
    result = Agent(model=ScriptedModel([call("delegate"), "ok"]), tools=[delegate]).generate_sync("hi")
    assert result.tool_results[0].output == "Ada"


@pytest.mark.parametrize("where", ["tool", "to_model_output", "before_tool_call", "after_tool_call", "guard", "model"])
async def test_cleanup_that_fails_does_not_hide_a_cancellation(where):
    async def work(place, value=None):
        if place == where:
            try:
                task.cancel()
                await asyncio.sleep(60)
            finally:
                raise ConnectionError("cannot close")
        return value

    @tool(to_model_output=lambda value: work("to_model_output", value))
    async def look() -> str:
        return await work("tool", "seen")

    class Guard:
        async def process_tool_result(self, result, context):
            await work("guard")

    model = ScriptedModel([lambda _: work("model", call("look")), "It went on."])
    hooks = {name: lambda _, name=name: work(name) for name in ("before_tool_call", "after_tool_call")}
    task = asyncio.create_task(
        Agent(model=model, tools=[look], hooks=hooks, output_processors=[Guard()]).generate("hi")
    )
    with pytest.raises(asyncio.CancelledError):
        await task
    assert len(model.requests) == 1


async def test_a_tools_failed_task_group_is_no_cancellation():
    async def fail():
        raise OSError

    async def fan_out() -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())

    signal = AbortSignal()
    model = ScriptedModel([call("fan_out"), lambda _: signal.abort() or asyncio.sleep(60)])
    with pytest.raises(AbortError):
        await Agent(model=model, tools=[fan_out]).generate("hi", abort_signal=signal)


async def test_a_slow_reader_sees_nothing_after_an_abort():
    signal = AbortSignal()
    async with Agent(model=ScriptedModel(["word " * 1000])).stream("hi", abort_signal=signal) as run:
        await anext(run.text_stream)
        signal.abort()
        await asyncio.sleep(0.01)
        with pytest.raises(AbortError):
            await anext(run.text_stream)


async def test_leaving_a_stream_does_not_hang_on_a_tool_that_swallows_the_cancellation():
    started = asyncio.Event()

    async def stubborn() -> None:
        started.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(60)

    async with asyncio.timeout(10):
        async with Agent(model=ScriptedModel([call("stubborn"), "word " * 1000]), tools=[stubborn]).stream("hi"):
            await started.wait()


async def test_a_running_sync_tool_learns_of_a_trip():
    signals = []

    def grind(context: ToolContext) -> None:
        signals.append(context.abort_signal)
        while not context.abort_signal.aborted and not done.wait(0.01):
            pass

    async def look() -> None:
        await eventually(lambda: signals)

    class Guard:
        def process_tool_result(self, result, context):
            context.abort("no")

    agent, done = Agent(model=ScriptedModel([[call("grind"), call("look")]]), tools=[grind, look]), threading.Event()
    result = await agent.generate("hi", output_processors=[Guard()])
    done.set()
    assert (result.finish_reason, signals[0].aborted) == ("tripwire", True)


@pytest.mark.parametrize("shared", [False, True])
async def test_a_childs_own_signal_stops_it(shared):
    signal = AbortSignal()
    child = Agent(name="child", model=ScriptedModel([lambda _: signal.abort() or asyncio.sleep(60)]))
    parent = Agent(model=ScriptedModel([call("child", prompt="go"), "ok"]), tools=[child.as_tool(abort_signal=signal)])
    with pytest.raises(AbortError) if shared else contextlib.nullcontext():
        result = await parent.generate("hi", abort_signal=signal if shared else None)
        assert (result.text, type(result.tool_results[0].error)) == ("ok", AbortError)
