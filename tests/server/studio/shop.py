"""The app that the studio's tests share, and a user of its page."""

import asyncio
import os
from typing import Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from playwright.async_api import expect
from pydantic import BaseModel, Field

from legato import Agent, Memory, ToolContext, tool
from legato.messages import Source
from legato.processors import PIIDetector, RegexFilterProcessor
from legato.runlog import RunLog
from legato.server import create_app
from legato.workflows import StepContext, Workflow, step
from tests.support import weather

IN_THE_BROWSER = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="session"), pytest.mark.xdist_group("studio")]
PRICES = {"openai-chat/gpt-4o-mini": {"input": 150, "output": 600}}


class Order(BaseModel):
    id: str = Field(description="The number on the receipt.")
    amounts: list[int]
    speed: Literal["normal", "express"] = "normal"
    note: str | None = None


class Shop:
    """Agents and workflows on one memory and one run log. `effects` lists what their tools and steps have done."""

    def __init__(self, provider, folder):
        self.provider = provider
        self.effects = []
        self.may_go_on = True
        self.memory = Memory(f"sqlite:///{folder}/memory.db", working_memory=True)
        self.log = RunLog(f"sqlite:///{folder}/runs.db")

    def agent(self, name, **options):
        defaults = {"model": self.provider.model(), "instructions": "Be brief.", "memory": self.memory}
        return Agent(name=name, prices=PRICES, **defaults | {"tools": self.tools()} | options)

    def app(self, **options):
        researcher = self.agent("researcher", memory=None, tools=[weather])
        billing = self.agent("billing", memory=None)
        guards = [RegexFilterProcessor(rules=["forbidden"], strategy="block"), PIIDetector(strategy="redact")]
        models = [self.provider.model(), self.provider.model("openai-chat/spare")]
        workflows = self.workflows()
        staff = {"agents": [self.agent("clerk", memory=None)], "workflows": workflows[:1]}
        agents = [
            self.agent("shop", description="Answers questions about orders, and refunds them."),
            self.agent("other"),
            self.agent("plain", memory=None, input_processors=guards[:1]),
            self.agent("guarded", input_processors=guards, output_processors=guards[:1]),
            self.agent("desk", agents=[researcher], handoffs=[billing]),
            self.agent("fallible", model=models, input_processors=guards[:1], default_options={"max_retries": 0}),
            self.agent("manager", **staff),
            self.agent("plain-manager", memory=None, **staff),
            self.agent("hasty", default_options={"max_steps": 1, "max_retries": 0}),
        ]
        return create_app(agents, **{"run_log": self.log, "workflows": workflows} | options)

    async def held_up(self):
        while not self.may_go_on:
            await asyncio.sleep(0.01)

    def tools(self):
        @tool(requires_approval=True)
        async def refund(order: str | int, amount: int) -> str:
            """Refund an order."""
            self.effects.append((order, amount))
            await self.held_up()
            return "refunded"

        async def search(query: str, context: ToolContext) -> list:
            """Search the handbook."""
            await context.emit("read 3 of 9 pages")
            await self.held_up()
            passages = [Source(f"https://example.com/returns#{number}", "Returns") for number in (1, 2)]
            return [dict(context.request_context), *passages]

        return [weather, refund, search]

    def workflows(self):
        async def price(order: Order, context: StepContext) -> list[int]:
            """Price each item."""
            await context.emit("pricing")
            await self.held_up()
            if not order.amounts:
                raise ValueError("the order is empty")
            return order.amounts

        @step(resume_schema=bool)
        def confirm(amount: int, context: StepContext) -> int:
            if not context.is_resumed:
                context.suspend({"amount": amount})
            return amount if context.resume_data else 0

        def total(amounts: list[int]) -> int:
            return sum(amounts)

        def is_large(amount: int) -> bool:
            return amount > 100

        def is_small(amount: int) -> bool:
            return amount <= 100

        def transfer(amount: int) -> str:
            return f"transferred {amount}"

        def voucher(amount: int) -> str:
            return f"a voucher for {amount}"

        payout = Workflow("payout").then(total).branch([(is_large, transfer), (is_small, voucher)])
        returns = Workflow("returns").then(price).foreach(confirm, concurrency=2).sleep(0.01).then(payout)
        return [returns, Workflow("assisted").then(self.agent("clerk", memory=None))]


class User:
    """Someone at the page, with a resource that no other test has."""

    def __init__(self, page, url, resource):
        self.page = page
        self.url = url
        self.resource = resource
        self.log = page.get_by_role("log")
        self.box = page.get_by_label("Message", exact=True)
        self.threads = page.locator(".thread-list a")

    @property
    def address(self):
        return dict(parse_qsl(urlsplit(self.page.url).fragment))

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def status_of(self, tool_name):
        return self.page.get_by_role("group", name=f"Call of {tool_name}").locator("> details > summary .badge")

    async def visit(self, **address):
        await self.page.goto(f"{self.url}/#{urlencode(address)}")

    async def open(self, agent="shop", **address):
        await self.visit(agent=agent, **{"resource": self.resource} | address)
        await expect(self.box).to_have_attribute("placeholder", f"Message {agent}")

    async def type(self, text):
        """Send a message, and do not wait for the reply."""
        await self.box.fill(text)
        await self.box.press("Enter")
        await expect(self.log).to_contain_text(text.split()[0])

    async def say(self, text):
        await self.type(text)
        await self.wait()

    async def next_frame(self):
        await self.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    async def wait(self):
        """Until no run is under way."""
        await self.next_frame()
        await expect(self.log).to_have_attribute("aria-busy", "false")

    async def picture(self, name):
        if folder := os.environ.get("LEGATO_SCREENSHOTS"):
            await self.page.screenshot(path=f"{folder}/{name}.png", caret="initial")
