"""Converse: real recorded replies, its binary stream, and the rules for its requests."""

import base64
import contextlib
import json
import random
import struct
from zlib import crc32

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from legato import Agent, ProviderTool, Tool, parse_messages
from legato._json import decode_as, dumps
from legato.errors import MessageError, ModelError
from legato.messages import File, Message, Text, ToolCall, ToolResult
from legato.models import ModelRequest, ModelResponse
from legato.models.transport.eventstream import FrameSplitter
from legato.models.transport.failures import MALFORMED_REPLY_ERRORS
from tests.models.test_adapters import OSLO, PNG, Verdict
from tests.support import SHARED, streamed, text_of, weather
from tests.support.cloud_wire import Bedrock, frame
from tests.support.provider import calling, failing
from tests.support.wire import check_request

CLAUDE = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
NOVA = "bedrock/us.amazon.nova-2-lite-v1:0"
LLAMA = "bedrock/us.meta.llama4-maverick-17b-instruct-v1:0"
PROFILE = "bedrock/arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc123"
every_family = pytest.mark.parametrize("name", [CLAUDE, NOVA, LLAMA, PROFILE])
PDF = File("application/pdf", "JVBERi0xLjQ=", filename="Q3  résumé.v2.pdf")
IMAGE = File("image/png", PNG)
RECORDED = SHARED / "data" / "bedrock" / "converse.jsonl"
ROWS = [json.loads(line) for line in RECORDED.read_text().splitlines()] if RECORDED.exists() else []
needs_recordings = pytest.mark.skipif(not ROWS, reason="needs the recordings in ../shared/data/bedrock")


def split(data, seed):
    cuts = sorted(random.Random(seed).choices(range(1, len(data)), k=40))
    return [piece for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True) if (piece := data[start:end])]


def encode(name, messages, **fields):
    return check_request(name, ModelRequest(parse_messages(messages), **fields))


def kinds(turn):
    return [next(iter(block)) for block in turn["content"]]


def with_results(*results):
    made = [ToolCall(result.tool_call_id, result.tool_name, {}) for result in results]
    answers = [Message("tool", (result,)) for result in results]
    return [Message("user", (Text("Go."),)), Message("assistant", tuple(made)), *answers]


@needs_recordings
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["id"])
async def test_a_recorded_reply_is_read_right(row, provider):
    if "body_base64" in row:
        provider.script({"pieces": split(base64.b64decode(row["body_base64"]), row["id"]), "gap": 0.0001})
    else:
        provider.script({"status": row["status"], "body": row["body"]})
    expect = row["expect"]
    reply = provider.model(f"bedrock/{row['model']}").respond(ModelRequest(parse_messages("hi"), stream=row["stream"]))
    if "error_status" in expect:
        with pytest.raises(ModelError) as caught:
            await anext(reply)
        assert (caught.value.status, caught.value.retryable) == (expect["error_status"], False)
        assert json.loads(row["body"])["message"] in str(caught.value)
        return

    *deltas, response = [event async for event in reply]
    message = Message("assistant", response.parts)
    assert message.text == expect["text"]
    assert [{"name": call.tool_name, "args": call.args} for call in message.tool_calls] == expect["tool_calls"]
    assert (response.raw_finish_reason, response.finish_reason, response.warnings) == (expect["finish"], "stop", ())
    usage = expect["usage"]
    assert response.usage.total_tokens == usage["totalTokens"]
    assert response.usage.output_tokens == usage["outputTokens"]
    assert response.usage.cache_read_tokens == usage.get("cacheReadInputTokens", 0)
    assert response.usage.cache_write_tokens == usage.get("cacheWriteInputTokens", 0)
    if row["stream"]:
        assert "".join(delta.text for delta in deltas if delta.type == "text-delta") == message.text
        assert "".join(delta.text for delta in deltas if delta.type == "reasoning-delta") == message.reasoning


