"""A refused request gets the right status, and changes nothing."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi import FastAPI, Request

from legato import Agent, Memory, get_model, tool
from legato.errors import ThreadAccessError
from legato.processors import RegexFilterProcessor
from legato.server import chat_response, create_app, ui_messages
from legato.testing import ScriptedModel, call
from tests.support import weather
from tests.support.provider import calling, failing
from tests.support.serving import run, ui_message

HERE = {"thread": "t", "resource": "ada"}
EDIT = {"trigger": "submit-message", "messageId": "u1"}
REGENERATE = {"trigger": "regenerate-message"}


@pytest.mark.parametrize("change", [EDIT, REGENERATE], ids=["edit", "regenerate"])
@pytest.mark.parametrize("refusal", ["body", "tool choice", "owner", "rate", "input guard", "output guard", "provider"])
@pytest.mark.slow
def test_a_refused_edit_leaves_the_thread_as_it_was(refusal, change, serve, provider):
    guard = RegexFilterProcessor(rules=["forbidden"], strategy="block")
    guards = {"input_processors": [guard], "output_processors": [guard]}
    agent = Agent(name="shop", model=provider.model(), memory=Memory("sqlite://"), tools=[weather], **guards)
    client = serve(create_app(agent, max_runs_per_minute=3 if refusal == "rate" else None))
    provider.script("one", "two", "three")
    for number in (1, 2, 3):
        run(client, "chat", messages=[ui_message("hello", f"u{number}")], memory=HERE)
    before = client.get("/api/memory/threads/t/messages").json()
    assert before["total"] == 6

    body, status, words = {
        "body": ({"temperature": 9}, 400, "temperature"),
        "tool choice": ({"toolChoice": {"type": "tool", "toolName": "nothing"}}, 400, "nothing"),
        "owner": ({"memory": {"thread": "t", "resource": "bob"}}, 403, "another resource"),
        "rate": ({}, 429, "a minute"),
        "input guard": ({"messages": [ui_message("forbidden")]}, 200, "data-tripwire"),
        "output guard": ({}, 200, "data-tripwire"),
        "provider": ({}, 200, "HTTP 400"),
    }[refusal]
    provider.script(failing(400) if refusal == "provider" else "forbidden")
    reply = run(client, "chat", **{"messages": [ui_message("edited")], "memory": HERE, **change, **body})
    assert (reply.status_code, words in reply.text) == (status, True), reply.text
    assert client.get("/api/memory/threads/t/messages").json() == before
    provider.replies.clear()


def test_a_missing_key_is_the_servers_fault(serve, provider, caplog):
    model = get_model("anthropic/claude-sonnet-4-6", base_url=provider.url, api_key=lambda: None)
    reply = run(serve(create_app(Agent(name="shop", model=model))))
    assert (reply.status_code, "credentials" in reply.json()["error"], "issues" in reply.json()) == (500, True, False)
    assert "no credentials" in caplog.text


def test_a_file_that_the_model_cannot_take_is_the_clients_fault(serve):
    archive = {"type": "file", "mediaType": "application/zip", "data": "UEsDBA=="}
    reply = run(serve(), messages=[{"role": "user", "content": [archive]}])
    assert (reply.status_code, reply.json()["issues"][0]["field"]) == (400, "messages")


def test_provider_options_merge_as_they_do_in_python(serve, provider):
    own = {"provider_options": {"openai": {"store": True}}}
    agent = Agent(name="shop", model=provider.model("openai/gpt-5-mini"), default_options=own)
    given = {"openai": {"reasoningEffort": "high"}}
    provider.script("one", "two")
    run(serve(create_app(agent)), providerOptions=given)
    agent.generate_sync("hi", provider_options=given)
    served, direct = provider.requests
    assert (served["store"], served["reasoning"]["effort"]) == (True, "high")
    assert served == direct


def test_a_memory_that_is_set_later_serves_runs_and_routes_alike(serve):
    agent = Agent(name="shop", model=ScriptedModel(["ok"]))
    client = serve(create_app(agent))
    agent.memory = Memory("sqlite://")
    run(client, memory=HERE)
    assert client.get("/api/memory/threads/t/messages").json()["total"] == 2


async def test_a_route_of_the_users_refuses_strangers(serve):
    memory, app = Memory("sqlite://"), FastAPI()
    agent = Agent(model=ScriptedModel(["ok"]), memory=memory)

    @app.post("/chat")
    async def chat(request: Request):
        where = {"thread": "t", "resource": request.headers.get("x-user")}
        return await chat_response(agent, (await request.json())["messages"], memory=where)

    @app.get("/chat")
    async def history(request: Request):
        return await ui_messages(memory, "t", resource=request.headers.get("x-user"))

    client = serve(app)
    for headers, status in (({"x-user": "ada"}, 200), ({"x-user": "bob"}, 403), ({}, 401)):
        assert client.post("/chat", json={"messages": [ui_message("hi")]}, headers=headers).status_code == status
        assert client.get("/chat", headers=headers).status_code == status
    with pytest.raises(ThreadAccessError):
        await ui_messages(memory, "t", resource="bob")


def test_a_client_cannot_widen_the_tools_or_drop_the_agents_context(serve, provider):
    def delete_all() -> None: ...

    shared = {"model": provider.model(), "tools": [weather, delete_all]}
    billing = Agent(name="billing", default_options={"active_tools": ["weather"]}, **shared)
    own = {"active_tools": ["weather", "transfer_to_billing"], "context": "House rules"}
    agents = [
        Agent(name="shop", handoffs=[billing], default_options=own, **shared),
        Agent(name="open", model=provider.model(), handoffs=[billing]),
    ]
    client = serve(create_app(agents, allow_instructions=False))
    provider.script(*[calling(("transfer_to_billing", {})), "ok"] * 2)
    for agent in ("shop", "open"):
        run(client, agent=agent, activeTools=["delete_all", "transfer_to_billing"], context="Mine")
    assert ["delete_all" in provider.sent(number) for number in range(4)] == [False] * 4
    assert ["House rules" in provider.sent(0), "Mine" in provider.sent(0)] == [True, True]


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({"authenticate": lambda _: "ada"}, ""),
        ({"authenticate": lambda _: "ada", "allow_instructions": True}, "Be brief."),
        ({"allow_instructions": False}, "Be brief."),
    ],
)
def test_end_users_who_may_not_set_instructions_cannot_read_them(options, shown, serve):
    client = serve(**options)
    assert client.get("/api/agents").json()["shop"]["instructions"] == shown
    assert client.get("/api/agents/shop").json()["instructions"] == shown


@pytest.mark.parametrize("route", ["approve-tool-call-generate", "approve-tool-call", "resume-generate"])
def test_the_loser_of_two_answers_at_once_gets_the_status_of_a_late_answer(route, serve, provider, monkeypatch):
    client = serve()
    provider.script(calling(("refund", {"order": "A", "amount": 5})), "Refunded.")
    answer = {"toolCallId": run(client, memory=HERE).json()["suspendPayload"]["toolCallId"], "memory": HERE}
    if route == "resume-generate":
        answer["resumeData"] = {"approved": True}
    read_pending, both_have_read = Memory.pending_tool_calls, asyncio.Barrier(2)

    async def read_together(*arguments, **keywords):
        pending = await read_pending(*arguments, **keywords)
        if pending:
            await both_have_read.wait()
        return pending

    monkeypatch.setattr(Memory, "pending_tool_calls", read_together)
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: client.post(f"/api/agents/shop/{route}", json=answer), range(2)))
    assert (sorted(reply.status_code for reply in replies), client.refunds) == ([200, 404], [5])


def test_an_answer_that_comes_before_the_winner_has_reached_the_thread_is_a_late_answer(serve):
    has_begun = threading.Event()

    @tool(requires_approval=True)
    def refund() -> str:
        """Refund the order."""
        return "refunded"

    async def instructions(_):
        if model.requests:
            has_begun.set()
            await asyncio.sleep(0.5)
        return "Be brief."

    model = ScriptedModel([call("refund"), "Refunded."])
    agent = Agent(name="shop", model=model, instructions=instructions, tools=[refund], memory=Memory("sqlite://"))
    client = serve(create_app(agent))
    answer = {"toolCallId": run(client, memory=HERE).json()["suspendPayload"]["toolCallId"], "memory": HERE}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, "/api/agents/shop/approve-tool-call-generate", json=answer)
        assert has_begun.wait(10)
        second = client.post("/api/agents/shop/approve-tool-call-generate", json=answer)
    assert (first.result().status_code, second.status_code) == (200, 404), second.text
    assert client.get("/api/approvals").json()["approvals"] == []
