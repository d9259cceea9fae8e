"""`legato batch`."""

import asyncio
import csv
import json
import signal
import subprocess
import threading

import pytest

from tests.durable.shop import by_step, question_in
from tests.support import start_legato
from tests.support.postgres import everything_stored
from tests.support.provider import calling, eventually, failing

pytestmark = pytest.mark.slow
FILES = ("in.jsonl", "-o", "out.jsonl")


def results(shop):
    return [json.loads(line) for line in (shop.folder / "out.jsonl").read_text().splitlines()]


def statuses(shop):
    return [row["status"] for row in results(shop)]


def test_a_batch_gives_every_row_an_outcome_and_does_only_what_is_left(local_shop, provider):
    shop, pdf = local_shop, b"%PDF-1.4 " + b"a document " * 50
    provider.otherwise = lambda body: failing(400) if question_in(body) == "flaky" else f"re: {question_in(body)}"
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
    done = shop.batch(*FILES)
    assert (done.returncode, "3 done, 3 with errors" in done.stderr, "30 input" in done.stderr) == (1, True, True)
    expected = ["re: same", "re: same", "line 3:", "line 4:", "re: read", "line 6:"]
    assert [row.get("text") or row["error"][:7] for row in results(shop)] == expected
    assert "first error is at line 3" in done.stderr
    assert (results(shop)[0]["id"], len(provider.requests), "JVBERi" in json.dumps(provider.requests)) == (7, 4, True)
    assert "JVBERi" not in everything_stored(f"sqlite:///{shop.folder}/out.jsonl.db")
    provider.otherwise = "mended"
    (shop.folder / "a.pdf").write_bytes(pdf + b"changed")
    (shop.folder / "in.jsonl").write_text("\n".join([rows[3], *rows[:2], rows[4]]))
    assert shop.batch(*FILES).returncode == 0
    assert [row["text"] for row in results(shop)] == ["mended", "re: same", "re: same", "mended"]


def test_a_row_that_was_cut_off_stays_until_it_is_redone(local_shop, provider):
    shop, provider.otherwise = local_shop, "whole"
    provider.script("first", {"text": "cut", "finish": "length"})
    (shop.folder / "in.jsonl").write_text('"a"\n"b"')
    for flags, text, requests in ((["--redo"], "cut", 2), ([], "cut", 2), (["--redo"], "whole", 3), ([], "whole", 3)):
        done = shop.batch(*FILES, "--concurrency", 1, *flags)
        assert ([row["text"] for row in results(shop)], len(provider.requests)) == (["first", text], requests)
        assert (done.returncode, f"{requests * 10} input" in done.stderr) == (int(text == "cut"), True)


def test_a_cost_cap_leaves_rows_pending_and_a_csv_holds_no_formula(local_shop, provider):
    shop, provider.otherwise = local_shop, ' =HYPERLINK("x")'
    (shop.folder / "in.csv").write_text("\ufeffID;Input\r\n" + "".join(f"{n};row {n}\r\n" for n in range(5)))
    files = ("in.csv", "-o", "out.csv", "--concurrency", 1)
    own_prices = ("--input-price", 100_000, "--output-price", 0)
    assert "prices" in shop.batch(*files, "--max-cost", 1, name="unpriced").stderr
    for prices, cap, finished in (((), 1e-9, 1), (own_prices, 2, 2), (own_prices, 2, 2), (own_prices, 9, 5)):
        shop.batch(*files, *prices, "--max-cost", cap)
        rows = list(csv.DictReader((shop.folder / "out.csv").read_text().splitlines()))
        assert [row["status"] for row in rows] == ["done"] * finished + ["pending"] * (5 - finished)
        assert len(provider.requests) == finished
    assert rows[0]["text"] == '\' =HYPERLINK("x")'


def test_a_sheet_with_a_title_and_a_context_is_read_and_a_failed_row_is_paid_for(local_shop, provider):
    provider.script(calling(("whoami", {})), "known", calling(("look", {"item": "a"})), failing(400))
    sheet = 'Monday\'s cases\n\nInput,Request context\n"two\nlines","{""user"": ""PRIVATE""}"\nfails,\n'
    (local_shop.folder / "in.csv").write_text(sheet)
    done = local_shop.batch("in.csv", "-o", "out.jsonl", "--concurrency", 1)
    known, failed = results(local_shop)
    assert (known["text"], '"content": "7"' in provider.sent(1), failed["error"][:14]) == (
        "known",
        True,
        "row 5, line 6:",
    )
    assert "30 input" in done.stderr
    assert "PRIVATE" not in everything_stored(f"sqlite:///{local_shop.folder}/out.jsonl.db")


def test_a_row_whose_tool_was_interrupted_is_not_done_until_it_is_redone(local_shop, provider):
    provider.otherwise = by_step(calling(("charge", {"item": "a"})), "done")
    (local_shop.folder / "in.jsonl").write_text('"a"')
    assert local_shop.batch(*FILES, die_at="in charge a").returncode == -signal.SIGKILL
    assert (local_shop.batch(*FILES).returncode, local_shop.effects()) == (1, {"charge a": 1})
    assert "interrupted" in results(local_shop)[0]["error"]
    assert (local_shop.batch(*FILES, "--redo").returncode, local_shop.effects()) == (0, {"charge a": 2})


async def test_ctrl_c_lets_the_rows_under_way_finish(local_shop, provider):
    was_heard = threading.Event()

    async def reply(body):
        await asyncio.to_thread(was_heard.wait, 120)
        return by_step(calling(("charge", {"item": question_in(body)})), "done")(body)

    provider.otherwise = reply
    (local_shop.folder / "in.jsonl").write_text('"a"\n"b"\n"c"')
    command = ("batch", "tests.durable.deployed:agent", *FILES, "--concurrency", 2)
    with start_legato(*command, cwd=local_shop.folder, env=local_shop.environment(), stderr=subprocess.PIPE) as job:
        await eventually(lambda: len(provider.requests) == 2, 120)
        job.send_signal(signal.SIGINT)
        assert "Letting the rows" in job.stderr.readline()
        was_heard.set()
        assert "2 done, 0 with errors, 1 pending" in job.stderr.read()
    assert (statuses(local_shop), local_shop.effects()) == (["done", "done", "pending"], {"charge a": 1, "charge b": 1})


def test_a_row_that_stop_when_ended_is_done(local_shop, provider):
    provider.otherwise = calling(("charge", {"item": "a"}))
    (local_shop.folder / "in.jsonl").write_text('"a"')
    assert local_shop.batch(*FILES, "--redo", name="brief").returncode == 0
    [row] = results(local_shop)
    assert (row["status"], row["finish_reason"]) == ("done", "stop-condition")
