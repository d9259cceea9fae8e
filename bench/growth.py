"""How Legato's CPU and memory grow when a run is ten times as large: python bench/growth.py"""

import asyncio
import gc
import itertools
import json
import resource
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from environments import spawn
from spans import collect_spans
from workloads import API_KEY, MODEL, TOOLS, add, get_weather

from legato import Agent, Memory, get_model, parse_messages, tool
from legato.processors import PIIDetector

Work = Callable[[], Awaitable[object]]
FEW_RUNS, MANY_RUNS = 5_000, 50_000


class Case(NamedTuple):
    """One row of the table. `prepare` gives the work for a size."""

    what: str
    size: int
    prepare: Callable[[int], Work]
    bytes_grow: int = 10


class Runs:
    """The runs that are measured, each at any size."""

    def __init__(self, origin: str, memory: Memory) -> None:
        self.model = get_model(f"openai-chat/{MODEL}", base_url=f"{origin}/v1", api_key=API_KEY)
        self.plain = Agent(model=self.model)
        self._with_tools = Agent(model=self.model, tools=TOOLS)
        self._with_memory = Agent(model=self.model, tools=TOOLS, memory=memory)
        self._threads = itertools.count()
        self._spans = collect_spans()

    def cases(self) -> list[Case]:
        return [
            Case("messages of history", 200, self._history),
            Case("deltas", 1000, self._deltas),
            Case("deltas, redacted", 1000, partial(self._deltas, output_processors=[PIIDetector()])),
            Case("deltas of an object", 1000, self._object_deltas),
            # Each step sends all the steps before it again.
            Case("steps", 50, self._steps, bytes_grow=100),
            Case("steps, on a SQLite thread", 50, self._stored_steps, bytes_grow=100),
            Case("steps, with spans", 50, self._traced_steps, bytes_grow=100),
            Case("tools", 5, self._tools),
            Case("sub-agents on offer", 5, partial(self._team, "agents")),
            Case("handoffs on offer", 5, partial(self._team, "handoffs")),
            Case("rows in a tool's result", 1000, self._rows),
            Case("runs at once", 500, self._at_once),
        ]

    def _history(self, size: int) -> Work:
        earlier = [{"role": "user", "content": "Lorem ipsum dolor sit. " * 9}] * size
        return partial(self.plain.generate, parse_messages([*earlier, "history"]))

    def _deltas(self, size: int, **options: Any) -> Work:
        async def read() -> None:
            async with self.plain.stream(f"stream {size}", **options) as run:
                async for _ in run.text_stream:
                    pass

        return read

    def _object_deltas(self, size: int) -> Work:
        async def read() -> None:
            async with self.plain.stream(f"object {size}", structured_output={"schema": list[str]}) as run:
                async for _ in run.object_stream:
                    pass

        return read

    def _steps(self, size: int) -> Work:
        return partial(self._with_tools.generate, f"loop50 {size}", max_steps=size)

    def _stored_steps(self, size: int) -> Work:
        async def run() -> None:
            memory = {"thread": f"thread-{next(self._threads)}", "resource": "bench"}
            await self._with_memory.generate(f"loop50 {size}", max_steps=size, memory=memory)

        return run

    def _traced_steps(self, size: int) -> Work:
        async def run() -> None:
            await self._with_tools.generate(f"loop50 {size}", max_steps=size, telemetry={"is_enabled": True})
            self._spans.clear()

        return run

    def _tools(self, size: int) -> Work:
        tools = [tool(add, name=f"tool_{number}") for number in range(size)]
        return partial(self.plain.generate, "text", toolsets={"more": tools})

    def _team(self, keyword: str, size: int) -> Work:
        members = [Agent(name=f"member_{number}", model=self.model) for number in range(size)]
        return partial(Agent(model=self.model, **{keyword: members}).generate, "text")

    def _rows(self, size: int) -> Work:
        rows = [{"hour": hour, "degrees": 21.5, "sky": "clear"} for hour in range(size)]

        async def forecast(city: str, unit: str) -> list[dict[str, Any]]:
            """Get the weather in a city, by the hour."""
            return rows

        return partial(
            Agent(model=self.model, tools=[tool(forecast, name=get_weather.__name__), add]).generate, "tools"
        )

    def _at_once(self, size: int) -> Work:
        return lambda: asyncio.gather(*(self._with_tools.generate("tools") for _ in range(size)))


class Cost(NamedTuple):
    cpu_seconds: float
    peak_bytes: int


async def cost_of(work: Work) -> Cost:
    """The least CPU of three runs, and the peak of allocated memory."""
    await work()
    times = []
    for _ in range(3):
        began = time.process_time()
        await work()
        times.append(time.process_time() - began)
    tracemalloc.start()
    await work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return Cost(min(times), peak)


async def resident_mb_after(agent: Agent, runs: int) -> float:
    for _ in range(runs):
        assert (await agent.generate("text")).text
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 2**20


async def main(origin: str, folder: str) -> None:
    memory = Memory(f"sqlite:///{folder}/growth.db")
    runs = Runs(origin, memory)
    early = await resident_mb_after(runs.plain, FEW_RUNS)
    late = await resident_mb_after(runs.plain, MANY_RUNS - FEW_RUNS)
    print(f"Resident memory: {early:.1f} MB after {FEW_RUNS:,} runs, {late:.1f} MB after {MANY_RUNS:,}.\n")
    print("| From, to | Bytes grow | CPU grows | Memory grows |\n|---|---|---|---|")
    for case in runs.cases():
        small = await cost_of(case.prepare(case.size))
        large = await cost_of(case.prepare(10 * case.size))
        sizes = f"{case.size:,} to {10 * case.size:,} {case.what}"
        cpu_grows = large.cpu_seconds / small.cpu_seconds
        memory_grows = large.peak_bytes / small.peak_bytes
        print(f"| {sizes} | {case.bytes_grow} | {cpu_grows:.1f} | {memory_grows:.1f} |")
    await memory.aclose()


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory() as folder, spawn([sys.executable, "server.py", f"{folder}/ca.pem"]) as server:
        asyncio.run(main(json.loads(server.stdout.readline())["http"], folder))
