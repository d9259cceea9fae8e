import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from legato import Agent
from legato.errors import ModelError
from legato.observing.spans import attributes
from legato.processors import CompactionProcessor, ModerationProcessor, PIIDetector, RegexFilterProcessor
from legato.testing import ScriptedModel, call
from legato.workflows import Workflow
from tests.support import ROOT, python
from tests.support.provider import MODELS

EXPORTER = InMemorySpanExporter()
TRACERS = TracerProvider()
TRACERS.add_span_processor(SimpleSpanProcessor(EXPORTER))
trace.set_tracer_provider(TRACERS)


@pytest.fixture
def spans():
    EXPORTER.clear()
    return EXPORTER.get_finished_spans


def look(query: str) -> str:
    return "RESULT"


def agent(**options):
    return Agent(name="helper", model=ScriptedModel([call("look", query="ARGUMENT"), "REPLY"]), tools=[look], **options)


def markers(spans):
    shown = "".join(span.to_json() for span in spans)
    return {word for word in ("QUESTION", "ARGUMENT", "RESULT", "REPLY") if word in shown}


async def test_off_by_default(spans):
    await agent().generate("hi")
    await agent().generate("hi", telemetry={"function_id": "x"})
    assert spans() == ()


async def test_spans_nest_under_the_callers(spans):
    with TRACERS.get_tracer("app").start_as_current_span("request") as outer:
        await agent().generate_legacy("hi", telemetry={"isEnabled": True, "functionId": "support"}, max_tokens=9)
    *inner, run, _ = spans()
    assert [span.name for span in inner] == ["chat scripted", "execute_tool look", "chat scripted"]
    assert (run.name, run.parent.span_id) == ("invoke_agent helper", outer.context.span_id)
    assert {span.parent.span_id for span in inner} == {run.context.span_id}
    assert (run.attributes["gen_ai.usage.input_tokens"], run.attributes["legato.function_id"]) == (20, "support")
    assert inner[0].attributes["gen_ai.request.max_tokens"] == 9


@pytest.mark.parametrize(
    ("inputs", "outputs", "shown"),
    [
        (True, True, {"QUESTION", "ARGUMENT", "RESULT", "REPLY"}),
        (True, False, {"QUESTION"}),
        (False, True, {"REPLY"}),
        (False, False, set()),
    ],
)
async def test_tool_data_needs_both_switches(inputs, outputs, shown, spans):
    await agent().generate(
        "QUESTION", telemetry={"is_enabled": True, "record_inputs": inputs, "record_outputs": outputs}
    )
    assert markers(spans()) == shown


async def test_no_span_has_what_a_guard_removed(spans):
    guard = RegexFilterProcessor(["QUESTION|ARGUMENT|RESULT|REPLY"])
    inspector = ModerationProcessor(ScriptedModel(['{"category_scores": null, "reason": "QUESTION"}']))
    guarded = agent(input_processors=[inspector, guard], output_processors=[guard])
    await guarded.generate("QUESTION", telemetry={"is_enabled": True})
    assert {"guard regex-filter", "guard moderation"} <= {span.name for span in spans()}
    assert markers(spans()) == set()


async def test_a_failure_marks_its_span_without_its_text(spans):
    with pytest.raises(ModelError):
        await Agent(model=ScriptedModel([ModelError("REPLY", status=400)])).generate(
            "hi", telemetry={"is_enabled": True}
        )
    assert [span.attributes["error.type"] for span in spans()] == ["400", "400"]
    assert markers(spans()) == set()


async def test_names_and_values_follow_the_conventions(spans):
    model = ScriptedModel([call("look", query="a")], name="google/gemini-3-flash")
    await Agent(model=model, tools=[look]).generate("hi", max_steps=1, telemetry={"is_enabled": True})
    chat, _, run = spans()
    assert (chat.name, chat.attributes["gen_ai.response.finish_reasons"]) == ("chat gemini-3-flash", ("tool_call",))
    assert run.attributes["gen_ai.provider.name"] == "gcp.gemini"
    assert [json.loads(run.attributes[f"gen_ai.{side}.messages"])[0]["role"] for side in ("input", "output")] == [
        "user",
        "assistant",
    ]


@pytest.mark.parametrize("switch", ["record_inputs", "record_outputs"])
async def test_a_sub_agents_prompt_and_answer_are_tool_data(switch, spans):
    child = Agent(model=ScriptedModel(["RESULT"])).as_tool(name="ask", description="Ask.")
    parent = Agent(model=ScriptedModel([call("ask", prompt="ARGUMENT"), "ok"]), tools=[child])
    await parent.generate("hi", telemetry={"is_enabled": True, switch: False})
    assert markers(spans()) == set()


async def test_a_summary_of_results_is_not_recorded_as_input(spans):
    compactor = CompactionProcessor(1, model=ScriptedModel(["It gave RESULT."]), keep_steps=0)
    await agent(input_processors=[compactor]).generate(
        "QUESTION", telemetry={"is_enabled": True, "record_outputs": False}
    )
    assert markers(spans()) == {"QUESTION"}


class ForgetsAtStepThree:
    def process_input_step(self, messages, context):
        return [messages[0], *messages[3:]] if context.step == 3 else None


