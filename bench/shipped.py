"""A whole product: a streamed tool turn over HTTP for a signed-in user, with memory, a log, events and a budget.

python bench/shipped.py [POSTGRES_URL]      # after `python bench/run.py --setup`; Linux only

Each contender's server has one core to itself. A thread lasts five turns, and every reply is checked.
"""

import asyncio
import importlib
import json
import os
import socket
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from serving import Route
from workloads import DELTAS, SHIPPED_WORDS, TOKEN, TOOLS

NAMES = ["legato", "agno", "pydantic_ai"]
TURNS_IN_A_THREAD = 5
ROUNDS, SAMPLE_SECONDS = 5, 1.0
DELAY_MS, LOAD_SECONDS = 100, 4.0
USERS_AT_ONCE = (2, 4, 8, 16, 24, 32, 48, 64, 96)
EXPECTED = "".join(DELTAS[:SHIPPED_WORDS]) + "21C in Paris"


def serve(name: str, provider_url: str, database_url: str) -> None:
    """Run in the contender's own environment. Prints how to call it, and serves until it is killed."""
    import uvicorn

    replies, sys.stdout = sys.stdout, sys.stderr  # A library may print.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    driver = importlib.import_module(f"drivers.{name}").Driver(provider_url, tools=TOOLS, output_type=None, history=[])
    route = driver.shipped(database_url)
    listener = socket.socket(proto=socket.IPPROTO_TCP)  # See `serving.serve`.
    listener.bind(("127.0.0.1", 0))
    listener.listen(1024)
    print(json.dumps([listener.getsockname()[1], route._replace(app=None)]), file=replies, flush=True)
    uvicorn.Server(uvicorn.Config(route.app, http="h11", loop="asyncio", log_level="warning")).run([listener])


class Server:
    """A contender's running server."""

    def __init__(self, stack: ExitStack, name: str, provider_url: str, database_url: str) -> None:
        from environments import ENVS, spawn

        python = os.environ.get(f"BENCH_PYTHON_{name.upper()}", ENVS / f"{name}_full" / "bin" / "python")
        self._process = stack.enter_context(spawn([python, __file__, "serve", name, provider_url, database_url]))
        stack.callback(self._process.kill)
        port, route = json.loads(self._process.stdout.readline())
        self._route = Route(*route)
        self._url = f"http://127.0.0.1:{port}{self._route.path}"

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self._process.pid}/task").glob("*/schedstat")
        return sum(int(stat.read_text().split()[0]) for stat in threads) / 1e9

    async def turn(self, session: Any, thread: str) -> tuple[float, float]:
        """The seconds to the first word, and to the end."""
        route, (key, value) = self._route, self._route.delta_marker
        body = route.body.replace("THREAD", thread).replace("TURN", uuid.uuid4().hex)
        headers = {"content-type": route.content_type, "authorization": f"Bearer {TOKEN}"}
        began, first_word, received = time.perf_counter(), 0.0, b""
        async with session.post(self._url, data=body, headers=headers) as reply:
            async for piece in reply.content.iter_any():
                received += piece
                if not first_word and DELTAS[0].encode() in received:
                    first_word = time.perf_counter() - began
        seconds = time.perf_counter() - began
        events = [json.loads(line[5:]) for line in received.splitlines() if line.startswith(b"data: {")]
        text = "".join(event.get(route.text_key) or "" for event in events if event.get(key) == value)
        assert text == EXPECTED, received[-500:]
        return first_word, seconds

    async def load(self, users: int, seconds: float) -> list[tuple[float, float]]:
        """The times of the turns that this many users take, each one after another."""
        import aiohttp

        times = []
        deadline = time.perf_counter() + seconds

        async def user(number: int) -> None:
            await asyncio.sleep(number / users * 2 * DELAY_MS / 1000)  # Users do not all begin at one moment.
            while time.perf_counter() < deadline:
                thread = uuid.uuid4().hex
                times.extend([await self.turn(session, thread) for _ in range(TURNS_IN_A_THREAD)])

        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            await asyncio.gather(*map(user, range(users)))
        return times


async def cost_of_a_turn(servers: dict[str, Server]) -> dict[str, tuple[float, float]]:
    """Milliseconds of CPU, and milliseconds to the first word, from a model that answers at once."""
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in servers}
    for _ in range(ROUNDS + 1):
        for name, server in servers.items():
            before = server.cpu_seconds()
            times = await server.load(1, SAMPLE_SECONDS)
            await asyncio.sleep(0.3)  # What a server writes in the background counts too.
            samples[name].append(((server.cpu_seconds() - before) / len(times), median(first for first, _ in times)))
    # The first round is the warm-up.
    return {name: tuple(median(each) * 1000 for each in zip(*own[1:], strict=True)) for name, own in samples.items()}


async def turns_a_second(server: Server) -> float:
    """The highest rate at which the 99th percentile stays under twice the median."""
    await server.load(1, 0.1)
    best = 0.0
    for users in USERS_AT_ONCE:
        began = time.perf_counter()
        seconds = [whole for _, whole in await server.load(users, LOAD_SECONDS)]
        rate = len(seconds) / (time.perf_counter() - began)
        if quantiles(seconds, n=100, method="inclusive")[-1] < 2 * median(seconds):
            best = max(best, rate)
        if median(seconds) > 4 * DELAY_MS / 1000:  # The core is full, and more users would only wait.
            break
    return best


def main(postgres_url: str | None = None) -> None:
    from environments import spawn

    names = os.environ.get("BENCH_NAMES", " ".join(NAMES)).split()
    print("| Database | Contender | CPU for a turn | First word | Turns a second |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, spawn([sys.executable, "server.py", f"{folder}/ca.pem"]) as mock:
        origin = json.loads(mock.stdout.readline())["http"]
        for database in ["SQLite", *["Postgres"] * bool(postgres_url)]:
            urls = {name: postgres_url if database == "Postgres" else f"sqlite:///{folder}/{name}.db" for name in names}
            with ExitStack() as stack:
                servers = {name: Server(stack, name, f"{origin}/v1", urls[name]) for name in names}
                costs = asyncio.run(cost_of_a_turn(servers))
            for name, (cpu, first_word) in costs.items():
                with ExitStack() as stack:
                    server = Server(stack, name, f"{origin}/delay/{DELAY_MS}/v1", urls[name])
                    rate = 0 if "BENCH_NO_LOAD" in os.environ else asyncio.run(turns_a_second(server))
                print(f"| {database} | {name} | {cpu:.1f} ms | {first_word:.1f} ms | {rate:.0f} |", flush=True)


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["serve"] else main(*sys.argv[1:2])
