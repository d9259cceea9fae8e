"""Stop means stop, and the sync forms."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from provider import eventually, failing

from legato import AbortSignal, Agent, ToolContext
from legato.errors import AbortError, ToolError
from legato.models import ModelResponse, Text, TextDelta
from legato.testing import ScriptedModel, call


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
