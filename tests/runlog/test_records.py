"""What a record holds."""

import asyncio
import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from legato import AbortSignal, Agent, Approve, Memory, tool
from legato.errors import AbortError, ModelError, OptionError, ToolError
from legato.runlog import RunLog
from legato.scorers import Score
from legato.testing import ScriptedModel, call, override
from tests.runlog.support import PRICES, assert_adds_up, only_record, outline, scripted, weather


async def test_a_run_is_recorded_with_its_parts(each_log):
    agent = scripted(
        each_log, call("weather", city="Oslo"), "Sunny.", tools=[weather], instructions="Be brief.", prices=PRICES
    )
    agent.memory = Memory("sqlite:///:memory:")
    result = await agent.generate(
        "Oslo?", memory={"thread": "t", "resource": "ada"}, model_settings={"temperature": 0.5}
    )

    record = await only_record(each_log)
    assert record == await each_log.run(result.run_id)
    assert (record.agent, record.thread, record.resource, record.finish_reason) == ("desk", "t", "ada", "stop")
    assert (record.usage, record.cost) == (result.usage, Decimal("0.00004"))
    assert record.input == [{"role": "user", "parts": [{"type": "text", "text": "Oslo?"}]}]
    assert record.output == "Sunny."
    assert outline(record.spans)[:5] == [
        "memory load",
        "model test/desk",
        "tool weather",
        "model test/desk",
        "memory save",
    ]
    _, first, used, second = record.spans[:4]
    assert record.started_at <= first.started_at <= first.ended_at <= used.started_at <= record.ended_at
    assert (used.input, used.output) == ({"city": "Oslo"}, "Sunny in Oslo")
    assert [message["role"] for message in second.input] == ["system", "user", "assistant", "tool"]
    assert second.request["settings"] == {"temperature": 0.5}
    assert second.request["tools"][0]["parameters"]["required"] == ["city"]
    assert json.loads(json.dumps(record.to_dict()))["cost"] == "0.00004"


async def test_a_failed_run_has_each_attempt_and_the_status(log, waits):
    agent = scripted(log, ModelError("busy", status=503), ModelError("no such model", status=404))
    with pytest.raises(ModelError):
        await agent.generate("hi")
    record = await only_record(log)
    assert record.finish_reason == "error"
    assert "404" in str(record.error)
    assert "no such model" in str(record.error)
    assert [span.error.status for span in record.spans] == [503, 404]
    assert record.spans[0].input[0]["parts"][0]["text"] == "hi"
    assert record.cost is None


@pytest.mark.parametrize("how", ["signal", "cancel"])
async def test_a_stopped_run_is_aborted(log, how):
    signal = AbortSignal()

    async def wait() -> str:
        signal.abort() if how == "signal" else task.cancel()
        await asyncio.Event().wait()

    task = asyncio.create_task(scripted(log, call("wait"), tools=[wait]).generate("hi", abort_signal=signal))
    with pytest.raises((AbortError, asyncio.CancelledError)):
        await task
    record = await only_record(log)
    assert record.finish_reason == "aborted"
    assert [span.status for span in record.spans] == ["ok", "aborted"]


async def test_a_resumed_run_names_the_run_that_paused(log):
    agent = scripted(log, call("weather", city="Oslo"), "Done.", tools=[tool(requires_approval=True)(weather)])
    paused = await agent.generate("hi")
    await agent.resume({paused.pending_tool_calls[0].tool_call_id: Approve()}, state=paused.state)
    await log.flush()
    second, first = await log.runs()
    assert (first.finish_reason, first.spans[-1].status) == ("tool-calls", "paused")
    assert second.continued_run_id == first.run_id
    assert outline(second.spans) == ["tool weather", "model test/desk"]


async def test_sub_agents_guards_and_agents_in_tools_add_up(log):
    class Judge:
        id = "judge"

        async def process_output_step(self, message, context):
            await context.generate("Is it fine?", model=ScriptedModel(["yes"], name="test/judge"))

    async def research() -> str:
        return (await scripted(log, "found", name="inner").generate("look")).text

    expert = scripted(None, "42", name="expert", output_processors=[Judge()])
    agent = scripted(log, [call("agent-expert", prompt="?"), call("research")], "42", agents=[expert], tools=[research])
    result = await agent.generate("hi")
    record = await only_record(log)
    assert record.usage == result.usage
    assert outline(record.spans) == [
        "model test/desk",
        "tool agent-expert",
        ["agent expert", ["model test/expert", "guard judge", ["model test/judge"]]],
        "tool research",
        ["agent inner", ["model test/inner"]],
        "model test/desk",
    ]
    assert record.spans[1].spans[0].output == "42"


