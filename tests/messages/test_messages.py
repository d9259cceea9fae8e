import json

import pytest

from legato import Agent, Message, parse_messages
from legato.errors import MessageError
from legato.testing import ScriptedModel, call
from tests.support import weather

CALL = {"toolCallId": "c", "toolName": "weather"}
OSLO = {"city": "Oslo"}
FORMS = {
    "core": [
        {"role": "assistant", "content": [{"type": "tool-call", **CALL, "args": OSLO}]},
        {"role": "tool", "content": [{"type": "tool-result", **CALL, "result": "mild"}]},
        {"role": " Assistant", "content": "Mild."},
    ],
    "model messages of AI SDK 5": [
        {"role": "assistant", "content": [{"type": "tool-call", **CALL, "input": OSLO}]},
        {"role": "tool", "content": [{"type": "tool-result", **CALL, "output": {"type": "text", "value": "mild"}}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Mild."}]},
    ],
    "openai": [
        {
            "role": "assistant",
            "tool_calls": [{"id": "c", "function": {"name": "weather", "arguments": json.dumps(OSLO)}}],
        },
        {"role": "tool", "tool_call_id": "c", "content": "mild"},
        {"role": "assistant", "content": "Mild."},
    ],
    "ui 4": {
        "role": "assistant",
        "content": "Mild.",
        "toolInvocations": [{"state": "result", **CALL, "args": OSLO, "result": "mild"}],
    },
    "ui 5": {
        "role": "assistant",
        "parts": [
            {"type": "tool-weather", "toolCallId": "c", "state": "output-available", "input": OSLO, "output": "mild"},
            {"type": "data-progress", "data": 1},
            {"type": "step-start"},
            {"type": "text", "text": "Mild."},
        ],
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(form):
    asked, answered, said = parse_messages(FORMS[form])
    assert (asked.tool_calls[0].args, answered.tool_results[0].output, said.text) == (OSLO, "mild", "Mild.")


def test_ids_and_metadata_are_kept_as_given():
    [message] = parse_messages({"id": "m1", "role": "user", "content": "hi", "metadata": {"tabId": 1}})
    assert (message.id, message.metadata) == ("m1", {"tabId": 1})
    with pytest.raises(AttributeError):
        message.role = "system"


def test_files_in_every_spelling(tmp_path):
    (path := tmp_path / "a.png").write_bytes(data := b"\x89PNG\r\n\x1a\n")
    parts = [
        {"type": "image", "image": data},
        {"type": "image", "image": path},
        {"type": "image", "imageUrl": "data:image/png;base64,iVBORw0KGgo="},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}},
        {"type": "file", "mediaType": "IMAGE/PNG", "data": "iVBORw0KGgo"},
    ]
    [message] = parse_messages({"role": "user", "content": parts})
    assert {(part.media_type, part.data) for part in message.parts} == {("image/png", "iVBORw0KGgo=")}


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ({"type": "video"}, "Unknown part"),
        ({"type": "image", "image": "a b.png"}, "neither a URL"),
        (3, "must be a dict"),
    ],
)
def test_a_bad_part_names_its_message(part, cause):
    with pytest.raises(MessageError, match=rf"messages\[1\].*{cause}"):
        parse_messages(["hi", {"role": "user", "content": [part]}])


async def test_a_results_messages_survive_json():
    model = ScriptedModel([{"reasoning": "Hm.", "tool_calls": [call("weather", **OSLO)]}, "half a pair: \ud83d"])
    result = await Agent(model=model, tools=[weather]).generate("hi")
    assert parse_messages(json.loads(json.dumps(result.to_dict()["messages"]))) == result.messages
    assert "Oslo" in repr(result.steps[0])


async def test_an_unanswered_call_is_left_out_and_a_stray_result_refused(provider):
    provider.script("ok")
    agent = Agent(model=provider.model())
    await agent.generate(["hi", FORMS["core"][0], "never mind \ud83d"])
    assert [message["content"] for message in provider.requests[0]["messages"]] == ["hi", "never mind \ufffd"]
    with pytest.raises(MessageError, match="answers no call"):
        await agent.generate(["hi", FORMS["core"][1]])


@pytest.mark.parametrize(
    ("data", "said", "expected"),
    [
        (b"\x89PNG\r\n\x1a\n1234", "image/jpeg", "image/png"),
        (b"\x89PNG\r\n\x1a\n1234", "image/*", "image/png"),
        ("https://example.com/a", "image/JPG", "image/jpeg"),
    ],
)
def test_an_image_gets_a_type_that_providers_take(data, said, expected):
    [message] = parse_messages({"role": "user", "content": [{"type": "image", "image": data, "mimeType": said}]})
    assert message.parts[0].media_type == expected


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "text": "Hello."},
        {"role": "user", "content": [{"type": "image", "image": "data:image/png;base64,"}]},
        Message("user", "hi"),
        Message("bot", ()),
    ],
)
def test_a_malformed_message_among_good_ones_is_refused(message):
    with pytest.raises(MessageError, match=r"messages\[1\]"):
        parse_messages(["hi", message])


def test_a_results_media_and_a_denial_are_unwrapped():
    pieces = [{"type": "text", "text": "A map."}, {"type": "media", "data": "iVBORw0KGgoA", "mediaType": "image/png"}]
    outputs = [{"type": "content", "value": pieces}, {"type": "execution-denied", "reason": "No."}]
    [message] = parse_messages(
        {"role": "tool", "content": [{"type": "tool-result", **CALL, "output": o} for o in outputs]}
    )
    shown, denied = message.tool_results
    assert (shown.text, [file.media_type for file in shown.files]) == ("A map.", ["image/png"])
    assert (denied.text, denied.is_error) == ("No.", True)


def test_reasoning_refusals_and_older_provider_options_are_kept():
    refusal = {"type": "refusal", "refusal": "No.", "experimental_providerMetadata": {"acme": {"cacheControl": 1}}}
    [message] = parse_messages({"role": "assistant", "content": [refusal], "reasoning_content": "Hm."})
    assert (message.reasoning, message.text, message.parts[1].data_for("acme")) == ("Hm.", "No.", {"cache_control": 1})


def test_custom_parts_reasoning_files_and_signed_reasoning_are_kept():
    parts = [
        {"type": "reasoning", "text": "", "providerMetadata": {"anthropic": {"redactedData": "x"}}},
        {"type": "reasoning-file", "mediaType": "image/png", "url": "data:image/png;base64,AAAA"},
        {"type": "reasoning-file", "mediaType": "image/png", "data": {"type": "data", "data": "AAAA"}},
        {"type": "custom", "kind": "openai.compaction", "providerMetadata": {"openai": {"itemId": "i"}}},
    ]
    [message] = parse_messages({"role": "assistant", "parts": parts})
    reasoning, first, second, custom = message.parts
    assert reasoning.provider_data == {"anthropic": {"redacted_data": "x"}}
    assert first.data == second.data == "AAAA"
    assert custom.provider_data == {"custom:openai.compaction": {"openai": {"item_id": "i"}}}


@pytest.mark.parametrize("message", [Message("user", "hi"), Message("human", ())])
def test_a_new_message_that_was_built_wrongly_is_refused(message):
    for given in (message, [message], [*parse_messages("earlier"), message], [message, "later"]):
        with pytest.raises(MessageError, match="a known role and a tuple of parts"):
            parse_messages(given)
