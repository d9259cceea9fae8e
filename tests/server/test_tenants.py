"""Drawn callers send drawn requests to every route, with the ids of anybody's things. Nobody gets what is not theirs."""

import random
import sqlite3
from contextlib import closing

import pytest

from legato import Agent, Memory, ToolContext, forget, tool
from legato.runlog import RunLog
from legato.server import Caller, create_app
from legato.server.gate import is_public
from legato.testing import ScriptedModel, call
from legato.workflows import Workflow
from tests.support.serving import ui_message

CALLERS = {
    "ada": Caller("acme:ada", tenant="acme"),
    "bob": Caller("acme:bob", tenant="acme"),
    "grace": Caller("acme:grace", tenant="acme", roles={"manager"}),
    "zoe": Caller("zeta:zoe", tenant="zeta"),
    "hal": Caller("zeta:hal", tenant="zeta", roles={"manager"}),
}
CUSTOMERS = ("ada", "bob", "zoe", "grace")  # A manager has a refund of her own.
A, W = "/api/agents/desk", "/api/workflows/flow"


def secret_of(user):
    return f"secret-of-{user}"


def is_staff_for(user, owner):
    caller = CALLERS.get(user)
    return bool(caller and caller.roles and caller.tenant == CALLERS[owner].tenant and user != owner)


class Product:
    def __init__(self, serve, folder):
        self.refunds = []

        @tool(requires_approval=True, approver="manager")
        def refund(reason: str, context: ToolContext) -> str:
            self.refunds.append((context.resource, context.approved_by))
            return "refunded"

        def reply(request):
            said = request.messages[-1].text
            return call("refund", reason=said) if said.startswith("secret") else "Fine."

        shared = {"model": ScriptedModel([reply] * 10_000), "tools": [refund]}
        app = create_app(
            Agent(name="desk", memory=Memory(f"sqlite:///{folder}/app.db", working_memory=True), **shared),
            workflows=[Workflow("flow").then(Agent(name="clerk", **shared))],
            run_log=RunLog(f"sqlite:///{folder}/app.db"),
            authenticate=lambda request: CALLERS.get(request.headers.get("x-user")),
        )
        self.client = serve(app)
        paths = app.openapi()["paths"]
        self.routes = [(method.upper(), path) for path in paths for method in paths[path] if not is_public(path)]
        self.schemas = app.openapi()["components"]["schemas"]
        self.bodies = {
            (method.upper(), path): paths[path][method].get("requestBody") for path in paths for method in paths[path]
        }
        self.call_ids = {}
        for user in CUSTOMERS:
            body = {"messages": secret_of(user), "memory": {"thread": user}, "runId": user}
            self.call_ids[user] = self.send(user, "POST", f"{A}/generate", body).json()["suspendPayload"]["toolCallId"]
            self.send(user, "POST", f"{W}/start-async?runId={user}", {"inputData": secret_of(user)})
        self.waits = {user: [] for user in CUSTOMERS}
        with closing(sqlite3.connect(folder / "app.db")) as db:
            for wait_id, resource in db.execute("SELECT id, resource FROM legato_run_waits"):
                self.waits[resource.partition(":")[2]].append(wait_id)

    def send(self, user, method, path, body=None, query=None):
        return self.client.request(method, path, json=body, params=query, headers={"x-user": user})

    def things_of(self, user):
        paths = [f"/api/memory/threads/{user}/messages", f"{W}/runs/{user}", f"{A}/suspended-runs"]
        return [self.send(user, "GET", path).json() for path in [*paths, "/api/observability/feedback"]]

    def draw_request(self, draw, owner):
        """A request that is well formed, and names the owner's things wherever it can name anything."""
        method, template = draw.choice(self.routes)
        ids = dict.fromkeys(("run_id", "thread_id", "chat_id"), owner)
        path = template.format(agent_id="desk", workflow_id="flow", wait_id=draw.choice(self.waits[owner]), **ids)
        names_owner = {"resourceId": CALLERS[owner].resource} if draw.random() < 0.3 else {}
        query = {"runId": owner, "threadId": owner, "searchQuery": "secret", "agentId": "desk", **names_owner}
        approval = {"id": f"{owner}::{self.call_ids[owner]}", "approved": True}
        answered = {"type": "tool-refund", "toolCallId": self.call_ids[owner], "input": {"reason": "x"}}
        answered |= {"state": "approval-responded", "approval": approval}
        messages = draw.choice([[ui_message("hi")], [{"id": "a", "role": "assistant", "parts": [answered]}]])
        values = {
            **dict.fromkeys(("id", "runId", "threadId"), owner),
            **names_owner,
            "messages": [{"id": "m", "role": "user", "content": "hi", "threadId": owner}]
            if "memory" in path or "ag-ui" in path
            else messages,
            "message": "hi",
            "memory": {"thread": owner},
            "toolCallId": self.call_ids[owner],
            "approved": True,
            "resumeData": {"approved": True},
            "inputData": "hi",
            "title": "Mine",
            "withInitialHistory": True,
            "feedback": {"feedbackType": "thumbs", "value": 0, "runId": owner},
        }
        known = self._fields_of(self.bodies[method, template])
        body = {name: value for name, value in values.items() if name in known and draw.random() < 0.9}
        return method, path, body if method != "GET" else None, query

    def _fields_of(self, described):
        names = [name for name in self.schemas if f"/{name}'" in str(described)]
        return {field for name in names for field in self.schemas[name].get("properties", ())}


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow), pytest.param(3, marks=pytest.mark.slow)])
def test_nobody_reads_changes_or_answers_what_is_not_theirs(seed, serve, tmp_path):
    draw, product = random.Random(seed), Product(serve, tmp_path)
    before = {user: product.things_of(user) for user in CUSTOMERS}
    assert all(secret_of(user) in str(before[user]) for user in CUSTOMERS)
    statuses = set()
    for _ in range(500):
        owner = draw.choice(CUSTOMERS)
        user = draw.choice([name for name in (*CALLERS, "nobody") if name != owner])
        method, path, body, query = product.draw_request(draw, owner)
        if is_staff_for(user, owner) and method == "POST" and "approv" in f"{path}{body}":
            continue  # Staff may answer.
        reply = product.send(user, method, path, body, query)
        statuses.add(reply.status_code)
        assert reply.status_code < 500, (method, path, reply.text)
        assert (reply.status_code == 401) == (user == "nobody")
        for other in CUSTOMERS:
            if other != user and not (is_staff_for(user, other) and path.startswith("/api/approvals")):
                assert secret_of(other) not in reply.text, (user, method, path, body)
        assert product.refunds == [], (user, method, path, body)
    assert statuses >= {200, 401, 403, 404}
    assert {user: product.things_of(user) for user in CUSTOMERS} == before


