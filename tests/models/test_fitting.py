"""Whatever is in a thread can be sent to any provider."""

import base64
import random

import pytest

from legato import Agent, Memory
from legato.errors import MessageError, ModelError
from legato.messages import File, Message, ProviderPart, Reasoning, Source, Text, ToolCall, ToolResult, parse_messages
from legato.models import ModelRequest
from tests.support.cloud_wire import CLOUD_MODELS
from tests.support.provider import MODELS, calling, failing
from tests.support.wire import SIGNATURE, check_request

CHAT, RESPONSES, CLAUDE, GEMINI = MODELS
MORE_MODELS = ["mistral/large", "ollama/llava", "groq/llama", "anthropic/claude-haiku-4-5", "openrouter/claude-opus-5"]
DATA = base64.b64encode(b"\x00\x01some bytes").decode()
MARK = {"anthropic": {"cache_control": {"type": "ephemeral"}}}
every_model = pytest.mark.parametrize("name", MODELS)


def user(*parts):
    return Message("user", tuple(Text(part) if isinstance(part, str) else part for part in parts))


def assistant(*parts):
    return Message("assistant", user(*parts).parts)


def step(name="read", output="done", files=(), call_id="c1"):
    return [assistant(ToolCall(call_id, name, {})), Message("tool", (ToolResult(call_id, name, output, files=files),))]


def sent(name, messages, **fields):
    return check_request(name, ModelRequest(messages, **fields))


@every_model
@pytest.mark.parametrize("media_type", ["application/zip", "image/svg+xml", "application/octet-stream"])
async def test_a_thread_with_a_file_that_cannot_be_sent_goes_on(name, media_type, provider, tmp_path):
    memory = Memory(f"sqlite:///{tmp_path}/chat.db")
    file = File(media_type, DATA, filename="thing")
    await memory.append("t", [user("Read it"), *step(files=(file,)), assistant("Read."), user(file)], resource="r")
    provider.script("ok")
    agent = Agent(model=provider.model(name), memory=memory)
    result = await agent.generate("Go on", memory={"thread": "t", "resource": "r"})
    assert (result.text, provider.sent().count(f"A file thing ({media_type})")) == ("ok", 2)
    assert DATA not in provider.sent()
    assert [media_type in warning for warning in result.warnings] == [True]
    assert (await memory.messages("t", resource="r"))[2].tool_results[0].files == (file,)
    await memory.aclose()


@pytest.mark.parametrize(("name", "taken"), [(CHAT, False), (RESPONSES, False), (CLAUDE, False), (GEMINI, True)])
def test_a_tools_audio_goes_only_to_a_model_that_hears(name, taken):
    body, warnings = sent(name, [user("Listen"), *step(files=(File("audio/mpeg", DATA),))])
    assert (DATA in str(body), not warnings) == (taken, taken)


TALL_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + (1440).to_bytes(4) + (8570).to_bytes(4)


@pytest.mark.parametrize(
    ("content", "cause"), [(TALL_PNG, "8,000 pixels"), (bytes(8 * 2**20), "bytes")], ids=["tall", "big"]
)
def test_a_screenshot_past_claudes_limits_is_left_out(content, cause):
    messages = [user("Look"), *step(files=(File("image/png", base64.b64encode(content).decode()),))]
    assert [cause in warning for warning in sent(CLAUDE, messages)[1]] == [True]
    assert not sent(GEMINI, messages)[1]


async def test_a_new_file_that_cannot_be_sent_is_an_error_and_the_next_model_is_tried(provider):
    message = user("Listen", File("audio/mpeg", DATA))
    with pytest.raises(MessageError, match="does not take audio/mpeg files"):
        await Agent(model=provider.model(CLAUDE)).generate(message)
    provider.script("heard")
    result = await Agent(model=[provider.model(RESPONSES), provider.model(GEMINI)]).generate(message)
    assert (result.text, len(provider.requests)) == ("heard", 1)


