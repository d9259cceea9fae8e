"""`legato serve` as a real process: signals, workers and open files."""

import asyncio
import json
import os
import resource
import signal
import subprocess
import sys
import time
from collections import Counter
from functools import partial

import aiohttp
import httpx2
import pytest

from legato import Memory
from legato.runlog import RunLog
from legato.runs import Runs
from tests.support import ROOT, start_legato
from tests.support.postgres import free_port
from tests.support.provider import calling, eventually
from tests.support.serving import run

pytestmark = pytest.mark.slow

APP = """
import os
from legato import Agent, Memory, get_model, tool

def pay() -> int:
    return os.getpid()

tools = [pay, tool(name="refund", requires_approval=True)(pay)]
agent = Agent(name="shop", model=get_model("vllm/x", base_url={url!r}), tools=tools, memory=Memory("sqlite:///chat.db"))
"""


@pytest.fixture
def start(provider, tmp_path):
    (tmp_path / "app.py").write_text(APP.format(url=provider.url))

    def start(*arguments, **options):
        return start_legato(
            "serve", "app:agent", "--port", 0, *arguments, cwd=tmp_path, stderr=subprocess.PIPE, **options
        )

    return start


def address_in(banner):
    return banner.split()[-1]


async def post(session, route, **body):
    async with session.post(f"/api/agents/shop/{route}", json={"messages": "hi", **body}) as reply:
        return reply.status, await reply.text()


@pytest.mark.parametrize("on_disconnect", ["hold", "continue"])
async def test_runs_that_outlast_the_grace_are_stored_and_not_retried(on_disconnect, start, provider, tmp_path):
    def reply(body):
        is_first = body["messages"][-1]["content"] == "hi"
        return calling(("pay", {})) if is_first else {"text": "a b", "cut": 1, "stall": True}

    provider.otherwise = reply
    with start("--grace", 1, "--log-format", "json", "--on-disconnect", on_disconnect) as server:
        async with aiohttp.ClientSession(address_in(json.loads(server.stderr.readline())["message"])) as session:
            routes = ["generate"] * 50 + ["stream"]
            turns = [
                post(session, route, memory={"thread": f"t{n}", "resource": "ada"}) for n, route in enumerate(routes)
            ]
            replies = asyncio.gather(*turns, post(session, "generate", messages="no tool has run"))
            await eventually(lambda: len(provider.requests) == 103, 60)
            server.send_signal(signal.SIGTERM)
            *whole, streamed, harmless = await replies
        lines = [json.loads(line) for line in server.communicate()[1].splitlines()]
    assert ({status for status, _ in whole}, harmless[0], server.returncode) == ({424}, 503, 0)
    assert "shut down" in streamed[1]
    assert streamed[1].endswith("[DONE]\n\n")
    assert {json.loads(text)["runId"] for _, text in whole} < {line.get("run_id") for line in lines}
    interrupted_ids = [line["run_id"] for line in lines if "interrupted" in line["message"]]
    assert len(interrupted_ids) == len(set(interrupted_ids)) == 52
    runs = Runs(f"sqlite:///{tmp_path}/chat.db", [])
    assert {run.status for run in await runs.list(resource="ada")} == {"interrupted"}
    await runs.aclose()
    memory = Memory(f"sqlite:///{tmp_path}/chat.db")
    for number in range(51):
        _, _, result, *rest = await memory.messages(f"t{number}", resource="ada")
        assert [message.text for message in rest] in ([], ["a "])  # A stream also keeps the text that it had shown.
        assert result.tool_results[0].output == server.pid
    await memory.aclose()


SLEEPERS = """
from legato.durable import DurableWorkflow
from legato.workflows import Workflow

plain = Workflow("nap").sleep(600)
durable = DurableWorkflow(plain, "sqlite:///runs.db")
"""


