"""Any input to one of our parsers gives a value or a typed error. --hypothesis-profile=long gives the long form."""

import asyncio
import contextlib
import datetime
import enum
import functools
import json
from collections import defaultdict, deque
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple
from unittest import mock

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import types as mcp_types
from pydantic import BaseModel

from legato import Agent, Answer, Approve, Deny, PendingCall, ToolSearch, get_model, parse_messages, tool
from legato._json import decode_as, dumps, loads
from legato.errors import ConfigError, LegatoError, MessageError, ModelError, ResumeError, SchemaError, ToolError
from legato.loop.contracts.answers import parse_answer
from legato.loop.contracts.pause import answer_value, check_pending_answers
from legato.loop.partial import PartialObjects
from legato.messages import Message
from legato.models import ModelRequest, ModelResponse, TextDelta
from legato.models.transport.http import Endpoint
from legato.models.transport.sse import EventSplitter
from legato.schemas import dialects, schema_of
from legato.testing import ScriptedModel, call
from legato.tools.mcp.interview import Interview
from legato.tools.questions import Answers
from legato.workflows import StepContext, Workflow, step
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


whole_runs = settings(max_examples=settings().max_examples // 4)
"""For a test in which each example is a whole run."""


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


AWKWARD = st.sampled_from(["\ud83d", loads("1.000000000000000001"), 2**53 + 1, 2**53, 10**400])
APPROVAL = {"approved": True, "reason": "no", "args": {"ids": [2**53, 1], "euros": 5}}
ANSWERS = mutated(APPROVAL, json_of(words_of(APPROVAL) | {"answer"}) | AWKWARD) | AWKWARD


@given(ANSWERS, mutated({"ids": [2**53 + 1, 1]}, json_of({"ids"}) | AWKWARD), st.sampled_from([None, {}, SCHEMA]))
def test_any_answer_is_a_decision_or_a_config_error(value, shown_args, answer_schema):
    with contextlib.suppress(ConfigError):
        decision = parse_answer(value, is_question=answer_schema is not None, shown_args=shown_args)
        check_pending_answers([PendingCall("c", "pay", {}, True, answer_schema)], {"c": decision}, ())
        dumps(answer_value(decision))


FORM = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "euros": {"type": "number"}, "more": {}},
    "required": ["name"],
}


def interview_about(form):
    question = mcp_types.ElicitRequestFormParams.model_construct(message="Who?", requested_schema=form)
    link = mcp_types.ElicitRequestURLParams.model_construct(message="Open it.", url="http://127.0.0.1:1")
    return Interview.begin("resend", "state", {"a": question, "b": link}, None)


@given(
    st.just(FORM) | mutated(FORM, json_of(KEYWORDS) | AWKWARD).filter(lambda form: isinstance(form, dict)),
    st.booleans() | mutated({"name": "Ada", "euros": 5, "more": 1}, json_of({"name"}) | AWKWARD),
)
def test_any_mcp_question_takes_any_answer_that_fits_or_is_a_tool_error(form, value):
    interview = interview_about(form)
    question, state = interview.unanswered["a"], interview.dump()
    with contextlib.suppress(MessageError, ToolError):
        pending = PendingCall(question.id, "book", question.payload, True, question.answer_schema)
        check_pending_answers([pending], {question.id: Answer(value)}, ())
        half_way = Interview.resume(Answers(state, {question.id: value}))
        finished = Interview.resume(Answers(half_way.dump(), {"question-2": True}))
        assert finished.results["a"] == half_way.results["a"]
        assert finished.responses().keys() == {"a", "b"}


INTERVIEW = json.loads(Interview.resume(Answers(interview_about(FORM).dump(), {"question-1": {"name": "Ada"}})).dump())


@given(mutated(INTERVIEW, json_of(words_of(INTERVIEW)) | AWKWARD))
def test_any_stored_interview_is_read_or_is_a_tool_error(stored):
    with contextlib.suppress(ToolError):
        interview = Interview.resume(Answers(json.dumps(stored), {"question-2": True}))
        interview.dump()
        interview.responses()


class Size(enum.Enum):
    SMALL = 1


class Point(NamedTuple):
    x: float


@dataclass
class Line:
    size: Size
    at: Point


class Order(BaseModel):
    total: Decimal
    lines: list[Line]
    note: str = ""


LINE = Line(Size.SMALL, Point(1.5))


def take_order(number: int, context: StepContext) -> Order:
    others = [datetime.datetime(2026, 1, 2), float("inf"), {1: {2}}, deque([1], 2), defaultdict(list, a=[b"x"])]
    context.set_state({"others": others})
    return Order(total=Decimal(number), lines=[LINE])


def review(order: Order, context: StepContext) -> Any:
    if not context.is_resumed:
        context.suspend(LINE)
    return [order, context.resume_data, dict(context.state)]


@tool(requires_approval=True)
def pay(euros: int) -> str:
    return "paid"


FLOW = Workflow("w").then(take_order).parallel([step(review, resume_schema=Line), step(lambda _: 5, id="five")])
PAYING = Workflow("pay").parallel([step(pay), step(lambda euros: euros, id="keep", approver="manager")])