def test_a_manager_cannot_approve_her_own_refund(serve, tmp_path):
    product = Product(serve, tmp_path)
    for wait_id in product.waits["grace"]:
        assert product.send("grace", "POST", f"/api/approvals/{wait_id}", {"approved": True}).status_code == 403
    resumed = product.send("grace", "POST", f"{W}/resume-async?runId=grace", {"resumeData": {"approved": True}})
    assert (resumed.status_code, product.refunds) == (403, [])


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/api/memory/threads", {"threadId": "t", "title": "secret"}),
        ("/api/memory/save-messages", {"messages": [{"role": "user", "content": "secret", "threadId": "t"}]}),
        (f"{A}/send-message", {"threadId": "t", "message": "secret", "ifIdle": {"behavior": "persist"}}),
    ],
)
async def test_forgetting_a_tenant_reaches_a_user_who_never_began_a_run(path, body, serve, tmp_path):
    url = f"sqlite:///{tmp_path}/app.db"
    agent = Agent(name="desk", model=ScriptedModel([]), memory=Memory(url))
    client = serve(create_app(agent, authenticate=lambda request: CALLERS["ada"]))
    client.post(path, json=body).raise_for_status()
    assert (await forget(url, tenant="acme"))["threads"] == 1
    assert b"secret" not in (tmp_path / "app.db").read_bytes()
