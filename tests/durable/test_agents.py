"""One agent's durable runs. A scenario is an async function of the application, and has a process of its own."""

import asyncio
import os
import signal
import sys
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from legato import AbortSignal, Agent, Approve, Deny, Tool
from legato.durable import DurableAgent
from legato.errors import ToolError
from legato.models import set_price
from legato.runlog import RunLog
from legato.testing import ScriptedModel, call
from tests.durable.app import HERE, Page, Total, failure, outputs
from tests.durable.shop import Shop, by_step
from tests.support import streamed, text_of
from tests.support.postgres import everything_stored
from tests.support.provider import calling, failing

LOOK = calling(("look", {"item": "a"}))
CHARGE = calling(("c2", "charge", {"item": "a"}))
SCRIPT = by_step(LOOK, CHARGE, '{"total": 3}')


def charging(*items):
    return calling(*(("charge", {"item": item}) for item in items))


async def buy(app):
    (app.folder / "pid").write_text(str(os.getpid()))
    result = await app.durable.generate("Buy.", run_id="r", memory=HERE, structured_output={"schema": Total})
    stored = await app.memory.messages("t", resource="u")
    return result.object, outputs(result), len(stored), result.usage.requests, result.warnings


@pytest.mark.slow
def test_one_run_is_killed_after_every_checkpoint(shop, provider):
    provider.otherwise = by_step(LOOK, calling(("c2", "look", {"item": "b"})), '{"total": 3}')
    for _ in ("load", "reply", "start", "look", "reply", "start", "look", "reply", "save"):
        shop.run(buy, die_at="after 1")
    # Nobody can tell a kill just before a request from a kill during it, so each request has an estimate beside it.
    assert shop.run(buy) == shop.run(buy) == (Total(total=3), ["a ok", "b ok"], 6, 6, [])
    assert (len(provider.requests), shop.effects()) == (3, {"look a": 1, "look b": 1})


@pytest.mark.slow
def test_kills_inside_a_model_call_and_inside_tools(shop, provider):
    provider.script(lambda _: os.kill(int((shop.folder / "pid").read_text()), signal.SIGKILL) or {"stall": True})
    provider.otherwise = by_step(charging("a", "slow", "b"), calling(("c9", "look", {"item": "a"})), '{"total": 3}')
    shop.run(buy, die_at="the provider's hand")
    shop.run(buy, die_at="in charge slow")
    shop.run(buy, die_at="in look a")
    _, (first, unknown, third, looked), stored, requests, warnings = shop.run(buy)
    assert (first, "unknown" in unknown, third, looked, stored, requests) == ("a ok", True, "b ok", "a ok", 6, 4)
    assert ("unknown" in warnings[0], "unknown" in provider.sent(), len(provider.requests)) == (True, True, 4)
    assert shop.effects() == {"charge a": 1, "charge slow": 1, "charge b": 1, "look a": 2}
    assert len({line for line in shop.effect_lines() if "look" in line}) == 1


async def pay(app, concurrency, tool_options):
    tools = [] if tool_options is None else app.tools(**tool_options)
    agent = app.new_agent(tools=tools, default_options={"tool_concurrency": concurrency})
    result = await app.durably(agent).generate("Buy.", run_id="r")
    return [each.outcome if each.is_error else "ok" for each in result.tool_results], result.finish_reason


@pytest.mark.parametrize("concurrency", [1, 10])
@pytest.mark.slow
def test_a_call_that_was_still_waiting_for_its_turn_runs(concurrency, local_shop, provider):
    provider.otherwise = by_step(charging("a", "b", "c"), "done")
    local_shop.run(pay, 1, {}, die_at="in charge b")
    assert local_shop.run(pay, concurrency, {}) == (["ok", "unknown", "ok"], "stop")
    assert set(local_shop.effects().values()) == {1}


@pytest.mark.parametrize(("concurrency", "tool_options"), [(1, {}), (10, {"requires_approval": True}), (10, None)])
@pytest.mark.slow
def test_started_calls_stay_started_whatever_changes_before_recovery(concurrency, tool_options, local_shop, provider):
    provider.otherwise = by_step(charging("hang", "hang", "hang", "slow"), "done")
    local_shop.run(pay, 10, {}, die_at="in charge slow")
    assert local_shop.run(pay, concurrency, tool_options) == (["unknown"] * 4, "stop")
    assert local_shop.effects() == {"charge hang": 3, "charge slow": 1}


