"""Chat Completions reads an event that has only text by a shorter way. Both ways have to give the same reply."""

import json
import random

import pytest

from legato.errors import ModelError
from legato.messages import parse_messages
from legato.models import Limits, ModelRequest
from legato.models.protocols.chat import Chat
from legato.models.providers import PROVIDERS

CALL = {"index": 0, "id": "call_1", "function": {"name": "add", "arguments": "{}"}}
DELTA_FIELDS = {
    "role": "assistant",
    "tool_calls": [CALL],
    "reasoning_content": "Hm.",
    "reasoning": "So.",
    "reasoning_details": [{"type": "reasoning.text", "text": "Well."}],
    "extra_content": {"signature": "abc"},
    "refusal": "No.",
    "annotations": [{"type": "url_citation", "url_citation": {"url": "https://example.com", "title": "Example"}}],
}
CHOICE_FIELDS = {"finish_reason": "length", "logprobs": {"content": []}}
EVENT_FIELDS = {"usage": {"prompt_tokens": 3}, "x_groq": {"usage": {"prompt_tokens": 4}}, "error": {"message": "Busy."}}


def some_of(fields, rng):
    chosen = rng.sample(sorted(fields), rng.choice([0, 0, 1]))
    return {name: rng.choice([fields[name], None]) for name in chosen}


def random_event(rng):
    content = rng.choice(["word ", "", None, "\ud83d", "<think>", [{"type": "text", "text": "piece"}]])
    choice = {"delta": {"content": content, **some_of(DELTA_FIELDS, rng)}, **some_of(CHOICE_FIELDS, rng)}
    return {"choices": [choice] * rng.choice([0, 1, 1, 1, 2]), **some_of(EVENT_FIELDS, rng)}


def outcome(events, read):
    exchange = Chat(PROVIDERS["openai-chat"], "model", ModelRequest(parse_messages("hi"), stream=True), Limits())
    try:
        deltas = [delta for event in events for delta in read(exchange, event)]
    except ModelError as error:
        return str(error)
    return deltas, exchange.response({})


@pytest.mark.parametrize("seed", range(4))
def test_raw_events_read_as_parsed_events_do(seed):
    rng = random.Random(seed)
    for _ in range(250):
        events = [{"choices": [{"delta": {"content": "Hello "}}]}, *(random_event(rng) for _ in range(4))]
        from_bytes = outcome(events, lambda exchange, event: exchange.read_data(json.dumps(event).encode()))
        assert from_bytes == outcome(events, Chat.read_event)
