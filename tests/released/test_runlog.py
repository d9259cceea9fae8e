"""The samples of the run log's versions. Never edit a sample."""

from decimal import Decimal

from legato.runlog import RunLog
from tests.released.test_released import restore
from tests.runlog.support import assert_adds_up, scripted


async def test_run_log_version_1(database_url):
    restore(f"runlog-v1.{database_url.partition(':')[0]}.sql", database_url)
    log = RunLog(database_url)
    failed, resumed, paused = await log.runs(resource="ada")
    assert str(failed.error) == "ModelError (status 404): no such model"
    assert (paused.finish_reason, resumed.continued_run_id) == ("tool-calls", "paused")
    assert (resumed.output, resumed.cost) == ("Sunny. \0\ud83d", Decimal("0.00006"))
    assert [(score.scorer_id, score.score) for score in resumed.scores] == [("quality", 0.75)]
    assert_adds_up(resumed)
    [expert] = [span for span in resumed.walk() if span.kind == "agent"]
    assert expert.spans[0].input == [{"role": "user", "parts": [{"type": "text", "text": "Sure?"}]}]
    assert {total.group: total.cost for total in await log.totals("model")} == {
        "test/desk": Decimal("0.00006"),
        "test/expert": Decimal("0.00002"),
    }

    assert [record.status for record in (failed, resumed, paused)] == ["failed", "finished", "finished"]
    assert paused.next_key == resumed.key
    assert await log.runs(text="sunny") == await log.runs(score={"quality": {"$gt": 0.5}}) == [resumed]

    await scripted(log, "ok").generate("hi")
    await log.flush()
    assert len(await log.runs(agent="desk")) == 4
    await log.aclose()


async def test_run_log_version_2(database_url):
    restore(f"runlog-v2.{database_url.partition(':')[0]}.sql", database_url)
    log = RunLog(database_url)
    dead, rated = await log.runs(tenant="acme")
    assert (dead.status, dead.cost, rated.status) == ("interrupted", None, "finished")
    assert [(each.name, each.value, each.comment, each.by) for each in rated.feedback] == [("thumbs", 0, "No.", "ada")]
    for filters in ({"text": "sunny"}, {"feedback": {"thumbs": 0}}, {"score": {"includes(Sunny)": 1}}):
        assert await log.runs(**filters) == [rated]
    assert [record.run_id for record in await log.runs(evaluations=True)] == ["trial"]
    [total] = await log.totals("tenant")
    assert (total.group, total.runs, total.known_cost) == ("acme", 2, Decimal("0.00004"))
    assert await log.delete_resource("ada") == 3
    assert await log.totals("tenant") == await log.runs(text="sunny") == []
    await log.aclose()


async def test_run_log_version_3(database_url):
    restore(f"runlog-v3.{database_url.partition(':')[0]}.sql", database_url)
    log = RunLog(database_url)
    [before] = await log.runs(text="tea")
    assert (before.run_id, before.resource, before.cost) == ("nightly", None, Decimal("0.00002"))
    assert await log.delete_resource("ada") == 0
    [after] = await log.runs()
    assert (after.output, after.cost) == (None, before.cost)
    assert await log.runs(text="tea") == []
    await log.aclose()
