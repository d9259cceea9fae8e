"""Many open streams on two servers, and the memory that each takes: python bench/streams.py [STREAMS]

Each stream has its first event, and then waits for its model. At the end, some are followed from the other server.
The servers share a SQLite file. This needs Linux, and a limit on open files above half the number of streams.
"""

import asyncio
import json
import multiprocessing
import resource
import socket
import sys
import tempfile
from pathlib import Path

import aiohttp
import uvicorn

from legato import Agent
from legato.server import create_app
from legato.testing import ScriptedModel

OPENED_AT_ONCE, FOLLOWED = 50, 20


async def never(request):
    await asyncio.Event().wait()


def serve(listener, url, count):
    agent = Agent(name="a", model=ScriptedModel([never] * (count + 1)))
    uvicorn.Server(uvicorn.Config(create_app(agent, runs=url, max_runs=count + 1), log_level="error")).run([listener])


async def open_stream(session, port, route, body):
    reply = await session.post(f"http://127.0.0.1:{port}/api/agents/a/{route}", data=json.dumps(body))
    reply.raise_for_status()
    assert body["runId"].encode() in await reply.content.readline()
    return reply


def megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


async def load(port, other_port, pid, count, all_open):
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=None)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        streams = [await open_stream(session, port, "stream", {"messages": "Hi", "runId": f"{port}-first"})]
        before = megabytes(pid)
        for start in range(0, count, OPENED_AT_ONCE):
            bodies = [{"messages": "Hi", "runId": f"{port}-{start + each}"} for each in range(OPENED_AT_ONCE)]
            streams += await asyncio.gather(*(open_stream(session, port, "stream", body) for body in bodies))
        await asyncio.to_thread(all_open.wait)
        each = (megabytes(pid) - before) * 1024 / count
        for number in range(0, count, count // FOLLOWED):
            streams[number + 1].close()
            await open_stream(session, other_port, "observe", {"runId": f"{port}-{number}"})
        print(f"{count:,} open streams take {each:.0f} kB each. {FOLLOWED} were followed from the other server.")
        await asyncio.to_thread(all_open.wait)


def main(total=20_000):
    count, hard_limit = int(total) // 2, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    fork = multiprocessing.get_context("fork")
    listeners = [socket.create_server(("127.0.0.1", 0), backlog=2048) for _ in range(2)]
    ports, all_open = [listener.getsockname()[1] for listener in listeners], fork.Barrier(2)

    def run_client(number):
        asyncio.run(load(ports[number], ports[1 - number], servers[number].pid, count, all_open))

    with tempfile.TemporaryDirectory() as folder:
        servers = [fork.Process(target=serve, args=(each, f"sqlite:///{folder}/runs.db", count)) for each in listeners]
        clients = [fork.Process(target=run_client, args=(number,)) for number in range(2)]
        try:
            for process in (*servers, *clients):
                process.start()
            for client in clients:
                client.join()
        finally:
            for server in servers:
                server.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
