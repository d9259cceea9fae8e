"""Calls and steps that staff approve, while the conversation goes on."""

import asyncio

import pytest

from legato import Agent, Approve, Deny, Memory, forget
from legato.errors import ResumeError, RunNotFoundError
from legato.runs import Runs
from legato.testing import ScriptedModel, call
from legato.workflows import StepContext, Workflow, step
from tests.runs.conftest import THREAD

REFUND = call("refund", euros=50)


async def test_a_small_amount_needs_nobody(new_desk):
    desk = new_desk(call("refund", euros=5), "Done.")
    assert ((await desk.ask()).status, desk.paid) == ("finished", [(5, None)])


async def test_a_wait_survives_new_messages_and_its_outcome_ends_the_thread(new_desk):
    desk = new_desk(REFUND, "Not yet.", REFUND, "Still not.", "It is paid.", "Bye.")
    run = await desk.ask("Refund me.", tenant="acme")
    await desk.ask("Any news?")
    assert "wait" in repr(desk.model.requests[1].messages).lower()
    assert (await desk.ask("Ask again!")).status == "finished"
    [wait] = await desk.there.waits(tenant="acme", approver="manager")
    assert (wait.run_id, await desk.there.waits(tenant="other"), desk.paid) == (run.id, [], [])

    await desk.there.answer(run.id, {wait.id: Approve()}, by="grace")
    assert (await desk.there.wait(run.id)).text == "It is paid."
    assert "paid 50" in repr(desk.model.requests[-1].messages)
    assert (desk.paid, (await desk.thread())[-1]) == ([(50, "grace")], "It is paid.")
    await desk.ask("Thanks.")
    assert "paid 50" in repr(desk.model.requests[-1].messages)


async def test_an_answer_waits_for_the_run_that_has_the_thread(new_desk):
    desk = new_desk(REFUND, call("work"), "Worked.", "Refused.")
    run = await desk.ask()
    await desk.start("Meanwhile.")
    await desk.is_working.wait()
    assert (await desk.there.answer(run.id, {run.waits[0].id: Deny("No photo.")})).status == "queued"
    desk.may_finish.set()
    await desk.there.wait(run.id)
    assert (desk.paid, (await desk.thread())[-1]) == ([], "Refused.")
    assert "Staff denied this call. No photo." in repr(desk.model.requests[-1].messages)


async def test_a_message_that_interrupts_spares_a_decision_that_waits_for_the_thread(new_desk):
    desk = new_desk(REFUND, call("work"), "It is paid.", "Hello.")
    run = await desk.ask()
    busy = await desk.start("Meanwhile.")
    await desk.is_working.wait()
    await desk.there.answer(run.id, {run.waits[0].id: Approve()}, by="grace")
    await desk.ask("Something else.", if_busy="interrupt")
    assert [(await desk.here.get(each.id)).status for each in (run, busy)] == ["finished", "stopped"]
    assert desk.paid == [(50, "grace")]


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("how", ["answer", "stop"])
async def test_a_message_that_is_sent_twice_asks_staff_once(how, which, new_desk):
    desk = new_desk(REFUND, "It is paid.")
    message = {"role": "user", "content": "Refund me.", "id": "m1"}
    both = [await desk.ask(message), await desk.ask(message)]
    assert [wait.run_id for wait in await desk.there.waits(approver="manager")] == [both[0].id]

    run = both[which]
    if how == "answer":
        await desk.there.answer(run.id, {run.waits[0].id: Approve()}, by="grace")
        await desk.there.wait(run.id)
    else:
        await desk.there.stop(run.id)
    assert (await desk.here.waits(), await desk.here.list(status="waiting")) == ([], [])
    assert desk.paid == ([(50, "grace")] if how == "answer" else [])


