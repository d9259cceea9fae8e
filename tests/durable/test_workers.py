"""Workers and batches. LEGATO_WORKER_RUNS=1000 gives the long form of the first test."""

import asyncio
import csv
import json
import os

from tests.durable.shop import Shop, by_step
from tests.support.postgres import everything_stored
from tests.support.provider import calling, eventually, failing

RUNS = int(os.environ.get("LEGATO_WORKER_RUNS", 60))


def said(body):
    content = next(message["content"] for message in body["messages"] if message["role"] == "user")
    return content if isinstance(content, str) else content[0].get("text", "a file")


def results(shop, name="out.jsonl"):
    return [json.loads(line) for line in (shop.folder / name).read_text().splitlines()]


async def test_a_killed_worker_and_a_restarted_database_lose_nothing(provider, postgres, tmp_path):
    async def reply(body):
        await asyncio.sleep(0.1)
        return by_step(calling(("charge", {"item": said(body)})), f"done {said(body)}")(body)

    provider.otherwise, shop = reply, Shop(provider, tmp_path, postgres.new_database())
    (tmp_path / "in.jsonl").write_text("".join(f'{{"input": "n{number}"}}\n' for number in range(RUNS)))
    with shop.workers(3, "--concurrency", 4) as workers:
        job = asyncio.create_task(asyncio.to_thread(shop.batch, "in.jsonl", "-o", "out.jsonl", "--database", shop.url))
        await eventually(lambda: len(provider.requests) > RUNS / 2, 120)
        workers[0].kill()
        await eventually(lambda: len(provider.requests) > RUNS, 120)
        postgres.stop()
        await asyncio.sleep(1)
        postgres.start()
        assert (await job).returncode == 0, job.result().stderr
    assert [row["text"] for row in results(shop)] == [f"done n{number}" for number in range(RUNS)]
    assert set(shop.effects().values()) == {1}
    unknown = sum(bool(row["warnings"]) for row in results(shop))
    print(f"{len(provider.requests)} requests, {len(shop.effects())} executions, {unknown} of unknown outcome")
    assert RUNS - unknown <= len(shop.effects())
    assert (unknown <= 4, len(provider.requests) <= 2 * RUNS + 4) == (True, True)


async def test_enqueue_status_wait_cancel_and_a_shared_limit(shop, provider):
    peak = []

    async def reply(body):
        peak.append(len(provider.answering))
        await asyncio.sleep(0.3)
        return {
            "hang": calling(("charge", {"item": "hang"})),
            "ask": by_step(calling(("refund", {"item": "a"})), "ok")(body),
        }.get(said(body), "ok")

    provider.otherwise = reply
    waiting = 'await durable.enqueue("hang", run_id="h", memory=HERE); return await durable.status("h"), await failure(durable.wait("h", timeout=0.1))'
    status, timed_out = shop.run(waiting)
    assert (status, "TimeoutError" in timed_out) == ("queued", True)
    body = """
    while not (FOLDER / "effects").exists():
        await asyncio.sleep(0.05)
    running = await durable.status("h")
    await durable.cancel("h")
    ids = [await durable.enqueue(text) for text in ("a", "b", "c", "d", "ask")]
    reasons = [(await durable.wait(run_id)).finish_reason for run_id in ids]
    await durable.enqueue_resume({"c1": Approve()}, run_id=ids[-1])
    stored = [message.role for message in await agent.memory.messages("t", resource="u")]
    return running, await durable.status("h"), await failure(durable.wait("h")), reasons, (await durable.wait(ids[-1])).text, stored
    """
    with shop.workers(2, "--max-runs", 2, "--rate", 100, "--period", 1) as workers:
        running, cancelled, error, reasons, text, stored = await asyncio.to_thread(shop.run, body)
        workers[0].terminate()
        assert workers[0].wait(60) == 0
    assert (running, cancelled, "AbortError" in error, text) == ("running", "cancelled", True, "ok")
    assert (reasons, max(peak) <= 2, stored) == (["stop"] * 4 + ["tool-calls"], True, ["user", "assistant", "tool"])


