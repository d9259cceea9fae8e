"""Each family of models gets the request that it takes."""

import json
from typing import Annotated, Literal

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field

from legato import Agent, Tool, tool
from legato.errors import ConfigError, ModelError
from legato.messages import parse_messages
from legato.models import ModelRequest
from legato.schemas import dialects, schema_of
from tests.support import streamed, weather
from tests.support.provider import MODELS, calling, failing
from tests.support.wire import check_request

HI = parse_messages("hi")
NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def sent(name, options=None, messages=HI, **fields):
    provider = name.partition("/")[0]
    family = "openai" if provider in ("openai-chat", "azure") else provider
    return check_request(name, ModelRequest(messages, provider_options={family: options or {}}, **fields))


@pytest.mark.parametrize(
    ("model", "takes_temperature", "reasons"),
    [
        ("gpt-4.1", True, False),
        ("ft:gpt-4.1-mini:acme::x", True, False),
        ("gpt-5-chat-latest", True, False),
        ("gpt-5.2", True, True),
        ("gpt-5.3-codex", True, True),
        ("gpt-oss-120b", True, True),
        ("gpt-5-mini", False, True),
        ("gpt-5.2-pro", False, True),
        ("gpt-5.1-codex", False, True),
        ("gpt-5.3-chat-latest", False, True),
        ("gpt-5.10", False, True),
        ("ft:o4-mini:acme::x", False, True),
        ("codex-mini-latest", False, True),
        ("GPT-Daybreak-1", False, True),
    ],
)
def test_openai_models_by_name(model, takes_temperature, reasons):
    request = ModelRequest(HI, settings={"temperature": 0.5})
    body, warnings = check_request(f"openai/{model}", request)
    assert ("temperature" in body, not warnings, "include" in body) == (takes_temperature, takes_temperature, reasons)
    assert list(request.report.unsent_settings) == ([] if takes_temperature else ["temperature"])


@pytest.mark.parametrize(
    ("name", "options", "takes_temperature"),
    [
        ("azure/prod-chat", {}, True),
        ("azure/prod-chat", {"reasoningEffort": "low"}, False),
        ("openai-chat/prod-chat", {"forceReasoning": True}, False),
        ("openai-chat/qwen3", {"reasoningEffort": "low"}, True),
        ("openai-chat/gpt-5.6-sol", {"reasoningEffort": "none"}, True),
    ],
)
def test_options_show_whether_a_model_reasons(name, options, takes_temperature):
    assert ("temperature" in sent(name, options, settings={"temperature": 0.5})[0]) == takes_temperature


def test_tools_on_chat_beside_reasoning():
    tools = [tool(weather)]
    assert "Responses" in sent("openai-chat/gpt-6-astra", tools=tools)[1][0]
    assert not sent("openai-chat/gpt-5.6-sol", {"reasoningEffort": "none"}, tools=tools)[1]
    body, warnings = sent("openai-chat/gpt-5.4", {"reasoningEffort": "high"}, tools=tools)
    assert ("reasoning_effort" in body, len(warnings)) == (False, 1)
    assert "max_completion_tokens" in sent("openai-chat/gpt-5.2-chat-latest", settings={"max_output_tokens": 99})[0]


def test_openai_options_are_merged():
    options = {
        "include": ["message.output_text.logprobs"],
        "extraBody": {"reasoning": {"summary": "auto"}},
        "reasoningEffort": "high",
        "reasoningMode": "pro",
        "promptCacheOptions": {"comparisonResponseId": "r"},
        "metadata": {"userId": "u"},
    }
    body, warnings = sent("openai/gpt-5.6", options)
    assert body["include"] == ["message.output_text.logprobs", "reasoning.encrypted_content"]
    assert body["reasoning"] == {"effort": "high", "mode": "pro", "summary": "auto"}
    assert (body["prompt_cache_options"], body["metadata"]) == ({"comparison_response_id": "r"}, {"userId": "u"})
    assert not warnings
    assert "extraBody" in sent("openai/gpt-5.6", {"novelty": 1})[1][0]


@pytest.mark.parametrize(
    ("model", "given", "thinking", "max_tokens"),
    [
        (
            "claude-sonnet-4-5",
            {"type": "enabled", "budgetTokens": 50000},
            {"type": "enabled", "budget_tokens": 50000},
            64000,
        ),
        (
            "claude-opus-4-1",
            {"type": "enabled", "budgetTokens": 50000},
            {"type": "enabled", "budget_tokens": 30976},
            32000,
        ),
        ("claude-sonnet-4-20250514", {"type": "enabled"}, {"type": "enabled", "budget_tokens": 1024}, 64000),
        ("claude-opus-4-10", {"type": "enabled", "budgetTokens": 2000}, {"type": "adaptive"}, 128000),
        ("claude-sonnet-5-6", {"type": "disabled"}, None, 128000),
        ("claude-sonnet-5-5", {"type": "disabled"}, {"type": "between_tools"}, 128000),
        ("claude-opus-5-5", {"type": "disabled"}, None, 128000),
        ("claude-unheard-of-7", None, None, 128000),
        ("claude-sonnet-4-6", None, None, 21333),
        ("claude-3-5-haiku-latest", None, None, 8192),
        ("minimax-m2", None, None, 16384),
    ],
)
def test_claudes_thinking_and_limit(model, given, thinking, max_tokens):
    body, _ = sent(f"anthropic/{model}", {"thinking": given})
    assert (body.get("thinking"), body["max_tokens"], "stream" in body) == (thinking, max_tokens, max_tokens > 21333)