async def test_a_refused_edit_keeps_the_call_of_a_message_that_was_sent_twice(new_desk):
    clerk = new_desk(REFUND, "The clerk has paid.")
    model = ScriptedModel([call("agent-desk", prompt="Refund."), "Done."])
    front = Agent(name="front", model=model, agents=[clerk.agent.clone(memory=None)], memory=clerk.memory)
    runs = Runs(clerk.url, [front])
    for _ in range(2):
        run = await runs.start("front", {"role": "user", "content": "Refund me.", "id": "m1"}, memory=THREAD)
        await runs.wait(run.id)
    for decision in (Approve(args={"euros": "lots"}), Approve()):
        await runs.list()
        [wait] = await runs.waits()
        await runs.answer(wait.run_id, {wait.id: decision})
        await runs.wait(wait.run_id)
    assert clerk.paid == [(50, None)]
    await runs.aclose()


async def test_the_model_is_told_that_staff_declined_a_workflows_question():
    def review(euros: int, context: StepContext) -> None:
        context.suspend("How much?")

    flow = Workflow("pay").then(step(review, resume_schema=int, approver="manager"))
    agent = Agent(model=ScriptedModel([call("workflow-pay", inputData=50), "Sorry."]), workflows=[flow])
    paused = await agent.generate("Refund me.")
    result = await agent.resume({paused.pending_tool_calls[0].tool_call_id: Deny()}, state=paused.state)
    assert result.tool_results[0].text.startswith("Staff declined")


@pytest.mark.parametrize("how", ["stop", "delete"])
async def test_the_owner_withdraws_it(how, new_desk):
    desk = new_desk(REFUND, "Fine.")
    run = await desk.ask()
    if how == "stop":
        await desk.here.stop(run.id)
    else:
        messages = await desk.memory.messages("t", resource="ada")
        await desk.memory.delete_messages("t", [message.id for message in messages], resource="ada")
    assert await desk.there.waits() == []
    with pytest.raises(ResumeError if how == "stop" else RunNotFoundError):
        await desk.there.answer(run.id, {run.waits[0].id: Approve()})
    await desk.ask("Hello.")
    assert (desk.paid, await desk.memory.pending_tool_calls("t", resource="ada")) == ([], [])


async def test_a_sub_agents_call_waits_for_staff_too(new_desk):
    clerk = new_desk(REFUND, "The clerk has paid.")
    model = ScriptedModel([call("agent-desk", prompt="Refund."), "Not yet.", "Done."])
    front = Agent(name="front", model=model, agents=[clerk.agent.clone(memory=None)], memory=clerk.memory)
    runs = Runs(clerk.url, [front])
    run = await runs.start("front", "Refund me.", memory=THREAD)
    await runs.wait(run.id)
    await runs.wait((await runs.start("front", "Any news?", memory=THREAD)).id)
    [wait] = await runs.waits(approver="manager")
    await runs.answer(run.id, {wait.id: Approve()}, by="grace")
    assert ((await runs.wait(run.id)).text, clerk.paid) == ("Done.", [(50, "grace")])
    await runs.aclose()


@pytest.mark.parametrize("resume_schema", [None, bool])
async def test_a_step_that_only_reads_its_context_waits_for_its_approver(resume_schema):
    paid = []

    def pay(euros: int, context: StepContext) -> None:
        paid.append((euros, context.approved_by))

    flow = Workflow("pay").then(step(pay, approver="manager", resume_schema=resume_schema))
    waiting = await flow.start(50)
    assert (waiting.status, paid) == ("suspended", [])
    assert ((await flow.resume(Deny(), snapshot=waiting.snapshot)).status, paid) == ("failed", [])
    await flow.resume(Approve(by="grace"), snapshot=waiting.snapshot)
    assert paid == [(50, "grace")]


