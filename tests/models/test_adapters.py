"""One contract, on every protocol, against mocks that refuse what the providers refuse."""

import json
from collections.abc import Iterator
from typing import Literal

import pytest
from pydantic import BaseModel, Field, TypeAdapter

from legato import Agent, ProviderTool, get_model, tool
from legato.errors import MessageError, ModelError
from legato.models import Limits, Provider, legacy, register_provider
from tests.support import streamed, text_of, weather
from tests.support.provider import MODELS, calling, failing, sse
from tests.support.wire import SIGNATURE, protocol_of

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
FILES = [{"type": "image", "image": PNG}, {"type": "file", "data": b"%PDF-1.4", "mimeType": "application/pdf"}]
PATHS = dict(zip(MODELS, ["/completions", "/responses", "/messages", ""], strict=True))
OSLO, ROME = ("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})
every_model = pytest.mark.parametrize("name", MODELS)


class Verdict(BaseModel):
    mood: Literal["good", "bad"]
    score: int = Field(1, ge=0, le=9)
    note: str | None = None


@pytest.fixture(params=["whole", "streamed"])
def ask(request):
    async def ask(agent, messages="hi", **options):
        if request.param == "whole":
            return await agent.generate(messages, **options)
        events, result = await streamed(agent, messages, **options)
        assert text_of(events) == "".join(step.text for step in result.steps)
        return result

    return ask


@every_model
async def test_parallel_calls_with_reasoning(name, provider, ask):
    provider.script(calling(OSLO, ROME, text="Checking.", reasoning="Two cities."), "Both are warm.")
    result = await ask(Agent(model=provider.model(name), instructions="Be brief.", tools=[weather]))
    assert (result.text, result.finish_reason, result.warnings) == ("Both are warm.", "stop", [])
    assert [call.args["city"] for call in result.tool_calls] == ["Oslo", "Rome"]
    assert result.steps[0].reasoning == "Two cities."
    assert (result.usage.input_tokens, result.usage.output_tokens, list(result.usage.by_model)) == (20, 10, [name])
    assert (SIGNATURE in provider.sent()) == (name != MODELS[0])
    assert "Be brief." in provider.sent()
    assert len(provider.ports) == 1


@every_model
@pytest.mark.parametrize(("finish", "reason"), [("length", "length"), ("refusal", "content-filter")])
async def test_an_unfinished_reply_shows_and_runs_no_tool(name, finish, reason, provider, ask):
    provider.script(calling(OSLO, text="Well", finish=finish))
    result = await ask(Agent(model=provider.model(name), tools=[weather]))
    assert (result.finish_reason, result.text, result.tool_results) == (reason, "Well", [])
    assert result.warnings


@every_model
async def test_missing_and_repeated_ids_become_unique(name, provider, ask):
    provider.script(calling(("x", *OSLO), ("x", *ROME)), calling(("x", *OSLO), ("", *ROME)), "done")
    result = await ask(Agent(model=provider.model(name), tools=[weather]))
    assert len({call.tool_call_id for call in result.tool_calls}) == len(result.tool_results) == 4


@every_model
async def test_a_schema_works_beside_tools(name, provider, ask):
    provider.script(calling(OSLO), '{"mood": "good", "score": null, "note": null}')
    result = await ask(Agent(model=provider.model(name), tools=[weather]), structured_output={"schema": Verdict})
    assert result.object == Verdict(mood="good", score=1)
    assert "weather" in provider.sent(0)


@every_model
@pytest.mark.parametrize(("status", "requests"), [(400, 1), (401, 1), (404, 1), (408, 3), (429, 3), (500, 3), (529, 3)])
async def test_only_what_can_succeed_later_is_retried(name, status, requests, provider, waits, ask):
    provider.otherwise = failing(status)
    with pytest.raises(ModelError, match=f"mock error {status}") as caught:
        await ask(Agent(model=provider.model(name)))
    assert (caught.value.status, len(provider.requests), caught.value.result.usage.requests) == (
        status,
        requests,
        requests,
    )


@every_model
@pytest.mark.slow
async def test_a_stream_reads_alike_at_every_split(name, provider):
    reply = calling(OSLO, text="Héllo 世界", reasoning="Hm.")
    data = b"".join(map(sse, protocol_of(PATHS[name]).events(reply))).replace(b"\n", b"\r\n")
    provider.script({"pieces": [data[i : i + 1] for i in range(len(data))], "gap": 0.0001})
    events, result = await streamed(Agent(model=provider.model(name)), client_tools=[weather])
    assert (text_of(events), result.reasoning, result.tool_calls[0].args) == ("Héllo 世界", "Hm.", {"city": "Oslo"})


@every_model
async def test_a_stream_that_just_ends_is_an_error(name, provider):
    reply = calling(OSLO, text="Do not")
    last = len(list(protocol_of(PATHS[name]).events(reply))) - (2 if name == MODELS[0] else 1)
    for cut in range(last + 1):
        provider.script(reply | {"cut": cut})
        with pytest.raises(ModelError, match="cut off") as caught:
            await streamed(Agent(model=provider.model(name), tools=[weather]), max_retries=0)
        assert "Do not".startswith(caught.value.result.text)
        assert not caught.value.result.tool_results
    assert caught.value.result.text == "Do not"


OVERLOADED = [
    {"error": {"message": "busy", "code": 503}},
    {"type": "error", "code": "server_error", "message": "busy"},
    {"type": "error", "error": {"type": "overloaded_error", "message": "busy"}},
    {"error": {"code": 503, "message": "busy", "status": "UNAVAILABLE"}},
]


@pytest.mark.parametrize(("name", "error"), list(zip(MODELS, OVERLOADED, strict=True)))
async def test_an_overload_in_a_stream_is_retried_only_unseen(name, error, provider, waits):
    agent = Agent(model=[provider.model(name), provider.model()])
    provider.script({"events": [error]}, "The total is 4")
    assert text_of((await streamed(agent))[0]) == "The total is 4"
    said = list(protocol_of(PATHS[name]).events({"chunks": ["The total"]}))
    upto = next(n for n, event in enumerate(said) if "The total" in json.dumps(event) and "item" not in event)
    provider.script({"events": [*said[: upto + 1], error]})
    with pytest.raises(ModelError, match="busy") as caught:
        await streamed(agent)
    assert (caught.value.result.text, len(provider.requests)) == ("The total", 3)


@every_model
@pytest.mark.parametrize("second", MODELS)
async def test_a_conversation_moves_to_the_next_provider(name, second, provider, waits, ask):
    ran = []

    def note(city: str) -> str:
        ran.append(city)
        return "ok"

    provider.script(calling(("odd id." * 10, "note", {"city": "Oslo"}), reasoning="Hm."), failing(401), "done")
    result = await ask(Agent(model=[provider.model(name), provider.model(second)], tools=[note]))
    assert (result.text, ran, result.steps[1].model) == ("done", ["Oslo"], second)
    assert name == second or SIGNATURE not in provider.sent()
    assert "tried next" in result.warnings[0]


@every_model
@pytest.mark.parametrize(
    "body", ["<html><h1>Bad gateway</h1></html>", "", "[]", '{"choices": 3, "content": 3}', "null"]
)
async def test_a_reply_in_no_protocol_is_a_model_error(name, body, provider, ask):
    provider.script({"body": body})
    with pytest.raises(ModelError):
        await ask(Agent(model=provider.model(name)), max_retries=0)


@every_model
async def test_unknown_blocks_and_fields_are_passed_over(name, provider):
    body = protocol_of(PATHS[name]).whole({"text": "fine"}) | {"novel": [1]}
    for blocks in (
        body.get("output"),
        body.get("content"),
        body.get("candidates", [{}])[0].get("content", {}).get("parts"),
    ):
        if blocks:
            blocks.insert(0, {"type": "hologram", "depth": 3})
    provider.script({"body": body})
    assert (await Agent(model=provider.model(name)).generate("hi")).text == "fine"


@every_model
async def test_limits(name, provider, ask):
    provider.script("word " * 2000, calling(OSLO, ROME))
    with pytest.raises(ModelError, match="over the limit"):
        await ask(Agent(model=provider.model(name, limits=Limits(response_bytes=5000))))
    with pytest.raises(ModelError, match="more than 1 tool calls"):
        await ask(Agent(model=provider.model(name, limits=Limits(tool_calls=1))))


def exhaust(value):
    """Pydantic validates an SDK's `Iterable` fields only when they are read."""
    if isinstance(value, dict):
        return {key: exhaust(item) for key, item in value.items()}
    return [exhaust(item) for item in value] if isinstance(value, list | Iterator) else value


def as_the_sdk_reads(name, body):
    if name.startswith("google"):
        from google.genai import types

        for content in (*body["contents"], body["systemInstruction"]):
            types.Content.model_validate_json(json.dumps(content))
        for each in body["tools"]:
            types.Tool.model_validate(each)
        types.ToolConfig.model_validate(body["toolConfig"])
        types.GenerationConfig.model_validate(body["generationConfig"])
        return body
    if name.startswith("anthropic"):
        from anthropic.types.message_create_params import MessageCreateParamsNonStreaming as Params
    elif name.startswith("openai/"):
        from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming as Params
    else:
        from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming as Params
    adapter = TypeAdapter(Params)
    return exhaust(adapter.validate_python(body))


@every_model
@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
async def test_requests_fit_the_official_sdk_types(name, provider):
    provider.script(calling(OSLO, text="Checking.", reasoning="Hm."), '{"mood": "bad"}')
    await Agent(model=provider.model(name), instructions="Be brief.", tools=[weather]).generate(
        {"role": "user", "content": ["Look:", *FILES]},
        tool_choice={"type": "tool", "toolName": "weather"},
        structured_output={"schema": Verdict},
        model_settings={"max_output_tokens": 99, "stop_sequences": ["END"], "seed": 3},
    )
    for body in provider.requests:
        assert as_the_sdk_reads(name, body) == body  # pydantic drops the keys that a type does not have
    assert PNG in provider.sent()
    assert "JVBERi0xLjQ=" in provider.sent()


async def test_provider_options_go_to_their_own_provider(provider):
    safety = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_NONE"}]
    options = {
        "openai": {"reasoningEffort": "high"},
        "anthropic": {"maxTokens": 1000, "cacheControl": {"type": "ephemeral"}, "novelty": 1},
        "google": {"safetySettings": safety},
    }
    provider.otherwise = "ok"
    results = [await Agent(model=provider.model(name)).generate("hi", provider_options=options) for name in MODELS]
    chat, responses, anthropic, gemini = provider.requests
    assert (chat["reasoning_effort"], responses["reasoning"]) == ("high", {"effort": "high"})
    assert (anthropic["max_tokens"], anthropic["cache_control"]) == (1000, {"type": "ephemeral"})
    assert gemini["safetySettings"] == safety
    assert [len(result.warnings) for result in results] == [0, 0, 1, 0]


async def test_a_providers_name_in_its_options_as_people_type_it(provider):
    provider.script("ok")
    options = {"OpenAI": {"reasoningEffort": "high"}, "opnai": {"store": True}, "mine": {"a": 1}}
    result = await Agent(model=provider.model(MODELS[0])).generate("hi", provider_options=options)
    assert (provider.requests[0]["reasoning_effort"], "store" in provider.requests[0]) == ("high", False)
    assert result.warnings == ["provider_options for 'opnai' were not sent. Did you mean 'openai'?"]


async def test_a_setting_that_cannot_be_honoured_is_a_warning(provider):
    provider.script("ok")
    result = await Agent(model=provider.model(MODELS[1])).generate_legacy("hi", temperature=0.7, top_k=5)
    assert not {"temperature", "top_k"} & provider.requests[0].keys()
    assert len(result.warnings) == 2


async def test_pause_turn_continues_with_the_providers_blocks(provider):
    block = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "x"}}
    provider.script({"body": {"content": [block], "stop_reason": "pause_turn", "usage": {}}}, "found")
    search = ProviderTool("anthropic", {"type": "web_search_20250305", "name": "web_search"})
    result = await Agent(model=provider.model(MODELS[2]), tools=[search]).generate("hi")
    assert (result.text, result.tool_calls, provider.requests[0]["tools"]) == ("found", [], [search.spec])
    assert provider.requests[1]["messages"][-1] == {"role": "assistant", "content": [block]}


