"""What checkpoints cost beside bare DBOS steps, and how workers add up: python bench/durable.py DATABASE_URL

Give it an empty database: sqlite:///path.db, or postgresql://... to measure workers too.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from dbos import DBOS
from environments import CHILD_ENV, HERE, spawn
from workloads import API_KEY, MODEL, add, get_weather

from legato import Agent, get_model
from legato._tasks import for_each
from legato.durable import DurableAgent, DurableWorkflow
from legato.durable.agent import runs_of
from legato.durable.batch import Batch, BatchSettings
from legato.evals.files import Row
from legato.messages import Text, ToolCall
from legato.models import ModelEvent, ModelRequest, ModelResponse, Usage
from legato.workflows import Workflow, step

ROUNDS, REPLIES, CHAIN_STEPS, ROWS, ROWS_AT_ONCE = 5, 50, 100, 40, 8
DELAY_MS, RUNS_AT_ONCE, RUNS_PER_WORKER = 500, 8, 48


class Adder:
    """A model in this process, which asks for one sum after another."""

    name = "adder"

    def __init__(self, replies: int) -> None:
        self.replies = replies
        self.checkpoints = 3 * replies - 2  # Each reply but the last makes a call, whose start and result are stored.

    async def respond(self, request: ModelRequest) -> AsyncIterator[ModelEvent]:
        done = len(request.messages) // 2
        part = ToolCall(f"call_{done}", "add", {"a": done, "b": 1}) if done < self.replies - 1 else Text("done")
        yield ModelResponse((part,), usage=Usage(20, 10))


@DBOS.step()
async def bare_step(number: int) -> int:
    return number


@DBOS.workflow()
async def bare_workflow(steps: int) -> None:
    for number in range(steps):
        await bare_step(number)


def slow_agent(origin: str, name: str) -> Agent:
    model = get_model(f"openai-chat/{MODEL}", base_url=f"{origin}/delay/{DELAY_MS}/v1", api_key=API_KEY)
    return Agent(name=name, model=model, tools=[add, get_weather])


if "BENCH_ORIGIN" in os.environ:  # in a worker
    agent = slow_agent(os.environ["BENCH_ORIGIN"], os.environ["BENCH_AGENT"])


async def seconds(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def cpu_seconds(work: Awaitable[object]) -> float:
    began = time.process_time()
    await work
    return time.process_time() - began


async def compare(
    name: str, count: int, ours: Callable[[], Awaitable[object]], bare: Callable[[], Awaitable[object]]
) -> None:
    """Both run in turn on one DBOS, so they share its settings and whatever else the machine is doing."""
    await ours()  # This also launches DBOS.
    await bare()
    pairs = [(await cpu_seconds(ours()), await cpu_seconds(bare())) for _ in range(ROUNDS)]
    ours_ms, bare_ms = (median(times) / count * 1000 for times in zip(*pairs, strict=True))
    ratio = median(ours_time / bare_time for ours_time, bare_time in pairs)
    print(f"| {name} | {ours_ms:.2f} ms | {bare_ms:.2f} ms | {ratio:.2f} |")


async def agent_cost(url: str) -> None:
    model = Adder(REPLIES)
    durable = DurableAgent(Agent(model=model, tools=[add]), url)

    async def run() -> None:
        assert len((await durable.generate("Add.", max_steps=REPLIES)).steps) == REPLIES

    await compare("An agent's checkpoint", model.checkpoints, run, lambda: bare_workflow(model.checkpoints))


async def chain_cost(url: str) -> None:
    async def increment(number: int) -> int:
        return number + 1

    flow: Workflow[int, int] = Workflow("chain")
    for number in range(CHAIN_STEPS):
        flow = flow.then(step(increment, id=f"step-{number}"))
    durable = DurableWorkflow(flow, url)

    async def run() -> None:
        assert (await durable.start(0)).result == CHAIN_STEPS

    await compare("A workflow's step", CHAIN_STEPS, run, lambda: bare_workflow(CHAIN_STEPS))


async def row_cost(url: str) -> None:
    model = Adder(2)
    runs = runs_of(DurableAgent(Agent(model=model, tools=[add]), url))
    rows = [Row(number, f"line {number}", {"input": f"Add {number}."}) for number in range(ROWS)]

    async def run() -> None:
        batch = Batch(runs, BatchSettings(name=uuid.uuid4().hex, folder=Path(), concurrency=ROWS_AT_ONCE))
        assert [outcome["status"] async for outcome in batch.outcomes(rows)] == ["done"] * ROWS

    async def bare() -> None:
        await for_each(rows, lambda _: bare_workflow(model.checkpoints), ROWS_AT_ONCE)

    await compare("A batch's row with one tool call", ROWS, run, bare)


async def throughput(url: str, origin: str, count: int) -> float:
    """Runs a second. Each is three slow replies and two tool calls."""
    name = f"bench-{uuid.uuid4().hex}"  # a queue of its own
    durable = DurableAgent(slow_agent(origin, name), url)

    async def run() -> None:
        assert (await durable.wait(await durable.enqueue("tools"))).text.startswith("2 tools")

    command = [sys.executable, "-m", "legato", "worker", "durable:agent", "--concurrency", str(RUNS_AT_ONCE)]
    env = CHILD_ENV | {"LEGATO_DATABASE": url, "BENCH_ORIGIN": origin, "BENCH_AGENT": name}
    with ExitStack() as stack:
        for _ in range(count):
            worker = stack.enter_context(
                subprocess.Popen(command, cwd=HERE, env=env, stderr=subprocess.PIPE, text=True)
            )
            stack.callback(worker.terminate)
            assert worker.stderr
            assert "Working on" in (said := worker.stderr.readline()), said
        await asyncio.gather(*(run() for _ in range(count * RUNS_AT_ONCE)))  # warms each worker up
        runs = count * RUNS_PER_WORKER
        return runs / await seconds(asyncio.gather(*(run() for _ in range(runs))))


async def scaling(url: str) -> None:
    with tempfile.NamedTemporaryFile() as authority, spawn([sys.executable, "server.py", authority.name]) as server:
        assert server.stdout
        origin = json.loads(server.stdout.readline())["http"]
        rates = {count: await throughput(url, origin, count) for count in (1, 2, 3)}
    most = RUNS_AT_ONCE / (3 * DELAY_MS / 1000)
    print("\n| Workers | Runs a second | Times one worker | Of what the model allows |\n| --- | --- | --- | --- |")
    for count, rate in rates.items():
        print(f"| {count} | {rate:.1f} | {rate / rates[1]:.2f} | {rate / (count * most):.0%} |")


async def main(url: str) -> None:
    print("| CPU for | Legato | Bare DBOS | Ratio |\n| --- | --- | --- | --- |")
    for measure in (agent_cost, chain_cost, row_cost):
        await measure(url)
    if url.startswith("postgres"):
        await scaling(url)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
