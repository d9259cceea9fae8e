import asyncio

import pytest

from legato import Agent, ToolContext, tool
from legato.runs import Runs
from legato.testing import ScriptedModel

THREAD = {"thread": "t", "resource": "ada"}


class Desk:
    """An agent whose tools a test can watch and hold, and two `Runs` on its database, as in two processes."""

    def __init__(self, url, memory, replies, **options):
        self.url, self.memory = url, memory
        self.paid = []
        self.is_working, self.may_finish = asyncio.Event(), asyncio.Event()
        self.model = ScriptedModel(replies)

        async def work() -> str:
            self.is_working.set()
            await self.may_finish.wait()
            return "worked"

        def pay(euros: int, context: ToolContext) -> str:
            self.paid.append((euros, context.approved_by))
            return f"paid {euros}"

        tools = [
            work,
            tool(pay, requires_approval=True),
            tool(pay, name="refund", requires_approval=lambda args, context: args["euros"] > 10, approver="manager"),
        ]
        self.agent = Agent(name="desk", model=self.model, tools=tools, memory=memory, **options)
        self.here, self.there = Runs(url, [self.agent]), Runs(url, [self.agent])

    async def start(self, text="Help.", **options):
        return await self.here.start("desk", text, **{"memory": THREAD} | options)

    async def ask(self, text="Help.", **options):
        """Start a run, and give it once it has ended or waits."""
        run = await self.start(text, **options)
        await self.here.wait(run.id)
        return await self.here.get(run.id)

    async def thread(self):
        messages = await self.memory.messages("t", resource="ada")
        return [each.text or [r.text for r in each.tool_results] or each.tool_calls[0].tool_name for each in messages]


@pytest.fixture
async def new_desk(database_url, new_memory):
    made = []
    yield lambda *replies, **options: made.append(Desk(database_url, new_memory(), replies, **options)) or made[-1]
    for desk in made:
        await desk.here.aclose()
        await desk.there.aclose()