async def test_gemini_discarding_its_own_call_is_retried(provider, waits):
    discarded = {"body": {"candidates": [{"content": {}, "finishReason": "MALFORMED_FUNCTION_CALL"}]}}
    agent = Agent(model=provider.model(MODELS[3]))
    provider.script(discarded, "ok", discarded, discarded, discarded)
    assert [message.text for message in (await agent.generate("hi")).messages] == ["ok"]
    with pytest.raises(ModelError, match="MALFORMED_FUNCTION_CALL"):
        await agent.generate("hi")


async def test_a_blocked_gemini_prompt_is_a_refusal(provider):
    provider.script({"body": {"promptFeedback": {"blockReason": "OTHER"}}})
    assert (await Agent(model=provider.model(MODELS[3])).generate("hi")).finish_reason == "content-filter"


async def test_spent_quota_is_not_retried(provider):
    provider.script(failing(429, body={"error": {"message": "pay up", "code": "insufficient_quota"}}))
    with pytest.raises(ModelError, match="pay up"):
        await Agent(model=provider.model()).generate("hi")


async def test_streamed_calls_with_unreliable_indexes(provider):
    fragments = [
        {"index": 0, "id": "a", "function": {"name": "open", "arguments": '{"f":"x"}'}},
        {"index": 0, "id": "b", "function": {"name": "open", "arguments": '{"f":'}},
        {"index": 1, "function": {"arguments": '"y"}'}},
    ]
    provider.script({"events": [*({"choices": [{"delta": {"tool_calls": [f]}}]} for f in fragments), "[DONE]"]})
    _, result = await streamed(Agent(model=provider.model()), client_tools=[{"name": "open"}])
    assert [(call.tool_call_id, call.args) for call in result.tool_calls] == [("a", {"f": "x"}), ("b", {"f": "y"})]