async def test_each_request_has_its_own_whole_prompt(spans):
    replies = [
        call("look", query="é"),
        ModelError("busy", status=503),
        call("look", query="b"),
        call("look", query="c"),
    ]
    model = ScriptedModel([*replies, "REPLY"])
    await Agent(model=model, tools=[look], input_processors=[ForgetsAtStepThree()]).generate(
        "half a pair: \ud83d", telemetry={"is_enabled": True}
    )
    texts = [span.attributes.get("gen_ai.input.messages") for span in spans() if span.name == "chat scripted"]
    prompts = [json.loads(text.encode()) for text in texts if text]
    queries = [[each["parts"][0]["arguments"]["query"] for each in prompt[1::2]] for prompt in prompts]
    assert queries == [[], ["é"], ["b"], ["é", "b", "c"]]
    assert [len(prompt) for prompt in prompts] == [1, 3, 3, 7]


async def test_a_guard_with_nothing_left_to_check_has_no_span(spans):
    guarded = agent(input_processors=[PIIDetector()], output_processors=[PIIDetector()])
    await guarded.generate("hi", telemetry={"is_enabled": True})
    assert [span.attributes["legato.guard.method"] for span in spans() if span.name == "guard pii-detector"] == [
        "process_input",
        "process_output_step",
        "process_tool_result",
        "process_output_stream",
    ]


@pytest.mark.parametrize("way", ["sub-agent", "handoff", "in a tool", "step", "in a step"])
@pytest.mark.parametrize("own", [{"record_inputs": False}, {"is_enabled": True, "record_inputs": False}])
async def test_the_stricter_setting_wins(way, own, spans):
    traced = {"is_enabled": True}
    shy = Agent(name="shy", instructions="RULES", model=ScriptedModel(["ok"]), default_options={"telemetry": own})

    async def ask(prompt: str) -> str:
        return (await shy.generate(prompt)).text

    callers = {
        "sub-agent": (call("agent-shy", prompt="go"), {"agents": [shy]}),
        "handoff": (call("transfer_to_shy"), {"handoffs": [shy]}),
        "in a tool": (call("ask", prompt="go"), {"tools": [ask]}),
    }
    if way in callers:
        reply, options = callers[way]
        await Agent(model=ScriptedModel([reply, "ok"], name="outer"), **options).generate("hi", telemetry=traced)
    else:
        flow = Workflow("flow", telemetry=traced).then(ask if way == "in a step" else shy)
        await flow.start("go")
    assert [span.name for span in spans()].count("chat scripted") == 1
    assert "RULES" not in "".join(span.to_json() for span in spans())


async def test_a_sub_agent_cannot_record_what_its_parent_forbids(spans):
    child = Agent(name="child", model=ScriptedModel(["RESULT"]), default_options={"telemetry": {"is_enabled": True}})
    parent = Agent(model=ScriptedModel([call("agent-child", prompt="ARGUMENT"), "ok"]), agents=[child])
    await parent.generate("hi", telemetry={"record_inputs": False, "record_outputs": False})
    assert len(spans()) == 2
    assert markers(spans()) == set()


async def test_a_traced_agent_inside_a_guarded_agents_tool_keeps_no_text(spans):
    async def ask() -> str:
        inner = Agent(model=ScriptedModel(["RESULT"]))
        return (await inner.generate("go", telemetry={"is_enabled": True})).text

    guard = RegexFilterProcessor(["RESULT"])
    await Agent(model=ScriptedModel([call("ask"), "ok"]), tools=[ask], output_processors=[guard]).generate("hi")
    assert len(spans()) == 2
    assert markers(spans()) == set()


async def test_a_request_names_its_server_and_its_owner(spans, provider):
    provider.script({"text": "ok"})
    await Agent(model=provider.model(MODELS[0])).generate("hi", tenant="acme", telemetry={"is_enabled": True})
    known = spans()[0].attributes
    assert f"//{known['server.address']}:{known['server.port']}" in provider.url
    assert known["legato.tenant"] == "acme"


async def test_attributes_are_not_built_for_a_span_that_nobody_records(monkeypatch):
    monkeypatch.setattr(trace, "get_tracer", TracerProvider(sampler=ALWAYS_OFF).get_tracer)
    monkeypatch.delattr(attributes, "of_operation")
    assert (await agent().generate("hi", telemetry={"is_enabled": True})).text == "REPLY"


DURABLE_PROGRAM = """
from tests.telemetry.test_telemetry import *
from legato.durable import DurableWorkflow
import asyncio, sys

own = {"telemetry": {"is_enabled": True, "record_inputs": False}}
shy = Agent(name="shy", instructions="RULES", model=ScriptedModel(["ok"]), default_options=own)
asyncio.run(DurableWorkflow(Workflow("flow", telemetry={"is_enabled": True}).then(shy), sys.argv[1]).start("go"))
spans = EXPORTER.get_finished_spans()
print([span.name for span in spans].count("chat scripted"), any("RULES" in span.to_json() for span in spans))
"""


@pytest.mark.slow
def test_a_step_of_a_durable_workflow_is_traced_once_with_its_own_switches(tmp_path):
    assert python(DURABLE_PROGRAM, f"sqlite:///{tmp_path}/jobs.db", cwd=ROOT).stdout == "1 False\n"
