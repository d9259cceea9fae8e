"""A server on loopback, in a thread of its own."""

import asyncio
import json
import socket
import threading
from contextlib import contextmanager

import uvicorn

from legato import Agent, Memory, ToolContext, tool
from legato.messages import Source
from legato.server import create_app
from tests.support import weather

BIG_ID = 2**53 + 1  # JavaScript rounds it.


class Served:
    def __init__(self, app):
        self.socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self.socket.getsockname()[1]}"
        self.server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1, ws="none"))
        self.thread = threading.Thread(target=asyncio.run, args=[self._serve()])
        self.thread.start()

    async def _serve(self):
        self.loop = asyncio.get_running_loop()
        await self.server.serve([self.socket])


@contextmanager
def serving(app):
    served = Served(app)
    try:
        yield served
    finally:
        if host := getattr(app.state, "host", None):
            host.serving._grace = 0.2  # Many tests leave a run that never ends.
        served.server.should_exit = True
        served.thread.join()


def shop(provider, folder, **options):
    """Two agents, one with memory, and the list of the refunds that they make."""
    refunds = []

    @tool(requires_approval=True)
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        refunds.append(amount)
        return "refunded"

    memory = Memory(f"sqlite:///{folder}/shop.db", working_memory=True)
    shared = {"model": provider.model(), "instructions": "Be brief.", "tools": [weather, refund]}
    return create_app([Agent(name="shop", memory=memory, **shared), Agent(name="plain", **shared)], **options), refunds


def run(client, route="generate", agent="shop", headers=None, **body):
    return client.post(f"/api/agents/{agent}/{route}", json={"messages": "hi"} | body, headers=headers)


def events_of(reply):
    """The JSON of each server-sent event."""
    lines = [line.removeprefix("data: ") for line in reply.text.split("\n\n") if line]
    return [json.loads(line) for line in lines if line != "[DONE]"]


def ui_message(text, message_id="u1"):
    return {"id": message_id, "role": "user", "parts": [{"type": "text", "text": text}]}


def team(model, *, name="shop", memory=None):
    """An agent with a tool that reports and cites, a sub-agent that needs approval, and a handoff; and the refunds."""
    refunds = []

    @tool(to_model_output=lambda _: "one page")
    async def search(context: ToolContext) -> list:
        """Search the terms."""
        await context.emit({"found": 1})
        return ["long text", Source("https://example.com/terms", "Terms")]

    @tool(requires_approval=True)
    def refund(order: int, amount: int) -> str:
        """Refund an order."""
        refunds.append((order, amount))
        return "refunded"

    clerk = Agent(name="clerk", model=model, tools=[refund])
    billing = Agent(name="billing", model=model)
    return Agent(name=name, model=model, tools=[search], agents=[clerk], handoffs=[billing], memory=memory), refunds