@needs_recordings
def test_frames_are_read_as_botocore_reads_them_at_any_split():
    from botocore.eventstream import EventStreamBuffer

    streams = [base64.b64decode(row["body_base64"]) for row in ROWS if "body_base64" in row]
    assert streams
    for data in streams:
        theirs = EventStreamBuffer()
        theirs.add_data(data)
        expected = [{event.headers[":event-type"]: json.loads(event.payload)} for event in theirs]
        for pieces in ([data[i : i + 1] for i in range(len(data))], *(split(data, seed) for seed in range(20))):
            ours = FrameSplitter()
            assert [json.loads(event) for piece in pieces for event in ours.feed(piece)] == expected
            assert ours.finish() == b""


def test_every_damaged_byte_is_noticed():
    data = b"".join(map(Bedrock().frame, Bedrock().events({"text": "Pay 100"})))
    for index in range(len(data)):
        with pytest.raises(ModelError, match="checksum"):
            list(FrameSplitter().feed(data[:index] + bytes([data[index] ^ 4]) + data[index + 1 :]))


def with_checksums(headers, payload, headers_length=None):
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), headers_length or len(headers))
    body = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
    return body + struct.pack(">I", crc32(body))


def test_headers_of_other_types_are_passed_over():
    others = b"\x01a\x00" + b"\x01b\x04\0\0\0\x07" + b"\x01c\x06\0\x02\xff\xff" + b"\x01d\x09" + bytes(16)
    data = with_checksums(others + b"\x0b:event-type\x07\0\x01x", b"[1]")
    assert list(FrameSplitter().feed(data)) == [b'{"x":[1]}']


@given(st.binary(max_size=40), st.binary(max_size=20), st.none() | st.integers(1, 2**32 - 1))
def test_any_frame_gives_json_or_an_error_that_the_adapter_reports(headers, payload, headers_length):
    with contextlib.suppress(ModelError, *MALFORMED_REPLY_ERRORS):
        for event in FrameSplitter().feed(with_checksums(headers, payload, headers_length)):
            assert event.startswith(b'{"')


