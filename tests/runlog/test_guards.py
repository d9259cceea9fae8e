"""Promise 5: what a guard removes is nowhere in the log. Neither is a key, a header or the request context."""

import sqlite3
from contextlib import closing, suppress

import pytest

from legato import Agent, Memory, ToolContext
from legato.errors import LegatoError, ModelError, ToolError
from legato.processors import RegexFilterProcessor
from legato.runlog import RunLog
from legato.scorers import Score
from legato.testing import ScriptedModel, call
from tests.runlog.support import only_record, scripted
from tests.support.provider import MODELS, calling, failing

MARKER = "XYZZY42"


async def stored_text(log, folder):
    await log.flush()
    with closing(sqlite3.connect(folder / "runs.db")) as db:
        return "\n".join(db.iterdump())


def clean(message):
    return message.map_text(lambda text: text.replace(MARKER, "***"))


class AtTheEnd:
    def process_output_result(self, messages, context):
        return [clean(message) for message in messages]


class AsksAModel:
    """Its own model reads the text before the text is cleaned."""

    async def process_output_step(self, message, context):
        await context.generate(repr(message), model=ScriptedModel([f"I see {MARKER}"]))
        return clean(message)

    def process_tool_result(self, result, context):
        return result.text.replace(MARKER, "***")


class Crashes(AsksAModel):
    def process_output_step(self, message, context):
        if MARKER in repr(message):
            raise ValueError(repr(message))


class Quoting:
    async def run(self, *, input, output, request_context=None):
        return Score("quoting", 1, reason=f"It said {output.text}")


GUARDS = {
    "redact": lambda: RegexFilterProcessor([MARKER], strategy="redact"),
    "block": lambda: RegexFilterProcessor([MARKER], strategy="block"),
    "at the end": AtTheEnd,
    "asks a model": AsksAModel,
    "crashes": Crashes,
}


def leak() -> str:
    return MARKER


def complain() -> str:
    raise ToolError(MARKER)


def echoing_failure(request):
    return ModelError(f"Cannot read {request.messages[-1]!r}", status=400)


def sources(log):
    """Each way in which the marker gets into a run, as an agent's replies and options."""

    def child(*replies):
        return scripted(log, *replies, name="child", tools=[leak], scorers=[Quoting()])

    async def ask_inside() -> str:
        return (await child(call("leak"), MARKER).generate("go")).text

    asks_child = call("agent-child", prompt="go")
    return {
        "reply": ([f"It is {MARKER}."], {}),
        "reasoning": ([{"reasoning": MARKER, "text": "ok"}], {}),
        "arguments": ([call("leak", extra=MARKER), "ok"], {"tools": [leak]}),
        "tool result": ([call("leak"), "ok"], {"tools": [leak]}),
        "tool error": ([call("complain"), "ok"], {"tools": [complain]}),
        "provider's error": ([call("leak"), echoing_failure], {"tools": [leak]}),
        "sub-agent": ([asks_child, "ok"], {"agents": [child(call("leak"), MARKER)]}),
        "sub-agent's error": ([asks_child, "ok"], {"agents": [child(call("leak"), echoing_failure)]}),
        "agent in a tool": ([call("ask_inside"), "ok"], {"tools": [ask_inside]}),
        "handoff": ([call("transfer_to_child")], {"handoffs": [child(call("leak"), MARKER)]}),
    }


async def play(log, source, guards):
    replies, options = sources(log)[source]
    agent = scripted(log, *replies, output_processors=guards, scorers=[Quoting()], **options)
    with suppress(LegatoError):
        async with agent.stream("hi") as run:
            await run.result()


@pytest.mark.parametrize("source", sources(None))
async def test_the_marker_is_logged_only_without_a_guard(source, log, tmp_path):
    for name, guard in GUARDS.items():
        await play(log, source, [guard()])
        assert MARKER not in await stored_text(log, tmp_path), name
    assert len(await log.runs()) == len(GUARDS)
    await play(log, source, [])
    assert MARKER in await stored_text(log, tmp_path)


@pytest.mark.parametrize("strategy", ["redact", "block"])
async def test_what_an_input_guard_removes_is_not_logged(strategy, log, tmp_path):
    guard = RegexFilterProcessor([MARKER], strategy=strategy)
    agent = scripted(log, "ok", input_processors=[guard], memory=Memory("sqlite://"))
    await agent.generate(f"Mine is {MARKER}", context=[MARKER], memory={"thread": "t", "resource": "ada"})
    assert MARKER not in await stored_text(log, tmp_path)
    assert (await only_record(log)).finish_reason == ("tripwire" if strategy == "block" else "stop")


