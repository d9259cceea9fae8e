import asyncio
import os
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.durable.shop import Shop, by_step
from tests.support.postgres import everything_stored
from tests.support.provider import calling, eventually, failing

GENERATE = """
result = await durable.generate("Buy.", run_id="r", memory=HERE, structured_output={"schema": Total})
stored = await agent.memory.messages("t", resource="u")
return [repr(result.object), [r.output for r in result.tool_results], len(stored), result.usage.requests, result.warnings]
"""
LOOK, CHARGE = calling(("look", {"item": "a"})), calling(("c2", "charge", {"item": "a"}))
SCRIPT = by_step(LOOK, CHARGE, '{"total": 3}')
EVERY_BOUNDARY = [f"after {number}" for number in range(1, 9)]  # load, reply, look, reply, charge, reply, save, finish


def test_one_run_is_killed_at_every_step_boundary(shop, provider):
    provider.otherwise = by_step(LOOK, calling(("c2", "look", {"item": "b"})), '{"total": 3}')
    for point in EVERY_BOUNDARY:
        shop.run(GENERATE, DIE_AT=point)
    assert shop.run(GENERATE) == shop.run(GENERATE) == ["Total(total=3)", ["a ok", "b ok"], 6, 3, []]
    assert (len(provider.requests), shop.effects()) == (3, {"look a": 1, "look b": 1})


def test_kills_inside_a_model_call_and_inside_tools(shop, provider):
    calls = [
        ("charge", {"item": "a"}),
        ("charge", {"item": "slow"}),
        ("look", {"item": "hang"}),
        ("charge", {"item": "b"}),
    ]
    provider.script(lambda _: os.kill(int((shop.folder / "pid").read_text()), signal.SIGKILL) or {"stall": True})
    provider.otherwise = by_step(calling(*calls[:2], calls[3]), calling(("c9", "look", {"item": "a"})), '{"total": 3}')
    shop.run(f"(FOLDER / 'pid').write_text(str(os.getpid()))\n{GENERATE}", DIE_AT="the provider's hand")
    shop.run(GENERATE, DIE_AT="in charge slow")
    shop.run(GENERATE, DIE_AT="in look a")
    _, (first, unknown, third, looked), stored, requests, warnings = shop.run(GENERATE)
    assert (first, "unknown" in unknown, third, looked, stored, requests) == ("a ok", True, "b ok", "a ok", 6, 3)
    assert ("unknown" in warnings[0], "unknown" in provider.sent(), len(provider.requests)) == (True, True, 4)
    assert shop.effects() == {"charge a": 1, "charge slow": 1, "charge b": 1, "look a": 2}
    assert len({line for line in (shop.folder / "effects").read_text().splitlines() if "look" in line}) == 1


def test_a_call_that_was_still_waiting_for_its_turn_runs(local_shop, provider):
    provider.otherwise = by_step(calling(*(("charge", {"item": item}) for item in "abc")), "done")
    body = 'return [r.is_error for r in (await durable.generate("Buy.", run_id="r", tool_concurrency=1)).tool_results]'
    local_shop.run(body, DIE_AT="in charge b")
    assert (local_shop.run(body), set(local_shop.effects().values())) == ([False, True, False], {1})


def test_a_failed_run_goes_on_from_its_last_good_step(shop, provider):
    provider.script(LOOK, CHARGE, failing(503), "no JSON").otherwise = SCRIPT
    body = """
    def again():
        return durable.generate("Buy.", run_id="r", memory=HERE, structured_output={"schema": list[Total] | Total})
    seen = [await failure(again()), await durable.status("r"), await failure(durable.wait("r")), await failure(again())]
    return [*seen, repr((await again()).object), [m.text for m in await agent.memory.messages("t", resource="u")]]
    """
    failed, status, stored_error, invalid, value, texts = shop.run(body)
    assert (failed.startswith("ModelError"), status, stored_error, "Structured" in invalid) == (
        True,
        "failed",
        failed,
        True,
    )
    assert (value, texts) == ("Total(total=3)", ["Buy.", "", "", "", "", "no JSON", '{"total": 3}'])
    assert (len(provider.requests), shop.effects()) == (5, {"look a": 1, "charge a": 1})


