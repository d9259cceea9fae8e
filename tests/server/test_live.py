"""A run outlives its connection: it is held, followed again, added to and stopped."""

import asyncio
import json
import threading
import time

import httpx2
import pytest

from legato import Agent, Memory, ToolContext, tool
from legato.errors import ToolError
from legato.runlog import RunLog
from legato.server import Caller, create_app
from tests.support.provider import calling
from tests.support.serving import events_of, ui_message

A = "/api/agents/desk"
WORDS = " ".join(f"w{number}" for number in range(40))
CALLERS = {
    "ada": Caller("acme:ada", tenant="acme"),
    "grace": Caller("acme:grace", tenant="acme", roles={"manager"}),
    "hal": Caller("zeta:hal", tenant="zeta", roles={"manager"}),
}


def until(condition):
    deadline = time.monotonic() + 10
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


class Desk:
    def __init__(self, serve, provider, folder, **options):
        self.effects = []
        self.is_charging, self.may_finish = threading.Event(), threading.Event()

        async def charge() -> str:
            self.effects.append("charged")
            self.is_charging.set()
            await asyncio.to_thread(self.may_finish.wait, 10)
            self.effects.append("written")
            return "ok"

        def ship() -> str:
            self.effects.append("shipped")
            return "ok"

        @tool(requires_approval=True, approver="manager")
        def refund(euros: int, context: ToolContext) -> str:
            self.effects.append((euros, context.approved_by, dict(context.request_context)))
            return "refunded"

        memory = Memory(f"sqlite:///{folder}/desk.db")
        agent = Agent(name="desk", model=provider.model(), tools=[charge, ship, refund], memory=memory)
        self.client = serve(create_app(agent, authenticate=lambda r: CALLERS.get(r.headers.get("x-user")), **options))
        self.client.headers["x-user"] = "ada"

    def chat(self, text="Go.", message_id="u1"):
        return self.client.stream("POST", f"{A}/chat", json={"id": "t", "messages": [ui_message(text, message_id)]})

    def leave_while_charging(self):
        with self.chat():
            assert self.is_charging.wait(10)
        time.sleep(0.2)  # The server notices.
        self.may_finish.set()
        until(lambda: "written" in self.effects)

    def history(self):
        messages = self.client.get("/api/memory/threads/t/messages").json()["messages"]
        return [message["content"]["content"] for message in messages]

    def is_idle(self):
        with self.client.stream("GET", f"{A}/chat/t/stream") as reply:
            return reply.status_code == 204


@pytest.fixture
def new_desk(serve, provider, tmp_path):
    return lambda **options: Desk(serve, provider, tmp_path, **options)


def text_in(reply):
    return "".join(event["delta"] for event in events_of(reply) if event["type"] == "text-delta")


def test_a_reload_gets_the_whole_answer(new_desk, provider):
    provider.script({"text": WORDS, "gap": 0.01})
    desk = new_desk()
    with desk.chat() as reply:
        next(line for line in reply.iter_lines() if "text-delta" in line)
        assert desk.history() == ["Go."]
    assert text_in(desk.client.get(f"{A}/chat/t/stream")) == WORDS
    assert (desk.history(), desk.is_idle(), len(provider.requests)) == (["Go.", WORDS], True, 1)


CHARGE_AND_SHIP = [calling(("c1", "charge", {})), calling(("c2", "ship", {})), "Done."]


def test_a_client_that_has_gone_causes_no_new_call_until_it_is_back(new_desk, provider):
    provider.script(*CHARGE_AND_SHIP)
    desk = new_desk()
    desk.leave_while_charging()
    time.sleep(0.3)
    assert desk.effects == ["charged", "written"]
    assert text_in(desk.client.get(f"{A}/chat/t/stream")) == "Done."
    assert desk.effects == ["charged", "written", "shipped"]


