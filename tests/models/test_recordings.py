"""Real provider traffic, read in place from the shared folder."""

import json
import random

import pytest

from legato import Agent
from legato._json import to_data
from legato.errors import ModelError
from legato.messages import Message, ToolResult, parse_messages
from legato.messages.pairing import pair_calls
from legato.models import ModelRequest, ModelResponse, TextDelta
from tests.support import SHARED, streamed
from tests.support.provider import MODELS
from tests.support.wire import check_request

FILES = sorted((SHARED / "data" / "recordings").glob("*.jsonl"))
EXCHANGES = [json.loads(line) for file in FILES for line in file.read_bytes().splitlines()]
PROVIDERS = {"openai-chat": "openai-chat", "openai-responses": "openai", "anthropic": "anthropic", "gemini": "google"}
FINISHES = {"length": "length", "MAX_TOKENS": "length", "SAFETY": "content-filter", "pause_turn": "paused"}
pytestmark = pytest.mark.skipif(not EXCHANGES, reason="needs the recordings in ../shared/data")


def split(data, rng):
    cuts = sorted(rng.sample(range(1, len(data)), min(40, len(data) - 1)))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


async def read(provider, exchange, reply):
    provider.script(reply)
    model = provider.model(f"{PROVIDERS[exchange['protocol']]}/some-model")
    return [event async for event in model.respond(ModelRequest(parse_messages("hi"), stream=exchange["stream"]))]


def check(exchange, events):
    expect, response = exchange["expect"], events[-1]
    assert isinstance(response, ModelResponse)
    message, text, usage = Message("assistant", response.parts), expect["text"], response.usage
    thinks = text.lstrip().startswith("<think>")
    assert message.text == (text.partition("</think>")[2].lstrip() if thinks else text)
    if exchange["stream"]:
        assert "".join(event.text for event in events if isinstance(event, TextDelta)) == message.text
    assert [{"name": call.tool_name, "args": call.args} for call in message.tool_calls] == expect["tool_calls"]
    assert any(part.type == "reasoning" for part in response.parts) >= (expect["reasoning"] or thinks)
    assert response.finish_reason == FINISHES.get(expect["finish"], "stop")
    cached = expect["cached_tokens"] or 0
    apart = cached + expect.get("cache_write_tokens", 0) if exchange["protocol"] == "anthropic" else 0
    if not exchange["builtin"]:
        assert usage.input_tokens == (expect["input_tokens"] or 0) + apart
    written = (expect["output_tokens"] or 0) + expect.get("thought_tokens", 0)
    if "advisor_message" in exchange["body"]:  # the reply's own total leaves out what its advisor wrote
        iterations = json.loads(exchange["body"])["usage"]["iterations"]
        written = sum(iteration["output_tokens"] for iteration in iterations)
    assert usage.output_tokens in (written, written + usage.reasoning_tokens * (exchange["protocol"] == "openai-chat"))
    assert usage.cache_read_tokens == cached


@pytest.mark.parametrize("exchange", EXCHANGES, ids=lambda exchange: exchange["id"])
async def test_a_recorded_reply_is_read(exchange, provider):
    rng, replies = random.Random(exchange["id"]), [{"status": exchange["status"], "body": exchange["body"]}]
    if exchange["stream"] and exchange["status"] == 200:
        replies += [{"pieces": split(exchange["body"].encode(), rng), "gap": 0.0003} for _ in range(2)]
    for reply in replies:
        if "error_status" in exchange["expect"]:
            with pytest.raises(ModelError) as caught:
                await read(provider, exchange, reply)
            assert caught.value.status == exchange["expect"]["error_status"]
        else:
            check(exchange, await read(provider, exchange, reply))


@pytest.mark.parametrize("protocol", ["openai-responses", "openai-chat", "gemini"])
async def test_a_recorded_search_gives_sources(protocol, provider):
    mark = "groundingChunks" if protocol == "gemini" else "url_citation"
    found = next(e for e in EXCHANGES if e["protocol"] == protocol and mark in e["body"])
    provider.script({"body": found["body"]})
    _, result = await streamed(Agent(model=provider.model(f"{PROVIDERS[protocol]}/some-model")))
    assert result.sources
    assert all(source.url.startswith("http") for source in result.sources)
    assert not result.tool_calls


@pytest.mark.parametrize("protocol", PROVIDERS)
async def test_every_recorded_reply_can_be_sent_to_the_other_providers(protocol, provider):
    others = [name for name in MODELS if not name.startswith(f"{PROVIDERS[protocol]}/")]
    for exchange in EXCHANGES:
        if exchange["protocol"] != protocol or "error_status" in exchange["expect"]:
            continue
        events = await read(provider, exchange, {"body": exchange["body"]})
        reply = Message("assistant", events[-1].parts)
        results = tuple(ToolResult(call.tool_call_id, call.tool_name, "done") for call in reply.tool_calls)
        thread = pair_calls([*parse_messages("hi"), reply, Message("tool", results)], set())
        for name in others:
            check_request(name, ModelRequest(thread))


@pytest.mark.parametrize("protocol", PROVIDERS)
async def test_every_recorded_reply_comes_back_unchanged_from_a_client(protocol, provider):
    for exchange in EXCHANGES:
        if exchange["protocol"] != protocol or "error_status" in exchange["expect"]:
            continue
        events = await read(provider, exchange, {"body": exchange["body"]})
        signed = [part for part in events[-1].parts if part.provider_data]
        if signed:
            [returned] = parse_messages({"role": "assistant", "parts": to_data(signed)})
            assert list(returned.parts) == signed