async def test_a_long_reply_is_streamed_underneath(provider):
    provider.script("a long answer")
    request = ModelRequest(HI, settings={"max_output_tokens": 128_000})
    [response] = [event async for event in provider.model(MODELS[2]).respond(request)]
    assert (response.parts[0].text, provider.requests[0]["stream"]) == ("a long answer", True)


@pytest.mark.parametrize(("model", "choice"), [("haiku-5-5", "any"), ("opus-5", "any"), ("sonnet-5-5", "auto")])
def test_claudes_forced_tool_choice(model, choice):
    body, _ = sent(f"anthropic/claude-{model}", tools=[tool(weather)], tool_choice="required")
    assert body["tool_choice"] == {"type": choice}


async def test_claudes_options_bring_their_betas(provider):
    provider.script("ok")
    options = {
        "contextManagement": {"edits": [{"type": "compact_20260112"}]},
        "taskBudget": {"type": "tokens", "total": 20000},
        "anthropicBeta": ["mine"],
    }
    result = await Agent(model=provider.model(MODELS[2])).generate("hi", provider_options={"anthropic": options})
    betas = "mine,context-management-2025-06-27,compact-2026-01-12,task-budgets-2026-03-13"
    assert (provider.headers[0]["anthropic-beta"], result.warnings) == (betas, [])
    assert provider.requests[0]["output_config"] == {"task_budget": options["taskBudget"]}


def test_what_gemini_refuses():
    messages = parse_messages([{"role": "system", "content": "Be brief."}, "hi"])
    for model, options in (("gemma-3-27b-it", {}), ("gemini-3-flash", {"cachedContent": "c"})):
        body, warnings = sent(f"google/{model}", options, messages, tools=[tool(weather)])
        assert body["contents"] == [{"role": "user", "parts": [{"text": "Be brief."}, {"text": "hi"}]}]
        assert warnings
    assert "generationConfig" not in sent("google/gemini-2.0-flash", settings={"presence_penalty": 1})[0]
    body, warnings = sent("google/gemini-3-flash", {"threshold": "OFF", "serviceTier": "flex"})
    assert (len(body["safetySettings"]), body["serviceTier"], warnings) == (4, "flex", [])


def test_what_xai_refuses():
    settings = {"presence_penalty": 1, "stop_sequences": ["END"], "seed": 1}
    assert sent("xai/grok-4", settings=settings)[0].keys() == {"model", "messages", "seed"}
    assert "stop" in sent("xai/grok-4.20-non-reasoning", settings=settings)[0]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("groq/llama-3.3-70b-versatile", "json_object"),
        ("groq/openai/gpt-oss-120b", "json_schema"),
        ("openai-chat/gpt-4-turbo", "json_object"),
        ("openai-chat/gpt-4o", "json_schema"),
    ],
)
def test_json_mode_stands_in_for_a_schema(name, kind):
    body, _ = sent(name, output=schema_of(NUMBER))
    assert (body["response_format"]["type"], "JSON Schema" in str(body["messages"])) == (kind, kind == "json_object")


@pytest.mark.parametrize(
    ("name", "sent_back"),
    [
        ("zai/glm-5", {"reasoning_content": "Hm."}),
        ("mistral/magistral", {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]}),
    ],
)
async def test_reasoning_goes_back_in_the_hosts_own_form(name, sent_back, provider):
    provider.script(calling(("weather", {"city": "Oslo"}), reasoning="Hm."), "ok")
    await Agent(model=provider.model(name), tools=[weather]).generate("hi")
    assert sent_back.items() <= provider.requests[1]["messages"][1].items()


async def test_a_user_overrides_the_table(provider):
    provider.script("ok")
    model = provider.model("openai/gpt-5-mini", quirks={"reasoning": " Never", "refusedSettings": ["topP"]})
    await Agent(model=model).generate("hi", model_settings={"temperature": 0.5, "top_p": 0.5})
    assert provider.requests[0].keys() & {"temperature", "top_p", "include"} == {"temperature"}
    with pytest.raises(ConfigError, match="prefill must be True or False"):
        provider.model(quirks={"prefill": "no"})


def refusing(message):
    return failing(400, body={"error": {"message": message}})