def mutate(value, chance):
    """JSON data with a few of its values dropped, or replaced by values of other types."""
    if chance.random() < 0.04:
        return chance.choice([None, 0, -1.5, True, "", "x", [], [None], {}, {"text": 1}])
    if isinstance(value, dict):
        return {key: mutate(item, chance) for key, item in value.items() if chance.random() > 0.02}
    return [mutate(item, chance) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("stream", [False, True])
async def test_any_reply_is_a_response_that_can_be_stored_or_a_model_error(stream, provider):
    chance, reply, outcomes = random.Random(0), calling(OSLO, text="Hi there", reasoning="Hm."), set()
    model = provider.model(CLAUDE)
    for _ in range(300):
        if stream:
            events = [{kind: mutate(each, chance)} for event in Bedrock().events(reply) for kind, each in event.items()]
            provider.script({"pieces": [b"".join(map(Bedrock().frame, events))]})
        else:
            provider.script({"body": json.dumps(mutate(Bedrock().whole(reply), chance))})
        try:
            *_, response = [event async for event in model.respond(ModelRequest(parse_messages("hi"), stream=stream))]
        except ModelError:
            outcomes.add("error")
        else:
            assert decode_as(ModelResponse, dumps(response)).parts == response.parts
            outcomes.add("response")
    assert outcomes == {"error", "response"}


START = [Bedrock().frame(event) for event in Bedrock().events({"text": "Do not"})][:3]


@pytest.mark.parametrize(
    ("ending", "said", "status", "retryable"),
    [
        (Bedrock().frame({"throttlingException": {"message": "Slow down"}}), "Slow down", 429, True),
        (Bedrock().frame({"modelStreamErrorException": {"message": "Broke"}}), "Broke", 424, True),
        (Bedrock().frame({"validationException": {"message": "Bad"}}), "validationException", 400, False),
        (frame({":message-type": "error", ":error-code": "Oops", ":error-message": "Lost"}, b""), "Lost", None, True),
        (START[1][:-1] + bytes([START[1][-1] ^ 1]), "checksum", None, True),
        (START[1][:20], "cut off", None, True),
    ],
    ids=["throttled", "model", "invalid", "error frame", "checksum", "half a frame"],
)
async def test_a_fault_in_a_stream_is_an_error_with_the_run_so_far(ending, said, status, retryable, provider):
    provider.script({"pieces": [b"".join(START) + ending]})
    with pytest.raises(ModelError, match=said) as caught:
        await streamed(Agent(model=provider.model(CLAUDE)))
    assert (caught.value.status, caught.value.retryable, caught.value.result.text) == (status, retryable, "Do not")


@pytest.mark.parametrize(
    ("status", "kind", "message", "retryable", "overflow"),
    [
        (429, "ThrottlingException", "Too many requests", True, False),
        (424, "ModelErrorException", "Model produced invalid sequence as part of ToolUse", True, False),
        (403, "ExpiredTokenException", "The security token included in the request is expired", False, False),
        (400, "ValidationException", "Input is too long for requested model.", False, True),
    ],
)
async def test_an_error_is_classified(status, kind, message, retryable, overflow, provider):
    headers = {"x-amzn-errortype": f"{kind}:http://internal/", "x-amzn-RequestId": "req-1"}
    provider.script(failing(status, headers, body={"Message": message}))
    with pytest.raises(ModelError, match=rf"\({kind}\): {message}") as caught:
        await anext(provider.model(CLAUDE).respond(ModelRequest(parse_messages("hi"))))
    error = caught.value
    assert (error.retryable, error.context_overflow, error.request_id) == (retryable, overflow, "req-1")


async def test_malformed_output_is_asked_for_again(provider, waits):
    provider.script({"body": Bedrock().whole({"text": "x"}) | {"stopReason": "malformed_tool_use"}}, "ok")
    assert (await Agent(model=provider.model(NOVA)).generate("hi")).text == "ok"


async def test_redacted_reasoning_citations_and_images_are_read_from_a_stream(provider):
    def delta(index, **fields):
        return {"contentBlockDelta": {"contentBlockIndex": index, "delta": fields}}

    events = [
        delta(0, reasoningContent={"redactedContent": "YQ=="}),
        delta(0, reasoningContent={"redactedContent": "Yg=="}),
        delta(1, text="Warm."),
        delta(1, citation={"title": "Met", "location": {"web": {"url": "https://example.com/met"}}}),
        {"contentBlockStart": {"contentBlockIndex": 2, "start": {"image": {"format": "png"}}}},
        delta(2, image={"source": {"bytes": PNG}}),
        {"novelEvent": {}},
        {"messageStop": {"stopReason": "end_turn"}},
    ]
    provider.script({"events": events})
    _, result = await streamed(Agent(model=provider.model(CLAUDE)))
    assert (result.text, result.sources[0].url) == ("Warm.", "https://example.com/met")
    assert IMAGE in result.messages[0].parts
    body, _ = encode(CLAUDE, ["hi", *result.messages, "And?"])
    assert body["messages"][1]["content"][0] == {"reasoningContent": {"redactedContent": "YWI="}}


@needs_recordings
async def test_a_tool_that_bedrock_ran_goes_back_only_to_its_own_model(provider):
    [data] = [data for row in ROWS if b"server_tool_use" in (data := base64.b64decode(row.get("body_base64", "")))]
    interpreter = ProviderTool("bedrock", {"systemTool": {"name": "nova_code_interpreter"}})
    final = Tool(name="final_result", description="", parameters={"type": "object"}, execute=lambda **_: "ok")
    provider.script({"pieces": [data]}, "Done.")
    _, result = await streamed(Agent(model=provider.model(NOVA), tools=[interpreter, final]))
    assert kinds(provider.requests[1]["messages"][1]) == ["toolUse", "toolResult", "toolUse"]
    body, _ = encode(CLAUDE, ["hi", *result.messages, "And?"])
    assert "nova_code_interpreter" not in json.dumps(body)


@every_family
def test_files_from_tools_go_where_the_model_takes_them(name):
    results = ToolResult("a", "f", "", files=(PDF, IMAGE)), ToolResult("b", "f", "No.", is_error=True, files=(PDF,))
    body, warnings = encode(name, [*with_results(*results), Message("user", (PDF,))])
    sent = json.dumps(body)
    assert (sent.count(PDF.data), sent.count(PNG), warnings) == (3, 1, [])
    assert "document" not in kinds(body["messages"][2]) or name == NOVA
    assert kinds(body["messages"][2]) == ["toolResult"] * 2 or name == NOVA
    assert ('"status": "error"' in sent) == (name in (CLAUDE, NOVA)) == ("The call failed" not in sent)


def test_the_oldest_files_give_way_when_there_are_too_many():
    messages = [Message("user", (PDF, IMAGE, IMAGE, IMAGE)) for _ in range(7)]
    body, warnings = encode(CLAUDE, messages)
    sent = json.dumps(body)
    assert (sent.count(PDF.data), sent.count(PNG), sent.count("is left out")) == (5, 15, 8)
    assert kinds(body["messages"][0])[-5:] == ["document", "text", "image", "image", "image"]
    assert "note in place" in warnings[0]


def test_only_nova_takes_s3_urls_and_video():
    video = Message("user", (File("video/mp4", url="s3://bucket/a.mp4"),))
    body, _ = encode(NOVA, [video])
    assert body["messages"][0]["content"][0]["video"]["source"] == {"s3Location": {"uri": "s3://bucket/a.mp4"}}
    for name, file in (
        (CLAUDE, File("image/png", url="s3://bucket/a.png")),
        (NOVA, File("image/png", url="https://a")),
    ):
        with pytest.raises(MessageError, match="needs the bytes"):
            encode(name, [Message("user", (file,))])


@every_family
@pytest.mark.parametrize("tools", [[], [weather]])
async def test_a_prompt_with_calls_always_offers_tools(name, tools, provider):
    provider.script("ok", "ok")
    agent = Agent(model=provider.model(name), tools=tools)
    await agent.generate("hi", tool_choice="none")
    await agent.generate(with_results(ToolResult("a", "multi_tool_use.parallel", " ")), tool_choice="none")
    assert ["toolConfig" in body for body in provider.requests] == [False, True]
    assert ('"tool_choice": {"type": "none"}' in provider.sent()) == (name == CLAUDE)


class Place(BaseModel):
    city: str


class Tree(BaseModel):
    children: list["Tree"]


@every_family
async def test_awkward_tool_schemas_are_taken(name, provider):
    def visit(place: Place, at: tuple[float, float]) -> str:
        return "ok"

    def climb(tree: Tree) -> str:
        return "ok"

    either = {"anyOf": [{"properties": {"filter[x]": {"type": "string"}}}, {"properties": {"b": {"type": "integer"}}}]}
    search = Tool(name="search", description=" ", parameters={"type": "object", **either}, execute=lambda **args: args)
    provider.script(calling(("search", {"filter_x_": "a"})), "ok")
    result = await Agent(model=provider.model(name), tools=[visit, climb, search]).generate("hi")
    assert result.tool_results[0].output == {"filter[x]": "a"}
    specs = [json.dumps(tool) for tool in provider.requests[0]["toolConfig"]["tools"]]
    assert ["$ref" in spec for spec in specs] == [name == CLAUDE, True, False]
    assert "city" in specs[0]


@every_family
async def test_what_a_model_cannot_do_is_a_warning(name, provider):
    provider.script(calling(OSLO), '{"mood": "bad"}')
    result = await Agent(model=provider.model(name), tools=[weather]).generate(
        "hi",
        tool_choice="required",
        structured_output={"schema": Verdict},
        model_settings={"temperature": 1.5, "top_k": 5, "seed": 1, "max_output_tokens": 99},
    )
    first, warnings = provider.requests[0], " ".join(result.warnings)
    assert result.object.mood == "bad"
    assert first["inferenceConfig"] == {"temperature": 1, "maxTokens": 99}
    assert ("outputConfig" in first) == (name == CLAUDE)
    assert ("toolChoice" in first["toolConfig"]) == (name in (CLAUDE, NOVA)) == ("tool_choice" not in warnings)
    assert "seed" in warnings
    top_k = {CLAUDE: {"top_k": 5}, NOVA: {"inferenceConfig": {"topK": 5}}}
    assert first.get("additionalModelRequestFields") == top_k.get(name)


async def test_quirks_say_what_a_profile_can_do(provider):
    provider.script('{"mood": "bad"}')
    model = provider.model(PROFILE, quirks={"nativeSchema": True})
    await Agent(model=model).generate("hi", structured_output={"schema": Verdict})
    assert "outputConfig" in provider.requests[0]
    assert provider.paths[0].endswith("123456789012%3Aapplication-inference-profile%2Fabc123/converse")


@pytest.mark.parametrize(
    ("name", "settings", "limit", "action"),
    [
        (CLAUDE, {}, 21_333, "converse"),
        (CLAUDE, {"max_output_tokens": 60_000}, 60_000, "converse-stream"),
        ("bedrock/us.anthropic.claude-opus-5-5", {}, 128_000, "converse-stream"),
        (LLAMA, {}, None, "converse"),
    ],
)
async def test_claude_gets_a_limit_and_a_long_reply_is_streamed_underneath(name, settings, limit, action, provider):
    provider.script("A long answer.")
    result = await Agent(model=provider.model(name)).generate("hi", model_settings=settings)
    assert provider.requests[0].get("inferenceConfig", {}).get("maxTokens") == limit
    assert (result.text, provider.paths[0].rpartition("/")[2]) == ("A long answer.", action)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "This model doesn't support tool use in streaming mode."),
        (403, "User: x is not authorized to perform: bedrock:InvokeModelWithResponseStream on resource: y"),
    ],
)
async def test_a_refused_stream_is_asked_for_whole(status, message, provider):
    provider.script(failing(status, body={"message": message}), calling(OSLO), "Warm.")
    events, result = await streamed(Agent(model=provider.model(LLAMA), tools=[weather]))
    assert (text_of(events), len(result.tool_results), result.usage.requests) == ("Warm.", 1, 3)
    assert [path.rpartition("/")[2] for path in provider.paths] == ["converse-stream", "converse", "converse"]


