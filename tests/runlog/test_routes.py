"""The run log over HTTP."""

import json

import aiohttp
import pytest

from legato.runlog import RunLog
from legato.server import create_app
from tests.runlog.support import PRICES, only_record, scripted
from tests.support.serving import serving

PATHS = ["/api/runs", "/api/runs/a/0", "/api/run-totals", "/api/run-cases"]


async def get(served, path, **headers):
    async with aiohttp.ClientSession() as session, session.get(served.url + path, headers=headers) as response:
        return response.status, json.loads(await response.text())


async def test_runs_totals_and_cases(log):
    agent = scripted(log, "one", "two", "three", prices=PRICES)
    for number in range(3):
        await agent.generate(f"question {number}", run_id=f"a/{number}")
    with serving(create_app(agent)) as served:
        _, page = await get(served, "/api/runs?limit=2&agent=desk&resource=&since=1h")
        assert [run["run_id"] for run in page["runs"]] == ["a/2", "a/1"]
        _, rest = await get(served, f"/api/runs?limit=2&before={page['next']}")
        assert ([run["run_id"] for run in rest["runs"]], rest["next"]) == (["a/0"], None)

        _, record = await get(served, "/api/runs/a/0")
        assert (record["output"], record["spans"][0]["kind"]) == ("one", "model")
        _, sums = await get(served, "/api/run-totals?by=model")
        assert [(total["group"], total["cost"]) for total in sums["totals"]] == [("test/desk", "0.00006")]
        _, case = await get(served, "/api/run-cases?run_id=a/1&expect_answers=true")
        assert (case["input"], case["expected"]) == ("question 1", "two")

        assert (await get(served, "/api/runs/nothing"))[0] == 404
        for path in ("/api/runs?since=soon", "/api/runs?limit=0", "/api/runs?before=x", "/api/run-totals?by=week"):
            assert (await get(served, path))[0] == 400


@pytest.mark.parametrize(("options", "status"), [({"authenticate": lambda request: "ada"}, 404), ({"token": "t"}, 401)])
async def test_end_users_and_strangers_get_nothing(log, options, status):
    agent = scripted(log, "one")
    await agent.generate("hi", run_id="a/0")
    with serving(create_app(agent, run_log=log, **options)) as served:
        assert [(await get(served, path))[0] for path in PATHS] == [status] * len(PATHS)


async def test_a_server_without_a_log_says_so():
    with serving(create_app(scripted(None))) as served:
        status, body = await get(served, "/api/runs")
    assert status == 404
    assert "no run log" in body["error"]


async def test_a_served_agent_is_written_to_its_own_log_and_the_servers(log):
    own = RunLog("sqlite://")
    with serving(create_app(scripted(own, "one"), run_log=log)) as served:
        url = f"{served.url}/api/agents/desk/generate"
        async with aiohttp.ClientSession() as session, session.post(url, json={"messages": "hi"}) as response:
            assert (await response.json())["text"] == "one"
        _, page = await get(served, "/api/runs")
    assert [run["key"] for run in page["runs"]] == [(await only_record(own)).key]
