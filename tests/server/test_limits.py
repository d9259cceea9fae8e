"""Noisy neighbours, stalled clients, an outage of the store, and the log."""

import asyncio
import json
import logging
import socket

import aiohttp
import pytest

from legato import Agent, Memory, ToolContext
from legato.server import LogFormatter, create_app
from legato.server.logs import RepeatFilter
from legato.testing import ScriptedModel, call
from tests.support.provider import calling, eventually, failing
from tests.support.serving import run


def open_request(client, head, body=b""):
    """A connection that has sent this, and reads nothing."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect(client.served.socket.getsockname())
    connection.sendall(f"POST {head}\r\nhost: 127.0.0.1\r\n\r\n".encode() + body)
    return connection


async def test_one_resource_cannot_take_every_slot(serve, provider):
    client = serve(authenticate=lambda request: request.headers["x-user"], max_runs_per_resource=1, hold_seconds=0)
    provider.script({"text": "a", "stall": True})
    provider.otherwise = "ok"
    body = b'{"messages": "hi"}'
    with open_request(
        client, f"/api/agents/plain/generate HTTP/1.1\r\nx-user: ada\r\ncontent-length: {len(body)}", body
    ):
        await eventually(lambda: provider.answering)
        refused = run(client, headers={"x-user": "ada"})
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert run(client, headers={"x-user": "bob"}).status_code == 200
    await eventually(lambda: run(client, headers={"x-user": "ada"}).status_code == 200)


def test_runs_a_minute_are_counted_for_the_resource_that_a_back_end_names(serve, provider):
    client = serve(max_runs_per_minute=2)
    provider.otherwise = "ok"
    replies = [run(client, agent="plain", resourceId=name) for name in ("ada", "ada", "ada", "bob")]
    assert [reply.status_code for reply in replies] == [200, 200, 429, 200]
    assert 1 < int(replies[2].headers["retry-after"]) <= 60


def test_a_tenants_limit_counts_all_of_its_resources(serve, provider):
    client = serve(max_tenant_runs_per_minute=2)
    provider.otherwise = "ok"
    owners = [("ada", "acme"), ("bob", "acme"), ("cy", "acme"), ("di", "other")]
    replies = [run(client, agent="plain", resourceId=resource, tenantId=tenant) for resource, tenant in owners]
    assert [reply.status_code for reply in replies] == [200, 200, 429, 200]


async def test_a_client_that_stops_reading_loses_its_slot(serve, caplog):
    async def report(context: ToolContext) -> str:
        while True:
            await context.emit("x" * 100_000)
            await asyncio.sleep(0.001)

    agent = Agent(name="shop", model=ScriptedModel([call("report"), "ok"]), tools=[report], memory=Memory("sqlite://"))
    client = serve(create_app(agent, max_runs=1, send_timeout=0.2, on_disconnect="stop"))
    body = json.dumps({"messages": "hi", "memory": {"thread": "t", "resource": "ada"}}).encode()
    with open_request(client, f"/api/agents/shop/stream HTTP/1.1\r\ncontent-length: {len(body)}", body):
        await eventually(lambda: "send_timeout" in caplog.text)
        await eventually(lambda: run(client).json().get("text") == "ok")
    assert client.get("/api/memory/threads/t/messages").json()["total"] == 2


def test_a_body_that_stops_arriving_gets_408(serve):
    with open_request(serve(send_timeout=0.1), "/api/agents/shop/generate HTTP/1.1\r\ncontent-length: 9", b"{") as slow:
        assert slow.recv(100).startswith(b"HTTP/1.1 408")


async def test_a_run_can_be_aborted_by_its_id_but_only_by_its_owner(serve, provider):
    client = serve(authenticate=lambda request: request.headers["x-user"])
    provider.script({"text": "a", "stall": True})
    running = asyncio.create_task(asyncio.to_thread(run, client, runId="r", headers={"x-user": "ada"}))
    await eventually(lambda: provider.answering)
    statuses = [
        client.post("/api/agents/shop/runs/r/abort", headers={"x-user": who}).status_code for who in ("bob", "ada")
    ]
    assert (statuses, (await running).json()) == ([404, 200], {"error": "The run was aborted.", "runId": "r"})


@pytest.mark.parametrize("as_json", [False, True])
def test_the_reply_and_the_log_name_the_failed_run(as_json, serve, provider, tmp_path):
    handler = logging.FileHandler(tmp_path / "log")
    handler.setFormatter(LogFormatter(json=as_json))
    logging.getLogger("legato").addHandler(handler)
    provider.script(failing(401, body={"error": {"message": "no\n2026 ERROR \x1b[31m"}}))
    reply = run(serve(), memory={"thread": "t\n1", "resource": "ada"})
    logging.getLogger("legato").removeHandler(handler)
    handler.close()
    run_id, text = reply.json()["runId"], (tmp_path / "log").read_text()
    assert reply.headers["x-run-id"] == run_id
    assert [line[0] for line in text.splitlines() if not line.startswith(" ")] == ["{" if as_json else "2"]
    assert "\x1b" not in text
    if as_json:
        assert (
            json.loads(text).items() >= {"run_id": run_id, "agent": "shop", "thread": "t\n1", "resource": "ada"}.items()
        )
    else:
        assert f'+00:00 ERROR run_id={run_id} agent=shop thread="t\\n1" resource=ada The model failed' in text


def test_a_flood_of_one_error_is_cut_short_and_counted():
    records = [logging.LogRecord("asyncio", logging.ERROR, "a.py", 1, "accept failed", (), None) for _ in range(1000)]
    records[-1].created += 1000
    kept = list(filter(RepeatFilter(most=5, seconds=100).filter, records))
    assert (len(kept), kept[-1].getMessage()) == (6, "(994 records like this one were left out.) accept failed")


async def test_a_page_of_a_long_thread_reads_only_that_page(serve, monkeypatch):
    memory = Memory("sqlite://")
    await memory.append("t", [f"message {number}" for number in range(500)], resource="ada")
    monkeypatch.setattr(Memory, "messages", None)
    client = serve(create_app(Agent(model=ScriptedModel([]), memory=memory)))
    page = client.get("/api/memory/threads/t/messages?perPage=2&page=1").json()
    assert [message["parts"][0]["text"] for message in page["uiMessages"]] == ["message 496", "message 497"]
    assert (page["total"], page["hasMore"]) == (500, True)


@pytest.mark.slow
async def test_turns_under_way_outlast_a_restart_of_postgres(serve, provider, postgres):
    paid, has_stopped = [], []

    def pay() -> str:
        paid.append(1)
        return "paid"

    async def reply(body):
        if body["messages"][-1]["role"] == "user":
            return calling(("pay", {}))
        await eventually(lambda: has_stopped, 60)
        return "Done."

    provider.otherwise = reply
    memory = Memory(postgres.new_database())
    client = serve(create_app(Agent(name="shop", model=provider.model(), tools=[pay], memory=memory)))
    assert client.get("/ready").status_code == 200

    async def turn(session, number):
        body = {"messages": "hi", "memory": {"thread": f"t{number}", "resource": "ada"}}
        async with session.post("/api/agents/shop/generate", json=body) as response:
            return response.status

    async with aiohttp.ClientSession(client.served.url) as session:
        turns = asyncio.gather(*(turn(session, number) for number in range(40)))
        await eventually(lambda: len(paid) == 40, 60)
        postgres.stop()
        try:
            has_stopped.append(True)
            assert [client.get(path).status_code for path in ("/ready", "/health")] == [503, 200]
            await asyncio.sleep(1)
        finally:
            postgres.start()
        assert await turns == [200] * 40
    stored = [len(await memory.messages(f"t{number}", resource="ada")) for number in range(40)]
    assert (stored, len(paid), client.get("/ready").status_code) == ([4] * 40, 40, 200)
    await memory.aclose()
