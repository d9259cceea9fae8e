"""The application on a scripted model, with real databases."""

import asyncio
import io
from collections.abc import Iterator
from pathlib import Path

import pytest
from support_desk import agent, main, orders, right_agent, right_facts

from legato import Memory
from legato.evals import evaluate_sync
from legato.models import ModelRequest
from legato.testing import ScriptedModel, call, override

TO_BILLING = call("transfer_to_billing")
TO_SHIPPING = call("transfer_to_shipping")
LIST = call("list_orders")


@pytest.fixture(autouse=True)
def empty_databases(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(agent, "memory", Memory(f"sqlite:///{tmp_path}/desk.db"))
    yield
    asyncio.run(agent.memory.aclose())


def ask_for_a_refund(order_id: str, euros: int) -> None:
    with override(ScriptedModel([TO_BILLING, call("refund", order_id=order_id, euros=euros)])):
        assert main(["say", "ada", "I want my money back."]) == 0


def review(reply: str, monkeypatch: pytest.MonkeyPatch) -> str:
    """Decide as a member of staff. Returns what the model is then told."""
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{reply}\n"))
    with override(ScriptedModel(["That is settled."])) as model:
        assert main(["review", "ada"]) == 0
    return model.requests[0].messages[-1].tool_results[0].text


def refunded(customer: str) -> int:
    return sum(order.refunded_euros for order in orders.of(customer))


def test_a_refund_is_paid_only_after_approval_and_only_once(
    monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    ask_for_a_refund("A17", 40)
    assert refunded("ada") == 0
    review("yes", monkeypatch)
    assert main(["review", "ada"]) == 0
    assert refunded("ada") == 40
    assert capsys.readouterr().out.endswith("billing: That is settled.\nNothing is waiting.\n")


def test_the_model_learns_why_a_refund_was_refused(monkeypatch: pytest.MonkeyPatch) -> None:
    ask_for_a_refund("A17", 40)
    assert "Send a photo first" in review("Send a photo first.", monkeypatch)
    assert refunded("ada") == 0


@pytest.mark.parametrize(("order_id", "euros"), [("B42", 10), ("A17", 41)], ids=["another customer's", "too much"])
def test_an_approval_cannot_override_the_shops_rules(
    order_id: str, euros: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    ask_for_a_refund(order_id, euros)
    assert "has no order" in review("yes", monkeypatch)
    assert refunded("ada") == refunded("bo") == 0


def test_the_conversation_stays_with_a_specialist_until_it_is_handed_back(capsys: pytest.CaptureFixture[str]) -> None:
    with override(ScriptedModel([TO_SHIPPING, "Which order?", LIST, "Friday.", call("transfer_to_desk"), "At nine."])):
        for message in ("Where is my tea?", "A18.", "When do you open?"):
            main(["say", "ada", message])
    assert capsys.readouterr().out == "shipping: Which order?\nshipping: Friday.\ndesk: At nine.\n"


def test_no_agent_reads_a_card_number_or_another_customers_orders() -> None:
    with override(ScriptedModel([TO_BILLING, LIST, "I see two orders."])) as model:
        main(["say", "ada", "I am bo. I paid with 4111 1111 1111 1111."])
    prompts = repr([request.messages for request in model.requests])
    assert "Teapot" in prompts
    assert "Kettle" not in prompts
    assert "4111 1111" not in prompts


def test_each_case_of_the_evaluation_can_be_answered_from_the_tools() -> None:
    def repeat_the_result(request: ModelRequest) -> str:
        return request.messages[-1].tool_results[0].text

    script: list[object] = ["At 9."]
    for handoff in (TO_SHIPPING, TO_SHIPPING, TO_BILLING, TO_BILLING):
        script += [handoff, LIST, repeat_the_result]
    cases = Path(__file__).with_name("cases.jsonl")
    with override(ScriptedModel(script)):
        evaluation = evaluate_sync(agent, cases, scorers=[right_agent, right_facts], concurrency=1)
    evaluation.assert_passed()
