"""Workflows in the log."""

from legato.processors import RegexFilterProcessor
from legato.testing import call
from legato.workflows import StepContext, Workflow
from tests.runlog.support import assert_adds_up, only_record, outline, scripted


def shout(text: str) -> str:
    return text.upper()


async def test_steps_and_their_agents_are_spans(log):
    async def check(text: str) -> str:
        return (await scripted(log, "fine", name="checker").generate(text)).text

    inner = Workflow("inner", run_log=log).then(shout)
    flow = Workflow("post", run_log=log).then(scripted(log, "draft", name="writer")).then(inner).then(check)
    result = await flow.start("topic", resource="ada")
    record = await only_record(log)
    assert (record.kind, record.agent, record.resource, record.finish_reason) == ("workflow", "post", "ada", "success")
    assert (record.run_id, record.input, record.output, record.usage) == (result.run_id, "topic", "fine", result.usage)
    assert outline(record.spans) == [
        "workflow-step writer",
        ["agent writer", ["model test/writer"]],
        "workflow-step inner",
        ["workflow-step shout"],
        "workflow-step check",
        ["agent checker", ["model test/checker"]],
    ]
    [shouting] = record.spans[1].spans
    assert (shouting.input, shouting.output) == ("draft", "DRAFT")


async def test_each_part_of_a_suspended_workflow_has_its_own_cost(log):
    def confirm(text: str, context: StepContext) -> str:
        if not context.is_resumed:
            context.suspend(text)
        return text

    flow = Workflow("post", run_log=log).then(scripted(None, "one", name="a")).then(confirm)
    flow = flow.then(scripted(None, "two", name="b"))
    paused = await flow.start("topic")
    await flow.resume(True, snapshot=paused.snapshot)
    await log.flush()
    second, first = await log.runs(run_id=paused.run_id)
    assert (first.finish_reason, second.finish_reason) == ("suspended", "success")
    assert second.continued_run_id == paused.run_id
    assert (first.usage.requests, second.usage.requests) == (1, 1)
    assert_adds_up(second)


async def test_a_failed_step_is_named_without_its_exceptions_text(log):
    def pay(text: str) -> str:
        raise ValueError("hunter2")

    await Workflow("refund", run_log=log).then(pay).start("x")
    record = await only_record(log)
    assert (record.finish_reason, record.spans[0].status, record.error.type) == ("failed", "failed", "ValueError")
    assert "hunter2" not in repr(record)


async def test_a_workflow_under_a_guarded_agent_is_withheld(log):
    async def ask_inside(text: str) -> str:
        return (await scripted(log, "XYZZY", name="inside").generate(text)).text

    flow = Workflow("find").then(scripted(log, "XYZZY", name="finder")).then(ask_inside).then(shout)
    guard = RegexFilterProcessor(["XYZZY"], strategy="redact")
    [name] = flow.as_tool().parameters["required"]
    agent = scripted(log, call("workflow-find", **{name: "go"}), "ok", workflows=[flow], output_processors=[guard])
    await agent.generate("hi")
    record = await only_record(log)
    assert record.usage.requests == 4
    assert [span.name for span in record.walk() if span.kind == "workflow-step"] == ["finder", "ask_inside", "shout"]
    assert "XYZZY" not in repr(record)