@pytest.mark.slow
def test_a_call_that_had_not_begun_runs(local_shop, provider):
    provider.otherwise = by_step(charging("a"), "done")
    local_shop.run(pay, 10, {}, die_at="after 1")
    assert local_shop.run(pay, 10, {}) == (["ok"], "stop")


async def fail_twice_and_go_on(app):
    durable = app.durable

    def again():
        return durable.generate("Buy.", run_id="r", memory=HERE, structured_output={"schema": list[Total] | Total})

    seen = [await failure(again()), await durable.status("r"), await failure(durable.wait("r")), await failure(again())]
    return *seen, (await again()).object, [message.text for message in await app.memory.messages("t", resource="u")]


def test_a_failed_run_goes_on_from_its_last_good_step(shop, provider):
    provider.script(LOOK, CHARGE, failing(503), "no JSON").otherwise = SCRIPT
    failed, status, stored_error, invalid, value, texts = shop.run(fail_twice_and_go_on)
    assert (failed.startswith("ModelError"), status, stored_error) == (True, "failed", failed)
    assert "Structured" in invalid
    assert (value, texts) == (Total(total=3), ["Buy.", "", "", "", "", "no JSON", '{"total": 3}'])
    assert (len(provider.requests), shop.effects()) == (5, {"look a": 1, "charge a": 1})


async def buy_the_old_way(app):
    run = app.durable.generate_legacy("Buy.", run_id="r", temperature=0.5, tool_concurrency=1)
    return (await run).text if app.is_mended else await failure(run)


@pytest.mark.parametrize("siblings", [[], ["a"]])
@pytest.mark.slow
def test_a_legacy_run_whose_tool_raised_can_be_retried(siblings, local_shop, provider):
    provider.otherwise = by_step(charging(*siblings, "bad"), "done")
    assert "RuntimeError" in local_shop.run(buy_the_old_way)
    assert local_shop.run(buy_the_old_way, is_mended=True) == "done"
    assert local_shop.effects() == ({"charge a": 1, "charge bad": 1} if siblings else {"charge bad": 2})
    assert "password" not in everything_stored(local_shop.url)


async def fail_and_retry_the_old_way(app):
    await failure(app.durable.generate_legacy("Buy.", run_id="r"))
    return (await asyncio.wait_for(app.durable.generate_legacy("Buy.", run_id="r"), 20)).warnings


@pytest.mark.slow
def test_a_call_that_a_failing_sibling_interrupted_is_not_made_again(local_shop, provider):
    provider.otherwise = by_step(charging("hang", "bad"), "done")
    assert "unknown" in local_shop.run(fail_and_retry_the_old_way)[0]
    assert local_shop.effects() == {"charge hang": 1, "charge bad": 1}


async def approve_the_first(app, memory):
    durable = app.durable
    await durable.generate("Refund.", run_id="r", memory=memory, context="Be kind.")
    refused = await failure(durable.resume({"c7": Approve()}, run_id="r"))
    await durable.resume({"c1": Approve()}, run_id="r")
    return refused, await durable.status("r"), await durable.purge(older_than=timedelta(0))


async def approve_the_second(app):
    durable = app.durable
    texts = [(await durable.resume({"c2": Approve()}, run_id="r")).text for _ in range(2)]
    late = await failure(durable.resume({"c2": Deny()}, run_id="r"))
    return texts, late, await durable.purge(older_than=timedelta(0)), await durable.status("r")


@pytest.mark.parametrize("memory", [HERE, None], ids=["thread", "state"])
def test_an_approval_ends_the_job_and_its_answer_continues_the_run(memory, shop, provider):
    provider.otherwise = by_step(calling(("refund", {"item": "a"}), ("refund", {"item": "b"})), "done")
    refused, status, purged = shop.run(approve_the_first, memory)
    assert ("is not pending" in refused, status, purged) == (True, "paused", 0)
    shop.run(approve_the_second, die_at="in refund b")
    texts, late, purged, status = shop.run(approve_the_second)
    assert (texts, "answered already" in late, purged, status) == (["done"] * 2, True, 1, None)
    assert (shop.effects(), provider.sent().count("Be kind.")) == ({"refund a": 1, "refund b": 1}, 1)


