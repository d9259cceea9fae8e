"""Finding, adding up and deleting runs."""

import asyncio
import random
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial

import pytest
from msgspec.structs import replace

from legato import Memory, forget
from legato.errors import ConfigError, ModelError, OptionError
from legato.observing.log.feedback import new_feedback, save_feedback
from legato.observing.log.filters import parse_filters, parse_moment
from legato.observing.log.reading import read_page
from legato.observing.log.stored import as_datetime
from legato.observing.log.sums import HOUR
from legato.observing.log.totals import read_totals
from legato.observing.log.writing import Batch, ScoreEntry
from legato.runlog import LoggedScore
from legato.storage.sqlite import SqliteTransaction
from tests.runlog.support import PRICES, scripted


@pytest.fixture
async def filled(each_log):
    memory = Memory("sqlite:///:memory:")
    runs = [
        ("desk", "ada", "ok", PRICES),
        ("desk", "ada", ModelError("no", status=400), PRICES),
        ("desk", "bob", "ok", PRICES),
        ("sales", "bob", "ok", None),
    ]
    for number, (name, resource, reply, prices) in enumerate(runs):
        agent = scripted(each_log, reply, name=name, memory=memory, prices=prices)
        with suppress(ModelError):
            await agent.generate("hi", run_id=f"r{number}", memory={"thread": f"t{number}", "resource": resource})
    await each_log.flush()
    return each_log


async def ids(log, **filters):
    return [record.run_id for record in await log.runs(**filters)]


async def test_filters_and_pages(filled):
    assert await ids(filled) == ["r3", "r2", "r1", "r0"]
    assert await ids(filled, agent="desk", resource="ada", finish_reason=" Error ") == ["r1"]
    assert await ids(filled, thread="t2", agent="desk", resource="bob") == ["r2"]
    _, second = await filled.runs(limit=2, spans=False)
    assert second.spans == []
    for before in (second, second.run_id, second.key, second.started_at):
        assert await ids(filled, before=before) == ["r1", "r0"]
    assert await ids(filled, since=second.started_at) == ["r3", "r2"]
    for since in ("1H", " 2 d", "yesterday", timedelta(minutes=5), "2020-01-01t00:00z", datetime(2020, 1, 1)):
        assert len(await ids(filled, since=since)) == 4
        assert await ids(filled, until=since) == []
    assert await filled.run("unknown") is None


async def test_totals(filled):
    desk, sales = await filled.totals("agent")
    assert (desk.group, desk.runs, desk.failures, desk.cost) == ("desk", 3, 1, Decimal("0.00004"))
    assert (desk.usage.input_tokens, desk.usage.requests) == (20, 3)
    assert 0 < desk.mean_seconds <= desk.max_seconds
    assert (sales.cost, sales.unpriced_runs) == (None, 1)
    [bob] = await filled.totals("resource", resource="bob")
    assert (bob.cost, bob.known_cost) == (None, Decimal("0.00002"))
    assert [(total.group, total.runs) for total in await filled.totals("model")] == [
        ("test/desk", 3),
        ("test/sales", 1),
    ]
    record = await filled.run("r0")
    assert (await filled.totals("day"))[0].group == record.started_at.date().isoformat()
    assert sum(total.runs for total in await filled.totals("hour")) == 4


async def test_an_age_that_may_mean_months_is_refused(filled):
    with pytest.raises(OptionError, match="cannot be '6M'"):
        await filled.purge(older_than="6M")
    assert await filled.purge(older_than="6m") == 0


async def test_deleting(filled):
    assert await filled.delete_resource("ada") == 2
    assert await filled.purge(older_than=timedelta(days=1)) == 0
    assert await ids(filled) == ["r3", "r2"]
    assert await filled.purge(older_than=datetime.now(UTC)) == 2
    assert await filled.totals("model") == []


@pytest.mark.parametrize(
    ("filters", "said"),
    [
        ({"agnet": "x"}, "agent"),
        ({"finish_reason": "eror"}, "error"),
        ({"since": "last week"}, "7d"),
        ({"since": "9" * 30 + "d"}, "7d"),
        ({"since": 5}, "datetime"),
        ({"limit": 0}, "limit"),
        ({"before": "nothing"}, "not in the log"),
    ],
)
async def test_a_bad_filter_is_explained(log, filters, said):
    with pytest.raises(ConfigError, match=said):
        await log.runs(**filters)


def test_any_text_is_a_time_or_is_refused_clearly():
    rng = random.Random(0)
    pieces = ["2026", "0001-01-01", "9999-12-31", "-", "03", "T", " ", ":", "23:59", "Z", "+", "d", "w", ".", "٣", "\0"]
    understood = 0
    for _ in range(5000):
        with suppress(OptionError):
            moment = parse_moment("since", "".join(rng.choices(pieces, k=rng.randint(0, 5))))
            assert abs(moment) < 2**63
            understood += 1
    assert understood > 50