@pytest.mark.parametrize("target", ["sleepers:plain", "sleepers:durable"])
def test_an_observer_does_not_delay_a_shutdown(target, tmp_path):
    (tmp_path / "sleepers.py").write_text(SLEEPERS)
    with (
        start_legato("serve", target, "--port", 0, "--grace", 2, cwd=tmp_path, stderr=subprocess.PIPE) as server,
        httpx2.Client(base_url=address_in(server.stderr.readline()), trust_env=False, timeout=30) as client,
    ):
        client.post("/api/workflows/nap/start?runId=r").raise_for_status()
        client.post("/api/workflows/nap/restart?runId=r")  # A durable run now has two requests in the background.
        with client.stream("POST", "/api/workflows/nap/observe?runId=r") as reply:
            texts = reply.iter_text()
            next(text for text in texts if "workflow-step-waiting" in text)
            server.send_signal(signal.SIGTERM)
            assert "workflow-finish" not in "".join(texts)
        log = server.communicate(timeout=30)[1]
        # A plain run gets the grace, and is then interrupted. A durable run is left for another process.
        assert ("interrupted" in log, "Traceback" in log, server.returncode) == ("plain" in target, False, 0), log


async def test_workers_share_pauses_and_quotas_and_are_replaced(start, provider):
    provider.otherwise = lambda body: calling(("refund", {})) if body["messages"][-1]["role"] == "user" else "Done."
    with start("--workers", 2, "--max-runs-per-minute", 3) as server:
        url = address_in(server.stderr.readline())
        connections = {}  # An open connection to each worker, by process id.

        def approve(client, paused):
            answer = {"runId": paused["runId"], "toolCallId": "c1"}
            return client.post("/api/agents/shop/approve-tool-call-generate", json=answer)

        def reach_two_workers():
            for known in connections.values():
                known.get("/health")
            client = httpx2.Client(base_url=url, trust_env=False, timeout=60)
            pid = approve(client, run(client).json()).json()["toolResults"][0]["payload"]["result"]
            if connections.setdefault(pid, client) is not client:
                client.close()
            return len(connections) == 2

        await eventually(reach_two_workers, 90)
        one, other = connections.values()
        paused = run(one).json()
        assert [approve(client, paused).status_code for client in (other, one)] == [200, 404]
        assert [run(client, resourceId="ada").status_code for client in (one, other, one, other)] == [
            200,
            200,
            200,
            429,
        ]

        paused = run(one).json()
        killed = next(iter(connections))
        os.kill(killed, signal.SIGKILL)
        connections.pop(killed).close()
        assert "is replaced" in server.stderr.readline()
        assert approve(other, paused).status_code == 200
        await eventually(reach_two_workers, 90)
        for client in connections.values():
            client.close()
        server.send_signal(signal.SIGTERM)
        assert (server.communicate()[1], server.returncode) == ("", 0)


@pytest.mark.parametrize(("hard_limit", "served"), [(4096, 100), (160, 40)])
async def test_a_low_limit_on_open_files_is_raised_or_respected(hard_limit, served, start, provider):
    answers = []

    async def reply(_):
        await eventually(lambda: len(provider.requests) + len(answers) >= 100, 60)
        return "ok"

    async def turn(session):
        answers.append((await post(session, "stream"))[0])

    provider.otherwise = reply
    with start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (160, hard_limit))) as server:
        banner = next(line for line in server.stderr if "Serving" in line)
        async with aiohttp.ClientSession(address_in(banner)) as session:
            await asyncio.gather(*(turn(session) for _ in range(100)))
        server.send_signal(signal.SIGTERM)
        assert len(server.communicate()[1].splitlines()) < 200
    assert Counter(answers) == Counter({200: served, 429: 100 - served})


async def test_a_queued_run_whose_message_is_kept_is_not_to_be_sent_again(start, provider, tmp_path):
    provider.otherwise = {"text": "a b", "cut": 1, "stall": True}
    thread = {"thread": "t", "resource": "ada"}
    with start("--grace", 0) as server:
        async with aiohttp.ClientSession(address_in(server.stderr.readline())) as session:
            first = asyncio.ensure_future(post(session, "generate", memory=thread))
            await eventually(lambda: provider.requests, 60)
            second = asyncio.ensure_future(post(session, "generate", messages="and?", runId="queued", memory=thread))
            runs = Runs(f"sqlite:///{tmp_path}/chat.db")
            while not await runs.list(status="queued"):
                await asyncio.sleep(0.05)
            await runs.aclose()
            server.send_signal(signal.SIGTERM)
            assert [status for status, _ in await asyncio.gather(first, second)] == [424, 424]
        server.communicate()


