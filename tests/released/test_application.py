"""A sample of all the tables of 0.3.0, which one application shares. Never edit a sample."""

from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace

from legato import Agent, Answer, Approve, Memory, ToolContext, forget, tool
from legato.evals import read_cases
from legato.knowledge import Knowledge
from legato.messages import parse_messages
from legato.processors import Budget
from legato.runlog import RunLog
from legato.runs import Runs
from legato.testing import ScriptedModel
from legato.workflows import StepContext, Workflow, step
from tests.released.test_released import SAMPLES, by_letters, restore

ADA = {"resource": "acme:ada", "tenant": "acme"}
THREAD = {"thread": "t", "resource": "acme:ada"}


@tool(approver="manager")
def refund(euros: int, context: ToolContext) -> str:
    """Refund an order."""
    return f"{euros} euros, approved by {context.approved_by}"


@step(resume_schema=int)
def discount(price: int, context: StepContext) -> int:
    if not context.is_resumed:
        context.suspend("How much off?")
    return price - context.resume_data


def desk(replies, **parts):
    model = ScriptedModel(replies, name="test/desk")
    return Agent(name="desk", model=model, tools=[refund], prices={"test/desk": {"input": 1, "output": 2}}, **parts)


@asynccontextmanager
async def application(url, replies):
    memory, log, budget = Memory(url), RunLog(url), Budget(url, max_cost=5)
    docs = Knowledge(url, embedder=by_letters)
    agent = desk(replies, memory=memory, run_log=log, input_processors=[budget])
    runs = Runs(url, [agent, Workflow("quote").then(discount)])
    async with AsyncExitStack() as stack:
        for part in (memory, log, budget, docs, runs):
            stack.push_async_callback(part.aclose)
        yield SimpleNamespace(memory=memory, log=log, docs=docs, runs=runs)


async def test_the_application_goes_on(database_url, caplog):
    restore(f"application-0.3.{database_url.partition(':')[0]}.sql", database_url)
    async with application(database_url, ["Refunded."]) as app:
        approval, question = await app.runs.waits(tenant="acme")
        assert (approval.args, approval.approver, question.payload) == ({"euros": 90}, "manager", "How much off?")
        await app.runs.answer("refund", {approval.id: Approve()}, by="acme:grace")
        await app.runs.answer("quote", {question.id: Answer(3)})
        assert (await app.runs.wait("refund")).tool_results[0].output == "90 euros, approved by acme:grace"
        assert (await app.runs.wait("quote")).result == 7

        texts = [message.text for message in await app.memory.messages("t", resource="acme:ada") if message.text]
        assert texts == ["Hello.", "Good day.", "Refund 90 euros.", "Refunded."]
        assert [hit.text for hit in await app.docs.search("parcel", **ADA)] == ["Parcels arrive on Tuesdays."]
        assert await app.docs.search("parcel", tenant="other") == []
        [rated] = await app.log.runs(feedback={"thumbs": 0}, tenant="acme")
        assert rated.output == "Good day."

        await app.log.flush()
        assert (await forget(database_url, tenant="acme"))["threads"] == 1
        assert await app.runs.list() == await app.log.runs() == await app.docs.documents(**ADA) == []
    assert caplog.text == ""


def test_cases_version_2():
    [case] = read_cases(SAMPLES / "cases-v2.jsonl")
    assert ([message.text for message in parse_messages(case.input)], case.tenant) == (["Hello."], "acme")