@pytest.mark.parametrize("ending", ["time", "stop", "message"])
def test_a_held_run_is_stopped(ending, new_desk, provider):
    provider.script(*CHARGE_AND_SHIP[:2])
    provider.otherwise = "Hello."
    desk = new_desk(hold_seconds=0.6 if ending == "time" else 60)
    desk.leave_while_charging()
    until(lambda: len(provider.requests) == 2)
    if ending == "time":
        time.sleep(1)
    elif ending == "stop":
        assert desk.client.post(f"{A}/chat/t/stop").json() == {"stopped": True}
    else:
        with desk.chat("Something else.", "u2") as reply:
            reply.read()
        assert text_in(reply) == "Hello."
    assert (desk.is_idle(), desk.effects) == (True, ["charged", "written"])


@pytest.mark.parametrize("server", ["same", "other"])
def test_a_message_for_a_held_run_stops_that_run_and_is_answered(server, new_desk, provider):
    provider.script(*CHARGE_AND_SHIP[:2], "Hello.")
    desk = new_desk()
    desk.leave_while_charging()
    until(lambda: len(provider.requests) == 2)
    client = desk.client if server == "same" else new_desk().client
    assert client.post(f"{A}/send-message", json={"threadId": "t", "message": "Something else."}).status_code == 200
    until(lambda: desk.history()[-1] == "Hello.")
    assert desk.effects == ["charged", "written"]


@pytest.mark.parametrize(
    ("route", "body"), [("chat/t/stop", {}), ("threads/abort", {"threadId": "t", "clearPendingSignals": True})]
)
def test_stopping_a_reply_spares_a_decision_of_staff_that_waits_for_the_thread(route, body, new_desk, provider):
    provider.script(calling(("refund", {"euros": 50})), CHARGE_AND_SHIP[0], "It is paid.")
    desk = new_desk()
    with desk.chat("Refund me.") as reply:
        reply.read()
    desk.client.post(f"{A}/send-message", json={"threadId": "t", "message": "Meanwhile."})
    assert desk.is_charging.wait(10)
    [wait] = desk.client.get("/api/approvals", headers={"x-user": "grace"}).json()["approvals"]
    desk.client.post(f"/api/approvals/{wait['id']}", json={"approved": True}, headers={"x-user": "grace"})
    assert list(desk.client.post(f"{A}/{route}", json=body).json().values()) == [True]
    desk.may_finish.set()
    until(lambda: desk.history()[-1] == "It is paid.")
    assert desk.effects == ["charged", (50, "acme:grace", {})]


def test_the_application_can_let_runs_continue(new_desk, provider):
    provider.script(*CHARGE_AND_SHIP)
    desk = new_desk(on_disconnect="continue")
    desk.leave_while_charging()
    until(lambda: desk.history()[-1] == "Done.")
    assert desk.effects == ["charged", "written", "shipped"]


def test_a_message_joins_the_run_and_another_waits_for_its_turn(new_desk, provider):
    provider.script(CHARGE_AND_SHIP[0], "Blue it is.", "Next.")
    desk = new_desk()
    first = desk.client.post(f"{A}/send-message", json={"threadId": "t", "message": "Go."}).json()["runId"]
    assert desk.is_charging.wait(10)
    joined = desk.client.post(f"{A}/send-message", json={"threadId": "t", "message": "In blue."}).json()["runId"]
    queued = desk.client.post(f"{A}/queue-message", json={"threadId": "t", "message": "And then?"}).json()["runId"]
    assert first == joined != queued
    desk.may_finish.set()
    chunks = events_of(desk.client.post(f"{A}/observe", json={"runId": queued}))
    assert [chunk["payload"]["text"] for chunk in chunks if chunk["type"] == "text-delta"] == ["Next."]
    assert [text for text in desk.history() if text] == ["Go.", "In blue.", "Blue it is.", "And then?", "Next."]