@every_model
async def test_an_invented_tool_name_is_changed_on_the_wire_only(name, provider):
    provider.script(calling(("multi_tool_use.parallel", {})), "ok")
    result = await Agent(model=provider.model(name)).generate("hi")
    assert (result.text, result.tool_calls[0].tool_name) == ("ok", "multi_tool_use.parallel")
    assert "multi_tool_use_parallel" in provider.sent()
    assert any("tool name" in warning for warning in result.warnings)


def marked_texts(body):
    return [block["text"] for turn in body["messages"] for block in turn["content"] if "cache_control" in block]


def test_the_latest_four_cache_marks_are_sent():
    messages, memo = [], {}
    for turn in range(7):
        messages += [assistant("ok")] if messages else []
        messages.append(user(Text(str(turn), provider_data=MARK)))
        body, warnings = sent(CLAUDE, messages, memo=memo)
        assert marked_texts(body) == [str(number) for number in range(turn + 1)][-4:]
        assert bool(warnings) == (turn >= 4)
    body, _ = sent(CLAUDE, messages, memo=memo, provider_options=MARK)
    assert marked_texts(body) == ["4", "5", "6"]


def test_a_short_lived_mark_does_not_precede_a_long_lived_mark():
    hour = {"anthropic": {"cache_control": {"type": "ephemeral", "ttl": "1h"}}}
    body, _ = sent(CLAUDE, [user(Text("a", provider_data=MARK), Text("b", provider_data=hour))])
    assert marked_texts(body) == ["b"]


@pytest.mark.parametrize(("name", "last_role"), [(CLAUDE, "user"), ("anthropic/claude-sonnet-4-5", "assistant")])
def test_a_prefill_goes_only_where_it_is_taken(name, last_role):
    body, warnings = sent(name, parse_messages(["Count", {"role": "assistant", "content": "One, "}, " "]))
    assert (body["messages"][-1]["role"], bool(warnings)) == (last_role, last_role == "user")


def test_thinking_blocks_never_come_to_touch():
    first, second = (Reasoning(text, provider_data={"anthropic": {"signature": SIGNATURE}}) for text in "ab")
    body, _ = sent(CLAUDE, [user("hi"), assistant(first, "\n\n", second, "Hello"), user("more")])
    assert [block.get("thinking") or block["text"] for block in body["messages"][1]["content"]] == ["a", "Hello"]


def test_a_result_with_a_ref_goes_to_gemini_as_text():
    body, warnings = sent(GEMINI, [user("hi"), *step(output={"schema": [{"$ref": "#/Pet"}]})])
    response = body["contents"][-1]["parts"][0]["functionResponse"]["response"]
    assert (response, len(warnings)) == ({"output": '{"schema":[{"$ref":"#/Pet"}]}'}, 1)


@pytest.mark.parametrize("name", [*MODELS, "vllm/qwen", "mistral/large"])
def test_a_late_system_message_keeps_its_place(name):
    recalled = Message("system", (Text("Recalled"),))
    body, warnings = sent(
        name, [Message("system", (Text("Rules"),)), user("Old"), assistant("Ok"), recalled, user("New")]
    )
    turns = str(body.get("messages") or body.get("input") or body["contents"])
    assert turns.index("Ok") < turns.index("Recalled") < turns.index("New")
    assert not warnings


def draw_file(rng):
    media_type = rng.choice(["image/png", "image/bmp", "application/pdf", "application/zip", "audio/wav", "text/csv"])
    url = rng.choice([None, None, "https://example.com/a", "gs://bucket/a", "s3://bucket/a"])
    return File(media_type, None if url else rng.choice([DATA, ""]), url, provider_data=rng.choice([None, MARK]))


def draw_text(rng):
    return Text(rng.choice(["", " \n", "Hello ", "\ud83d"]), provider_data=rng.choice([None, MARK]))