@functools.cache
def waiting(flow):
    return asyncio.run(flow.start(5))


def resume(flow, answer, snapshot):
    result = asyncio.run(flow.resume(answer, snapshot=snapshot, at=waiting(flow).suspended[0]))
    dumps([result.to_dict(), result.snapshot])


@pytest.mark.parametrize(("flow", "answer"), [(FLOW, LINE), (PAYING, Approve({"euros": 1}))])
@given(data=st.data())
@whole_runs
def test_any_snapshot_is_resumed_or_is_a_config_error(flow, answer, data):
    valid = json.loads(waiting(flow).snapshot)
    snapshot = json.dumps(data.draw(mutated(valid, json_of(words_of(valid)))))
    with contextlib.suppress(ConfigError):
        resume(flow, answer, snapshot)


@given(data=st.data())
@whole_runs
def test_any_stored_value_is_loaded_or_is_a_config_error(data):
    """The snapshot as a whole is too large for a mutation to reach often into its values."""
    snapshot = json.loads(waiting(FLOW).snapshot)
    junk = json_of(words_of(snapshot))
    holder, key = (snapshot["records"][0], "output") if data.draw(st.booleans()) else (snapshot["state"], "others")
    holder[key] = data.draw(mutated(holder[key], junk))
    with contextlib.suppress(ConfigError):
        resume(FLOW, LINE, snapshot)


@given(st.sampled_from([Answer, Deny, lambda value: Approve({"euros": value}), lambda value: value]), ANSWERS)
@whole_runs
def test_any_answer_to_a_workflow_is_taken_or_is_a_resume_error(decide, value):
    for flow in (FLOW, PAYING):
        with contextlib.suppress(ResumeError):
            resume(flow, decide(value), waiting(flow).snapshot)


class Counting:
    def process_input_step(self, messages, context):
        context.turn_state["steps"] = len(messages)


def desk(replies, clerks_replies):
    clerk = Agent(name="clerk", model=ScriptedModel(clerks_replies), tools=[pay])
    model = ScriptedModel(replies)
    return Agent(model=model, tools=[pay], agents=[clerk], workflows=[PAYING], input_processors=[Counting()])


@functools.cache
def paused_desk():
    calls = [call("pay", euros=1), call("agent-clerk", prompt="Pay."), call("workflow-pay", inputData=3)]
    return asyncio.run(desk([calls], [call("pay", euros=2)]).generate("Pay."))


@given(data=st.data())
@whole_runs
def test_any_paused_state_is_resumed_or_is_a_legato_error(data):
    valid = json.loads(paused_desk().state)
    state = json.dumps(data.draw(mutated(valid, json_of(words_of(valid)))))
    decisions = {each.tool_call_id: Approve() for each in paused_desk().pending_tool_calls}
    with contextlib.suppress(LegatoError):
        dumps(asyncio.run(desk(["Done."], ["Paid."]).resume(decisions, state=state)).to_dict())


OPENAIS_SEARCH = [
    {"type": "tool_search_call", "id": "ts_0", "call_id": None, "execution": "server", "arguments": {"paths": ["pay"]}},
    {"type": "tool_search_output", "id": "tso_0", "call_id": None, "execution": "server", "tools": [{"name": "pay"}]},
    {"type": "tool_search_call", "id": "ts_1", "call_id": "c1", "execution": "client", "arguments": {"query": "pay"}},
]
CLAUDES_SEARCH = [
    {"type": "server_tool_use", "id": "s1", "name": "tool_search_tool_regex", "input": {"query": "pay"}},
    {"type": "tool_search_tool_result", "tool_use_id": "s1", "content": {"tool_references": [{"tool_name": "pay"}]}},
    {"type": "tool_use", "id": "c1", "name": "search_tools", "input": {"query": "pay"}},
]
SEARCHING = {
    "openai/gpt-5.4": ("/responses", "output", {"status": "completed"}, OPENAIS_SEARCH),
    "anthropic/claude-sonnet-4-6": ("/messages", "content", {"stop_reason": "tool_use"}, CLAUDES_SEARCH),
}


@functools.cache
def tool_search():
    return ToolSearch([pay], embedder=lambda texts: [[1.0, 0.0] for _ in texts])


@pytest.mark.parametrize("name", SEARCHING)
@given(data=st.data())
@whole_runs
def test_any_reply_with_a_tool_search_can_be_sent_back_or_is_a_model_error(name, data):
    path, key, rest, valid = SEARCHING[name]
    reply = {**rest, key: data.draw(mutated(valid, json_of(words_of(valid))))}
    replies = iter([reply, protocol_of(path).whole({"text": "Done."})])

    async def post(*_):
        yield json.dumps(next(replies)).encode()

    async def talk():
        agent = Agent(model=get_model(name, base_url="http://127.0.0.1:1", api_key=""), tool_search=tool_search())
        try:
            first = await agent.generate("Pay.", max_steps=1, max_retries=0)
        except ModelError:
            return
        await agent.generate(["Pay.", *first.messages, "Go on."], max_retries=0)

    with mock.patch.object(Endpoint, "post", post):
        asyncio.run(talk())