async def test_a_workflows_step_names_its_approver(database_url):
    def review(euros: int, context: StepContext) -> str:
        if not context.is_resumed:
            context.suspend({"euros": euros})
        return f"{context.resume_data} by {context.approved_by}"

    runs = Runs(database_url, [Workflow("pay").then(step(review, resume_schema=bool, approver="manager"))])
    run = await runs.start("pay", 50, resource="ada", tenant="acme")
    await runs.wait(run.id)
    [wait] = await runs.waits(tenant="acme", approver="manager")
    await runs.answer(run.id, {wait.id: Approve()}, by="grace")
    assert (await runs.wait(run.id)).result == "True by grace"
    await runs.aclose()


@pytest.mark.parametrize("payload", [{"tool_name": "ls", "args": ["-l"]}, {"tool_name": 7, "args": {}}])
async def test_a_question_that_only_looks_like_a_call_can_be_listed(payload, database_url):
    def review(euros: int, context: StepContext) -> None:
        context.suspend(payload)

    runs = Runs(database_url, [Workflow("pay").then(step(review, approver="manager"))])
    await runs.wait((await runs.start("pay", 50)).id)
    [wait] = await runs.waits(approver="manager")
    assert (wait.payload, wait.tool_name, wait.args) == (payload, None, None)
    await runs.aclose()


async def test_a_wait_survives_a_message_to_an_agent_with_another_memory(new_desk):
    desk = new_desk(REFUND, "It is paid.")
    run = await desk.ask()
    other = Agent(name="other", model=ScriptedModel(["Hello."]), memory=Memory("sqlite://"))
    runs = Runs(desk.url, [desk.agent, other])
    await runs.wait((await runs.start("other", "Hi.", memory=THREAD)).id)
    await runs.answer(run.id, {run.waits[0].id: Approve()})
    assert (await runs.wait(run.id)).text == "It is paid."
    await runs.aclose()


@pytest.mark.parametrize("how", ["edit", "delete", "time"])
async def test_a_decision_outlives_its_run_until_the_user_is_forgotten(how, new_desk):
    desk = new_desk(REFUND, "It is paid.", "Hello.")
    runs = Runs(desk.url, [desk.agent], keep=0.5) if how == "time" else desk.there
    run = await desk.ask({"role": "user", "content": "Refund my quokka.", "id": "m1"}, tenant="acme")
    await runs.answer(run.id, {run.waits[0].id: Approve()}, by="grace")
    await runs.wait(run.id)
    if how == "edit":
        await desk.memory.edit_message("t", "m1", "Hello.", resource="ada")
    elif how == "delete":
        await desk.memory.delete_thread("t", resource="ada")
    else:
        await asyncio.sleep(0.5)

    assert await runs.list() == []
    with pytest.raises(RunNotFoundError):
        await runs.get(run.id)
    [record] = await runs.waits(tenant="acme", decided=True)
    assert (record.run_id, record.args, record.decision, record.answered_by) == (
        run.id,
        {"euros": 50},
        "approved",
        "grace",
    )
    assert (await desk.ask("Hi.", run_id=run.id)).status == "finished"
    await forget(desk.url, resource="ada")
    assert await runs.waits(decided=True) == []
    await runs.aclose()


async def test_an_outcome_ends_the_thread_when_the_user_answers_after_staff(new_desk):
    clerk = new_desk(call("pay", euros=5), "The clerk has paid.")
    ask = clerk.agent.clone(memory=None).as_tool(name="ask", requires_approval=True, approver="manager")
    model = ScriptedModel([call("ask", prompt="Pay."), "Not yet.", "Done."])
    runs = Runs(clerk.url, [Agent(name="front", model=model, tools=[ask], memory=clerk.memory)])
    for text in ("Pay me.", "Any news?"):
        await runs.wait((await runs.start("front", text, memory=THREAD)).id)
    for approver in ("manager", None):
        [wait] = await runs.waits()
        assert wait.approver == approver
        await runs.answer(wait.run_id, {wait.id: Approve()})
        await runs.wait(wait.run_id)
    assert (await clerk.thread())[-3:] == ["Any news?", "Not yet.", "Done."]
    await runs.aclose()