async def test_a_server_that_never_marks_its_streams_end_can_be_allowed(provider):
    provider.script({"text": "all of it", "cut": 3})
    _, result = await streamed(Agent(model=provider.model(quirks={"unmarked_stream_end": True})))
    assert result.text == "all of it"


@pytest.mark.parametrize(
    ("name", "quirks", "sent_back"),
    [
        ("deepseek/chat", None, True),
        ("groq/llama", None, False),
        ("vllm/x", {"reasoningField": "reasoning_content"}, True),
    ],
)
async def test_reasoning_goes_back_by_provider(name, quirks, sent_back, provider):
    provider.script(calling(OSLO, reasoning="Hm."), "ok")
    result = await Agent(model=provider.model(name, quirks=quirks), tools=[weather]).generate("hi")
    assert result.messages[0].reasoning == "Hm."
    assert provider.requests[1]["messages"][1].get("reasoning_content") == ("Hm." if sent_back else None)


async def test_mistral_gets_short_ids(provider):
    provider.script(calling(OSLO), "ok")
    await Agent(model=provider.model("mistral/large"), tools=[weather]).generate("hi", model_settings={"seed": 1})
    assert len(provider.requests[1]["messages"][2]["tool_call_id"]) == 9
    assert provider.requests[1]["random_seed"] == 1