async def edit_the_arguments(app, memory):
    durable = app.durable
    await durable.generate("Refund.", run_id="r", memory=memory)
    for wrong in ({"amount": 5}, {"item": "CANARY"}):
        assert "edited arguments" in await failure(durable.resume({"c1": Approve(args=wrong)}, run_id="r"))
        assert await durable.status("r") == "paused"
    results = [await durable.resume({"c1": Approve(args={"item": "b"})}, run_id="r") for _ in range(2)]
    other = await failure(durable.resume({"c1": Approve(args={"item": "c"})}, run_id="r"))
    return [outputs(result) for result in results], other


@pytest.mark.parametrize("memory", [HERE, None], ids=["thread", "state"])
def test_edited_arguments_run_and_refused_ones_leave_the_run_paused(memory, local_shop, provider):
    provider.otherwise = by_step(calling(("refund", {"item": "a"})), "done")
    results, other = local_shop.run(edit_the_arguments, memory)
    assert (results, "answered already" in other, local_shop.effects()) == ([["b ok"]] * 2, True, {"refund b": 1})


async def answer_a_forced_client_tool(app):
    ask = Tool(name="ask", description="Ask the user.", parameters={"type": "object", "properties": {}})
    await app.durable.generate("Ask.", run_id="r", memory=HERE, client_tools=[ask], tool_choice="required")
    answer = {"role": "tool", "tool_call_id": "c1", "content": "yes"}
    return (await app.durable.resume({}, run_id="r", messages=[answer])).text


def test_a_forced_choice_is_released_by_a_client_tools_result(local_shop, provider):
    provider.otherwise = by_step(calling(("ask", {})), "done")
    assert local_shop.run(answer_a_forced_client_tool) == "done"
    assert ['"tool_choice": "required"' in provider.sent(number) for number in (0, 1)] == [True, False]


async def steer(app):
    def note(text):
        with (app.folder / "effects").open("a") as file:
            file.write(f"{text} -\n")

    options = {
        "prepare_step": lambda step: {"active_tools": ["look"] if step.number == 1 else ["charge"]},
        "on_step_finish": lambda step: note(f"step {step.number}"),
        "stop_when": lambda steps: note(f"asked {len(steps)}") or len(steps) == 2,
        "on_finish": lambda result: note("finished"),
    }
    log = RunLog(f"sqlite:///{app.folder}/log.db")
    result = await app.durably(app.new_agent(default_options=options, run_log=log)).generate("Buy.", run_id="r")
    await log.flush()
    return result.finish_reason, outputs(result), [record.usage.requests for record in await log.runs()]


def test_a_replay_calls_no_callback_again_and_is_logged_once(local_shop, provider):
    provider.otherwise = SCRIPT
    local_shop.run(steer, die_at="after 6")  # reply, start, look, on_step_finish, stop_when, reply
    assert local_shop.run(steer) == local_shop.run(steer) == ("stop-condition", ["a ok", "a ok"], [2])
    called = ["look a", "step 1", "asked 1", "charge a", "step 2", "asked 2", "finished"]
    assert local_shop.effects() == dict.fromkeys(called, 1)


async def stream(app):
    events, result = await streamed(app.durable, "Buy.", run_id="r")
    assert (events[-1].result, await app.durable.status("r")) == (result, "finished")
    return [event.type for event in events if "delta" not in event.type], text_of(events)


def test_a_stream_gives_the_whole_run_after_a_crash_and_after_the_end(local_shop, provider):
    provider.otherwise = by_step(calling(("look", {"item": "a"}), text="Looking. "), "Found.")
    local_shop.run(stream, die_at="in look a")
    types = ["start", "step-start", "tool-call", "tool-result", "step-finish", "step-start", "step-finish", "finish"]
    assert local_shop.run(stream) == local_shop.run(stream) == (types, "Looking. Found.")
    assert ['"stream": true' in provider.sent(number) for number in (0, 1)] == [True, True]


async def leave_a_stream(app):
    async with app.durable.stream("Buy.", run_id="r") as run:
        async for event in run:
            if event.type == "tool-call":
                break
    return (await app.durable.wait("r", timeout=60)).text


