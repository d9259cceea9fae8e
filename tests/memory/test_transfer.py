"""Exports that are made while a run is under way."""

import pytest

from legato import Agent, Approve, Deny, Memory, tool
from legato.testing import ScriptedModel, call

HERE = {"thread": "t", "resource": "u"}


async def results_in(memory):
    return [result for message in await memory.messages("t", resource="u") for result in message.tool_results]


@pytest.mark.parametrize("has_earlier_export", [False, True])
async def test_a_call_that_is_running_is_exported_with_one_result(has_earlier_export, new_memory, tmp_path):
    source, target = new_memory(), Memory("sqlite:///:memory:")
    before, during, after = (tmp_path / name for name in ("before", "during", "after"))

    @tool(requires_approval=True)
    async def refund() -> str:
        await source.export_jsonl(during)
        assert await source.import_jsonl(during) == 0
        return "refunded"

    agent = Agent(model=ScriptedModel([call("refund"), "Done."]), tools=[refund], memory=source)
    [pending] = (await agent.generate("Refund.", memory=HERE)).pending_tool_calls
    await source.export_jsonl(before)
    await agent.resume({pending.tool_call_id: Approve()}, memory=HERE)
    await source.export_jsonl(after)

    if has_earlier_export:
        await target.import_jsonl(before)
    await target.import_jsonl(during)
    assert [result.outcome for result in await results_in(target)] == ["unknown"]
    assert await target.pending_tool_calls("t", resource="u") == []

    await target.import_jsonl(after)
    for memory in (source, target):
        assert await memory.import_jsonl(during) == 0
        assert [result.output for result in await results_in(memory)] == ["refunded"]
    assert await target.messages("t", resource="u") == await source.messages("t", resource="u")


async def test_a_call_that_two_stores_have_answered_keeps_the_stores_own_result(new_memory, tmp_path):
    source, target, path = Memory("sqlite:///:memory:"), new_memory(), tmp_path / "all.jsonl"
    refund = tool(requires_approval=True, name="refund")(lambda: "refunded")
    model = ScriptedModel([call("refund"), "Done.", "Not done."])
    here, there = (Agent(model=model, tools=[refund], memory=memory) for memory in (source, target))
    [pending] = (await here.generate("Refund.", memory=HERE)).pending_tool_calls
    await source.export_jsonl(path)
    await target.import_jsonl(path)

    await here.resume({pending.tool_call_id: Approve()}, memory=HERE)
    await there.resume({pending.tool_call_id: Deny()}, memory=HERE)
    await source.export_jsonl(path)
    await target.import_jsonl(path)
    assert [result.outcome for result in await results_in(target)] == ["denied"]