def test_only_the_tenants_manager_answers_and_the_run_never_gets_their_context(new_desk, provider):
    provider.script(calling(("refund", {"euros": 50})), "Not yet.", "It is paid.")
    desk = new_desk(
        request_context=lambda request: {"user": request.headers["x-user"]},
        resume_context=lambda run: {"for": run.resource},
    )
    for number, text in enumerate(["Refund me.", "Any news?"]):
        with desk.chat(text, f"u{number}") as reply:
            reply.read()
    client = desk.client

    def inbox(user, **query):
        return client.get("/api/approvals", params=query, headers={"x-user": user}).json()["approvals"]

    [wait] = inbox("grace")
    assert (wait["toolName"], wait["args"], inbox("ada"), inbox("hal")) == ("refund", {"euros": 50}, [], [])
    address = f"/api/approvals/{wait['id']}"
    answers = [client.post(address, json={"approved": True}, headers={"x-user": user}) for user in ("ada", "hal")]
    own = {"runId": wait["runId"], "toolCallId": wait["toolCallId"], "memory": {"thread": "t"}}
    answers.append(client.post(f"{A}/approve-tool-call-generate", json=own))
    assert ([answer.status_code for answer in answers], desk.effects) == ([403, 404, 403], [])

    client.headers["x-user"] = "grace"
    assert client.get(address).json()["conversation"] == [{"role": "user", "text": "Refund me."}]
    assert [client.post(address, json={"approved": True}).status_code for _ in range(2)] == [200, 404]
    client.headers["x-user"] = "ada"
    until(lambda: desk.history()[-1] == "It is paid.")
    assert desk.effects == [(50, "acme:grace", {"for": "acme:ada"})]
    assert [(each["decision"], each["answeredBy"]) for each in inbox("grace", decided=True)] == [
        ("approved", "acme:grace")
    ]


def test_a_subscriber_gets_each_run_of_the_thread(new_desk, provider):
    provider.script("One.", "Two.")
    desk = new_desk()
    body = {"threadId": "t", "withRunStatus": True}
    with desk.client.stream("POST", f"{A}/threads/subscribe", json=body) as reply:
        with httpx2.Client(base_url=desk.client.base_url, headers={"x-user": "ada"}, trust_env=False) as other:
            for _ in range(2):
                other.post(f"{A}/queue-message", json={"threadId": "t", "message": "Go."})
        chunks = (json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: "))
        wanted = (each["payload"] for each in chunks if each["type"] in ("text-delta", "thread-run-status"))
        seen = [payload.get("text") or payload["status"] for _, payload in zip(range(4), wanted, strict=False)]
    assert seen == ["One.", "success", "Two.", "success"]


def test_the_record_of_a_decision_has_the_edited_arguments_and_the_reason(new_desk, provider):
    provider.script(calling(("c1", "refund", {"euros": 5}), ("c2", "refund", {"euros": 9})), "Done.", "Done.")
    desk = new_desk()
    desk.client.post(f"{A}/generate", json={"messages": "Go.", "memory": {"thread": "t"}})
    desk.client.headers["x-user"] = "grace"
    first, second = desk.client.get("/api/approvals").json()["approvals"]
    desk.client.post(f"/api/approvals/{first['id']}", json={"approved": True, "args": {"euros": 3}}).raise_for_status()
    desk.client.post(f"/api/approvals/{second['id']}", json={"approved": False, "reason": "No."}).raise_for_status()
    decided = desk.client.get("/api/approvals?decided=true").json()["approvals"]
    records = [(each["args"]["euros"], each["editedArgsText"], each["reason"]) for each in decided]
    assert records == [(9, None, "No."), (5, '{"euros":3}', None)]


def test_deleting_a_thread_ends_its_waiting_run_in_the_log(new_desk, provider, tmp_path):
    provider.script(calling(("c1", "refund", {"euros": 5})))
    log = RunLog(f"sqlite:///{tmp_path}/desk.db")
    desk = new_desk(run_log=log)
    desk.client.post(f"{A}/generate", json={"messages": "Go.", "memory": {"thread": "t"}})
    desk.client.delete("/api/memory/threads/t").raise_for_status()
    asyncio.run(log.flush())
    assert [record.status for record in asyncio.run(log.runs())] == ["stopped"]


def test_tools_that_cannot_be_listed_may_be_asked_for_again(serve, provider):
    def tools(request_context):
        raise ToolError("The MCP server cannot be reached.")

    client = serve(create_app(Agent(name="desk", model=provider.model(), tools=tools)))
    reply = client.post(f"{A}/generate", json={"messages": "Go."})
    assert (reply.status_code, "could not be listed" in reply.text) == (500, True)
