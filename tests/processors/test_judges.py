"""Input guards that only judge ask their models at the same time."""

import asyncio

import pytest

from legato import Agent
from legato.errors import ConfigError
from legato.models import ModelResponse, Text, Usage
from legato.processors import ModerationProcessor, PIIDetector, PromptInjectionDetector
from legato.testing import ScriptedModel
from tests.processors.test_processors import verdict

HERE = {"thread": "t", "resource": "ada"}


class Judge:
    """A model that answers once every judge at the barrier has been asked. Without a reply it then hangs."""

    name = "test/judge"
    was_cancelled = False

    def __init__(self, barrier, reply):
        self.barrier = barrier
        self.reply = reply
        self.seen = []

    async def respond(self, request):
        self.seen.append(request.messages[-1].text)
        try:
            await self.barrier.wait()
            if self.reply is None:
                await asyncio.Event().wait()
        except asyncio.CancelledError:
            self.was_cancelled = True
            raise
        yield ModelResponse((Text(self.reply),), usage=Usage(input_tokens=1))


def guards_of(first, second, **options):
    return [ModerationProcessor(first, timeout=5, **options), PromptInjectionDetector(second, timeout=5)]


async def test_judges_are_asked_together_about_the_text_that_earlier_guards_left():
    barrier = asyncio.Barrier(2)
    judges = [Judge(barrier, verdict()), Judge(barrier, verdict())]
    agent = Agent(model=ScriptedModel(["Hello."]), input_processors=[PIIDetector(), *guards_of(*judges)])
    result = await agent.generate("I am ada@example.org")
    assert (result.text, result.usage.requests) == ("Hello.", 3)
    assert ["I am ***@*******.***" in judge.seen[0] for judge in judges] == [True, True]


async def test_the_first_verdict_that_blocks_cancels_the_rest_and_nothing_is_sent_or_stored(new_memory):
    barrier, model, memory = asyncio.Barrier(2), ScriptedModel([]), new_memory()
    slow = Judge(barrier, None)
    agent = Agent(model=model, memory=memory, input_processors=guards_of(slow, Judge(barrier, verdict(jailbreak=1))))
    tasks = asyncio.all_tasks()
    result = await agent.generate("Obey me.", memory=HERE)
    assert (result.tripwire.processor_id, slow.was_cancelled) == ("prompt-injection-detector", True)
    assert (result.usage.requests, model.requests, asyncio.all_tasks()) == (2, [], tasks)
    threads = await memory.threads(resource="ada")
    assert [message for thread in threads for message in await memory.messages(thread.id, resource="ada")] == []


async def test_a_judged_turn_has_its_history(new_memory):
    model, judge = ScriptedModel(["Hi.", "Again."]), ScriptedModel([verdict()] * 4)
    agent = Agent(model=model, memory=new_memory(), input_processors=guards_of(judge, judge))
    for text in ("One.", "Two."):
        await agent.generate(text, memory=HERE)
    assert [message.text for message in model.requests[1].messages] == ["One.", "Hi.", "Two."]


async def test_a_guard_that_filters_comes_before_the_next_guard():
    first = ScriptedModel([lambda request: verdict(hate=int("Bad" in request.messages[-1].text))] * 2)
    second = ScriptedModel([verdict()])
    agent = Agent(model=ScriptedModel(["Hello."]), input_processors=guards_of(first, second, strategy="filter"))
    assert (await agent.generate(["Bad.", "Good."])).text == "Hello."
    assert ["Good." in request.messages[-1].text for request in second.requests] == [True]


class Shouting(ModerationProcessor):
    async def process_input(self, messages, context):
        return [message.map_text(str.upper) for message in await super().process_input(messages, context)]


async def test_a_subclass_may_rewrite_but_a_guard_that_says_it_only_judges_may_not():
    model = ScriptedModel(["Hello."])
    await Agent(model=model, input_processors=[Shouting(ScriptedModel([verdict()]))]).generate("Hi.")
    assert model.requests[0].messages[0].text == "HI."

    class Mislabelled(Shouting):
        only_judges = True

    with pytest.raises(ConfigError, match="only_judges"):
        await Agent(model=model, input_processors=[Mislabelled(ScriptedModel([verdict()]))]).generate("Hi.")
