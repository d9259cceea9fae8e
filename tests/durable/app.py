"""The application of the durable tests. Each test's processes build it, with settings that stand for a deploy."""

import asyncio
import os
import signal
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel

from legato import Agent, Memory, ToolContext, get_model, tool
from legato.durable import DurableAgent, DurableWorkflow
from legato.errors import LegatoError
from legato.processors import RegexFilterProcessor
from legato.workflows import StepContext, Workflow, step

T = TypeVar("T")
HERE = {"thread": "t", "resource": "u"}


class Total(BaseModel):
    total: int


class Page(BaseModel, Generic[T]):
    items: list[T]


async def failure(work):
    """The error of an awaitable, as text."""
    try:
        await work
    except (LegatoError, TimeoutError) as error:
        return f"{type(error).__name__}: {error}"


def outputs(result):
    return [each.output for each in result.tool_results]


class App:
    def __init__(self, folder, provider_url, url, *, die_at=None, is_mended=False, version="", has_memory=True):
        self.folder = Path(folder)
        self.url = url
        self.is_mended = is_mended
        self.version = version
        self.death = die_at
        self.model = get_model("openai-chat/gpt-4o-mini", base_url=provider_url, api_key="sk-test-secret-key")
        self.memory = Memory(f"sqlite:///{folder}/memory.db") if has_memory else None
        self.agent = self.new_agent()

    def die_at(self, point):
        if self.death == point:
            os.kill(os.getpid(), signal.SIGKILL)

    async def effect(self, name, item, context):
        """Do something that must not be done twice. The item says what else happens."""
        with (self.folder / "effects").open("a") as file:
            file.write(f"{name} {item} {context.idempotency_key}\n")
        if item == "slow":
            await asyncio.sleep(0.7)  # Its siblings are stored meanwhile.
        self.die_at(f"in {name} {item}")
        if item == "hang":
            await asyncio.sleep(600)
        if item == "bad" and not self.is_mended:
            raise RuntimeError("a password")
        return f"{item} ok{self.version}"

    def tools(self, **charge_options):
        @tool(**charge_options)
        async def charge(item: str, context: ToolContext) -> str:
            return await self.effect("charge", item, context)

        @tool(idempotent=True)
        async def look(item: str, context: ToolContext) -> str:
            return await self.effect("look", item, context)

        @tool(requires_approval=True)
        async def refund(item: str, context: ToolContext) -> str:
            return await self.effect("refund", item, context)

        def whoami(context: ToolContext) -> int:
            return len(context.request_context["user"])

        return [charge, look, refund, whoami]

    def new_agent(self, **options):
        guard = RegexFilterProcessor(["CANARY"])
        usual = {
            "name": "shop",
            "model": self.model,
            "tools": self.tools(),
            "memory": self.memory,
            "input_processors": [guard, RegexFilterProcessor(["FORBIDDEN"], strategy="block")],
            "output_processors": [guard],
            "default_options": {"max_retries": 0},
        }
        return Agent(**usual | options)

    def plain_agent(self, name, **options):
        """An agent without guards or memory."""
        return self.new_agent(name=name, memory=None, input_processors=[], **{"output_processors": []} | options)

    @property
    def durable(self):
        return DurableAgent(self.agent, self.url)

    def durably(self, subject, **options):
        return (DurableAgent if isinstance(subject, Agent) else DurableWorkflow)(subject, self.url, **options)

    def step(self, name, **options):
        """A step that has an effect, and passes its input on."""

        async def work(item: str, context: StepContext) -> str:
            await self.effect(name, item, context)
            return item

        return step(work, id=name, **options)

    def question(self, name):
        def ask(item: str, context: StepContext) -> str:
            if not context.is_resumed:
                context.suspend({"item": item})
            return f"{item} {context.resume_data}"

        return step(ask, id=name, resume_schema=str)

    def orders(self):
        async def ship(packed: dict[str, str]) -> str:
            await asyncio.sleep(0.1)
            return packed["pack"]

        return Workflow("orders").then(self.step("pick")).parallel([self.step("pack"), self.step("bill")]).then(ship)

    def payments(self):
        flow = Workflow("payments")
        for number in range(4):
            flow = flow.then(self.step(f"pay{number}", idempotent=False))
        return flow

    def naps(self):
        return Workflow("naps").then(self.step("before")).sleep(2.5).then(self.step("after"))

    def questions(self):
        return Workflow("questions").parallel([self.question("left"), self.question("right")])