def test_leaving_a_stream_does_not_stop_the_run(local_shop, provider):
    provider.otherwise = by_step(charging("slow"), "done")
    assert local_shop.run(leave_a_stream) == "done"


async def list_and_price(app, price):
    if price:
        set_price("openai-chat/gpt-4o-mini", input=price, output=0)
    result = await app.durable.generate("Buy.", run_id="a", memory=HERE)
    await app.durable.enqueue("Buy.", run_id="b")
    await app.durably(app.plain_agent("other")).enqueue("Buy.", run_id="c")
    filters = [{}, {"status": " Queued"}, {"resource": "u"}]
    lists = [sorted((run.run_id, run.status) for run in await app.durable.runs(**each)) for each in filters]
    return result.cost, result.agent_name, lists, len(await app.durable.runs(limit=1))


def test_runs_are_listed_and_keep_their_cost(shop, provider):
    provider.otherwise = "ok"
    finished, queued = ("a", "finished"), ("b", "queued")
    expected = (Decimal(1), "shop", [[finished, queued], [queued], [finished]], 1)
    assert shop.run(list_and_price, 100_000) == shop.run(list_and_price, None) == expected


def listening_sockets():
    own = {os.readlink(fd.path) for fd in os.scandir("/proc/self/fd") if os.path.exists(fd.path)}
    tables = [path.read_text() for path in Path("/proc/net").glob("tcp*")]
    listening = [line.split()[9] for table in tables for line in table.splitlines() if " 0A " in line]
    return [inode for inode in listening if f"socket:[{inode}]" in own]


async def say_secrets(app):
    durable = app.durable
    result = await durable.generate("my CANARY", run_id="r", context="CANARY", request_context={"user": "PRIVATE"})
    tripped = await durable.generate("FORBIDDEN", run_id="s")
    await durable.enqueue("CANARY too", run_id="t")
    return result.text, result.tool_results[1].output, tripped.finish_reason, listening_sockets()


def test_checkpoints_are_json_without_keys_contexts_or_guarded_text(shop, provider):
    provider.otherwise = by_step(calling(("charge", {"item": "CANARY"}), ("whoami", {})), "CANARY \ud83d\0")
    assert shop.run(say_secrets) == ("[REDACTED] \ud83d\0", 7, "tripwire", [])
    stored = everything_stored(shop.url)
    assert '{"version":3,' in stored
    assert [word for word in ("CANARY", "FORBIDDEN", "PRIVATE", "secret") if word in stored] == []


class Late:
    def process_output_result(self, messages, context): ...


async def ask_for_the_impossible(app):
    async def construct(*arguments):
        DurableAgent(*arguments)

    durable = app.durable
    await durable.generate("one", run_id="r")
    refusals = [
        ("other input", durable.generate("two", run_id="r")),
        ("other input", durable.generate("one", run_id="r", max_steps=2)),
        ("on_step_finish", durable.generate("one", on_step_finish=lambda _: 1)),
        ("abort_signal", durable.generate("one", abort_signal=AbortSignal())),
        ("request_context", durable.generate("one", request_context=object())),
        ("headers", durable.generate("one", model_settings={"headers": {"a": "b"}})),
        ("structured_output.model", durable.generate("one", structured_output={"schema": Total, "model": app.model})),
        ("request_context", durable.enqueue("one", request_context={"a": 1})),
        ("Late", construct(Agent(model="local", output_processors=[Late()]), app.url)),
        ("second database", construct(app.agent, "sqlite:///other.db")),
        ("no run", durable.wait("never")),
        ("status must be", durable.runs(status="done")),
    ]
    for name, work in refusals:
        assert name in await failure(work)


def test_what_cannot_be_stored_or_repeated_is_refused_by_name(local_shop, provider):
    provider.otherwise = "ok"
    local_shop.run(ask_for_the_impossible)
    assert len(provider.requests) == 1


async def buy_plainly(app):
    run = app.durable.generate("Buy.", run_id="r", memory=HERE)
    return outputs(await run) if app.memory else await failure(run)


@pytest.mark.slow
def test_new_code_goes_on_with_old_runs_unless_its_steps_differ(local_shop, provider):
    provider.otherwise = SCRIPT
    local_shop.run(buy_plainly, die_at="after 4")
    assert "has changed" in local_shop.run(buy_plainly, has_memory=False)
    assert local_shop.run(buy_plainly, version="2") == ["a ok", "a ok2"]


