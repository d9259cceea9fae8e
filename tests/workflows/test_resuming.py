"""Suspensions, answers and snapshots."""

import json
import random
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pytest
from pydantic import BaseModel, create_model

from legato import AbortSignal, Approve
from legato.errors import ConfigError, ResumeError, WorkflowChangedError
from legato.workflows import StepContext, Workflow, step


def ask(value: Any, context: StepContext) -> Any:
    if not context.is_resumed:
        context.suspend(value)
    return context.resume_data


def echo(value):
    return value


class Verdict(BaseModel):
    amount: int


@pytest.mark.parametrize("answer", [None, False, 0, "", [], {}, {"0:ask#1": 1}])
async def test_any_json_value_is_an_answer(answer):
    flow = Workflow("w").then(ask)
    done = await flow.resume(answer, snapshot=(await flow.start()).snapshot)
    assert (done.status, done.result, type(done.result)) == ("success", answer, type(answer))


async def test_an_answer_is_validated_and_arrives_as_its_type():
    flow = Workflow("w").then(step(ask, resume_schema=Verdict))
    paused = await flow.start()
    for wrong in ({}, {"amount": "5"}, {"amount": True}, None, object()):
        with pytest.raises(ResumeError, match="'ask'"):
            await flow.resume(wrong, snapshot=paused.snapshot)
    for right in ({"amount": 5}, Verdict(amount=5)):
        assert (await flow.resume(right, snapshot=paused.snapshot)).result == Verdict(amount=5)


async def test_an_answer_reaches_one_item_at_any_depth_and_nothing_before_it_runs_again():
    runs = Counter()

    def before(value):
        runs[value] += 1
        return value

    row = Workflow("a/b [1]").foreach(Workflow("cell").then(before).then(ask), concurrency=2)
    flow = Workflow("w").foreach(row, concurrency=2)
    result = await flow.start([["a", "b"], ["c", "d"]])
    assert [(each.path, each.index) for each in result.suspended] == [
        (("a/b [1]", "cell", "ask"), index) for index in (0, 1, 0, 1)
    ]
    with pytest.raises(ResumeError, match="4 steps are suspended"):
        await flow.resume("x", snapshot=result.snapshot)
    last = result.suspended[-1]
    result = await flow.resume("D", snapshot=result.snapshot, at=last.id)
    for stale in (last.id, "ask", "", 7):
        with pytest.raises(ResumeError, match="Nothing is suspended"):
            await flow.resume("x", snapshot=result.snapshot, at=stale)
    answers = {each.id: each.payload.upper() for each in result.suspended}
    assert (await flow.resume_many(answers, snapshot=result.snapshot)).result == [["A", "B"], ["C", "D"]]
    assert runs == Counter("abcd")


async def test_a_step_that_suspends_again_gets_a_new_id():
    def nag(value, context: StepContext):
        context.suspend()

    flow = Workflow("w").then(nag)
    first = await flow.start()
    second = await flow.resume(1, snapshot=first.snapshot)
    assert second.run_id == first.run_id
    assert second.suspended[0].id != first.suspended[0].id


async def test_a_run_that_failed_or_was_cancelled_beside_a_suspension_cannot_be_resumed():
    failing = Workflow("w").parallel([ask, Workflow("bad").foreach(echo).then(echo)])
    failing = Workflow("w").map(lambda _: 1).then(failing)
    sleeping = Workflow("w").parallel([ask, Workflow("nap").sleep(30)])
    for flow, status in ((failing, "failed"), (sleeping, "cancelled")):
        result = await flow.start(abort_signal=AbortSignal.timeout(0.2) if flow is sleeping else None)
        assert (result.status, result.suspended) == (status, [])
        with pytest.raises(ResumeError, match="cannot be resumed"):
            await flow.resume(1, snapshot=result.snapshot)


async def test_a_snapshot_holds_each_output_once_and_no_request_context():
    inner = Workflow("inner").parallel([step(lambda _: "needle" * 100, id="big")]).sleep(0)
    flow = Workflow("w").foreach(inner).then(step(lambda _, context: context.suspend(), id="wait"))
    paused = await flow.start([1], request_context={"token": "hunter2"})
    assert paused.snapshot.count("needle") == 100
    assert "hunter2" not in paused.snapshot


@pytest.mark.parametrize(
    ("changed", "where"),
    [
        (Workflow("w").map(echo, id="new").then(echo).then(Workflow("in").then(ask)), "node 1 of 'w'"),
        (Workflow("w").then(echo), "node 2 of 'w' was then.workflow in., and is now missing"),
        (Workflow("w").then(echo).then(Workflow("in").foreach(ask)), "node 1 of 'w.in'"),
        (Workflow("other").then(echo).then(Workflow("in").then(ask)), "belongs to the workflow 'w'"),
    ],
)
async def test_a_changed_graph_says_where(changed, where):
    paused = await Workflow("w").then(echo).then(Workflow("in").then(ask)).start(1)
    with pytest.raises(WorkflowChangedError, match=where):
        await changed.resume(1, snapshot=paused.snapshot)


async def test_a_waiting_step_that_no_longer_takes_its_input_raises():
    def stricter(value: Verdict): ...

    paused = await Workflow("w").then(ask).start(1)
    with pytest.raises(WorkflowChangedError, match="'ask' no longer takes"):
        await Workflow("w").then(step(stricter, id="ask")).resume(1, snapshot=paused.snapshot)


