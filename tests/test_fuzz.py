"""Any input to one of our parsers gives a value or a typed error. --hypothesis-profile=long gives the long form."""

import asyncio
import contextlib
import json
from unittest import mock

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from legato import get_model, parse_messages
from legato._json import decode_as, dumps
from legato.errors import MessageError, ModelError, SchemaError
from legato.loop.partial import PartialObjects
from legato.messages import Message
from legato.models import ModelRequest, ModelResponse, TextDelta
from legato.models.transport.http import Endpoint
from legato.models.transport.sse import EventSplitter
from legato.schemas import dialects, schema_of
from tests.messages.test_messages import FORMS
from tests.support.provider import MODELS, calling, sse
from tests.support.wire import protocol_of

SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-5, 10**25)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=4)
)


def words_of(value):
    if isinstance(value, dict):
        return {*value} | words_of(list(value.values()))
    return (
        {word for item in value for word in words_of(item)}
        if isinstance(value, list)
        else {value}
        if isinstance(value, str)
        else set()
    )


def json_of(words):
    vocabulary = st.sampled_from(sorted(words))
    return st.recursive(
        SCALARS | vocabulary,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(vocabulary, inner, max_size=4),
        max_leaves=8,
    )


@st.composite
def mutated(draw, value, junk):
    """A valid document in which one place has been replaced, added to or removed."""
    if not value or not isinstance(value, dict | list) or draw(st.integers(0, 7)) == 0:
        other = draw(junk)
        return value | other if isinstance(value, dict) and isinstance(other, dict) else other
    copy, key = value.copy(), draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if draw(st.integers(0, 7)):
        copy[key] = draw(mutated(value[key], junk))
    else:
        del copy[key]
    return copy


def split(data, cuts):
    edges = sorted({cut % (len(data) + 1) for cut in cuts})
    return [data[start:end] for start, end in zip([0, *edges], [*edges, None], strict=True) if data[start:end]]


@given(
    st.lists(st.sampled_from([b"data:", b"data: ", b"event: e", b":", b"\n", b"\r", b"\r\n", b"x", b"\xff"])),
    st.lists(st.integers(0)),
)
def test_an_event_stream_reads_alike_however_it_is_split(pieces, cuts):
    def read(chunks):
        splitter = EventSplitter()
        return [data for chunk in chunks for data in splitter.feed(chunk)], splitter.finish()

    assert read(split(b"".join(pieces), cuts)) == read([b"".join(pieces)])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("name", "path"), list(zip(MODELS, ["/completions", "/responses", "/messages", ""], strict=True))
)
@given(data=st.data())
@pytest.mark.slow
def test_any_reply_is_read_or_is_a_model_error(name, path, stream, data):
    protocol, reply = protocol_of(path), calling(("weather", {"city": "a"}), text="Hi there", reasoning="Hm.")
    valid = list(protocol.events(reply)) if stream else protocol.whole(reply)
    broken = data.draw(mutated(valid, json_of(words_of(valid) | {"error", "refusal", "annotations", "citations"})))
    body = (
        b"".join(sse(json.dumps(e) if e != "[DONE]" else e) for e in broken)
        if stream and isinstance(broken, list)
        else json.dumps(broken).encode()
    )

    async def post(*_):
        yield body

    async def read():
        model = get_model(name, base_url="http://127.0.0.1:1", api_key="")
        return [event async for event in model.respond(ModelRequest(parse_messages("hi"), stream=stream))]

    with mock.patch.object(Endpoint, "post", post), contextlib.suppress(ModelError):
        response = asyncio.run(read())[-1]
        assert decode_as(ModelResponse, dumps(response)).parts == response.parts  # so it can be stored


MEDIA = [
    {
        "role": "user",
        "content": [
            {"type": "image", "image": "data:image/png;base64,AAAA"},
            {"type": "file", "data": "AAAA", "mimeType": "text/plain"},
        ],
        "metadata": {},
        "createdAt": "2026-01-02",
    }
]
VALID_FORMS = [*FORMS.values(), MEDIA]


@given(
    st.sampled_from(VALID_FORMS).flatmap(
        lambda form: mutated(form, json_of(words_of(VALID_FORMS) | {"providerOptions"}))
    )
)
def test_any_messages_are_read_or_are_a_message_error(given_messages):
    with contextlib.suppress(MessageError):
        messages = parse_messages(given_messages)
        assert decode_as(list[Message], dumps(messages)) == messages


@given(json_of({"a", "value", '"', "\\", "\ud83d"}), st.lists(st.integers(0)), st.text(max_size=3), st.booleans())
def test_partial_json_never_fails_and_is_never_an_answer(value, cuts, noise, wrapped):
    schema, text = schema_of({} if wrapped else {"type": "object"}), json.dumps({"value": value})
    partial = PartialObjects(schema, from_text=True)
    for piece in split(text + noise, cuts):
        partial.after(TextDelta(piece))
    for cut in cuts:
        with pytest.raises(ValueError, match=r"."):
            schema.parse(text[: cut % len(text)])


SCHEMA = {
    "type": "object",
    "properties": {
        "a": {"type": "array", "items": {"$ref": "#/$defs/b"}, "minItems": 1},
        "c": {"anyOf": [{"const": 1}, {"type": "null"}]},
    },
    "required": ["a"],
    "$defs": {
        "b": {
            "type": "object",
            "properties": {"d": {"type": ["string", "null"], "enum": ["x", None], "format": "date"}},
        }
    },
}
KEYWORDS = words_of(SCHEMA) | {
    "oneOf",
    "allOf",
    "not",
    "prefixItems",
    "additionalProperties",
    "definitions",
    "#",
    "integer",
    "default",
    "description",
}


@given(
    mutated(SCHEMA, json_of(KEYWORDS)).flatmap(lambda once: st.just(once) | mutated(once, json_of(KEYWORDS))),
    json_of({"a", "c", "d", "x"}),
)
def test_any_schema_is_translated_or_is_a_schema_error(source, value):
    with contextlib.suppress(SchemaError):
        schema = schema_of(source)
        for dialect in (dialects.openai_strict, dialects.anthropic, dialects.gemini):
            if translated := schema.in_dialect(dialect):
                assert jsonschema_rs.meta.is_valid(translated)
        with contextlib.suppress(ValueError):
            schema.validate(value)
