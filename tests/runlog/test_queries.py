"""Finding, adding up and deleting runs."""

import itertools
import random
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from legato import Memory
from legato.errors import ConfigError, ModelError, OptionError
from legato.observing.log.filters import parse_filters, parse_moment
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


async def test_every_combination_of_filters_has_its_index(log, tmp_path):
    await log.runs()
    names = ["run_id", "thread", "resource", "agent", "finish_reason"]
    with closing(sqlite3.connect(tmp_path / "runs.db")) as db:
        for count in (1, 2, 3):
            for chosen in itertools.combinations(names, count):
                conditions = parse_filters("runs", dict.fromkeys(chosen, "error") | {"since": "1d"})
                sql = f"SELECT summary FROM legato_runs AS runs {conditions.sql} ORDER BY started_at DESC, key DESC"
                values = {str(number): value for number, value in enumerate(conditions.values, 1)}
                [(*_, plan)] = db.execute(f"EXPLAIN QUERY PLAN {sql}", values)
                if chosen[0] in ("run_id", "thread"):
                    assert "run_id=?" in plan or "thread=?" in plan
                else:
                    assert all(f"{name}=?" in plan for name in chosen)
