import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from legato import Agent
from legato.errors import ModelError
from legato.processors import ModerationProcessor, RegexFilterProcessor
from legato.testing import ScriptedModel, call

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