async def test_a_user_adds_a_row(provider, monkeypatch):
    register_provider(Provider("acme", f"{provider.url}/api/", ("ACME_KEY",)))
    monkeypatch.setenv("ACME_KEY", " acme-key\n")
    provider.script("ok")
    await Agent(model=" Acme/Big-One").generate("hi")
    assert (provider.paths, provider.requests[0]["model"]) == (["/api/chat/completions"], "Big-One")
    assert provider.headers[0]["authorization"] == "Bearer acme-key"


async def test_either_method_takes_either_adapter(provider):
    provider.otherwise = "ok"
    agent = Agent(model=legacy(provider.model()))
    assert (await agent.generate("hi")).text == (await agent.generate_legacy("hi")).text == "ok"
    assert text_of((await streamed(agent))[0]) == "ok"
    assert not any(request.get("stream") for request in provider.requests)


async def test_a_url_is_never_downloaded(provider):
    message = {"role": "user", "content": [{"type": "image", "imageUrl": f"{provider.url}/a.png"}]}
    with pytest.raises(MessageError, match="needs the bytes"):
        await Agent(model=provider.model("ollama/llava")).generate(message)
    assert not provider.requests


async def test_examples_reach_any_model(provider):
    provider.script("ok")
    taught = tool(weather, examples=[{"prompt": "Is Lima warm?", "args": {"city": "Lima"}}])
    await Agent(model=provider.model(), tools=[taught]).generate("hi")
    assert "Is Lima warm?" in provider.sent()


