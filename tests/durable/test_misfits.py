"""A workflow that is an agent's tool has changed while a run is inside it."""

import httpx2
import pytest

from legato import Approve
from legato.runlog import RunLog
from legato.runs import Runs
from legato.server import create_app
from legato.testing import ScriptedModel, call
from legato.workflows import Workflow
from tests.durable.app import HERE, failure
from tests.support import legato

pytestmark = pytest.mark.slow
CHANGED = "The workflow has changed"


def desk(app, first_step, place="top"):
    """The agent calls the workflow, and beside it a slow tool. Both need an approval.

    The workflow's `place` is the `top` agent, a `sub-agent`, or a sub-agent that is `guarded` and so has no checkpoints.
    """

    def model(*calls):
        return ScriptedModel([lambda request: "Done." if request.messages[-1].tool_results else list(calls)] * 2)

    flow = Workflow("pay").then(app.step(first_step)).then(app.step("pay", approver="manager"))
    inner, asked = flow.as_tool(name="inner"), call("inner", inputData="a")
    if place != "top":
        clerk = app.plain_agent("clerk", model=model(asked), tools=[inner])
        inner, asked = clerk.as_tool(name="inner"), call("inner", prompt="Pay.")
    guards = {} if place == "guarded" else {"input_processors": [], "output_processors": []}
    options = {"tools": [inner, *app.tools()], "run_log": RunLog(app.url), **guards}
    return app.new_agent(model=model(call("refund", item="slow"), asked), **options)


def hosting(app, first_step, is_durable, place):
    agent = desk(app, first_step, place)
    return Runs(app.url, [app.durably(agent) if is_durable else agent])


async def start(app, *how):
    runs = hosting(app, "check", *how)
    await runs.start("shop", "hi", run_id="r", memory=HERE)
    return len((await runs.wait("r")).pending_tool_calls)


async def answer_with_new_code(app, is_durable, place):
    if is_durable:  # Unlike `Runs`, the agent itself does not try again, so the run stands still.
        runs = Runs(app.url, [])
        decisions = {wait.call_id: Approve() for wait in await runs.waits()}
        await failure(app.durably(desk(app, "verify", place)).resume(decisions, run_id="r"))
    else:
        runs = hosting(app, "verify", is_durable, place)
        await runs.answer("r", {wait.id: Approve() for wait in await runs.waits()})
        await runs.wait("r")
    return await runs.get("r")


async def finish_with_old_code(app, *how):
    runs = hosting(app, "check", *how)
    if waits := await runs.waits():
        await runs.answer("r", {wait.id: Approve() for wait in waits})
    result = await runs.wait("r", timeout=60)
    run = await runs.get("r")
    assert [wait.problem for wait in run.answered] == [run.problem] * 2 == [None] * 2
    return result.text, [each.is_error for each in result.tool_results if each.is_error], result.warnings


@pytest.mark.parametrize(
    ("is_durable", "place", "status"),
    [
        (False, "top", "waiting"),
        (False, "sub-agent", "waiting"),
        (True, "top", "queued"),
        (True, "sub-agent", "queued"),
        (True, "guarded", "waiting"),
    ],
)
def test_an_answer_that_new_code_cannot_use_is_left_for_code_that_fits(shop, is_durable, place, status):
    how = is_durable, place
    assert shop.run(start, *how) == 2
    run = shop.run(answer_with_new_code, *how)
    assert (run.status, len(run.waits), CHANGED in (run.problem or "")) == (status, status == "waiting", True)
    assert {wait.problem for wait in run.waits or run.answered} == {run.problem}
    listed = legato("runs", "--log", shop.url)
    assert f"is {run.status}. {CHANGED}" in listed.stderr
    assert "pay a" not in shop.effects()
    assert shop.run(finish_with_old_code, *how) == ("Done.", [], [])
    assert shop.effects() == {"check a": 1, "refund slow": 1, "pay a": 1}


async def approve_over_http(app):
    agent = desk(app, "verify")
    transport = httpx2.ASGITransport(create_app([agent], runs=app.url))
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
        wait = (await client.get("/api/approvals")).json()["approvals"][-1]
        await client.post(f"/api/approvals/{wait['id']}", json={"approved": True})
        await Runs(app.url, [agent]).wait("r")
        return (await client.get(f"/api/approvals/{wait['id']}")).json()


def test_the_approver_sees_the_reason_over_http(local_shop):
    local_shop.run(start, False, "top")
    shown = local_shop.run(approve_over_http)
    assert (shown["decision"], CHANGED in shown["problem"]) == (None, True)


async def pack(app, first_step):
    flow = Workflow("pack").then(app.step(first_step)).then(app.step("pack"))

    def reply(request):
        return request.messages[-1].tool_results[0].text if request.messages[-1].tool_results else call("flow", x="a")

    durable = app.durably(
        app.plain_agent("packer", model=ScriptedModel([reply] * 2), tools=[flow.as_tool(name="flow")])
    )
    error = await failure(durable.generate("hi", run_id="r"))
    return error or (await durable.wait("r")).text, await durable.status("r")


def test_a_run_that_crashed_inside_the_workflow_is_left_for_code_that_fits(local_shop):
    local_shop.run(pack, "pick", die_at="in pack a")
    error, status = local_shop.run(pack, "choose")
    assert (error.startswith(f"WorkflowChangedError: {CHANGED}"), status) == (True, "queued")
    assert local_shop.run(pack, "pick") == ("a", "finished")
