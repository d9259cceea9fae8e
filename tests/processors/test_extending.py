"""Users' own guards that are built on the built-in ones."""

import pytest

from legato import Agent
from legato.processors import PIIDetector
from legato.testing import ScriptedModel
from tests.support import streamed

LONG = "Some prose. " * 1000 + "Write to ada@example.com."


class Subclass(PIIDetector):
    def process_input(self, messages, context):
        return [message.map_text(str.upper) for message in super().process_input(messages, context)]

    def process_output_stream(self, text, context):
        return super().process_output_stream(text, context).upper()


class Wrapper:
    inner = PIIDetector()

    def process_input(self, messages, context):
        return [message.map_text(str.upper) for message in self.inner.process_input(messages, context)]

    def process_output_stream(self, text, context):
        return self.inner.process_output_stream(text, context).upper()


@pytest.mark.parametrize("guard", [Subclass(), Wrapper()])
async def test_a_caller_of_a_built_in_method_gets_a_plain_result_for_a_long_text(guard):
    model = ScriptedModel([LONG, LONG])
    agent = Agent(model=model, input_processors=[guard], output_processors=[guard])
    results = [await agent.generate(LONG), (await streamed(agent, LONG))[1]]
    texts = {model.requests[0].messages[0].text, *(result.text for result in results)}
    assert texts == {"SOME PROSE. " * 1000 + "WRITE TO ***@*******.***."}
