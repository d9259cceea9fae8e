"""How Legato's CPU and memory grow when a run is ten times as large: python bench/growth.py"""

import asyncio
import gc
import json
import resource
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from pathlib import Path

from environments import spawn
from workloads import API_KEY, MODEL, TOOLS

from legato import Agent, get_model, parse_messages, tool
from legato.processors import PIIDetector

Work = Callable[[], Awaitable[object]]


def cases(agent: Agent, equipped: Agent) -> dict[str, tuple[int, int, Callable[[int], Work]]]:
    """By name: the small size, how many times the bytes grow with ten times that, and the work for a size."""

    def history(size: int) -> Work:
        earlier = parse_messages([{"role": "user", "content": "Lorem ipsum dolor sit. " * 9}] * size + ["history"])
        return lambda: agent.generate(earlier)

    def with_tools(size: int) -> Work:
        more = {"more": [tool(TOOLS[0], name=f"tool_{number}") for number in range(size)]}
        return lambda: agent.generate("text", toolsets=more)

    async def drain(prompt: str, part: str = "text_stream", **options: object) -> None:
        async with agent.stream(prompt, **options) as run:
            async for _ in getattr(run, part):
                pass

    schema, guards = {"schema": list[str]}, [PIIDetector()]
    return {
        "messages of history": (200, 10, history),
        "deltas": (1000, 10, lambda size: lambda: drain(f"stream {size}")),
        "deltas, redacted": (1000, 10, lambda size: lambda: drain(f"stream {size}", output_processors=guards)),
        "deltas of an object": (
            1000,
            10,
            lambda n: lambda: drain(f"object {n}", "object_stream", structured_output=schema),
        ),
        # Each step sends all the steps before it again.
        "steps": (50, 100, lambda size: lambda: equipped.generate(f"loop50 {size}", max_steps=size)),
        "tools": (5, 10, with_tools),
        "runs at once": (
            500,
            10,
            lambda size: lambda: asyncio.gather(*(equipped.generate("tools") for _ in range(size))),
        ),
    }


async def cost(work: Work) -> tuple[float, int]:
    """The least CPU of three runs, and the peak of allocated memory."""
    await work()
    times = []
    for _ in range(3):
        began = time.process_time()
        await work()
        times.append(time.process_time() - began)
    tracemalloc.start()
    await work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak


def resident_mb() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


async def main(origin: str) -> None:
    model = get_model(f"openai-chat/{MODEL}", base_url=f"{origin}/v1", api_key=API_KEY)
    plain, equipped, marks = Agent(model=model), Agent(model=model, tools=TOOLS), []
    for number in range(1, 50_001):
        assert (await plain.generate("text")).text
        marks += [resident_mb()] if number in (5_000, 50_000) else []
    print(f"Resident memory: {marks[0]:.1f} MB after 5,000 runs, {marks[1]:.1f} MB after 50,000.\n")
    print("| From, to | Bytes grow | CPU grows | Memory grows |\n| --- | --- | --- | --- |")
    for name, (size, bytes_grow, make) in cases(plain, equipped).items():
        small, large = await cost(make(size)), await cost(make(10 * size))
        print(
            f"| {size:,} to {10 * size:,} {name} | {bytes_grow} | {large[0] / small[0]:.1f} | {large[1] / small[1]:.1f} |"
        )


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.NamedTemporaryFile() as authority, spawn([sys.executable, "server.py", authority.name]) as server:
        asyncio.run(main(json.loads(server.stdout.readline())["http"]))
