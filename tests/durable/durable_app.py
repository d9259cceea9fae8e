"""The agent of the durable tests. Each test's processes import it, and are told what to do by the environment."""

import asyncio
import os
import signal
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel

from legato import Agent, Memory, ToolContext, get_model, tool
from legato.agent import runner_of
from legato.processors import RegexFilterProcessor

FOLDER = Path(os.environ["FOLDER"])
T = TypeVar("T")


class Total(BaseModel):
    total: int


class Page(BaseModel, Generic[T]):
    items: list[T]


def die_at(point):
    if os.environ.get("DIE_AT") == point:
        os.kill(os.getpid(), signal.SIGKILL)


async def effect(name, item, context):
    with (FOLDER / "effects").open("a") as file:
        file.write(f"{name} {item} {context.idempotency_key}\n")
    if item == "slow":
        await asyncio.sleep(1)  # its siblings are stored meanwhile
    die_at(f"in {name} {item}")
    if item == "hang":
        await asyncio.sleep(600)
    if item == "bad" and not os.environ.get("MENDED"):
        raise RuntimeError("a password")
    return f"{item} ok{os.environ.get('VERSION', '')}"


async def charge(item: str, context: ToolContext) -> str:
    return await effect("charge", item, context)


@tool(idempotent=True)
async def look(item: str, context: ToolContext) -> str:
    return await effect("look", item, context)


@tool(requires_approval=True)
async def refund(item: str, context: ToolContext) -> str:
    return await effect("refund", item, context)


def whoami(context: ToolContext) -> int:
    return len(context.request_context["user"])


guard = RegexFilterProcessor(["CANARY"])
agent = Agent(
    name="shop",
    model=get_model("openai-chat/gpt-4o-mini", base_url=os.environ["PROVIDER"], api_key="sk-test-secret-key"),
    tools=[charge, look, refund, whoami],
    memory=None if os.environ.get("FORGETS") else Memory(f"sqlite:///{FOLDER}/memory.db"),
    input_processors=[guard, RegexFilterProcessor(["FORBIDDEN"], strategy="block")],
    output_processors=[guard],
    default_options={"max_retries": 0},
)
stranger = Agent(name="stranger", model=runner_of(agent).plan.model)
