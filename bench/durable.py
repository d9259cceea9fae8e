"""What a durable step costs, and how workers add up: python bench/durable.py DATABASE_URL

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
from collections.abc import AsyncIterator, Awaitable
from contextlib import ExitStack
from statistics import median

from dbos import DBOS
from environments import CHILD_ENV, HERE, spawn
from workloads import API_KEY, MODEL, add, get_weather

from legato import Agent, get_model
from legato.durable import DurableAgent
from legato.messages import Text, ToolCall
from legato.models import ModelEvent, ModelRequest, ModelResponse, Usage

REPLIES, ROUNDS = 100, 7
STEPS = 2 * REPLIES - 1  # each reply but the last makes one call
DELAY_MS, RUNS_AT_ONCE, RUNS_PER_WORKER = 500, 8, 48


class Adder:
    """A model in this process, which asks for one sum after another."""

    name = "adder"

    async def respond(self, request: ModelRequest) -> AsyncIterator[ModelEvent]:
        step = len(request.messages) // 2
        part = ToolCall(f"call_{step}", "add", {"a": step, "b": 1}) if step < REPLIES - 1 else Text("done")
        yield ModelResponse((part,), usage=Usage(20, 10))


@DBOS.step()
async def bare_step(number: int) -> int:
    return number


@DBOS.workflow()
async def bare_workflow() -> None:
    for number in range(STEPS):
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


async def step_cost(url: str) -> None:
    """Both kinds run in turn on one DBOS, so they share its settings and whatever else the machine is doing."""
    durable = DurableAgent(Agent(model=Adder(), tools=[add]), url)

    async def run() -> None:
        assert len((await durable.generate("Add.", max_steps=REPLIES)).steps) == REPLIES

    await run()  # launches DBOS
    pairs = [(await seconds(run()), await seconds(bare_workflow())) for _ in range(ROUNDS)]
    ours, bare = (median(times) / STEPS * 1000 for times in zip(*pairs, strict=True))
    ratios = sorted(run / workflow for run, workflow in pairs)
    print(f"A durable step: {ours:.2f} ms. A bare DBOS step: {bare:.2f} ms.")
    print(f"Ratio: {median(ratios):.2f} (from {ratios[0]:.2f} to {ratios[-1]:.2f} in {ROUNDS} runs of {STEPS} steps).")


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
    await step_cost(url)
    if url.startswith("postgres"):
        await scaling(url)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
