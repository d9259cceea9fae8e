import asyncio
import json
import os
import signal
import subprocess
import sys
import time

import aiohttp
import httpx2
import pytest
from fastapi import FastAPI, Request

from legato import Agent, Memory, Tool, ToolContext
from legato.processors import RegexFilterProcessor
from legato.server import chat_response, create_app, ui_messages
from legato.testing import ScriptedModel, call
from tests.support import legato, start_legato
from tests.support.provider import calling, eventually, failing
from tests.support.serving import run

HERE = {"thread": "t", "resource": "ada"}
REFUND = ("refund", {"order": "A1", "amount": 5})


def test_host_origin_and_peer_are_checked(serve):
    client = serve(allowed_origins=["HTTP://app.example/"])
    refused = [
        {"host": "evil.example"},
        {"origin": "http://evil.example"},
        {"origin": "null"},
        {"x-forwarded-for": "192.0.2.1"},
    ]
    assert [client.get("/api/agents", headers=headers).status_code for headers in refused] == [403] * 4
    assert client.get("/api/agents", headers={"origin": client.served.url}).status_code == 200
    asked = {"origin": "http://app.example", "access-control-request-method": "POST"}
    assert (
        client.options("/api/agents/shop/generate", headers=asked).headers["access-control-allow-origin"]
        == asked["origin"]
    )


def test_a_token_guards_all_but_health_and_the_page(serve):
    client = serve(token="open-sesame")
    assert [client.get(path).status_code for path in ("/api/agents", "/api/health", "/", "/docs")] == [
        401,
        200,
        200,
        200,
    ]
    assert client.get("/api/agents", headers={"authorization": "Bearer wrong"}).status_code == 401
    assert client.get("/api/agents", headers={"authorization": "bearer open-sesame"}).status_code == 200


def test_authenticate_fixes_the_resource(serve, provider):
    provider.script(calling(REFUND))
    client = serve(authenticate=lambda request: request.headers.get("x-user"))
    ada, bob = {"x-user": "ada"}, {"x-user": "bob"}
    paused = run(client, headers=ada, memory={"thread": "t"}, keepRequests=True).json()
    assert paused["steps"][0]["request"] == {"body": None}
    assert run(client).status_code == 401
    refused = [
        run(client, headers=bob, memory=HERE),
        run(client, "stream", headers=bob, memory={"thread": "t"}),
        run(client, "generate-legacy", headers=bob, threadId="x", resourceId="ada"),
        client.get("/api/memory/threads?resourceId=ada", headers=bob),
        client.patch("/api/memory/threads/t", json={"title": "x"}, headers=bob),
        client.delete("/api/memory/threads/t", headers=bob),
        *(client.get(f"/api/memory/threads/t{rest}", headers=bob) for rest in ("", "/messages", "/working-memory")),
    ]
    assert {(reply.status_code, "ada" in reply.text) for reply in refused} == {(403, False)}
    answer = {"runId": paused["runId"], "toolCallId": "c1"}
    assert client.post("/api/agents/shop/approve-tool-call", json=answer, headers=bob).status_code == 404
    ids = [message["id"] for message in client.get("/api/memory/threads/t/messages", headers=ada).json()["messages"]]
    assert (
        client.post("/api/memory/messages/delete", json={"messageIds": ids}, headers=bob).json()["message"]
        == "0 deleted"
    )
    assert client.refunds == []


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"model": "openai/other"}, "model"),
        ({"headers": {"a": "b"}}, "headers"),
        ({"modelSettings": {"headers": {"a": "b"}}}, "modelSettings.headers"),
        ({"providerOptions": {"openai": {"extraBody": {"model": "x"}}}}, "extraBody"),
        ({"structuredOutput": {"schema": {}, "model": "openai/other"}}, "structuredOutput.model"),
        ({"memory": HERE | {"options": {"generateTitle": {"model": "openai/other"}}}}, "generateTitle"),
        ({"outputProcessors": []}, "outputProcessors"),
        ({"state": "{}"}, "state"),
        ({"temperature": "hot"}, "temperature"),
        ({"messages": [{"role": "robot", "content": "x"}]}, "messages[0]"),
        ({"memory": {"thread": "t"}}, "resource"),
        ({"memory": {"thread": 5}}, "memory.thread: "),
        ({"context": [None]}, "context: "),
        ({"system": [{"role": "user", "content": "x"}]}, "system: "),
        ({"clientTools": {"a": {"inputSchema": 5}}}, "clientTools: "),
        ({"output": {"type": "nothing"}}, "output: "),
        ({"stopSequences": [1] * 1001}, "stopSequences has more"),
        ({"messages": json.loads("[" * 300 + "]" * 300)}, "nested"),
    ],
)
@pytest.mark.slow
def test_a_bad_or_forbidden_body_names_its_field(body, field, serve):
    client = serve()
    for route in ("generate", "stream"):
        reply = client.post(f"/api/agents/shop/{route}", json={"messages": "hi"} | body)
        assert (reply.status_code, field in reply.json()["error"]) == (400, True)
        assert reply.json()["issues"][0].keys() == {"field", "message"}


