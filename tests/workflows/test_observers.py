"""Spans and the run log show a workflow's steps, with its agents under them."""

import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from legato import Agent
from legato.processors import RegexFilterProcessor
from legato.runlog import RunLog
from legato.testing import ScriptedModel, call
from legato.workflows import Workflow

TRACED = {"is_enabled": True}


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    return exporter.get_finished_spans


@pytest.fixture
async def log(tmp_path):
    log = RunLog(f"sqlite:///{tmp_path}/log.db")
    yield log
    await log.aclose()


def two_agents(**options):
    """One agent is a step, and a function step calls the other."""
    editor = Agent(name="editor", model=ScriptedModel(["card 4242"]))

    async def edit(draft: str) -> str:
        return (await editor.generate(draft)).text

    writer = Agent(name="writer", model=ScriptedModel(["draft 4242"]))
    return Workflow("w", **options).then(Workflow("inner").then(writer)).then(edit)


async def test_spans_nest_and_mark_a_failure(spans):
    result = await two_agents(telemetry=TRACED).map(lambda _: 1 / 0, id="divide").start("write")
    assert result.usage.requests == 2
    names = {span.context.span_id: span.name for span in spans()}
    parents = {span.name: names[span.parent.span_id] for span in spans() if span.parent}
    assert parents["invoke_agent writer"] == "workflow-step writer"
    assert parents["workflow-step writer"] == "workflow-step inner"
    assert parents["invoke_agent editor"] == "workflow-step edit"
    assert parents["workflow-step edit"] == "invoke_workflow w"
    failed = {span.name: span.attributes["error.type"] for span in spans() if "error.type" in span.attributes}
    assert failed == {"workflow-step divide": "ZeroDivisionError", "invoke_workflow w": "ZeroDivisionError"}


async def test_the_log_has_one_record_with_the_tree(log):
    result = await two_agents(run_log=log).start("write")
    await log.flush()
    [listed] = await log.runs()
    record = await log.run(result.run_id)
    assert (listed.agent, record.finish_reason, record.usage.requests) == ("w", "success", 2)
    assert [span.name for span in record.spans] == ["inner", "edit"]
    assert "editor" in json.dumps(record.to_dict()["spans"][1])


async def test_a_calling_agents_guard_keeps_text_out_of_spans_and_the_log(spans, log):
    agent = Agent(
        model=ScriptedModel([call("workflow-w", inputData="write"), "done"]),
        workflows=[two_agents(telemetry=TRACED)],
        output_processors=[RegexFilterProcessor(rules=[r"(card|draft) 4242"], strategy="redact")],
        run_log=log,
    )
    result = await agent.generate("go", telemetry=TRACED)
    await log.flush()
    record = await log.run(result.run_id)
    assert (result.usage.requests, record.usage.requests) == (4, 4)
    seen = json.dumps(record.to_dict()) + repr([dict(span.attributes) for span in spans()])
    assert "legato.workflow.step.key" in seen
    assert " 4242" not in seen