def test_a_models_repr_has_no_key():
    assert "secret" not in repr(get_model("openai/gpt-5-mini", api_key="sk-secret", headers={"x-key": "secret"}))


async def test_anthropics_search_gives_sources(provider, ask):
    page = {"type": "web_search_result", "url": "https://example.com/a", "title": "A", "encrypted_content": "e30="}
    blocks = [
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "x"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [page]},
        {"type": "text", "text": "Found."},
    ]
    provider.script({"body": {"content": blocks, "stop_reason": "end_turn", "usage": {}}})
    result = await ask(Agent(model=provider.model(MODELS[2])))
    assert ([(source.url, source.title) for source in result.sources], result.tool_calls) == ([(page["url"], "A")], [])


@pytest.mark.parametrize(
    ("name", "choice", "sent", "warnings"),
    [(MODELS[3], "auto", True, 0), (MODELS[3], "none", False, 0), ("google/gemini-2.5-flash", "auto", False, 1)],
)
async def test_geminis_search_beside_functions(name, choice, sent, warnings, provider):
    provider.script("ok")
    agent = Agent(model=provider.model(name), tools=[weather, ProviderTool("google", {"googleSearch": {}})])
    result = await agent.generate("hi", tool_choice=choice)
    assert ("googleSearch" in provider.sent(), len(result.warnings)) == (sent, warnings)


@pytest.mark.parametrize(("thinking", "bound"), [(None, True), ({"type": "between_tools"}, False)])
async def test_only_adaptive_thinking_takes_a_block_binding(thinking, bound, provider):
    provider.script(calling(OSLO, reasoning="Hm."), "ok")
    agent = Agent(model=provider.model("anthropic/claude-sonnet-5-5"), tools=[weather])
    await agent.generate("hi", provider_options={"anthropic": {"thinking": thinking}})
    assert ("block_binding" in provider.requests[1]["thinking"]) == bound


async def test_unsigned_reasoning_is_not_sent_to_anthropic(provider):
    provider.script("ok")
    marked = {"type": "reasoning", "text": "Hm.", "providerOptions": {"anthropic": {"cacheControl": {}}}}
    await Agent(model=provider.model(MODELS[2])).generate(["a", {"role": "assistant", "content": [marked, "b"]}, "c"])
    assert "Hm." not in provider.sent()


@every_model
async def test_a_json_file_goes_as_text(name, provider):
    provider.script("ok")
    file = {"type": "file", "data": b"[123]", "mimeType": "application/json"}
    await Agent(model=provider.model(name)).generate({"role": "user", "content": [file]})
    assert "[123]" in provider.sent()


@pytest.mark.parametrize("name", MODELS[:2])
async def test_a_nameless_file_is_named_by_its_type(name, provider):
    provider.script("ok")
    file = {"type": "file", "data": b"abc", "mimeType": "application/msword"}
    await Agent(model=provider.model(name)).generate({"role": "user", "content": [file]})
    assert '"document.doc"' in provider.sent()
