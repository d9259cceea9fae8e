"""The samples of the run log's version 1. Never edit a sample."""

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

    await scripted(log, "ok").generate("hi")
    await log.flush()
    assert len(await log.runs(agent="desk")) == 4
    await log.aclose()