async def test_a_sub_agent_with_another_log_is_in_both(log):
    other = RunLog("sqlite:///:memory:", record_inputs=False)
    expert = scripted(other, "42", name="expert")
    await scripted(log, call("agent-expert", prompt="?"), "42", agents=[expert]).generate("hi")
    assert (await only_record(log)).usage.requests == 3
    own = await only_record(other)
    assert (own.agent, own.input, own.output) == ("expert", None, "42")


async def test_an_agent_that_outlives_its_tool_gets_its_own_record(log):
    may_answer = asyncio.Event()
    tasks = []

    async def late(request):
        await may_answer.wait()
        return "late"

    async def start() -> str:
        tasks.append(asyncio.create_task(scripted(log, late, name="slow").generate("go")))
        await asyncio.sleep(0)
        return "started"

    await scripted(log, call("start"), "ok", tools=[start]).generate("hi")
    may_answer.set()
    await tasks[0]
    await log.flush()
    records = await log.runs()
    assert {record.agent: record.usage.requests for record in records} == {"desk": 2, "slow": 1}
    for record in records:
        assert_adds_up(record)


async def test_a_handoff_is_a_span(log):
    billing = scripted(None, "Refunded.", name="billing")
    await scripted(log, call("transfer_to_billing"), handoffs=[billing]).generate("hi")
    record = await only_record(log)
    assert (record.agent, record.answered_by) == ("desk", "billing")
    assert outline(record.spans)[-2:] == ["handoff billing", "model test/billing"]


async def test_a_tool_error_has_its_text_and_another_exception_only_its_place(log):
    def known() -> str:
        raise ToolError("No such order.")

    def unknown() -> str:
        raise KeyError("secret")

    await scripted(log, [call("known"), call("unknown")], "ok", tools=[known, unknown]).generate("hi")
    _, first, second, _ = (await only_record(log)).spans
    assert str(first.error) == "ToolError: No such order."
    assert (second.error.type, second.error.message) == ("KeyError", None)
    assert second.error.location.endswith("in unknown")


async def test_flush_waits_for_scores_and_the_judge_is_not_part_of_the_run(each_log):
    class Slow:
        async def run(self, *, input, output, request_context=None):
            await asyncio.sleep(0.02)
            await scripted(None, "good", name="judge").generate("Is it good?")
            return Score("quality", 0.75, reason="Mostly right.")

    expert = scripted(None, "42", name="expert", scorers=[Slow()])
    await scripted(each_log, call("agent-expert", prompt="?"), "ok", agents=[expert], scorers=[Slow()]).generate("hi")
    record = await only_record(each_log)
    assert record.usage.requests == 3
    scores = sorted((score.agent, score.scorer_id, score.score, score.reason) for score in record.scores)
    assert scores == [("desk", "quality", 0.75, "Mostly right."), ("expert", "quality", 0.75, "Mostly right.")]


async def test_a_long_run_stores_each_message_once(log, tmp_path):
    replies = [call("weather", city=f"City {number}") for number in range(40)]
    agent = scripted(log, *replies, "Done.", tools=[weather], instructions="A long rule. " * 500)
    await agent.generate("A long question. " * 500, max_steps=50)
    record = await only_record(log)
    assert len(record.spans[-1].input) == 82
    with closing(sqlite3.connect(tmp_path / "runs.db")) as db:
        [(details,)] = db.execute("SELECT details FROM legato_run_details")
    assert details.count("A long rule.") == details.count("A long question.") == 500
    assert len(details) < 50_000


async def test_any_text_can_be_logged(each_log):
    odd = "nul \0 half \ud83d back\\slash " + "x" * 300
    agent = scripted(each_log, odd, name=odd)
    await agent.generate(odd, run_id=odd)
    await each_log.flush()
    [record] = await each_log.runs(agent=odd)
    assert (record.run_id, record.agent, record.output) == (odd, odd, odd)


async def test_a_stream_under_override_is_logged(log):
    agent = Agent(model="openai/never-called", run_log=log)
    with override(ScriptedModel(["one two"])):
        async with agent.stream("hi") as run:
            await run.result()
    [attempt] = (await only_record(log)).spans
    assert (attempt.name, attempt.request["stream"]) == ("scripted", True)


async def test_a_traced_team_is_logged_and_each_span_is_traced_once(log, monkeypatch):
    exporter = InMemorySpanExporter()
    tracers = TracerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", tracers.get_tracer)
    traced = {"telemetry": {"is_enabled": True}}
    expert = scripted(log, "42", name="expert", default_options=traced)
    await scripted(log, call("agent-expert", prompt="?"), "42", agents=[expert]).generate("hi", **traced)
    assert len(list((await only_record(log)).walk())) == 5
    assert len(exporter.get_finished_spans()) == 6


def test_a_url_in_place_of_a_log_is_refused():
    with pytest.raises(OptionError, match="RunLog"):
        scripted("sqlite:///runs.db")
