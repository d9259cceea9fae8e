"""Users' own guards that are built on the built-in ones."""

import pytest

from legato import Agent
from legato.processors import PIIDetector
from legato.testing import ScriptedModel
from tests.support import streamed

LONG = "Some prose. " * 1000 + "Write to ada@example.com."


class Subclass(PIIDetector):
    async def process_input(self, messages, context):
        return [message.map_text(str.upper) for message in await super().process_input(messages, context)]

    async def process_output_stream(self, text, context):
        return (await super().process_output_stream(text, context)).upper()


class Wrapper:
    inner = PIIDetector()

    async def process_input(self, messages, context):
        return [message.map_text(str.upper) for message in await self.inner.process_input(messages, context)]

    async def process_output_stream(self, text, context):
        return (await self.inner.process_output_stream(text, context)).upper()


@pytest.mark.parametrize("guard", [Subclass(), Wrapper()])
async def test_a_subclass_or_a_wrapper_awaits_the_built_in_methods(guard):
    model = ScriptedModel([LONG, LONG])
    agent = Agent(model=model, input_processors=[guard], output_processors=[guard])
    results = [await agent.generate(LONG), (await streamed(agent, LONG))[1]]
    texts = {model.requests[0].messages[0].text, *(result.text for result in results)}
    assert texts == {"SOME PROSE. " * 1000 + "WRITE TO ***@*******.***."}
