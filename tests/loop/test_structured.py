import enum
import json
import threading
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from pydantic import AfterValidator, BaseModel, Field

from legato import Agent
from legato.errors import ConfigError, ModelError, SchemaError, StructuredOutputError
from legato.processors import StructuredOutputProcessor
from legato.testing import ScriptedModel, call
from tests.support import streamed, weather
from tests.support.provider import MODELS, calling


class Book(BaseModel):
    title: str
    pages: int = 1
    isbn: str | None = None


class Settings(BaseModel):
    size: int = 1


class Grades(BaseModel):
    scores: dict[str, int]


class Folder(BaseModel):
    children: list["Folder"]


@dataclass
class Place:
    name: str


class Trip(TypedDict):
    start: Place
    end: Place


class Mood(enum.Enum):
    GOOD = "good"


N = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
KINDS = [
    (Book, {"title": "Emma", "pages": None, "isbn": None}, Book(title="Emma")),
    (Grades, {"scores": {"maths": 3}}, Grades(scores={"maths": 3})),
    (
        Folder,
        {"children": [{"children": [{"children": []}]}]},
        Folder(children=[Folder(children=[Folder(children=[])])]),
    ),
    (Trip, {"start": {"name": "a"}, "end": {"name": "b"}}, {"start": Place("a"), "end": Place("b")}),
    (list[Place], {"value": [{"name": "a"}]}, [Place("a")]),
    (list[int], [1, 2], [1, 2]),
    (Mood, {"value": "good"}, Mood.GOOD),
    (Place | Book, {"value": {"title": "Emma", "pages": None}}, Book(title="Emma")),
    (N, {"n": 2}, {"n": 2}),
]


@pytest.mark.parametrize("name", [*MODELS, "deepseek/chat", "vllm/x"])
@pytest.mark.parametrize(("schema", "said", "expected"), KINDS)
async def test_every_kind_of_schema_on_every_provider(name, schema, said, expected, provider):
    provider.script(json.dumps(said))
    assert (await Agent(model=provider.model(name)).generate_legacy("hi", output=schema)).object == expected


async def test_a_dict_field_is_never_closed_and_a_reused_type_stays_native(provider):
    provider.script('{"scores": {}}', '{"start": {"name": "a"}, "end": {"name": "b"}}')
    await Agent(model=provider.model()).generate_legacy("hi", output=Grades)
    await Agent(model=provider.model(MODELS[3])).generate_legacy("hi", output=Trip)
    assert "response_format" not in provider.requests[0]
    assert '"additionalProperties":{"type":"integer"}' in provider.requests[0]["messages"][0]["content"]
    assert "responseJsonSchema" in provider.requests[1]["generationConfig"]


@pytest.mark.parametrize(
    "text", ['```json\n{"n": 2}\n```', 'Sure [1]! Here: {"n": 2}. Done.', 'Like {"n": "x"}:\n{"n": 2}']
)
async def test_json_is_found_in_fences_and_prose(text):
    assert (await Agent(model=ScriptedModel([text])).generate_legacy("hi", output=N)).object == {"n": 2}


async def test_think_tags_stay_apart_at_every_split(provider):
    text = '<think>maybe {"n":1}</think>{"n":2,"s":"<think>"}'
    for cut in range(1, len(text)):
        provider.script({"chunks": [text[:cut], text[cut:]]})
        _, result = await streamed(Agent(model=provider.model()), structured_output={"schema": N})
        assert (result.object, result.reasoning) == ({"n": 2, "s": "<think>"}, 'maybe {"n":1}')


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"text": '{"ids":[{"n":10},{"n":3', "finish_reason": "length"}, "truncated"),
        ({"text": '{"ids":[{"n":10},{"n":3'}, "no complete JSON"),
        ({"text": "I cannot.", "finish_reason": "content-filter"}, "refused"),
        ({"text": '{"n": "two"}'}, "n: "),
    ],
)
async def test_an_unusable_answer_follows_the_strategy(reply, cause):
    async def run(**option):
        return await Agent(model=ScriptedModel([reply])).generate("hi", structured_output={"schema": N, **option})

    with pytest.raises(StructuredOutputError, match=cause) as caught:
        await run()
    assert (caught.value.text, caught.value.result.usage.output_tokens) == (reply["text"], 5)
    warned, fell = await run(errorStrategy="warn"), await run(error_strategy="fallback", fallback_value={"n": 0})
    assert (warned.object, warned.used_fallback_value, fell.object, fell.used_fallback_value) == (
        None,
        False,
        {"n": 0},
        True,
    )
    assert cause in warned.warnings[-1]


@pytest.mark.parametrize("name", ["groq/llama", "google/gemini-2.5-flash"])
async def test_where_tools_and_schema_cannot_meet_the_tools_go_first(name, provider):
    provider.script(calling(("weather", {"city": "Oslo"})), "It is 21.", '{"n": 21}')
    result = await Agent(model=provider.model(name), tools=[weather]).generate("hi", structured_output={"schema": N})
    assert result.object == {"n": 21}
    assert ["tools" in body for body in provider.requests] == [True, True, False]


async def test_repair_shows_the_model_its_errors():
    model = ScriptedModel(['{"pages": 2}', '{"title": "Emma"}'])
    result = await Agent(model=model).generate("hi", structured_output={"schema": Book, "repair_attempts": 1})
    assert (result.object.title, result.usage.requests, len(result.messages)) == ("Emma", 2, 1)
    assert "title: Field required" in model.requests[1].messages[-1].text