def test_a_short_soak(postgres):
    """The fixture only makes this skip where there is no Postgres. The soak starts a server of its own."""
    options = ["--seconds", "30", "--fault-every", "3", "--clients", "4"]
    done = subprocess.run([sys.executable, ROOT / "bench" / "soak.py", *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    report = json.loads(done.stdout)
    assert report["faults"]
    assert report["acknowledged"] > report["durable runs"] > 0


HELD = """
import asyncio
from pathlib import Path
from legato import Agent, Memory, get_model
from legato.durable import DurableAgent
from legato.runlog import RunLog
from legato.server import create_app

async def work(name: str) -> str:
    Path(name).touch(exist_ok=False)
    while not Path("go-on").exists():
        await asyncio.sleep(0.01)
    return "done"

URL = "sqlite:///chat.db"
plain = Agent(name="shop", model=get_model("vllm/x", base_url={url!r}), tools=[work], memory=Memory(URL), run_log=RunLog(URL))
durable = DurableAgent(plain, URL)
app = create_app(plain)
"""


@pytest.mark.parametrize("target", ["held:plain", "held:durable"])
@pytest.mark.parametrize("comes_back", [True, False])
async def test_a_reload_during_a_deploy_goes_on_through_another_process(target, comes_back, provider, tmp_path):
    (tmp_path / "held.py").write_text(HELD.format(url=provider.url))
    provider.script(calling(("c1", "work", {"name": "first"})), calling(("c2", "work", {"name": "second"})), "Done.")
    start = partial(start_legato, "serve", target, "--port", 0, cwd=tmp_path, stderr=subprocess.PIPE)
    body = {"messages": "hi", "runId": "r", "memory": {"thread": "t", "resource": "ada"}}
    with start() as old, start() as new:
        try:
            old_url, new_url = (address_in(server.stderr.readline()) for server in (old, new))
            async with aiohttp.ClientSession() as session:
                async with session.post(f"{old_url}api/agents/shop/stream", json=body):
                    await eventually((tmp_path / "first").exists, 30)
                await asyncio.sleep(0.3)  # The server notices that the client has gone.
                (tmp_path / "go-on").touch()
                await eventually(lambda: len(provider.requests) == 2, 30)
                old.send_signal(signal.SIGTERM)
                await asyncio.sleep(0.5)
                if not comes_back:
                    await asyncio.to_thread(old.wait, 30)
                async with session.post(f"{new_url}api/agents/shop/observe", json={"runId": "r"}) as reply:
                    text = await reply.text()
        finally:
            old.kill()
            new.kill()
    assert ("Done." in text, (tmp_path / "second").exists()) == (comes_back, comes_back)


async def test_an_agents_own_log_is_whole_after_uvicorn_gets_a_signal(provider, tmp_path):
    (tmp_path / "held.py").write_text(HELD.format(url=provider.url))
    provider.script("Hello.")
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "held:app", "--port", str(port)]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as server:
        next(line for line in server.stderr if b"Uvicorn running" in line)
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as client:
            run(client).raise_for_status()
        server.terminate()
        server.communicate()
    assert [record.output for record in await RunLog(f"sqlite:///{tmp_path}/chat.db").runs()] == ["Hello."]


def test_a_ctrl_c_that_comes_twice_at_once_leaves_the_grace(start, provider):
    provider.script({"text": "one two three", "gap": 0.3})
    with start() as server, httpx2.Client(base_url=address_in(server.stderr.readline()), trust_env=False) as client:
        with client.stream("POST", "/api/agents/shop/stream", json={"messages": "hi"}) as reply:
            for _ in range(2):
                server.send_signal(signal.SIGINT)
                time.sleep(0.05)
            assert b'"finish"' in reply.read()
        assert "Traceback" not in server.communicate(timeout=30)[1]
