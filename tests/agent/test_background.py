"""Sub-agents that work while their parent goes on."""

import asyncio

import pytest

from legato import AbortSignal, Agent, Approve, Deny, Memory, tool
from legato.errors import AbortError, ToolError
from legato.processors import PIIDetector
from legato.runlog import RunLog
from legato.testing import ScriptedModel, call
from tests.support.provider import calling

THREAD = {"thread": "t", "resource": "r"}
ASK = call("scout", prompt="Look.")


def scout(*replies, tools=(), **options):
    return Agent(name="scout", model=ScriptedModel(replies), tools=list(tools)).as_tool(background=True, **options)


def said(request):
    return [result.text for message in request.messages for result in message.tool_results]


async def test_the_parent_goes_on_and_gets_the_answer_before_a_later_step():
    parent_worked, child_ended = asyncio.Event(), asyncio.Event()

    async def slow_answer(request):
        await parent_worked.wait()
        return "A cave."

    async def work() -> str:
        parent_worked.set()
        await child_ended.wait()
        await asyncio.sleep(0.01)
        return "worked"

    model = ScriptedModel([ASK, call("work"), "There is a cave."])
    child = scout(slow_answer, on_finish=lambda result: child_ended.set())
    result = await Agent(model=model, tools=[child, work]).generate("Go.")
    assert ("A cave." in said(model.requests[1]), said(model.requests[2])[1:]) == (False, ["worked", "A cave."])
    assert (result.text, result.usage.requests) == ("There is a cave.", 4)


async def test_the_parent_does_not_finish_before_its_children(provider, tmp_path):
    async def slow(request):
        await asyncio.sleep(0.05)
        return request.messages[-1].text.upper()

    provider.script(calling(("a", "scout", {"prompt": "north"}), ("b", "scout", {"prompt": "south"})), "Wait.", "Both.")
    log = RunLog(f"sqlite:///{tmp_path}/log.db")
    agent = Agent(model=provider.model(), tools=[scout(slow, slow)], run_log=log)
    async with agent.stream("Go.") as run:
        events = [event async for event in run if event.type in ("tool-call", "tool-result")]
        result = await run.result()
    assert (result.text, [each.output for each in result.tool_results[2:]]) == ("Both.", ["NORTH", "SOUTH"])
    assert [event.type for event in events if event.tool_call_id == "a_answer"] == ["tool-call", "tool-result"]
    await log.flush()
    assert (await log.runs())[0].usage.requests == result.usage.requests == 5
    await log.aclose()


async def test_the_last_step_has_every_answer():
    model = ScriptedModel([ASK, "A cave, I hear."])
    result = await Agent(model=model, tools=[scout("A cave.")]).generate("Go.", max_steps=2)
    assert (result.finish_reason, said(model.requests[1])[-1]) == ("stop", "A cave.")


async def test_an_object_is_read_from_the_reply_that_follows_the_answers():
    model = ScriptedModel([ASK, "I will wait.", "[1]"])

    async def slow(request):
        await asyncio.sleep(0.02)
        return "One."

    result = await Agent(model=model, tools=[scout(slow)]).generate("Go.", structured_output={"schema": list[int]})
    assert result.object == [1]


@pytest.mark.parametrize("has_thread", [False, True])
async def test_a_childs_approval_pauses_the_parent(has_thread, tmp_path):
    dug = []

    @tool(requires_approval=True)
    def dig() -> str:
        dug.append(True)
        return "gold"

    model = ScriptedModel([ASK, "Waiting.", "Gold!"])
    memory = Memory(f"sqlite:///{tmp_path}/m.db") if has_thread else None
    agent = Agent(model=model, tools=[scout(call("dig"), "Found gold.", tools=[dig])], memory=memory)
    options = {"memory": THREAD} if has_thread else {}
    paused = await agent.generate("Go.", **options)
    [pending] = paused.pending_tool_calls
    assert (pending.tool_name, dug) == ("dig", [])
    done = await agent.resume({pending.tool_call_id: Approve()}, **(options or {"state": paused.state}))
    assert (done.text, dug, said(model.requests[-1])[-1]) == ("Gold!", [True], "Found gold.")


@pytest.mark.parametrize("decision", [Approve(), Deny()])
async def test_the_call_itself_may_need_approval_and_passes_each_hook_once(decision):
    seen = []
    hooks = {
        "before_tool_call": lambda event: seen.append("before"),
        "after_tool_call": lambda e: seen.append(e.output),
    }
    model = ScriptedModel([ASK, "Waiting.", "Done."])
    agent = Agent(model=model, tools=[scout("A cave.", requires_approval=True)], hooks=hooks)
    paused = await agent.generate("Go.")
    await agent.resume({paused.pending_tool_calls[0].tool_call_id: decision}, state=paused.state)
    assert seen == (["before", "A cave."] if decision == Approve() else [])


async def test_a_stop_ends_the_child_and_records_that():
    signal, ended = AbortSignal(), []

    async def forever() -> str:
        asyncio.get_running_loop().call_later(0.02, signal.abort)
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    agent = Agent(model=ScriptedModel([ASK, "Waiting."]), tools=[scout(call("forever"), tools=[forever])])
    with pytest.raises(AbortError) as raised:
        await agent.generate("Go.", abort_signal=signal)
    assert (ended, raised.value.result.messages[-1].tool_results[0].outcome) == ([True], "unknown")


async def test_a_parent_that_fails_ends_its_child():
    def fail() -> str:
        raise ToolError("no", fatal=True)

    async def never(request):
        await asyncio.Event().wait()

    before = asyncio.all_tasks()
    with pytest.raises(ToolError):
        await Agent(model=ScriptedModel([ASK, call("fail")]), tools=[scout(never), fail]).generate("Go.")
    assert asyncio.all_tasks() == before


async def test_the_answer_passes_the_parents_guards():
    model = ScriptedModel([ASK, "Waiting.", "Done."])
    agent = Agent(
        model=model, tools=[scout("Ask ada@example.com.")], output_processors=[PIIDetector(strategy="redact")]
    )
    result = await agent.generate("Go.")
    assert result.tool_results[-1].text.startswith("Ask ")
    assert "ada@example.com" not in repr([result.messages, model.requests[-1].messages])