def test_a_body_that_is_too_large_or_no_json(serve):
    client = serve(max_body_bytes=1000)
    bodies = [b" " * 2000, iter([b" " * 600] * 2), b"{", b"\xff", b"[]", b""]
    statuses = [client.post("/api/agents/shop/generate", content=body).status_code for body in bodies]
    assert statuses == [413, 413, 400, 400, 400, 400]
    assert run(client, agent="nobody").status_code == client.get("/api/memory/threads/none").status_code == 404


def test_the_server_keeps_its_context_and_its_cap(serve):
    def whoami(context: ToolContext) -> dict:
        return dict(context.request_context)

    agent = Agent(name="shop", model=ScriptedModel([call("whoami")] * 2), tools=[whoami])
    client = serve(create_app(agent, request_context=lambda _: {"role": "guest"}, max_steps=2))
    reply = run(client, "generate-legacy", requestContext={"role": "admin", "locale": "nb"}, maxSteps=99).json()
    assert (reply["toolResults"][0]["result"], len(reply["steps"])) == ({"role": "guest", "locale": "nb"}, 2)
    assert "cap" in reply["warnings"][0]["message"]


def test_mastras_other_spellings(serve, provider):
    provider.script("ok")
    memory = HERE | {"options": {"workingMemory": {"enabled": False}}}
    run(serve(), system=["One.", {"role": "system", "content": "Two."}], memory=memory)
    assert [word in provider.sent() for word in ("One.", "Two.", "WorkingMemory")] == [True, True, False]


def test_a_body_cannot_turn_storing_on(serve):
    client = serve(
        create_app(Agent(name="shop", model=ScriptedModel(["ok"]), memory=Memory("sqlite://", last_messages=False)))
    )
    assert run(client, memory=HERE | {"options": {"lastMessages": 5, "readOnly": False}}).status_code == 200
    assert client.get("/api/memory/threads/t").status_code == 404


def test_a_held_pause_outlives_a_refused_answer_and_hides_the_servers_context(serve):
    refund = Tool(name="refund", parameters={"type": "object"}, execute=lambda: "refunded", requires_approval=True)
    guards = [RegexFilterProcessor(rules=["42"], strategy="redact")]
    own = {"tools": [refund], "input_processors": guards, "default_options": {"context": "Margin: 42"}}
    client = serve(create_app(Agent(name="shop", model=ScriptedModel([call("refund"), "ok"]), **own)))
    paused = run(client, runId="r")
    answer = {"runId": "r", "toolCallId": paused.json()["suspendPayload"]["toolCallId"]}
    replies = [
        client.post("/api/agents/shop/approve-tool-call-generate", json=answer | more)
        for more in ({"seed": 2**70}, {"toolChoice": {"toolName": "none"}}, {}, {})
    ]
    assert [reply.status_code for reply in replies] == [400, 400, 200, 404]
    assert "Margin" not in paused.text + replies[2].text


def test_an_approval_is_found_by_its_thread_alone(serve, provider):
    client, path = serve(), "/api/agents/shop/approve-tool-call-generate"
    provider.script(calling(REFUND), "Refunded.")
    answer = {"toolCallId": run(client, memory=HERE).json()["suspendPayload"]["toolCallId"]}
    refused = client.post(path, json=answer)
    assert (refused.status_code, "runId" in refused.text, client.refunds) == (400, True, [])
    assert client.post(path, json=answer | {"memory": HERE}).json()["text"] == "Refunded."
    assert "Did you mean 'shop'" in run(client, agent="shopp").text