def draw_messages(rng, number):
    signed = Reasoning("Hm.", provider_data={"anthropic": {"signature": SIGNATURE, **MARK["anthropic"]}})
    foreign = ProviderPart(provider_data={"elsewhere": {"block": {}}})
    name = rng.choice(["read", "functions.read", "9 lives", "天気", "x" * 99, ""])
    output = rng.choice(["", " ", {"$ref": "#"}, None, [1]])
    files = tuple(draw_file(rng) for _ in range(rng.randrange(3)))
    reply = rng.sample([signed, foreign, Source("https://example.com"), draw_text(rng), draw_file(rng)], 2)
    return rng.choice(
        [
            [user(draw_text(rng))],
            [user(draw_file(rng), draw_text(rng)), assistant("Seen.")],
            [Message("system", (draw_text(rng),))],
            [assistant(*reply)],
            step(name, output, files, call_id=rng.choice(["c", "odd id." * 20]) + str(number)),
        ]
    )


@pytest.mark.parametrize("name", MODELS + MORE_MODELS + CLOUD_MODELS)
def test_any_thread_is_taken_and_a_growing_prompt_is_encoded_as_a_fresh_one(name):
    for seed in range(40):
        rng, messages, memo = random.Random(seed), [], {}
        for number in range(8):
            messages += draw_messages(rng, number)
            if rng.random() < 0.1 and messages[0].role != "assistant":
                del messages[0]
            assert sent(name, messages, memo=memo) == sent(name, messages), seed


def refusing_files(status, said):
    refusal = failing(status, body={"error": {"message": said}})
    return lambda body: refusal if DATA in str(body) else "ok"


def screenshot() -> File:
    """Take a screenshot."""
    return File("image/png", DATA)


@pytest.mark.parametrize(
    ("name", "status", "said"),
    [
        ("openai-chat/unlisted", 400, "unknown variant `image_url`, expected `text`"),
        ("openai-chat/unlisted", 500, "image input is not supported"),
        ("openrouter/unlisted", 404, "No endpoints found that support image input"),
        (CLAUDE, 400, "Could not process image"),
        (GEMINI, 413, "Too large"),
    ],
)
async def test_a_file_that_the_provider_refuses_does_not_leave_the_thread_stuck(name, status, said, provider):
    provider.script(calling(("screenshot", {}))).otherwise = refusing_files(status, said)
    agent = Agent(model=provider.model(name), tools=[screenshot], memory=Memory("sqlite://"))
    for requests in (3, 2):
        result = await agent.generate("Look.", memory={"thread": "t", "resource": "u"}, max_retries=0)
        assert (result.text, result.usage.requests) == ("ok", requests)
        assert any("refused a prompt with files" in warning for warning in result.warnings)
        assert "is left out here" in provider.sent()
    stored = await agent.memory.messages("t", resource="u")
    assert stored[2].tool_results[0].files[0].data == DATA


async def test_a_refused_file_is_left_out_only_if_the_caller_cannot_mend_it(provider):
    provider.otherwise = refusing_files(400, "Invalid file data: unsupported MIME type")
    agent, letter = Agent(model=provider.model(CHAT)), user("Read.", File("application/msword", DATA))
    with pytest.raises(ModelError, match="MIME"):
        await agent.generate(letter)
    assert len(provider.requests) == 1

    agent.memory = Memory("sqlite://")
    await agent.memory.append("t", [letter, assistant("Done.")], resource="u")
    assert (await agent.generate("And?", memory={"thread": "t", "resource": "u"})).text == "ok"


async def test_a_model_that_takes_the_file_is_tried_before_the_file_is_left_out(provider):
    provider.script(calling(("screenshot", {})), refusing_files(400, "no images"), "I see it.")
    agent = Agent(model=[provider.model("openai-chat/unlisted"), provider.model(CLAUDE)], tools=[screenshot])
    assert (await agent.generate("Look.")).text == "I see it."
    assert DATA in provider.sent()
