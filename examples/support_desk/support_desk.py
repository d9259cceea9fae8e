"""A support desk that two shops offer to their customers. Each has its own documents, manager and daily budget."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import RedirectResponse
from pydantic import Field
from shop_orders import Order, Orders

from legato import Agent, Memory, ToolContext, forget, tool
from legato.errors import ToolError
from legato.knowledge import Knowledge
from legato.processors import Budget, PIIDetector
from legato.runlog import RunLog
from legato.server import Caller, create_app, lifespan

DATABASE = os.environ.get("DESK_DATABASE", "sqlite:///desk.db")
DOCUMENTS = Path(__file__).parent / "documents"
MODEL = "openai/gpt-5-mini"
STYLE = "You work at a shop's support desk. Be brief and kind. Never guess about an order or a rule."
SAMPLE_USERS = {
    "ada": Caller("tea:ada", tenant="tea"),
    "grace": Caller("tea:grace", tenant="tea", roles={"manager"}),
    "bo": Caller("bikes:bo", tenant="bikes"),
    "hal": Caller("bikes:hal", tenant="bikes", roles={"manager"}),
}

orders = Orders(Path("orders.db"))
docs = Knowledge(DATABASE)
budget = Budget(DATABASE, max_cost=5, per="tenant", period="day")
log = RunLog(DATABASE)


def customer_of(context: ToolContext) -> str:
    """The customer is the run's resource. The model never chooses the customer, so it cannot be talked into another."""
    if context.resource is None:
        raise ToolError("Nobody is signed in. Ask the customer to sign in.")
    return context.resource


def list_orders(context: ToolContext) -> list[Order]:
    """List this customer's orders, with their status and what was paid."""
    return orders.of(customer_of(context))


@tool(requires_approval=True, approver="manager")
def refund(order_id: str, euros: Annotated[int, Field(gt=0, le=10_000)], context: ToolContext) -> Order:
    """Refund all or part of an order. A manager has to agree first."""
    return orders.refund(customer_of(context), order_id, euros)


billing = Agent(
    name="billing",
    description="Handles refunds.",
    instructions=[
        STYLE,
        "Look up the order before you refund it. Say that money is on its way only after the refund has succeeded.",
        "Hand anything that is not about money back to the desk.",
    ],
    model=MODEL,
    tools=[list_orders, refund],
    handoffs=lambda request_context: [agent],  # A function, because the desk is defined below.
)
# The memory, the guards, the log and the step limit of the first agent apply to the whole team.
agent: Agent = Agent(
    name="desk",
    description="Answers questions about the shop and about orders.",
    instructions=[STYLE, "Search the shop's documents for its rules. Hand refunds to billing."],
    model=MODEL,
    tools=[list_orders, docs.as_tool(description="The shop's opening hours and its rules on returns.")],
    handoffs=[billing],
    memory=Memory(DATABASE),
    input_processors=[PIIDetector(detection_types=["credit-card", "iban"]), budget],
    run_log=log,
    default_options={"max_steps": 8},
)


def signed_in(request: Request) -> Caller | None:
    """Replace this, and `sign_in`, with your own sessions. The sample users have no passwords."""
    return SAMPLE_USERS.get(request.cookies.get("user", ""))


@asynccontextmanager
async def with_documents(app: FastAPI) -> AsyncIterator[None]:
    """Read each shop's folder at the start. A file that has not changed is skipped."""
    for folder in sorted(DOCUMENTS.iterdir()):
        await docs.sync(folder, name=folder.name, tenant=folder.name)
    async with lifespan(app):
        yield


app = FastAPI(lifespan=with_documents)
app.mount("/desk", create_app(agent, authenticate=signed_in))


@app.get("/sign-in/{name}")
def sign_in(name: str) -> RedirectResponse:
    """Become one of the sample users, and open the chat."""
    reply = RedirectResponse("/desk/")
    reply.set_cookie("user", name, httponly=True, samesite="strict")
    return reply


@app.delete("/me")
async def delete_my_data(request: Request) -> dict[str, int]:
    """Stop the caller's runs, and delete their conversations, waiting refunds and logged runs."""
    caller = signed_in(request)
    if caller is None:
        raise HTTPException(401, "Sign in first.")
    return await forget(DATABASE, resource=caller.resource)
