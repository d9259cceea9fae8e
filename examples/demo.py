"""The embedded model answers a question by calling a Python function. It needs no key and no server."""

import asyncio
import sys
import warnings

from legato import Agent, tool

ORDERS = {"A17": "shipped on Monday", "B42": "waiting for payment", "C58": "delivered to the front desk"}


@tool(
    examples=[
        {
            "prompt": "What is the status of order K90?",
            "args": {"order_id": "K90"},
            "result": "being packed",
            "answer": "Order K90 is being packed.",
        }
    ]
)
def order_status(order_id: str) -> str:
    """Look up the status of an order."""
    return ORDERS.get(order_id, "not known")


async def main(question: str) -> None:
    agent = Agent(model="local/smollm2-135m", tools=[order_status])
    result = await agent.generate_legacy(question, max_steps=3, max_tokens=80)
    print(f"Question: {question}")
    for call, answer in zip(result.tool_calls, result.tool_results, strict=True):
        print(f"Call:     {call.tool_name}({call.args})")
        print(f"Result:   {answer.output}")
    print(f"Answer:   {result.text}")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "generate_legacy", DeprecationWarning)
    asyncio.run(main(" ".join(sys.argv[1:]) or "What is the status of order B42?"))
