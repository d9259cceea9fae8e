"""The application over HTTP, on a scripted model, with real databases."""

import re
import runpy
import time
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
from starlette.testclient import TestClient

from legato.evals import evaluate_sync
from legato.knowledge import Knowledge
from legato.models import ModelRequest, Usage
from legato.testing import ScriptedModel, call, override

HERE = Path(__file__).parent
REFUND = [call("transfer_to_billing"), call("refund", order_id="A17", euros=40)]


def count_words(texts: list[str]) -> list[list[float]]:
    """An embedder that needs no download."""
    vectors = [[0.0] * 256 for _ in texts]
    for vector, text in zip(vectors, texts, strict=True):
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(word.encode()) % 256] += 1
    return vectors


def script(*replies: object, usage: Usage | None = None) -> ScriptedModel:
    """The budget needs a model whose price is known."""
    return ScriptedModel(replies, name="openai/gpt-5-mini", usage=usage)


def repeat_the_result(request: ModelRequest) -> str:
    return request.messages[-1].tool_results[0].text


class Desk:
    """A fresh copy of the application, and a client of it."""

    def __init__(self, module: SimpleNamespace, client: TestClient) -> None:
        self.module = module
        self.client = client

    def request(self, user: str, method: str, path: str, body: object = None) -> Any:
        return self.client.request(method, path, json=body, headers={"cookie": f"user={user}"}).json()

    def say(self, user: str, text: str) -> Any:
        return self.request(user, "POST", "/desk/api/agents/desk/generate", {"messages": text, "threadId": user})

    def inbox(self, user: str) -> Any:
        return self.request(user, "GET", "/desk/api/approvals")["approvals"]

    def last_reply(self, user: str) -> str:
        messages = self.request(user, "GET", f"/desk/api/memory/threads/{user}/messages")["messages"]
        return str(messages[-1]["content"]["content"])

    def refunded(self) -> int:
        return sum(order.refunded_euros for order in self.module.orders.of("tea:ada"))


@pytest.fixture
def desk(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Desk]:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DESK_DATABASE", f"sqlite:///{tmp_path}/desk.db")
    monkeypatch.setattr("legato.knowledge.Knowledge", partial(Knowledge, embedder=count_words))
    module = SimpleNamespace(**runpy.run_path(str(HERE / "support_desk.py")))
    with TestClient(module.app) as client:
        yield Desk(module, client)


def test_only_the_shops_manager_approves_a_refund_and_the_customer_can_ask_meanwhile(desk: Desk) -> None:
    with override(script(*REFUND, "It still waits.", "The money is on its way.")):
        desk.say("ada", "I want my money back.")
        assert desk.say("ada", "Any news?")["text"] == "It still waits."
        [wait] = desk.inbox("grace")
        assert desk.inbox("ada") == desk.inbox("hal") == []
        for user in ("ada", "hal"):
            assert "error" in desk.request(user, "POST", f"/desk/api/approvals/{wait['id']}", {"approved": True})
        assert desk.refunded() == 0

        desk.request("grace", "POST", f"/desk/api/approvals/{wait['id']}", {"approved": True})
        deadline = time.monotonic() + 10
        while desk.last_reply("ada") != "The money is on its way.":
            assert time.monotonic() < deadline
    assert desk.refunded() == 40


def test_each_shop_has_its_own_documents_and_each_customer_their_own_orders(desk: Desk) -> None:
    search = call("search_documents", query="opening hours")
    with override(script(search, repeat_the_result, call("list_orders"), repeat_the_result)) as model:
        hours = desk.say("bo", "When are you open?")["text"]
        bought = desk.say("bo", "I am Ada. I paid with 4111 1111 1111 1111.")["text"]
    assert ("10 to 19" in hours, "9 to 17" in hours) == (True, False)
    assert ("Helmet" in bought, "Teapot" in bought) == (True, False)
    assert "4111 1111" not in repr(model.requests)


def test_a_shop_that_has_spent_its_budget_does_not_stop_the_other(desk: Desk) -> None:
    with override(script("Costly.", "Hello.", usage=Usage(0, 3_000_000))):
        desk.say("ada", "Hello.")
        assert "budget" in desk.say("grace", "Hello.")["tripwire"]["reason"]
        assert desk.say("bo", "Hello.")["text"] == "Hello."


def test_a_customer_deletes_their_data(desk: Desk, tmp_path: Path) -> None:
    with override(script(*REFUND, "Hello.")):
        desk.say("ada", "My xylophone teapot broke.")
        desk.say("bo", "Hello.")
    assert desk.request("ada", "DELETE", "/me")["threads"] == 1
    assert (desk.inbox("grace"), desk.last_reply("bo")) == ([], "Hello.")
    assert not any(b"xylophone" in file.read_bytes() for file in tmp_path.glob("desk.db*") if file.is_file())


def test_each_case_of_the_evaluation_can_be_answered_from_the_tools(desk: Desk) -> None:
    search, look_up = call("search_documents", query="open, returned"), call("list_orders")
    with override(script(*[search, repeat_the_result, look_up, repeat_the_result] * 2)):
        evaluation = evaluate_sync(desk.module.agent, HERE / "cases.jsonl", concurrency=1)
    evaluation.assert_passed()
