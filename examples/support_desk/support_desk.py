"""A support desk of three agents. The desk hands over to a specialist, and a member of staff approves each refund."""

import argparse
import asyncio
import sys
from pathlib import Path
from typing import Annotated

from pydantic import Field
from shop_orders import Order, Orders

from legato import Agent, Approve, Deny, Memory, MemoryOption, Result, ToolContext, tool
from legato.errors import LegatoError, ToolError
from legato.processors import PIIDetector
from legato.scorers import create_scorer

MODEL = "openai/gpt-5-mini"
STYLE = "You work for a tea shop. Be brief and kind. Never guess about an order."

orders = Orders(Path("orders.db"))


def customer_of(context: ToolContext) -> str:
    """The customer is the thread's owner. The model never chooses the customer, so it cannot be talked into another."""
    if context.resource is None:
        raise ToolError("Nobody is signed in. Ask the customer to sign in.")
    return context.resource


def list_orders(context: ToolContext) -> list[Order]:
    """List this customer's orders, with their status and what was paid."""
    return orders.of(customer_of(context))


@tool(requires_approval=True)
def refund(order_id: str, euros: Annotated[int, Field(gt=0, le=10_000)], context: ToolContext) -> Order:
    """Refund all or part of an order. A member of staff has to agree first."""
    return orders.refund(customer_of(context), order_id, euros)


def back_to_the_desk(request_context: object) -> list[Agent]:
    """A function, because the desk is defined after its specialists."""
    return [agent]


shipping = Agent(
    name="shipping",
    description="Says where an order is, and when it will arrive.",
    instructions=[STYLE, "Answer questions about deliveries. Hand anything else back to the desk."],
    model=MODEL,
    tools=[list_orders],
    handoffs=back_to_the_desk,
)
billing = Agent(
    name="billing",
    description="Handles payments and refunds.",
    instructions=[
        STYLE,
        "Look up the order before you refund it. Say that money is on its way only after the refund has succeeded.",
        "Hand anything that is not about money back to the desk.",
    ],
    model=MODEL,
    tools=[list_orders, refund],
    handoffs=back_to_the_desk,
)
# The memory, the guard and the step limit of the first agent apply to the whole team.
agent: Agent = Agent(
    name="desk",
    description="Answers general questions, and finds the right specialist.",
    instructions=[STYLE, "The shop is open from 9 to 17 on weekdays. Hand questions about orders to a specialist."],
    model=MODEL,
    handoffs=[shipping, billing],
    memory=Memory("sqlite:///desk.db"),
    input_processors=[PIIDetector(detection_types=["credit-card", "iban"])],
    default_options={"max_steps": 8},
)

# For `legato eval`. A case expects the agent that should answer, and some text of the answer.
right_agent = create_scorer("right_agent").generate_score(
    lambda run: run.output.agent_name == run.ground_truth["agent"]
)
right_facts = create_scorer("right_facts").generate_score(
    lambda run: run.ground_truth["says"].lower() in run.output_text.lower()
)


def show(text: str) -> None:
    """Print without control characters, which could command the terminal."""
    print("".join(character for character in text if character.isprintable() or character == "\n"))


def show_result(result: Result) -> None:
    """Print the answer, or why there is none."""
    if result.text:
        show(f"{result.agent_name}: {result.text}")
    for pending in result.pending_tool_calls:
        show(f"Waiting for staff: {pending.tool_name} {pending.args}")
    if result.finish_reason not in ("stop", "tool-calls"):
        show(f"There is no whole answer: the run ended with {result.finish_reason}.")


def thread_of(customer: str) -> MemoryOption:
    """Each customer has one conversation."""
    return {"thread": f"support-{customer}", "resource": customer}


async def say(customer: str, message: str) -> None:
    """The customer's side: send one message."""
    show_result(await agent.generate(message, memory=thread_of(customer)))


async def review(customer: str) -> None:
    """The staff's side: decide on the calls that wait in a customer's thread. Any process can do this."""
    decisions: dict[str, Approve | Deny] = {}
    for pending in await agent.memory.pending_tool_calls(f"support-{customer}", resource=customer):
        show(f"{customer} asks for: {pending.tool_name} {pending.args}")
        reply = await asyncio.to_thread(input, "Type yes, or the reason for refusing: ")
        if reply.strip().lower() in ("y", "yes"):
            decisions[pending.tool_call_id] = Approve()
        else:
            decisions[pending.tool_call_id] = Deny(reply.strip() or None)
    if decisions:
        show_result(await agent.resume(decisions, memory=thread_of(customer)))
    else:
        print("Nothing is waiting.")


def main(arguments: list[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    saying = commands.add_parser("say", help="send a message as a customer")
    saying.add_argument("customer")
    saying.add_argument("message")
    commands.add_parser("review", help="approve or refuse a customer's refunds").add_argument("customer")
    options = parser.parse_args(arguments)
    try:
        if options.command == "say":
            asyncio.run(say(options.customer, options.message))
        else:
            asyncio.run(review(options.customer))
    except LegatoError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
