"""Sub-agents, handoffs and workflows inside a durable agent's run."""

from decimal import Decimal

import pytest

from legato import Answer, Approve
from legato.processors import Budget, RegexFilterProcessor, TokenCostControl
from legato.workflows import Workflow
from tests.durable.app import HERE, failure, outputs
from tests.durable.shop import by_step, question_in
from tests.durable.test_agents import Late, charging
from tests.support.postgres import everything_stored
from tests.support.provider import calling


def by_question(**scripts):
    return lambda body: by_step(*scripts[question_in(body)])(body)


def delegating(*prompts):
    return calling(*(("agent-clerk", {"prompt": prompt}) for prompt in prompts))


def team(app, **options):
    clerk = app.plain_agent("clerk", prices={"*": {"input": 100_000, "output": 0}})
    return app.durably(app.plain_agent("boss", agents=[clerk], prices={"*": {"input": 0, "output": 0}}, **options))


async def fan_out(app):
    result = await team(app).generate("go", run_id="r")
    return outputs(result), result.usage.requests, result.cost, result.warnings


@pytest.mark.slow
def test_a_kill_during_a_fan_out_repeats_no_tool_and_loses_no_sub_agent(shop, provider):
    def look(item):
        return calling(("c2", "look", {"item": item}))

    provider.otherwise = by_question(
        go=[delegating("a", "b", "c"), "all done"],
        a=[charging("a"), "a done"],
        b=[charging("b"), look("slow"), "b done"],
        c=[charging("c"), look("slow"), "c done"],
    )
    shop.run(fan_out, die_at="in look slow")
    assert shop.run(fan_out) == (["a done", "b done", "c done"], 10, Decimal(8), [])
    assert (len(provider.requests), shop.effects()) == (
        10,
        {"charge a": 1, "charge b": 1, "charge c": 1, "look slow": 4},
    )
    assert len({line for line in shop.effect_lines() if "look" in line}) == 2  # Each kept its idempotency key.


async def delegate_under_caps(app):
    budget = Budget(f"{app.url}-budget", max_cost=99, period="month")
    clerk = app.plain_agent("clerk", prices={"*": {"input": 100_000, "output": 0}})
    caps = [TokenCostControl(max_cost=3), budget]
    free = {"*": {"input": 0, "output": 0}}
    durable = app.durably(app.new_agent(agents=[clerk], prices=free, input_processors=caps, output_processors=[]))
    result = await durable.generate("go", run_id="r", resource="acme:ada", tenant="acme")
    return result.finish_reason, result.cost, await budget.spent("acme")


@pytest.mark.slow
def test_a_replay_counts_towards_a_cap_and_is_not_charged_to_a_budget_again(local_shop, provider):
    looks = [calling((f"c{number}", "look", {"item": item})) for number, item in enumerate("abcde")]
    provider.otherwise = by_question(go=[delegating("a")], a=looks)
    local_shop.run(delegate_under_caps, die_at="in look b")
    assert (*local_shop.run(delegate_under_caps), len(provider.requests)) == ("tripwire", 3, 3, 4)


async def fan_out_under_a_guard(app):
    result = await team(app, output_processors=[RegexFilterProcessor(["CANARY"])]).generate("go", run_id="r")
    return outputs(result)


def test_a_sub_agents_text_is_not_stored_before_its_parents_guards(local_shop, provider):
    provider.script(delegating("a", "b"))
    provider.otherwise = lambda body: {"stall": True} if question_in(body) == "b" else charging("slow")
    local_shop.run(fan_out_under_a_guard, die_at="in charge slow")
    provider.otherwise = by_question(go=[None, "all done"], b=["a CANARY"])
    unknown, restarted = local_shop.run(fan_out_under_a_guard)
    assert ("unknown" in unknown, restarted, local_shop.effects()) == (True, "a [REDACTED]", {"charge slow": 1})
    assert "CANARY" not in everything_stored(local_shop.url)


async def approve_inside(app):
    durable = team(app)
    await durable.generate("go", run_id="r")
    return outputs(await durable.resume({"c1:c2": Approve(args={"item": "b"})}, run_id="r"))


def test_a_sub_agent_pauses_and_goes_on_across_a_crash(local_shop, provider):
    steps = [charging("a"), calling(("c2", "refund", {"item": "a"})), calling(("c3", "look", {"item": "a"})), "a done"]
    provider.otherwise = by_question(go=[delegating("a"), "all done"], a=steps)
    local_shop.run(approve_inside, die_at="in look a")
    assert local_shop.run(approve_inside) == ["a done"]
    assert local_shop.effects() == {"charge a": 1, "refund b": 1, "look a": 2}


async def hand_over(app):
    billing = app.plain_agent("billing", instructions="You are billing.")
    durable = app.durably(app.new_agent(handoffs=[billing]))
    paused = await durable.generate("go", run_id="r", memory=HERE)
    done = await durable.resume({"c3": Approve()}, run_id="r")
    return paused.agent_name, done.agent_name, done.text


def test_a_handoff_outlasts_a_crash_and_a_pause(local_shop, provider):
    transfer = calling(("transfer_to_billing", {}))
    look, refund = calling(("c2", "look", {"item": "a"})), calling(("c3", "refund", {"item": "a"}))
    provider.otherwise = by_step(transfer, look, refund, "done")
    local_shop.run(hand_over, die_at="in look a")
    assert local_shop.run(hand_over) == ("billing", "billing", "done")
    assert ["You are billing." in provider.sent(number) for number in range(4)] == [False, True, True, True]


async def hand_over_to_a_late_guard(app):
    billing = app.plain_agent("billing", output_processors=[Late()])
    return await failure(app.durably(app.new_agent(handoffs=[billing])).generate("go"))


def test_a_handoff_to_an_agent_whose_guard_comes_too_late_is_refused(local_shop, provider):
    provider.otherwise = by_step(calling(("transfer_to_billing", {})), "unchecked")
    assert "'billing' has a guard with process_output_result" in local_shop.run(hand_over_to_a_late_guard)
    assert len(provider.requests) == 1


def boss_with_a_workflow(app):
    flow = Workflow("order").then(app.step("pick")).then(app.step("pack")).then(app.question("confirm"))
    return app.durably(app.plain_agent("boss", workflows=[flow.then(app.plain_agent("clerk"))]))


async def ask_through_a_workflow(app):
    [pending] = (await boss_with_a_workflow(app).generate("go", run_id="r")).pending_tool_calls
    return pending.tool_call_id


async def answer_a_workflow(app, call_id):
    return outputs(await boss_with_a_workflow(app).resume({call_id: Answer("yes")}, run_id="r"))


@pytest.mark.slow
def test_a_workflow_as_a_tool_is_checkpointed_inside_and_takes_an_answer(local_shop, provider):
    clerk = [charging("a"), calling(("c2", "look", {"item": "a"})), "shipped"]
    provider.otherwise = by_question(go=[calling(("workflow-order", {"inputData": "a"})), "done"], **{"a yes": clerk})
    local_shop.run(ask_through_a_workflow, die_at="in pack a")
    call_id = local_shop.run(ask_through_a_workflow)
    local_shop.run(answer_a_workflow, call_id, die_at="in look a")
    assert local_shop.run(answer_a_workflow, call_id) == ["shipped"]
    assert (local_shop.effects(), len(provider.requests)) == ({"pick a": 1, "pack a": 2, "charge a": 1, "look a": 2}, 5)