@pytest.mark.parametrize("name", MODELS)
async def test_a_refused_schema_goes_in_the_prompt_once(name, provider):
    agent = Agent(model=provider.model(name), tools=[weather])
    provider.script(
        refusing("Schema is too complex for compilation."), calling(("weather", {"city": "Oslo"})), '{"n": 1}'
    )
    result = await agent.generate("hi", structured_output={"schema": NUMBER}, max_retries=0)
    assert (result.object, result.usage.requests, result.steps[0].attempts) == ({"n": 1}, 3, 1)
    assert ["JSON Schema" in provider.sent(index) for index in range(3)] == [False, True, True]
    assert ["refused the output schema" in warning for warning in result.warnings] == [True]
    provider.otherwise = refusing("response_format is not supported")
    with pytest.raises(ModelError, match="not supported"):
        await streamed(agent, structured_output={"schema": NUMBER})
    assert len(provider.requests) == 5


@pytest.mark.parametrize("message", ["Invalid schema for function 'weather'", "The model does not exist"])
async def test_another_refusal_is_not_tried_again(message, provider):
    provider.otherwise = refusing(message)
    with pytest.raises(ModelError):
        await Agent(model=provider.model()).generate("hi", structured_output={"schema": NUMBER})
    assert len(provider.requests) == 1


def locate(point: tuple[float, float], tags: dict, rest: list) -> str:
    """Find a place."""


AWKWARD = [
    {"type": "object"},
    {
        "type": "object",
        "properties": {"mail": {"type": "string", "pattern": r"^(?!\.).+$"}, "pattern": {"type": "array"}},
    },
    {"type": "object", "properties": {"map": {"type": "object", "propertyNames": {"maxLength": 3}}}},
    {
        "type": "object",
        "oneOf": [{"$ref": "#/$defs/n"}, {"properties": {"s": {}}, "required": ["s"]}],
        "$defs": {"n": NUMBER},
    },
    {"type": "object", "allOf": [NUMBER]},
]


@pytest.mark.parametrize("name", MODELS)
def test_awkward_tool_schemas_are_taken(name):
    tools = [Tool(name=f"t{index}", parameters=schema) for index, schema in enumerate(AWKWARD)]
    before = json.dumps([each.parameters for each in tools])
    _, warnings = sent(name, tools=[*tools, tool(locate)])
    assert (warnings, json.dumps([each.parameters for each in tools])) == ([], before)
    assert dialects.openai_parameters(tools[3].schema)["properties"].keys() == {"n", "s"}
    assert dialects.openai_parameters(tools[4].schema)["required"] == ["n"]


async def test_an_argument_that_claude_refuses_is_renamed_and_named_back(provider):
    fields = {"filter[x]": {"type": "string"}, "filter_x_": {"type": "string"}}
    schema = {"type": "object", "properties": fields, "required": ["filter[x]"]}
    find = Tool(name="find", parameters=schema, execute=lambda **args: args)
    on_wire = {"filter_x__2": "a", "filter_x_": "b"}
    provider.script(calling(("find", on_wire)), "ok")
    result = await Agent(model=provider.model(MODELS[2]), tools=[find]).generate("hi")
    assert result.tool_results[0].output == {"filter[x]": "a", "filter_x_": "b"}
    assert provider.requests[1]["messages"][1]["content"][0]["input"] == on_wire


class Walk(BaseModel):
    kind: Literal["walk"] = "walk"
    minutes: int


class Ride(BaseModel):
    kind: Literal["ride", "drive"] = "ride"
    minutes: int


class Trip(BaseModel):
    leg: Annotated[Walk | Ride, Field(discriminator="kind")]


@pytest.mark.parametrize("dialect", [dialects.openai_strict, dialects.anthropic, dialects.gemini, dialects.as_given])
def test_a_unions_tag_is_required_though_it_has_a_default(dialect):
    allows = jsonschema_rs.validator_for(schema_of(Trip).in_dialect(dialect)).is_valid
    assert allows({"leg": {"kind": "ride", "minutes": 1}})
    assert not allows({"leg": {"kind": None, "minutes": 1}})
    assert not allows({"leg": {"minutes": 1}})


@pytest.mark.parametrize(
    "image",
    [
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png", "detail": "low"}},
        {"type": "input_image", "image_url": "https://example.com/a.png", "detail": "low"},
        {"type": "image", "image": "https://example.com/a.png", "providerOptions": {"openai": {"imageDetail": "low"}}},
    ],
)
def test_an_images_detail_goes_to_openai_alone(image):
    messages = parse_messages([{"role": "user", "content": [image]}])
    names = ["openai/gpt-5-mini", "openai-chat/gpt-4o-mini", "mistral/pixtral-large", "anthropic/claude-sonnet-4-6"]
    assert ["'detail': 'low'" in str(sent(name, messages=messages)[0]) for name in names] == [True, True, False, False]


@pytest.mark.parametrize(("model", "is_native"), [("gpt-4o-mini", True), ("qwen3-8b", False)])
async def test_behind_openai_chat_only_openais_models_get_a_schema_beside_tools(model, is_native, provider):
    provider.script('{"n": 1}')
    agent = Agent(model=provider.model(f"openai-chat/{model}"), tools=[weather])
    assert (await agent.generate("hi", structured_output={"schema": NUMBER})).object == {"n": 1}
    assert ("response_format" in provider.requests[0]) == is_native