@pytest.mark.parametrize("siblings", [[], [("charge", {"item": "a"})]])
def test_a_legacy_run_whose_tool_raised_can_be_retried(siblings, local_shop, provider):
    provider.otherwise = by_step(calling(*siblings, ("charge", {"item": "bad"})), "done")
    call = 'durable.generate_legacy("Buy.", run_id="r", temperature=0.5, tool_concurrency=1)'
    assert "RuntimeError" in local_shop.run(f"return await failure({call})")
    assert local_shop.run(f"return (await {call}).text", MENDED="1") == "done"
    assert local_shop.effects() == ({"charge a": 1, "charge bad": 1} if siblings else {"charge bad": 2})
    assert "password" not in everything_stored(local_shop.url)


@pytest.mark.parametrize("memory", ["HERE", "None"])
def test_an_approval_ends_the_workflow_and_its_answer_continues_it(memory, shop, provider):
    provider.otherwise = by_step(calling(("refund", {"item": "a"}), ("refund", {"item": "slow"})), "done")
    first = f"""
    await durable.generate("Refund.", run_id="r", memory={memory}, context="Be kind.")
    refused = await failure(durable.resume({{"c7": Approve()}}, run_id="r"))
    await durable.resume({{"c1": Approve()}}, run_id="r")
    return refused, await durable.status("r"), await durable.purge(older_than=timedelta(0))
    """
    refused, status, purged = shop.run(first)
    assert ("not waiting" in refused, status, purged) == (True, "paused", 0)
    second = """
    texts = [(await durable.resume({"c2": Approve()}, run_id="r")).text for _ in range(2)]
    late = await failure(durable.resume({"c2": Deny()}, run_id="r"))
    return texts, late, await durable.purge(older_than=timedelta(0)), await durable.status("r")
    """
    shop.run(second, DIE_AT="in refund slow")
    texts, late, purged, status = shop.run(second)
    assert (texts, "answered already" in late, purged, status) == (["done"] * 2, True, 1, None)
    assert (shop.effects(), provider.sent().count("Be kind.")) == ({"refund a": 1, "refund slow": 1}, 1)


def test_checkpoints_are_json_without_keys_contexts_or_guarded_text(shop, provider):
    provider.otherwise = by_step(calling(("charge", {"item": "CANARY"}), ("whoami", {})), "CANARY \ud83d\0")
    body = """
    result = await durable.generate("my CANARY", run_id="r", context="CANARY", request_context={"user": "PRIVATE"})
    tripped = await durable.generate("FORBIDDEN", run_id="s")
    await durable.enqueue("CANARY too", run_id="t")
    sockets = [os.readlink(fd.path) for fd in os.scandir("/proc/self/fd") if os.path.exists(fd.path)]
    listening = [line.split()[9] for name in ("tcp", "tcp6") if os.path.exists(f"/proc/net/{name}") for line in open(f"/proc/net/{name}") if " 0A " in line]
    return result.text, result.tool_results[1].output, tripped.finish_reason, [n for n in listening if f"socket:[{n}]" in sockets]
    """
    assert shop.run(body) == ["[REDACTED] \ud83d\0", 7, "tripwire", []]
    stored = everything_stored(shop.url)
    assert (
        '{"version":1,' in stored,
        [word for word in ("CANARY", "FORBIDDEN", "PRIVATE", "secret") if word in stored],
    ) == (True, [])


def test_what_cannot_be_stored_or_repeated_is_refused_by_name(local_shop, provider):
    provider.otherwise = "ok"
    body = """
    class Late:
        def process_output_result(self, messages, context): ...
    async def construct(*arguments):
        DurableAgent(*arguments)
    await durable.generate("one", run_id="r")
    options = [{"on_step_finish": lambda _: 1}, {"abort_signal": AbortSignal()}, {"request_context": object()},
               {"model_settings": {"headers": {"a": "b"}}}, {"structured_output": {"schema": Total, "model": agent._options["model"]}}]
    return [await failure(work) for work in (
        durable.generate("two", run_id="r"),
        durable.generate("one", run_id="r", max_steps=2),
        *(durable.generate("one", **each) for each in options),
        durable.enqueue("one", request_context={"a": 1}),
        construct(Agent(model="local", output_processors=[Late()]), sys.argv[1]),
        construct(agent, "sqlite:///other.db"),
        durable.wait("never"),
    )]
    """
    named = [
        "other input",
        "other input",
        "on_step_finish",
        "abort_signal",
        "request_context",
        "headers",
        "structured_output.model",
    ]
    for said, name in zip(
        local_shop.run(body), [*named, "request_context", "Late", "second database", "no run"], strict=True
    ):
        assert name in said
    assert len(provider.requests) == 1


