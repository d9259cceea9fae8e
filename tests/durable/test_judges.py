"""Guards that ask their models at the same time are one checkpoint, so a replay asks neither again."""

import pytest

from legato.processors import ModerationProcessor, PromptInjectionDetector
from tests.durable.app import HERE
from tests.processors.test_processors import verdict


async def greet(app):
    agent = app.new_agent(input_processors=[ModerationProcessor(app.model), PromptInjectionDetector(app.model)])
    result = await app.durably(agent).generate("Hi.", run_id="r", memory=HERE)
    return result.text, result.usage.requests - result.usage.estimated_requests


@pytest.mark.slow
def test_a_judged_run_is_killed_after_every_checkpoint(shop, provider):
    provider.otherwise = lambda body: verdict() if "response_format" in body else "Hello."
    for _ in ("load", "reply", "save"):
        shop.run(greet, die_at="after 1")
    assert (shop.run(greet), len(provider.requests)) == (("Hello.", 3), 3)