def steps_of(log_path, ask):
    """How many steps of its virtual machine SQLite takes for a question, which does not depend on the machine."""
    with closing(sqlite3.connect(log_path)) as connection:
        steps = []
        connection.set_progress_handler(lambda: steps.append(1), 10)
        ask(SqliteTransaction(connection))
    return len(steps) * 10


async def grow(log, path, first, last):
    """Add copies of one real run, a second apart: old ones in which every filter below finds a run now and then."""
    entries = []
    log._writer.add, add = entries.append, log._writer.add
    await scripted(log, "Sunny.", prices=PRICES).generate("Weather?")
    log._writer.add = add
    with closing(sqlite3.connect(path)) as connection, connection:
        db = SqliteTransaction(connection)
        for start in range(first, last, 300):
            batch = Batch()
            for number in range(start, min(last, start + 300)):
                is_rare = number < 30
                summary = replace(
                    entries[-1].summary,
                    key=f"k{number}",
                    run_id=f"r{number}",
                    started_at=10**15 // HOUR * HOUR + number * 10**6,
                    resource=f"user{number % 3}",
                    tenant="rare" if is_rare else "common",
                    finish_reason="error" if is_rare else "stop",
                    is_evaluation=number % 3 == 1 and not is_rare,
                )
                batch.add(entries[-1]._replace(summary=summary, searched=["hail today" if is_rare else "sun today"]))
                score = LoggedScore("quality", 0 if is_rare else 1, "desk")
                batch.add(ScoreEntry(summary.key, "s", None, None, summary.started_at, score, ()))
                save_feedback(db, summary.run_id, None, new_feedback(0 if is_rare else 1, "thumbs", None, None))
            batch.write(db)


PAGES = [
    {},
    {"feedback": {"thumbs": 0}},
    {"feedback": {"thumbs": 1}, "since": "2001-01-01"},
    {"score": {"quality": 0}},
    {"score": {"quality": {"$lt": 0.5}}},
    {"score": {"quality": {"$gt": 0.5}}},
    {"text": "hail"},
    {"text": "today"},
    {"tenant": "rare"},
    {"tenant": "rare", "agent": "desk"},
    {"status": "failed"},
    {"status": "running"},
    {"status": "interrupted"},
    {"finish_reason": "error", "agent": "desk", "resource": "user0"},
    {"run_id": "r3", "agent": "desk"},
    {"thread": "none", "agent": "desk", "status": "finished"},
    {"evaluations": True},
]
SUMS = [("tenant", {}), ("resource", {}), ("agent", {"tenant": "common"}), ("model", {"since": "2001-01-01"})]


async def test_pages_and_sums_cost_no_more_in_a_log_of_ten_times_the_size(log, tmp_path):
    await log.runs()
    questions = {str(f): partial(read_page, selection=parse_filters("", f), limit=20, with_spans=False) for f in PAGES}
    questions |= {by: partial(read_totals, selection=parse_filters("", f), by=by) for by, f in SUMS}
    costs = []
    for first, last in ((0, 300), (300, 3000)):
        await grow(log, tmp_path / "runs.db", first, last)
        costs.append({name: steps_of(tmp_path / "runs.db", ask) for name, ask in questions.items()})
    small, large = costs
    assert {name: (small[name], large[name]) for name in questions if large[name] > small[name] * 1.3 + 50} == {}
    assert len(await log.runs(feedback={"thumbs": 0}, score={"quality": {"$lt": 0.5}}, text="hail")) == 30

    # The stored sums equal the sums of the runs, for any stretch of time, also after a deletion.
    start = as_datetime(10**15 // HOUR * HOUR)
    await log.purge(older_than=start + timedelta(seconds=100))
    for since, until in ((None, None), (start - timedelta(minutes=1), start + timedelta(hours=2)), (start, "1d")):
        records = await log.runs(limit=5000, spans=False, since=since, until=until)
        [total] = await log.totals("agent", since=since, until=until)
        assert (total.runs, total.cost) == (len(records), sum(record.cost for record in records))


async def test_a_forgotten_tenant_leaves_nothing_and_its_runs_under_way_are_not_written(each_log, database_url):
    may_answer = asyncio.Event()

    async def late(request):
        await may_answer.wait()
        return "late"

    await scripted(each_log, "ok").generate("hi", run_id="named", resource="ada", tenant="acme")
    await scripted(each_log, "ok").generate("hi", run_id="bound", resource="ada")
    await scripted(each_log, "ok").generate("hi", run_id="other", resource="bob", tenant="brix")
    await each_log.add_feedback("named", 0)
    await each_log.add_feedback("other", 0, by="ada")
    under_way = asyncio.create_task(scripted(each_log, late).generate("hi", resource="ada"))
    await asyncio.sleep(0)
    await each_log.flush()
    assert (await ids(each_log, tenant="acme"))[1:] == ["bound", "named"]

    counts = await forget(database_url, tenant="acme")
    may_answer.set()
    await under_way
    await each_log.flush()
    assert (counts["logged_runs"], counts["feedback"]) == (3, 2)
    assert [(record.run_id, record.feedback) for record in await each_log.runs()] == [("other", [])]
    assert [total.group for total in await each_log.totals("resource")] == ["bob"]
