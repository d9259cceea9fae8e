"""Runs of the real Mastra, replayed. Legato does the same, but for the differences in the migration guide."""

import json
from pathlib import Path

import pytest

from legato import Agent, Tool
from legato._checks import snake_case
from legato.errors import ModelError, StructuredOutputError, ToolError
from tests.support.provider import failing

RUNS = json.loads((Path(__file__).parents[1] / "cases" / "mastra-runs.json").read_text())
SCHEMA_OPTIONS = {"output", "experimental_output", "structuredOutput"}
SETTINGS = ("max_tokens", "top_p", "presence_penalty", "frequency_penalty", "stop", "seed", "reasoning_effort")


def make_tool(given):
    def execute(**_):
        if "raises" in given:
            raise RuntimeError(given["raises"])
        return given["returns"]

    return Tool(name=given["name"], description=given["description"], parameters=given["parameters"], execute=execute)


def make_reply(given):
    if "status" in given:
        return failing(given["status"])
    calls = [(call["id"], call["name"], call["arguments"]) for call in given.get("tool_calls", ())]
    if calls and calls[0][1] == "json":  # Mastra's spelling of a schema's answer
        return calls[0][2]
    return {"text": given.get("text", ""), **({"calls": calls} if calls else {})}


def meaning(message):
    content = message.get("content") or ""
    if message["role"] == "tool":
        try:
            content = json.loads(content)
        except ValueError:
            content = "an error"
        content = "an error" if isinstance(content, dict) and content.get("error") else content
    calls = [
        (c["id"], c["function"]["name"], json.loads(c["function"]["arguments"])) for c in message.get("tool_calls", ())
    ]
    return message["role"], content, calls, message.get("tool_call_id")


def conversation(request):
    return [meaning(m) for m in request["messages"] if "<<generated" not in str(m["content"]) or m["role"] == "tool"]


def offered(request):
    return {t["function"]["name"]: t["function"]["description"] for t in request.get("tools", ())}


async def replay(run, provider):
    provider.script(*map(make_reply, run["model_replies"]))
    tools = [make_tool(tool) for tool in run["agent"]["tools"]]
    agent = Agent(model=provider.model(), instructions=run["agent"]["instructions"], tools=tools)
    method = agent.generate_legacy if run["method"] == "generateLegacy" else agent.generate
    return await method(run["messages"], **{snake_case(name): value for name, value in run["options"].items()})


def compare_requests(run, requests):
    options, theirs = run["options"], run["observed"]["requests"]
    assert len(requests) == len(theirs)
    for number, (ours, seen) in enumerate(zip(requests, theirs, strict=True)):
        assert conversation(ours) == conversation(seen)
        assert [ours.get(name) for name in SETTINGS] == [seen.get(name) for name in SETTINGS]
        # Difference: no implicit temperature.
        assert ours.get("temperature") == options.get("modelSettings", options).get("temperature")
        assert ("response_format" in ours) == bool(SCHEMA_OPTIONS & options.keys())
        if "output" in options:  # Difference: tools work together with output.
            assert list(offered(ours)) == [tool["name"] for tool in run["agent"]["tools"]]
            continue
        assert offered(ours) == offered(seen)
        # Difference: a forced choice holds only until it is met.
        assert ours.get("tool_choice") == ("auto" if number and "toolChoice" in options else seen.get("tool_choice"))


@pytest.mark.parametrize("run", [run for run in RUNS if not run["observed"]["error"]], ids=lambda run: run["name"])
async def test_a_run_that_returned(run, provider, waits):
    result, seen = await replay(run, provider), run["observed"]
    compare_requests(run, provider.requests)
    assert result.object == seen["object"]
    if "output" in run["options"]:
        return
    replies = [reply for reply in run["model_replies"][: len(provider.requests)] if "status" not in reply]
    assert len(result.steps) == seen["steps"]
    assert result.usage.input_tokens == 10 * len(replies)
    # Difference: text is never several steps glued together.
    assert result.text == replies[-1].get("text", "")
    assert seen["text"] in (result.text, "".join(step.text for step in result.steps))
    # Difference: tool_calls has the calls of all steps, also in generate_legacy().
    assert [c.tool_call_id for c in result.tool_calls] == [c["id"] for r in replies for c in r.get("tool_calls", ())]
    shown = result.steps[-1].tool_calls if run["method"] == "generateLegacy" else result.tool_calls
    assert [(c.tool_name, c.args) for c in shown] == [(c["toolName"], c["args"]) for c in seen["toolCalls"]]
    # Difference: the step limit has a finish reason of its own, and a warning.
    at_limit = seen["finishReason"] == "tool-calls" and "clientTools" not in run["options"]
    assert result.finish_reason == ("max-steps" if at_limit else seen["finishReason"])
    assert any("max_steps" in warning for warning in result.warnings) == at_limit


FAILED = [run for run in RUNS if run["observed"]["error"] and run["observed"]["requests"]]


@pytest.mark.parametrize("run", FAILED, ids=lambda run: run["name"])
async def test_a_run_that_threw(run, provider, waits):
    expected = (
        ToolError if "tool" in run["name"] else StructuredOutputError if "mismatch" in run["name"] else ModelError
    )
    with pytest.raises(expected) as caught:
        await replay(run, provider)
    compare_requests(run, provider.requests)
    assert caught.value.result is not None
    for words in run["observed"]["error"]["message_contains"]:
        assert words in str(caught.value)


async def test_structured_output_works_where_mastra_refuses_it(provider):
    run = next(run for run in RUNS if run["name"] == "legacy_structured_output_rejected")
    answer = {"sentiment": "positive", "confidence": 0.9}
    assert (await replay(run | {"model_replies": [{"text": json.dumps(answer)}]}, provider)).object == answer


async def test_an_unexpected_exception_keeps_its_text_from_the_model(provider):
    result = await replay(next(run for run in RUNS if run["name"] == "generate_tool_raises"), provider)
    assert "RuntimeError" in provider.sent()
    assert "sensor offline" not in provider.sent()
    assert str(result.tool_results[0].error) == "sensor offline"