def test_new_code_goes_on_with_old_runs_unless_its_steps_differ(local_shop, provider):
    provider.otherwise = SCRIPT
    body = 'return [r.output for r in (await durable.generate("Buy.", run_id="r", memory=HERE)).tool_results]'
    local_shop.run(body, DIE_AT="after 3")
    changed = local_shop.run('return await failure(durable.generate("Buy.", run_id="r", memory=HERE))', FORGETS="1")
    assert "has changed" in changed
    assert local_shop.run(body, VERSION="2") == ["a ok", "a ok2"]


async def test_a_locked_file_pauses_the_work_and_a_damaged_one_is_an_error(local_shop, provider):
    provider.otherwise, path = "ok", local_shop.url.removeprefix("sqlite:///")
    local_shop.run("return await durable.status('r')")
    with closing(sqlite3.connect(path, check_same_thread=False, isolation_level=None)) as other:
        provider.script(lambda _: other.execute("BEGIN EXCLUSIVE") and "late")
        running = asyncio.create_task(
            asyncio.to_thread(local_shop.run, 'return (await durable.generate("hi", run_id="r")).text')
        )
        await eventually(lambda: other.in_transaction, 60)
        await asyncio.sleep(1)
        other.rollback()
        assert (await running, len(provider.requests)) == ("late", 1)
    with open(path, "r+b") as file:
        file.write(b"damaged" * 100)
    assert "StoreError" in local_shop.run('return await failure(durable.generate("hi", run_id="r"))')


def test_agents_schemas_and_errors_of_any_kind_share_a_process(provider, tmp_path):
    body = """
    from legato.testing import ScriptedModel, call
    def scripted(*replies, **options):
        return DurableAgent(Agent(model=ScriptedModel(replies), **options), sys.argv[1])
    class Declined(ToolError):
        def __init__(self):
            super().__init__("declined", fatal=True)
            self.card = object()
    def pay():
        raise Declined
    def leave():
        sys.exit(1)
    first, second, broken = scripted("first"), scripted("[1]", '{"items": []}'), scripted(call("pay"), call("leave"), tools=[pay, leave])
    return [
        await failure(broken.generate("hi")),
        await failure(broken.generate("hi")),
        (await first.generate("hi")).text,
        *[repr((await second.generate("hi", structured_output={"schema": s})).object) for s in (tuple[int, ...], Page[Total])],
        await failure(durable.enqueue("hi", on_step_finish=failure)),
    ]
    """
    declined, left, *answers, refused = Shop(provider, tmp_path, f"sqlite:///{tmp_path}/why? 100%25.db").run(body)
    assert (declined[:10], "SystemExit" in left, "__main__" in refused) == ("ToolError:", True, True)
    assert (answers, (tmp_path / "why? 100%25.db").exists()) == (["first", "(1,)", "Page[Total](items=[])"], True)


def test_a_call_that_a_failing_sibling_interrupted_is_not_made_again(local_shop, provider):
    provider.otherwise = by_step(calling(("charge", {"item": "hang"}), ("charge", {"item": "bad"})), "done")
    body = """
    await failure(durable.generate_legacy("Buy.", run_id="r"))
    return (await asyncio.wait_for(durable.generate_legacy("Buy.", run_id="r"), 20)).warnings
    """
    assert "unknown" in local_shop.run(body)[0]
    assert local_shop.effects() == {"charge hang": 1, "charge bad": 1}


def test_a_paused_or_failed_run_can_be_cancelled_and_then_purged(local_shop, provider):
    provider.script(calling(("refund", {"item": "a"})), failing(400), "ok")
    body = """
    for run_id in "abc":
        await failure(durable.generate("Refund.", run_id=run_id))
        await durable.cancel(run_id)
    later = [durable.resume({"c1": Approve()}, run_id="a"), durable.generate("Refund.", run_id="b")]
    return [await durable.status(run_id) for run_id in "abc"], [await failure(work) for work in later], await durable.purge(older_than=timedelta(0))
    """
    statuses, errors, purged = local_shop.run(body)
    assert (statuses, purged) == (["cancelled", "cancelled", "finished"], 3)
    assert (errors, local_shop.effects()) == (["AbortError: The run was aborted: it was cancelled"] * 2, {})


def test_a_program_that_ends_while_its_runs_are_starting_exits(local_shop, provider):
    provider.otherwise = "ok"
    body = """
    await asyncio.wait([asyncio.create_task(durable.generate("hi")) for _ in range(60)], return_when="FIRST_COMPLETED")
    late = [asyncio.create_task(durable.generate("hi")) for _ in range(60)]
    await asyncio.sleep(0.1)
    return len(late)
    """
    assert local_shop.run(body) == 60