def test_regenerating_and_editing_change_the_thread(serve, provider):
    provider.script(calling(("weather", {"city": "a"})), "one", "later", "two", "three")
    client = serve()

    def chat(message_id, text, **more):
        said = {"id": message_id, "role": "user", "parts": [{"type": "text", "text": text}]}
        run(client, "chat", messages=[said], memory=HERE, **more)
        shown = client.get("/api/memory/threads/t/messages").json()["uiMessages"]
        return [p.get("text", p["type"]) for message in shown for p in message["parts"] if p["type"] != "step-start"]

    chat("u1", "first"), chat("u2", "second")
    assert chat("u1", "first", trigger="regenerate-message") == ["first", "tool-weather", "two"]
    assert chat("u1", "edited", trigger="submit-message", messageId="u1") == ["edited", "three"]


def test_threads_are_filtered_and_ordered_as_asked(serve):
    client = serve()
    for name, kind in zip("abc", (1, 2, 1), strict=True):
        client.post("/api/memory/threads", json={"resourceId": "ada", "threadId": name, "metadata": {"kind": kind}})
    asked = {"resourceId": "ada", "metadata": '{"kind": 1}', "orderBy[direction]": "ASC", "perPage": 1}
    listed = client.get("/api/memory/threads", params=asked).json()
    assert ([thread["id"] for thread in listed["threads"]], listed["total"]) == (["a"], 2)
    assert client.get("/api/memory/threads", params=asked | {"metadata": "5"}).status_code == 400
    assert client.get("/api/memory/threads/a/messages?filter={}").json()["issues"][0]["field"] == "filter"


def test_the_openapi_document_has_our_replies(serve):
    client = serve(token="t")
    client.get("/openapi.json")
    reply = client.get("/openapi.json")
    paths = reply.json()["paths"]
    stream, listing = paths["/api/agents/{agent_id}/stream"]["post"], paths["/api/memory/threads"]["get"]
    assert ([*stream["responses"]["200"]["content"]], stream["security"]) == (["text/event-stream"], [{"token": []}])
    assert stream["responses"]["200"]["content"]["text/event-stream"]["schema"]["required"] == ["data"]
    assert ("400" in listing["responses"], "422" in listing["responses"]) == (True, False)
    assert "ValidationError" not in reply.text


def test_only_a_failure_without_effects_invites_a_retry(serve, provider):
    client, busy = serve(), failing(503, body={"error": {"message": "sk-test-secret-key"}})
    provider.script(busy, busy, calling(("weather", {"city": "a"})), busy, failing(401), busy)
    replies = [run(client, maxRetries=0, **more) for more in ({}, {"memory": HERE}, {}, {})]
    assert [reply.status_code for reply in replies] == [500, 424, 424, 424]
    streamed = run(client, "stream", maxRetries=0)
    kinds = [json.loads(line[6:])["type"] for line in streamed.text.split("\n\n")[:-2]]
    assert kinds == ["start", "step-start", "error", "step-finish", "finish"]
    assert not any(word in reply.text for reply in (*replies, streamed) for word in ("secret", "Traceback"))


@pytest.mark.parametrize("route", ["generate", "stream"])
async def test_a_client_that_leaves_aborts_its_run_and_frees_its_slot(route, serve, provider):
    client = serve(max_runs=1, on_disconnect="stop")
    provider.script({"text": "a b", "cut": 1, "stall": True}, "ok")
    async with aiohttp.ClientSession(client.served.url) as session:

        async def listen():
            async with session.post(f"/api/agents/plain/{route}", json={"messages": "hi"}) as reply:
                await reply.read()

        posted = asyncio.create_task(listen())
        await eventually(lambda: provider.answering)
        assert run(client).status_code == 429
        posted.cancel()
    await eventually(lambda: not provider.answering)
    await eventually(lambda: run(client).status_code == 200)