def test_the_worker_of_another_agent_neither_takes_a_run_nor_holds_it_up(local_shop, provider):
    shop, provider.otherwise = local_shop, by_step(calling(("look", {"item": "a"})), "done")
    shop.run('await durable.generate("Look.", run_id="r")', DIE_AT="in look a")
    body = """
    while (status := await durable.status("r")) == "running":
        await asyncio.sleep(0.05)
    await asyncio.sleep(1.2)  # longer than a queue goes unread
    return status, await durable.status("r"), (await durable.generate("Look.", run_id="r")).text
    """
    with shop.workers(1, name="stranger"):
        assert shop.run(body) == ["queued", "queued", "done"]


def test_a_batch_gives_every_row_an_outcome_and_does_only_what_is_left(local_shop, provider):
    shop, pdf = local_shop, b"%PDF-1.4 " + b"a document " * 50
    provider.otherwise = lambda body: failing(400) if said(body) == "flaky" else f"re: {said(body)}"
    (shop.folder / "a.pdf").write_bytes(pdf)
    rows = [
        '{"Input": "same", "id": 7}',
        '"same"',
        "{oops",
        '{"prompt": "flaky"}',
        '{"input": "read", "files": ["a.pdf"]}',
        '{"files": "none.pdf"}',
    ]
    (shop.folder / "in.jsonl").write_text("\n".join(rows))
    done = shop.batch("in.jsonl", "-o", "out.jsonl")
    assert (done.returncode, "3 done, 3 with errors" in done.stderr, "30 input" in done.stderr) == (1, True, True)
    assert [row.get("text") or row["error"][:7] for row in results(shop)] == [
        "re: same",
        "re: same",
        "line 3:",
        "line 4:",
        "re: read",
        "line 6:",
    ]
    assert "first error is at line 3" in done.stderr
    assert (results(shop)[0]["id"], len(provider.requests), "JVBERi" in json.dumps(provider.requests)) == (7, 4, True)
    assert "JVBERi" not in everything_stored(f"sqlite:///{shop.folder}/out.jsonl.db")
    provider.otherwise = "mended"
    (shop.folder / "a.pdf").write_bytes(pdf + b"changed")
    (shop.folder / "in.jsonl").write_text("\n".join([rows[3], *rows[:2], rows[4]]))
    assert shop.batch("in.jsonl", "-o", "out.jsonl").returncode == 0
    assert [row["text"] for row in results(shop)] == ["mended", "re: same", "re: same", "mended"]


def test_a_row_that_was_cut_off_stays_until_it_is_redone(local_shop, provider):
    shop, provider.otherwise = local_shop, "whole"
    provider.script("first", {"text": "cut", "finish": "length"})
    (shop.folder / "in.jsonl").write_text('"a"\n"b"')
    for flags, text, requests in ((["--redo"], "cut", 2), ([], "cut", 2), (["--redo"], "whole", 3), ([], "whole", 3)):
        done = shop.batch("in.jsonl", "-o", "out.jsonl", "--concurrency", 1, *flags)
        assert ([row["text"] for row in results(shop)], len(provider.requests)) == (["first", text], requests)
        assert (done.returncode, f"{requests * 10} input" in done.stderr) == (int(text == "cut"), True)


def test_a_cost_cap_leaves_rows_pending_and_a_csv_holds_no_formula(local_shop, provider):
    shop, provider.otherwise = local_shop, ' =HYPERLINK("x")'
    (shop.folder / "in.csv").write_text("\ufeffID;Input\r\n" + "".join(f"{n};row {n}\r\n" for n in range(5)))
    priced = (
        "in.csv",
        "-o",
        "out.csv",
        "--concurrency",
        1,
        "--input-price",
        100_000,
        "--output-price",
        0,
        "--max-cost",
    )
    assert "prices" in shop.batch("in.csv", "-o", "out.csv", "--max-cost", 1).stderr
    for cap, finished in ((2, 2), (2, 2), (9, 5)):
        shop.batch(*priced, cap)
        rows = list(csv.DictReader((shop.folder / "out.csv").read_text().splitlines()))
        assert ([row["status"] for row in rows], len(provider.requests)) == (
            ["done"] * finished + ["pending"] * (5 - finished),
            finished,
        )
    assert rows[0]["text"] == '\' =HYPERLINK("x")'