async def test_a_rejected_reply_is_not_in_the_next_prompt(log, tmp_path):
    class Rejects:
        def process_output_step(self, message, context):
            if MARKER in message.text:
                context.abort("Say it otherwise.", retry=True)

    await scripted(log, MARKER, "ok", output_processors=[Rejects()]).generate("hi", max_processor_retries=1)
    assert MARKER not in await stored_text(log, tmp_path)
    attempts = [span for span in (await only_record(log)).spans if span.kind == "model"]
    assert [span.status for span in attempts] == ["tripwire", "ok"]


async def test_a_withheld_sub_agent_keeps_its_names_times_and_tokens(log):
    await play(log, "sub-agent", [GUARDS["redact"]()])
    [child] = [span for span in (await only_record(log)).walk() if span.kind == "agent"]
    assert (child.name, child.is_withheld, child.output, child.usage.input_tokens) == ("child", True, None, 20)
    assert child.seconds > 0


async def test_under_an_input_guard_a_sub_agent_is_shown_as_far_as_the_guard_has_passed_it(log, tmp_path):
    async def child_span(*replies):
        child = scripted(None, *replies, name="child", tools=[leak])
        options = {"agents": [child], "input_processors": [GUARDS["redact"]()]}
        result = await scripted(log, call("agent-child", prompt="go"), "ok", **options).generate("hi")
        assert MARKER not in await stored_text(log, tmp_path)
        return next(span for span in (await log.run(result.run_id)).walk() if span.kind == "agent")

    plain = await child_span("Fine.")
    assert (plain.input[0]["parts"][0]["text"], plain.output) == ("go", "Fine.")
    assert [span.is_withheld for span in (plain, *plain.spans)] == [False, False]

    with_tool = await child_span(call("leak"), "Fine.")
    assert with_tool.output == "Fine."
    assert "check only the result" in with_tool.spans[1].attributes["withheld_because"]

    changed = await child_span(MARKER)
    assert (changed.is_withheld, changed.output, bool(changed.input)) == (True, None, True)


@pytest.mark.parametrize("model", MODELS)
async def test_no_key_header_or_context_is_logged(model, provider, log, tmp_path):
    def look(context: ToolContext) -> str:
        raise KeyError(context.request_context["token"])

    provider.script(calling(("look", {})), failing(401, body={"error": {"message": "Bad key sk-test-secret-key"}}))
    agent = Agent(model=provider.model(model, headers={"x-one": "secret-1"}), tools=[look], run_log=log)
    with pytest.raises(ModelError):
        await agent.generate(
            "hi",
            request_context={"token": "secret-2"},
            model_settings={"headers": {"x-two": "secret-3"}},
            provider_options={"other": {"token": "secret-4"}},
        )
    assert "secret" not in await stored_text(log, tmp_path)
    assert "401" in str((await only_record(log)).error)


@pytest.mark.parametrize("inputs", [True, False])
@pytest.mark.parametrize("outputs", [True, False])
async def test_the_switches(inputs, outputs, tmp_path):
    log = RunLog(f"sqlite:///{tmp_path}/runs.db", record_inputs=inputs, record_outputs=outputs)
    child = scripted(None, "CHILD'S ANSWER", name="child")
    replies = [["EARLY REPLY", call("agent-child", prompt="ARGUMENT")], "ANSWER TEXT"]
    await scripted(log, *replies, agents=[child], instructions="RULES", scorers=[Quoting()]).generate("QUESTION")
    text = await stored_text(log, tmp_path)
    assert {word in text for word in ("RULES", "QUESTION")} == {inputs}
    assert {word in text for word in ("EARLY REPLY", "ANSWER TEXT")} == {outputs}
    assert {word in text for word in ("ARGUMENT", "CHILD")} == {inputs and outputs}
    assert (await only_record(log)).usage.requests == 3
    await log.aclose()


@pytest.mark.parametrize("strategy", ["redact", "block"])
async def test_input_that_the_next_agents_guard_removes(strategy, log, tmp_path):
    guard = RegexFilterProcessor(rules=[MARKER], strategy=strategy)
    billing = scripted(None, "ok", name="billing", input_processors=[guard])
    desk = scripted(log, call("transfer_to_billing"), handoffs=[billing])
    await desk.generate(f"My code is {MARKER}.", context=[f"Known: {MARKER}"])
    stored = await stored_text(log, tmp_path)
    assert MARKER not in stored
    assert ("My code is" in stored) == (strategy == "redact")