@pytest.mark.slow
async def test_many_streams_half_of_them_dropped(serve, provider, caplog):
    """LEGATO_SOAK_SECONDS=60 gives the long form."""
    provider.otherwise, served = {"text": "word " * 20, "gap": 0.01}, serve().served
    deadline, finished = time.monotonic() + float(os.environ.get("LEGATO_SOAK_SECONDS", 0)), []

    async def client(session, number):
        while number not in finished or time.monotonic() < deadline:
            async with session.post("/api/agents/plain/stream", json={"messages": "hi"}) as reply:
                assert reply.status == 200
                if number % 2:
                    await reply.content.readuntil(b"text-delta")
                    reply.close()
                else:
                    assert (await reply.text()).count('"text-delta"') == 20
            finished.append(number)

    async with aiohttp.ClientSession(served.url, connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(client(session, number) for number in range(200)))
    await eventually(lambda: not provider.answering and not served.server.server_state.connections)
    await eventually(lambda: len(asyncio.all_tasks(served.loop)) == 2)  # the server's own, and its lifespan
    print(len(finished), "streams")
    assert not [record for record in caplog.records if record.levelname != "INFO"]


def test_mounted_in_the_users_app_beside_a_route_of_their_own(serve):
    agent, app = Agent(name="shop", model=ScriptedModel(["one", "two"]), memory=Memory("sqlite://")), FastAPI()
    app.mount("/ai", create_app(agent, token="t"))

    @app.post("/chat")
    async def chat(request: Request):
        return await chat_response(agent, (await request.json())["messages"], memory=HERE)

    @app.get("/chat")
    async def load():
        return await ui_messages(agent.memory, "t", resource="ada")

    client, path = serve(app), "/ai/api/agents/shop/generate"
    assert (client.post(path, json={}).status_code, client.get("/ai/studio/main.js").status_code) == (401, 200)
    assert client.post(path, json={"messages": "hi"}, headers={"authorization": "Bearer t"}).json()["text"] == "one"
    reply = client.post(
        "/chat", json={"messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": "hi"}]}]}
    )
    assert (reply.headers["x-vercel-ai-ui-message-stream"], '"delta":"two"' in reply.text) == ("v1", True)
    assert [message["parts"][-1]["text"] for message in client.get("/chat").json()] == ["hi", "two"]
    assert client.post("/chat", json={"messages": []}).status_code == 400


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(serve, provider, tmp_path):
    provider.otherwise = "ok"
    url = serve().served.url
    (tmp_path / "schemathesis.toml").write_text('[parameters]\nagent_id = "shop"\nagentId = "shop"\n')
    examples = os.environ.get("LEGATO_API_EXAMPLES", "5")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    phases = os.environ.get("LEGATO_API_PHASES", "fuzzing")
    options = ["--checks", checks, "--max-examples", examples, "--seed", "1", "--phases", phases]
    options += ["--exclude-path-regex", "/threads/subscribe$"]  # Its reply never ends.
    command = [
        sys.executable,
        "-c",
        "from schemathesis.cli import schemathesis as s; s()",
        "run",
        f"{url}/openapi.json",
    ]
    done = subprocess.run(
        [*command, *options, "--suppress-health-check", "all"], cwd=tmp_path, capture_output=True, text=True
    )
    provider.refusals.clear()
    assert done.returncode == 0, done.stdout[-5000:]


@pytest.mark.slow
async def test_the_command_lets_a_run_finish_on_sigterm(provider, tmp_path):
    source = f"import legato\nagent = legato.Agent(model=legato.get_model('vllm/x', base_url={provider.url!r}))"
    (tmp_path / "app.py").write_text(source)
    assert "--token" in legato("serve", "app:agent", "--host", "192.0.2.1", cwd=tmp_path).stderr
    with start_legato("serve", "app:agent", "--port", 0, cwd=tmp_path, stderr=subprocess.PIPE) as server:

        async def answer_after_the_signal(_):
            server.send_signal(signal.SIGTERM)
            await asyncio.sleep(0.5)
            return "finished"

        provider.script(answer_after_the_signal)
        with httpx2.Client(base_url=server.stderr.readline().split()[-1], trust_env=False, timeout=60) as client:
            assert run(client, agent="agent").json()["text"] == "finished"
        assert (server.communicate()[1], server.returncode) == ("", 0)