@pytest.mark.parametrize(("effort", "sent"), [("medium", {"maxTokens": 99, "temperature": 0.5}), ("high", None)])
def test_nova_takes_no_limit_at_its_highest_effort(effort, sent):
    options = {"bedrock": {"reasoningConfig": {"maxReasoningEffort": effort}}}
    body, warnings = encode(
        NOVA, "hi", settings={"max_output_tokens": 99, "temperature": 0.5}, provider_options=options
    )
    assert (body.get("inferenceConfig"), len(warnings)) == (sent, 0 if sent else 2)


@pytest.mark.parametrize("name", ["mistral.mistral-large-2407-v1:0", "mistral.ministral-3-8b-instruct"])
def test_mistral_gets_call_ids_of_nine_characters(name):
    results = [ToolResult(f"tooluse_bpe71yCfRu2b5i-nKGDr5{end}", "weather", "Warm.") for end in "ab"]
    body, _ = encode(f"bedrock/{name}", with_results(*results))
    ids = {block["toolUse"]["toolUseId"] for block in body["messages"][1]["content"]}
    assert [(len(id), id.isalnum()) for id in ids] == [(9, True)] * 2


def thinking(budget):
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


@pytest.mark.parametrize(
    ("name", "config", "fields", "max_tokens"),
    [
        (CLAUDE, {"type": "enabled", "budgetTokens": 8000}, thinking(8000), 64_000),
        (CLAUDE, {"budget_tokens": 70_000}, thinking(62_976), 64_000),
        (PROFILE, {"type": "enabled", "budgetTokens": 2000}, thinking(2000), 18_384),
        (
            "bedrock/global.anthropic.claude-opus-4-7",
            {"type": "enabled", "budgetTokens": 2000, "maxReasoningEffort": "low"},
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}},
            128_000,
        ),
        ("bedrock/openai.gpt-oss-120b-1:0", {"maxReasoningEffort": "low"}, {"reasoning_effort": "low"}, None),
        (LLAMA, {"maxReasoningEffort": "low"}, None, None),
        ("bedrock/us.amazon.nova-pro-v1:0", {"maxReasoningEffort": "low"}, None, None),
    ],
)
def test_reasoning_is_asked_for_in_each_makers_words(name, config, fields, max_tokens):
    body, warnings = encode(name, "hi", provider_options={"bedrock": {"reasoningConfig": config}})
    assert body.get("additionalModelRequestFields") == fields
    assert body.get("inferenceConfig", {}).get("maxTokens") == max_tokens
    assert fields or "reasoningConfig" in warnings[0]


