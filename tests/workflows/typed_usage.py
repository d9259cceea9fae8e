"""Checked by mypy in test_types.py. Each `type: ignore` marks a line that mypy has to refuse."""

from typing import Any, assert_type

from pydantic import BaseModel

from legato import Agent, tool
from legato.workflows import StepContext, Workflow, step


class Order(BaseModel):
    items: list[str]


class Quote(BaseModel):
    total: int


def price(order: Order) -> Quote:
    return Quote(total=len(order.items))


@step(retries=2, resume_schema=bool)
def confirm(quote: Quote, context: StepContext) -> Quote:
    if not context.is_resumed:
        context.suspend({"total": quote.total})
    return quote if context.resume_data else context.bail(None)


async def pay(quote: Quote, context: StepContext[dict[str, str]]) -> str:
    return context.request_context["account"]


async def length(text: str) -> int:
    return len(text)


def double(number: int) -> int:
    return number * 2


@tool
def notify(text: str) -> None: ...


async def use(agent: Agent) -> None:
    flow = Workflow("refund").then(price).then(confirm).then(pay)
    assert_type(flow, Workflow[Order, str])
    assert_type((await flow.start(Order(items=[]))).result, str)
    assert_type(flow.then(length).sleep(1).dountil(double, lambda number: number > 9), Workflow[Order, int])
    assert_type(Workflow("outer").then(flow).then(step(length, id="size")), Workflow[Order, int])
    assert_type(flow.map(lambda text: text.split()).foreach(length), Workflow[Order, list[int]])
    assert_type(flow.then(step(agent, options={"structured_output": {"schema": Quote}})), Workflow[Order, Quote])
    assert_type(flow.parallel([length, agent, notify]), Workflow[Order, dict[str, Any]])
    assert_type(flow.branch([(lambda text: text == "", length), (bool, agent)]), Workflow[Order, dict[str, Any]])
    await Workflow("w").foreach(double).start([1])
    await Workflow("w").parallel([double, step(double, id="again")]).start(1)
    await Workflow("w").map(lambda value: str(value)).then(agent).then(notify).start(1)

    await flow.start("an order")  # type: ignore[arg-type]
    flow.then(price)  # type: ignore[arg-type]
    flow.then(confirm)  # type: ignore[arg-type]
    flow.then(pay)  # type: ignore[arg-type]
    flow.then(flow)  # type: ignore[arg-type]
    flow.parallel([length, double])  # type: ignore[list-item]
    flow.map(lambda text: text.split()).foreach(double)  # type: ignore[arg-type]
    Workflow("w").then(price).then(agent)  # type: ignore[call-overload]