async def test_the_steps_that_were_not_reached_may_change():
    paused = await Workflow("w").then(ask).then(echo).start()
    newer = Workflow("w").then(ask).then(step(ask, id="again")).map(lambda number: number * 2)
    paused = await newer.resume(1, snapshot=paused.snapshot)
    assert (await newer.resume(4, snapshot=paused.snapshot)).result == 8


async def test_what_is_no_snapshot_is_refused():
    flow = Workflow("w").then(ask)
    snapshot = (await flow.start()).snapshot
    with pytest.raises(ConfigError, match="Upgrade"):
        await flow.resume(1, snapshot=json.loads(snapshot) | {"version": 99})
    rng = random.Random(1)
    cuts = [snapshot[: rng.randrange(len(snapshot))] for _ in range(50)]
    for wrong in (None, "[]", "[" * 100_000, snapshot.replace('"key":"0:', '"key":"x'), *cuts):
        with pytest.raises(ConfigError, match=r"not the \.snapshot"):
            await flow.resume(1, snapshot=wrong)


async def test_a_nested_workflow_may_grow_only_until_it_has_ended():
    inner = Workflow("in").then(ask)
    inside = await Workflow("w").then(inner).then(ask).start()
    after = await Workflow("w").then(inner).then(ask).resume(1, snapshot=inside.snapshot)
    grown = Workflow("w").then(inner.map(str)).then(ask)
    assert (await grown.resume(1, snapshot=inside.snapshot)).suspended[0].payload == "1"
    with pytest.raises(WorkflowChangedError, match=r"node 2 of 'w\.in' was missing"):
        await grown.resume(1, snapshot=after.snapshot)


async def test_a_stored_value_is_validated_again_if_its_class_has_changed():
    def build(**fields):
        model = create_model("Ticket", **fields)

        def wait(ticket: model, context: StepContext):
            return ticket.model_dump() if context.is_resumed else context.suspend()

        return Workflow("w").then(wait)

    paused = await build(code=str).start({"code": "A7"})
    grown = build(code=str, seat=(int, 1))
    assert (await grown.resume(None, snapshot=paused.snapshot)).result == {"code": "A7", "seat": 1}
    with pytest.raises(WorkflowChangedError, match=r"'wait'.*code"):
        await build(code=int).resume(None, snapshot=paused.snapshot)


async def test_a_class_is_found_after_its_script_has_become_a_module():
    flow = Workflow("w").map(lambda _: Untyped(1)).then(ask).map(lambda _, context: context.result_of("map_1"))
    snapshot = (await flow.start()).snapshot.replace(f"{__name__}:Untyped", "__main__:Moved")
    assert (await flow.resume(None, snapshot=snapshot)).result == Moved(1)


@dataclass
class Untyped:
    number: int


@dataclass
class Moved:
    number: int


class Account:
    def __init__(self):
        self.is_suspended = False

    def suspend(self):
        self.is_suspended = True


async def test_another_objects_suspend_does_not_stand_in_for_an_approval():
    account = Account()

    def ban(name: str, context: StepContext) -> str:
        account.suspend()
        return f"{name}, by {context.approved_by}"

    flow = Workflow("w").then(step(ban, approver="manager"))
    waiting = await flow.start("ada")
    assert [(each.kind, each.approver) for each in waiting.suspended] == [("approval", "manager")]
    assert not account.is_suspended
    assert (await flow.resume(Approve(by="grace"), snapshot=waiting.snapshot)).result == "ada, by grace"


async def test_a_step_that_suspends_by_itself_asks_its_approver_once():
    def review(euros: int, *, run: StepContext) -> Any:
        def answer():  # The context is now a variable that two functions share.
            return run.resume_data

        if not run.is_resumed:
            run.suspend(euros)
        return answer()

    flow = Workflow("w").then(step(review, approver="manager"))
    waiting = await flow.start(5)
    assert [(each.kind, each.approver) for each in waiting.suspended] == [("question", "manager")]
    assert (await flow.resume("yes", snapshot=waiting.snapshot)).result == "yes"


def ask_through_a_helper(euros: int, context: StepContext) -> Any:
    return ask(euros, context)


async def test_the_approval_of_a_step_does_not_answer_the_question_of_its_helper():
    flow = Workflow("w").then(step(ask_through_a_helper, approver="manager"))
    asked = await flow.resume(Approve(), snapshot=(await flow.start(5)).snapshot)
    assert [(each.kind, each.payload, each.approver) for each in asked.suspended] == [("question", 5, "manager")]
    assert (await flow.resume("half", snapshot=asked.snapshot)).result == "half"


async def test_a_users_answer_is_no_approval_after_the_step_has_got_an_approver():
    asked = await Workflow("w").then(ask_through_a_helper).start(5)
    deployed = Workflow("w").then(step(ask_through_a_helper, approver="manager"))
    waiting = await deployed.resume("all", snapshot=asked.snapshot)
    assert [(each.kind, each.approver) for each in waiting.suspended] == [("approval", "manager")]


@dataclass
class Parcel:
    grams: int


@pytest.mark.parametrize("damaged", ["{}", "5"])
async def test_a_damaged_value_in_a_snapshot_is_a_config_error(damaged):
    flow = Workflow("w").then(ask)
    snapshot = (await flow.start(state={"parcel": Parcel(5)})).snapshot.replace('{"grams":5}', damaged)
    with pytest.raises(ConfigError, match="A stored value cannot be loaded"):
        (await flow.resume(1, snapshot=snapshot)).to_dict()
