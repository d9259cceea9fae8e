"""What a workflow's steps cost, beside LangGraph: python bench/workflows.py [PYTHON_WITH_LANGGRAPH]

For the comparison, make an environment with `pip install langgraph langgraph-checkpoint-sqlite`, and name its Python.
All figures are CPU time of the whole process, as the median of several rounds. Every result is checked.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

from dbos import DBOS
from workflow_timing import CHAIN, FAN_OUT, Work, cpu_ms, cpu_ms_in_turn

from legato.durable import DurableWorkflow
from legato.workflows import StepContext, Workflow


async def add_async(number: int) -> int:
    return number + 1


def add_sync(number: int) -> int:
    return number + 1


async def ask(number: int, context: StepContext) -> int:
    if not context.is_resumed:
        context.suspend(number)
    return number + int(context.resume_data)


@DBOS.step()
async def bare_step(number: int) -> int:
    return number + 1


@DBOS.workflow()
async def bare_chain(number: int) -> int:
    for _ in range(CHAIN):
        number = await bare_step(number)
    return number


def chain_of(step: Any, length: int) -> Workflow:
    flow: Workflow = Workflow("chain")
    for _ in range(length):
        flow = flow.then(step)
    return flow


def chain(step: Any, length: int) -> Work:
    flow = chain_of(step, length)

    async def work() -> None:
        assert (await flow.start(0)).result == length

    return work


def fan_out(step: Any, size: int) -> Work:
    flow = Workflow("fan-out").foreach(step, concurrency=size)

    async def work() -> None:
        assert (await flow.start(list(range(size)))).result == list(range(1, size + 1))

    return work


async def resumed_chain(length: int) -> Work:
    """Resume at the end of a chain, and write the next snapshot."""
    flow = chain_of(add_async, length).then(ask)
    snapshot = (await flow.start(0)).snapshot

    async def work() -> None:
        result = await flow.resume(1, snapshot=snapshot)
        assert result.result == length + 1
        assert result.snapshot

    return work


async def resumed_items(size: int, *, answers_all: bool) -> Work:
    flow = Workflow("items").foreach(ask, concurrency=size)
    paused = await flow.start(list(range(size)))
    answered = paused.suspended if answers_all else paused.suspended[:1]
    answers = {suspension.id: 1 for suspension in answered}

    async def work() -> None:
        result = await flow.resume_many(answers, snapshot=paused.snapshot)
        assert len(result.suspended) == size - len(answers)
        assert result.snapshot

    return work


async def checkpointed(folder: str) -> list[float]:
    """A durable chain and the bare DBOS steps, in turn on one DBOS."""
    durable = DurableWorkflow(chain_of(add_async, CHAIN), f"sqlite:///{folder}/runs.db")

    async def ours() -> None:
        assert (await durable.start(0, run_id=uuid.uuid4().hex)).result == CHAIN

    async def bare() -> None:
        assert await bare_chain(0) == CHAIN

    return await cpu_ms_in_turn([ours, bare])


def langgraph_figures() -> dict[str, float]:
    if len(sys.argv) < 2:
        return {}
    driver = Path(__file__).with_name("workflows_langgraph.py")
    figures: dict[str, float] = json.loads(
        subprocess.run([sys.argv[1], driver], check=True, stdout=subprocess.PIPE).stdout
    )
    return figures


async def main(theirs: dict[str, float]) -> None:
    ours = {
        "chain, async": await cpu_ms(chain(add_async, CHAIN)),
        "chain, sync": await cpu_ms(chain(add_sync, CHAIN)),
        "fan-out, async": await cpu_ms(fan_out(add_async, FAN_OUT)),
        "fan-out, sync": await cpu_ms(fan_out(add_sync, FAN_OUT)),
    }
    growing = {
        "a chain": [chain(add_async, size) for size in (100, 1000)],
        "a fan-out": [fan_out(add_async, size) for size in (1000, 10_000)],
        "resuming a chain": [await resumed_chain(size) for size in (100, 1000)],
        "answering one item": [await resumed_items(size, answers_all=False) for size in (100, 1000)],
        "answering all items": [await resumed_items(size, answers_all=True) for size in (100, 1000)],
    }
    for name, works in growing.items():
        small, large = await cpu_ms_in_turn(works)
        print(f"Ten times the size, {name}: {large / small:.1f} times the CPU ({small:.1f} and {large:.1f} ms)")

    with tempfile.TemporaryDirectory() as folder:
        ours["chain, checkpointed"], bare = await checkpointed(folder)
    print(f"\nA chain has {CHAIN} steps, and a fan-out has {FAN_OUT} items.")
    for name, spent in ours.items():
        beside = f"LangGraph {theirs[name]:8.1f} ms   ratio {spent / theirs[name]:.3f}" if theirs else ""
        print(f"{name:20} Legato {spent:7.1f} ms   {beside}")
    print(f"{'bare DBOS steps':20} {bare:14.1f} ms   Legato's ratio {ours['chain, checkpointed'] / bare:.2f}")


if __name__ == "__main__":
    asyncio.run(main(langgraph_figures()))