@pytest.mark.parametrize(("name", "binds"), [("bedrock/us.anthropic.claude-opus-5-5", True), (CLAUDE, False)])
async def test_thinking_that_no_longer_fits_its_prompt_may_be_dropped(name, binds, provider):
    provider.script(calling(OSLO, reasoning="Hm."), "Warm.")
    await Agent(model=provider.model(name), tools=[weather]).generate("hi")
    assert "drop_block" not in provider.sent(0)
    assert ("drop_block" in provider.sent(1)) == ("thinking-binding-controls" in provider.sent(1)) == binds


def test_options_reach_the_request():
    options = {
        "guardrailConfig": {"guardrail_identifier": "g1", "guardrailVersion": "1", "streamProcessingMode": "sync"},
        "additionalModelRequestFields": {"someField": 1},
        "anthropicBeta": "context-1m",
        "serviceTier": "flex",
        "performanceConfig": {"latency": "optimized"},
        "requestMetadata": {"team_name": "a"},
    }
    body, warnings = encode(CLAUDE, "hi", provider_options={"bedrock": options})
    del body["messages"]
    assert warnings == []
    assert body == {
        "guardrailConfig": {"guardrailIdentifier": "g1", "guardrailVersion": "1"},
        "additionalModelRequestFields": {"anthropic_beta": ["context-1m"], "someField": 1},
        "serviceTier": {"type": "flex"},
        "inferenceConfig": {"maxTokens": 21_333},
        "performanceConfig": {"latency": "optimized"},
        "requestMetadata": {"team_name": "a"},
    }


@pytest.mark.parametrize(("name", "points"), [(CLAUDE, 4), (NOVA, 4), (LLAMA, 0)])
def test_cache_points_stay_within_the_rules(name, points):
    mark = {"providerOptions": {"bedrock": {"cachePoint": {"type": "default"}}}}
    document = {"type": "file", "data": PDF.data, "mimeType": "application/pdf"}
    messages = [
        {"role": "system", "content": "Be brief.", **mark},
        *({"role": "user", "content": ["Read:", document], **mark} for _ in range(4)),
        "Well?",
    ]
    body, warnings = encode(name, messages, provider_options={"bedrock": {"cachePoint": {"type": "default"}}})
    assert json.dumps(body).count("cachePoint") == points
    assert kinds(body["messages"][-1])[-1] == ("cachePoint" if points else "text")
    assert "cache" in warnings[0]
