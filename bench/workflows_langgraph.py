"""LangGraph's side of workflows.py. It runs in LangGraph's environment, and prints its figures as JSON."""

import asyncio
import json
import operator
import tempfile
import uuid
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from workflow_timing import CHAIN, FAN_OUT, Work, cpu_ms


class Count(TypedDict):
    number: int


class Items(TypedDict):
    items: list[int]
    results: Annotated[list[int], operator.add]


def add_sync(state: Count) -> Count:
    return {"number": state["number"] + 1}


async def add_async(state: Count) -> Count:
    return add_sync(state)


def item_sync(state: Count) -> dict[str, list[int]]:
    return {"results": [state["number"] + 1]}


async def item_async(state: Count) -> dict[str, list[int]]:
    return item_sync(state)


def chain(node: Any, checkpointer: Any = None) -> Work:
    builder = StateGraph(Count)
    builder.add_sequence([(f"step{index}", node) for index in range(CHAIN)])
    builder.add_edge(START, "step0")
    graph = builder.compile(checkpointer=checkpointer)
    # Like a durable workflow, "sync" stores each checkpoint before the next step begins.
    options = {"durability": "sync"} if checkpointer else {}

    async def work() -> None:
        config = {"recursion_limit": CHAIN + 1, "configurable": {"thread_id": uuid.uuid4().hex}}
        assert (await graph.ainvoke({"number": 0}, config, **options))["number"] == CHAIN

    return work


def fan_out(node: Any) -> Work:
    builder = StateGraph(Items)
    builder.add_node("item", node)
    builder.add_conditional_edges(START, lambda state: [Send("item", {"number": item}) for item in state["items"]])
    builder.add_edge("item", END)
    graph = builder.compile()

    async def work() -> None:
        state = await graph.ainvoke({"items": list(range(FAN_OUT)), "results": []})
        assert state["results"] == list(range(1, FAN_OUT + 1))

    return work


async def main() -> None:
    figures = {
        "chain, async": await cpu_ms(chain(add_async)),
        "chain, sync": await cpu_ms(chain(add_sync)),
        "fan-out, async": await cpu_ms(fan_out(item_async)),
        "fan-out, sync": await cpu_ms(fan_out(item_sync)),
    }
    with tempfile.TemporaryDirectory() as folder:
        async with AsyncSqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as checkpointer:
            figures["chain, checkpointed"] = await cpu_ms(chain(add_async, checkpointer))
    print(json.dumps(figures))


if __name__ == "__main__":
    asyncio.run(main())
