"""The simulation's models, tools and guards. Each notes what it saw on the run that it serves."""

import asyncio
import functools
import json
import threading
from contextlib import aclosing

from legato import Message, ToolContext, tool
from legato.errors import ModelError, ToolError
from legato.models import ModelResponse, Reasoning, Text, ToolCall, Usage
from legato.processors import ModerationProcessor, RegexFilterProcessor
from legato.testing import inject_faults
from tests.simulation import awkward
from tests.support.wire import check_request

MARKER = "CANARY"
playing = threading.local()  # `world` is the world that is being played, and `sockets` what it did with sockets.


def signature_of(text):
    return {"signer": {"signature": text[::-1].encode().hex()}}


class Author:
    """Writes the replies. Each call has a number of its own, by which its executions are counted."""

    name = "author"

    def __init__(self, world, tag):
        self.world, self.rng, self.tag = world, world.rng, tag

    def call(self, name):
        args = {"number": next(self.world.numbers), "note": self.words()}
        if name == "child":
            args = {"prompt": self.words()}
        elif name.startswith("transfer_to_"):
            args = {}
        return ToolCall(self.rng.choice(["", "a", "b"]), name, args)

    def words(self):
        return " ".join([self.tag, *self.rng.choices(["so", "well", "then", "fine", MARKER], k=self.rng.randint(1, 4))])

    async def respond(self, request):
        rng, parts = self.rng, []
        if rng.random() < 0.4:
            parts.append(Reasoning(thought := self.words(), provider_data=signature_of(thought)))
        if request.tools and request.tool_choice != "none" and rng.random() < 0.6:
            parts += [Text(self.words())] * rng.randint(0, 1)
            parts += [self.call(chosen.name) for chosen in rng.choices(request.tools, k=rng.randint(1, 3))]
            if rng.random() < 0.15:  # A model may call a tool that it was not offered, or that does not exist.
                parts.append(self.call(rng.choice(["plain", "blocking", *awkward.INVENTED_NAMES])))
            offered = {each.name for each in request.tools}
            calls = [part for part in parts if isinstance(part, ToolCall)]
            self.world.forbidden.update(each.args["number"] for each in calls if each.tool_name not in offered)
        elif request.output and "category_scores" in request.output.json["properties"]:
            found = [{"category": "hate", "score": 1}] * (MARKER in request.messages[-1].text)
            parts.append(Text(json.dumps({"category_scores": found, "reason": MARKER})))
        elif request.output and rng.random() < 0.7:
            parts.append(Text(json.dumps({"said": self.words()})))
        else:
            parts.append(Text(self.words()))
        yield ModelResponse(tuple(parts), usage=Usage(10, 5) if rng.random() < 0.9 else Usage())


class Watched:
    """A faulty model that takes time. Its requests go through a real encoder to that provider's strict checker."""

    def __init__(self, world, run, name, rate):
        self.name, self.world, self.run, self.rng = name, world, run, world.rng
        self.wire_model = world.rng.choice(awkward.WIRE_MODELS)
        self.faulty = inject_faults(Author(world, run.tag), seed=world.rng.getrandbits(32), rate=rate)

    async def respond(self, request):
        exchange = {"model": self.name, "request": request, "outcome": None, "has_written": False}
        replies = [each["outcome"] for each in self.run.exchanges if isinstance(each["outcome"], ModelResponse)]
        exchange["tokens_before"] = sum(reply.usage.total_tokens for reply in replies)
        self.run.exchanges.append(exchange)
        try:
            check_request(self.wire_model, request)
        except Exception as refusal:
            self.world.refusals.append(f"{self.wire_model}: {refusal!r}")
        self.run.open += 1
        try:
            await asyncio.sleep(self.rng.random())
            async with aclosing(self.faulty.respond(request)) as events:
                async for event in events:
                    await asyncio.sleep(self.rng.choice([0, 0.01]))
                    exchange["has_written"] = True
                    if isinstance(event, ModelResponse):
                        exchange["outcome"] = event
                    yield event
        except ModelError as error:
            exchange["outcome"] = error
            raise
        finally:
            self.run.open -= 1


@functools.cache
def make_tools():
    """Made once, since reading their signatures takes longer than playing a seed."""

    def acting(name, behave, **options):
        async def execute(number: int, note: str, context: ToolContext) -> str:
            run = context.request_context
            playing.world.started.append(number)
            playing.world.notes[number] = note
            run.open += 1
            try:
                await asyncio.sleep(playing.world.rng.choice([0, 0.1, 2]))
                await context.emit({"number": number, "note": MARKER})
                said = await behave(number)
                run.finished_calls.append((name, context.tool_call_id, context.run_id))
                return said
            finally:
                run.open -= 1

        return tool(execute, name=name, **options)

    def raising(make_error):
        async def behave(number):
            raise make_error(f"{number} {MARKER}")

        return behave

    async def answer(number):
        return f"{number} {playing.world.rng.choice(['done', MARKER])}"

    async def answer_awkwardly(number):
        return awkward.result(playing.world.rng)

    def blocking(number: int, note: str) -> str:
        playing.world.started.append(number)
        return f"{number} {MARKER}"

    return [
        acting("plain", answer),
        acting("shortened", answer, to_model_output=lambda said: said[-10:]),
        acting("approved", answer, requires_approval=True),
        acting("awkward", answer_awkwardly),
        acting("hangs", lambda _: asyncio.Event().wait(), timeout=5),
        acting("crashes", raising(RuntimeError)),
        acting("complains", raising(ToolError)),
        acting("fatal", raising(lambda said: ToolError(said, fatal=True))),
        tool(blocking),
        {"name": "client", "parameters": {"type": "object"}},
    ]


def clean(text):
    return text.replace(MARKER, "")


class ByStep:
    """A user's own guard, which may crash."""

    def __init__(self, rng, crash_rate):
        self.rng, self.crash_rate = rng, crash_rate

    async def process_output_step(self, message, context):
        await asyncio.sleep(0.05)
        if self.rng.random() < self.crash_rate:
            raise RuntimeError(message.text)
        return message.map_text(clean)

    async def process_tool_result(self, result, context):
        return (await self.process_output_step(Message("tool", (result,)), context)).parts[0]


class AtTheEnd:
    async def process_output_result(self, messages, context):
        await asyncio.sleep(0.05)
        return [message.map_text(clean) for message in messages]


def make_guards(kind, rng):
    redact = RegexFilterProcessor([MARKER])
    moderation = ModerationProcessor(lambda run: run.judge, strategy=rng.choice(["block", "filter"]))
    return {
        "none": [],
        "redact": [redact],
        "block": [RegexFilterProcessor([MARKER], strategy="block")],
        "by step": [ByStep(rng, 0)],
        "crashing": [ByStep(rng, 0.3)],
        "at the end": [AtTheEnd()],
        "moderation": [moderation, redact],
    }[kind]
