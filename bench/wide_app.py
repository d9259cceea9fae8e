"""The scripted model, the tools and the workflows that `wide.py` measures. Its commands name `agent` and `each`."""

import random
import uuid
import zlib

from legato import Agent, tool
from legato.models import ModelResponse, Text, TextDelta, ToolCall, Usage
from legato.workflows import StepContext, Workflow, step

DRAW = random.Random(0)
WORDS = ["".join(DRAW.choices("aeioubdfgklmnprst", k=DRAW.randint(2, 9))) for _ in range(5000)]
URL = "sqlite:///app.db"


def prose(words):
    return " ".join(DRAW.choices(WORDS, k=words))


def embed(texts):
    return [[(zlib.crc32(text.encode(), seed) % 200) / 100 - 1 for seed in range(32)] for text in texts]


class Model:
    """Calls a tool `width` times in each of `steps` steps, and then says `words` words."""

    name = "bench/wide"

    def __init__(self, *, words=20, steps=0, width=1, tool_name="look", args=None):
        self._words, self._steps, self._width, self._tool_name, self._args = words, steps, width, tool_name, args or {}
        self._taken = 0

    async def respond(self, request):
        if request.tools and self._taken < self._steps:
            self._taken += 1
            calls = [ToolCall(uuid.uuid4().hex, self._tool_name, self._args) for _ in range(self._width)]
            yield ModelResponse(tuple(calls), usage=Usage(10, 5))
            return
        self._taken = 0
        pieces = [f"{word} " for word in DRAW.choices(WORDS, k=self._words)]
        for piece in pieces if request.stream else ():
            yield TextDelta(piece)
        yield ModelResponse((Text("".join(pieces)),), usage=Usage(10, 5))


async def look() -> str:
    """Look something up."""
    return prose(50)


@tool(requires_approval=True)
async def pay() -> str:
    """Pay."""
    return "paid"


async def add_one(number: int) -> int:
    return number + 1


@step(resume_schema=int)
async def ask(number: int, context: StepContext) -> int:
    if not context.is_resumed:
        context.suspend(number)
    return context.resume_data


each = Workflow("each").foreach(add_one, concurrency=10)
asking = Workflow("asking").foreach(ask, concurrency=100_000)


def agent_with(model, **more):
    return Agent(name="desk", model=model, tools=[look, pay], default_options={"max_steps": 1000}, **more)


agent = agent_with(Model())