class Declined(ToolError):
    def __init__(self):
        super().__init__("declined", fatal=True)
        self.card = object()


async def share_a_process(app):
    def scripted(*replies, **options):
        return app.durably(Agent(model=ScriptedModel(replies), **options))

    def pay():
        raise Declined

    async def leave():
        sys.exit(1)

    def callback(step): ...

    callback.__module__, callback.__qualname__ = "__main__", "callback"
    sys.modules["__main__"].callback = callback
    broken = scripted(call("pay"), call("leave"), tools=[pay, leave])
    typed = scripted("[1]", '{"items": []}')
    return [
        await failure(broken.generate("hi")),
        await failure(broken.generate("hi")),
        (await scripted("first").generate("hi")).text,
        repr((await typed.generate("hi", structured_output={"schema": tuple[int, ...]})).object),
        repr((await typed.generate("hi", structured_output={"schema": Page[Total]})).object),
        await failure(app.durable.enqueue("hi", on_step_finish=callback)),
    ]


def test_agents_schemas_and_errors_of_any_kind_share_a_process(provider, tmp_path):
    shop = Shop(provider, tmp_path, f"sqlite:///{tmp_path}/why? 100%25.db")
    declined, left, *answers, refused = shop.run(share_a_process)
    assert (declined[:10], "SystemExit" in left, "__main__" in refused) == ("ToolError:", True, True)
    assert (answers, (tmp_path / "why? 100%25.db").exists()) == (["first", "(1,)", "Page[Total](items=[])"], True)


async def cancel_and_purge(app):
    durable = app.durable
    for run_id in "abc":
        await failure(durable.generate("Refund.", run_id=run_id))
        await durable.cancel(run_id)
    statuses = [await durable.status(run_id) for run_id in "abc"]
    later = [durable.resume({"c1": Approve()}, run_id="a"), durable.generate("Refund.", run_id="b")]
    return statuses, [await failure(work) for work in later], await durable.purge(older_than=timedelta(0))


def test_a_paused_or_failed_run_can_be_cancelled_and_then_purged(local_shop, provider):
    provider.script(calling(("refund", {"item": "a"})), failing(400), "ok")
    statuses, errors, purged = local_shop.run(cancel_and_purge)
    assert (statuses, purged) == (["cancelled", "cancelled", "finished"], 3)
    assert (errors, local_shop.effects()) == (["AbortError: The run was aborted: it was stopped"] * 2, {})


async def call_at_once(app):
    results = await asyncio.gather(*(app.durable.generate("Buy.", run_id="r") for _ in range(5)))
    return {result.text for result in results}


def test_calls_with_one_id_at_once_share_one_run(shop, provider):
    provider.otherwise = by_step(charging("a"), "done")
    assert (shop.run(call_at_once), shop.effects(), len(provider.requests)) == ({"done"}, {"charge a": 1}, 2)


async def end_while_starting(app):
    early = [asyncio.create_task(app.durable.generate("hi")) for _ in range(60)]
    await asyncio.wait(early, return_when="FIRST_COMPLETED")
    late = [asyncio.create_task(app.durable.generate("hi")) for _ in range(60)]
    await asyncio.sleep(0.1)
    return len(late)


@pytest.mark.slow
def test_a_program_that_ends_while_its_runs_are_starting_exits(local_shop, provider):
    provider.otherwise = "ok"
    assert local_shop.run(end_while_starting) == 60


async def answer_as_another_agent(app):
    await app.durable.generate("Refund.", run_id="r")
    other, decisions = app.durably(app.plain_agent("other")), {"c1": Approve()}
    errors = [await failure(resume(decisions, run_id="r")) for resume in (other.resume, other.enqueue_resume)]
    return errors, await other.status("r"), outputs(await app.durable.resume(decisions, run_id="r"))


def test_only_the_agent_that_started_a_run_can_resume_it(local_shop, provider):
    provider.otherwise = by_step(calling(("refund", {"item": "a"})), "done")
    errors, status, results = local_shop.run(answer_as_another_agent)
    assert all("belongs to the agent 'shop'" in str(error) for error in errors)
    assert (status, results, local_shop.effects()) == ("paused", ["a ok"], {"refund a": 1})
