"""The `served` workload: a contender's application under uvicorn, called from another process.

The caller is this file, run as a program, so that its CPU is not counted with the server's.
"""

import asyncio
import http.client
import json
import socket
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple


class Route(NamedTuple):
    """How to ask an application for a streamed turn, and where the text is in its server-sent events."""

    app: Any
    path: str
    body: str
    """In `shipped`, THREAD and TURN are replaced by new ids."""
    content_type: str
    delta_marker: tuple[str, str]
    """The key and the value by which an event is known as a text delta."""
    text_key: str


def use_chat_route(app: Any, path: str, prompt: str) -> Route:
    """A route that answers the AI SDK's `useChat`."""
    message = {"id": "TURN", "role": "user", "parts": [{"type": "text", "text": prompt}]}
    body = json.dumps({"id": "THREAD", "trigger": "submit-message", "messages": [message]})
    return Route(app, path, body, "application/json", delta_marker=("type", "text-delta"), text_key="delta")


class Served:
    """A running server, and the process that calls it."""

    def __init__(self, caller: asyncio.subprocess.Process) -> None:
        self._caller = caller

    async def call_repeatedly(self, seconds: float, expected: str) -> int:
        """Have turns requested, one after another, for this long. Gives their number."""
        self._caller.stdin.write(json.dumps([seconds, expected]).encode() + b"\n")
        reply = await self._caller.stdout.readline()
        if not reply:
            raise AssertionError("the caller failed")
        return int(reply)


@asynccontextmanager
async def serve(route: Route) -> AsyncIterator[Served]:
    import uvicorn

    # Every contender gets the same server, whichever faster HTTP parser its extras happen to install.
    config = uvicorn.Config(route.app, http="h11", log_level="warning", timeout_keep_alive=3600)
    server = uvicorn.Server(config)
    listener = socket.socket(proto=socket.IPPROTO_TCP)  # asyncio turns Nagle's algorithm off only for this `proto`
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    serving = asyncio.create_task(server.serve([listener]))
    arguments = [str(listener.getsockname()[1]), json.dumps(route._replace(app=None))]
    pipe = asyncio.subprocess.PIPE
    caller = await asyncio.create_subprocess_exec(sys.executable, __file__, *arguments, stdin=pipe, stdout=pipe)
    try:
        yield Served(caller)
    finally:
        caller.stdin.close()
        await caller.wait()
        server.should_exit = True
        await serving


def request_turn(connection: http.client.HTTPConnection, route: Route) -> str:
    connection.request("POST", route.path, route.body.encode(), {"content-type": route.content_type})
    lines = connection.getresponse().read().decode().splitlines()
    events = [json.loads(line.removeprefix("data:")) for line in lines if line.startswith("data: {")]
    key, value = route.delta_marker
    return "".join(event.get(route.text_key) or "" for event in events if event.get(key) == value)


def main() -> None:
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    route = Route(*json.loads(sys.argv[2]))
    for line in sys.stdin:
        seconds, expected = json.loads(line)
        deadline = time.perf_counter() + seconds
        turns = 0
        while turns == 0 or time.perf_counter() < deadline:
            text = request_turn(connection, route)
            if text != expected:
                sys.exit(f"wrong result: {text!r:.300}")
            turns += 1
        print(turns, flush=True)


if __name__ == "__main__":
    main()