async def test_a_second_model_structures_the_answer():
    main, second = (
        ScriptedModel([call("weather", city="Oslo"), "It is 21."]),
        ScriptedModel(['{"n": 21}'], name="second"),
    )
    processor = StructuredOutputProcessor(schema=N, model=second, instructions="Convert.")
    result = await Agent(model=main, tools=[weather], output_processors=[processor]).generate_legacy("hi")
    assert (result.text, result.object, result.usage.by_model["second"].requests) == ("It is 21.", {"n": 21}, 1)
    assert (main.requests[0].output, second.requests[0].messages[0].text) == (None, "Convert.")


async def test_a_failing_second_model_follows_the_strategy():
    option = {"schema": N, "model": ScriptedModel([ModelError("no", status=400)]), "error_strategy": "warn"}
    result = await Agent(model=ScriptedModel(["21"])).generate("hi", structured_output=option)
    assert (result.text, result.object, len(result.warnings)) == ("21", None, 1)


async def test_a_stream_offers_partial_objects():
    agent = Agent(model=ScriptedModel(['{"title": "War and Peace", "pages": 1225}']))
    async with agent.stream("hi", structured_output={"schema": Book}) as run:
        seen = [each async for each in run.object_stream]
    assert {"title": "War and "} in seen
    assert seen[-1] == {"title": "War and Peace", "pages": 1225, "isbn": None}


@dataclass
class Opaque:
    lock: threading.Event


@pytest.mark.parametrize(
    ("option", "error", "named"),
    [
        ({"schema": Opaque}, SchemaError, "Opaque.lock"),
        ({"schema": {"properties": {"a": {"type": "strng"}}}}, SchemaError, "properties.a"),
        ({"schema": "Book"}, SchemaError, "a type or"),
        ({"schema": N, "error_strategy": "fallback"}, ConfigError, "fallback_value"),
        ({"schema": N, "error_strategy": "fallback", "fallback_value": {}}, ConfigError, "does not fit"),
        ({}, ConfigError, "schema"),
    ],
)
async def test_an_unusable_schema_is_refused_before_any_request(option, error, named):
    with pytest.raises(error, match=named):
        await Agent(model=ScriptedModel([])).generate("hi", structured_output=option)


async def test_a_reference_is_never_fetched(provider):
    with pytest.raises(SchemaError, match="never fetched"):
        await Agent(model=ScriptedModel([])).generate_legacy("hi", output={"$ref": f"{provider.url}/schema.json"})
    assert not provider.ports


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        (str, '{"error": "I cannot."}'),
        (Settings | Place, '{"value": {"size": "large"}}'),
        (Settings, "{size: 5, more: {}}"),
        (Place, """{'places': [{"name": "a"}, """),
        (Place, '{ // the first\n "start": {"name": "a"}, "end": '),
        (list[int], 'As [1] says: [2, "three"]'),
    ],
)
async def test_a_piece_of_a_faulty_answer_is_not_the_answer(schema, text):
    with pytest.raises(StructuredOutputError):
        await Agent(model=ScriptedModel([text])).generate_legacy("hi", output=schema)


@pytest.mark.parametrize(
    ("schema", "text", "expected"),
    [
        (Settings | None, '{"size": null}', Settings()),
        (dict[str, int], '{"value": 1}', {"value": 1}),
        (list[int], '{"items": [1, 2]}', [1, 2]),
        (list[int], "It is [7].", [7]),
        (Annotated[list[int], {"unit": "kg"}], "[1]", [1]),
    ],
)
async def test_an_answer_without_its_wrapper_is_read(schema, text, expected):
    assert (await Agent(model=ScriptedModel([text])).generate_legacy("hi", output=schema)).object == expected


@pytest.mark.parametrize("schema", [{"city": "string"}, {"name": "answer", "schema": N}])
async def test_a_dict_that_is_no_json_schema_is_refused(schema):
    with pytest.raises(SchemaError, match="no 'type'"):
        await Agent(model=ScriptedModel([])).generate_legacy("hi", output=schema)


@pytest.mark.parametrize("name", MODELS)
async def test_a_nested_fields_description_reaches_the_model(name, provider):
    class Visit(BaseModel):
        place: Place = Field(description="Where it ended")

    provider.script('{"place": {"name": "a"}}')
    await Agent(model=provider.model(name)).generate_legacy("hi", output=Visit)
    assert '"description": "Where it ended"' in provider.sent()


def with_fields(count, field, *, required=True):
    names = [f"f{n}" for n in range(count)]
    return {"type": "object", "properties": dict.fromkeys(names, field), "required": names if required else []}


@pytest.mark.parametrize(
    ("name", "schema", "native"),
    [
        (MODELS[2], with_fields(24, {"type": "string"}, required=False), True),
        (MODELS[2], with_fields(25, {"type": "string"}, required=False), False),
        (MODELS[2], with_fields(16, {"type": ["string", "null"]}), True),
        (MODELS[2], with_fields(17, {"type": ["string", "null"]}), False),
        (MODELS[1], with_fields(2, {"enum": list(range(500))}), True),
        (MODELS[1], with_fields(2, {"enum": list(range(501))}), False),
    ],
)
async def test_a_schema_past_the_providers_limits_goes_in_the_prompt(name, schema, native, provider):
    provider.script("{}")
    await Agent(model=provider.model(name)).generate(
        "hi", structured_output={"schema": schema, "errorStrategy": "warn"}
    )
    assert ("json_schema" in provider.sent()) == native


async def test_a_validator_that_crashes_follows_the_strategy():
    class Coded(BaseModel):
        code: Annotated[str, AfterValidator(lambda code: {}[code])]

    option = {"schema": Coded, "error_strategy": "warn"}
    result = await Agent(model=ScriptedModel(['{"code": "a"}'])).generate("hi", structured_output=option)
    assert "KeyError" in result.warnings[0]
