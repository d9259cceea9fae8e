"""The builder, values, state, retries, streams and cancels."""

import asyncio
import datetime
import decimal
import enum
import functools
import json
import math
import threading
import time
import uuid
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator

from legato import AbortSignal, Agent, Tool, parse_messages
from legato.errors import AbortError, ConfigError, OptionError, SchemaError, ToolError, WorkflowError
from legato.knowledge import Knowledge
from legato.testing import ScriptedModel
from legato.workflows import StepContext, Workflow, step
from tests.support.provider import eventually


def add_one(number: int) -> int:
    """Adds one."""
    return number + 1


def ask(value: Any, context: StepContext) -> Any:
    if not context.is_resumed:
        context.suspend()
    return value


class Colour(enum.StrEnum):
    RED = "red"


class Line(BaseModel):
    unit_price: decimal.Decimal = Field(alias="unitPrice")
    label: str = ""
    extra: Any = None

    @field_validator("label")
    @classmethod
    def mark(cls, label):
        return f"{label}!"


class GiftLine(Line):
    note: str


@dataclass(frozen=True, slots=True)
class Point:
    x: int
    when: datetime.date


class Pair(NamedTuple):
    left: int
    right: Colour


class Totals(TypedDict):
    net: int


VALUES = [
    None,
    10**30,
    "half \ud83d a pair \x00",
    b"\xff\x00",
    math.inf,
    (1, [2, (3,)]),
    {1, 2},
    {1: "a", (2, 3): "b"},
    {"kind": "dict", "data": {"shape": None}},
    Colour.RED,
    uuid.UUID(int=7),
    datetime.datetime(2026, 3, 1, 7, tzinfo=datetime.UTC),
    datetime.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
    datetime.timedelta(hours=1),
    [Line(unitPrice="1.10", label="a", extra=(1, 2)), GiftLine(unitPrice=2, note="hi")],
    Point(1, datetime.date(2026, 1, 2)),
    Pair(1, Colour.RED),
    parse_messages("hello"),
]


@pytest.mark.parametrize("value", VALUES, ids=range(len(VALUES)))
async def test_a_value_keeps_its_type_through_a_snapshot(value):
    flow = Workflow("w").map(lambda _: value).then(ask)
    paused = await flow.start(state={"kept": value})
    done = await flow.resume(None, snapshot=json.loads(paused.snapshot))
    for found in (done.result, done.state["kept"]):
        assert found == value
        assert repr(found) == repr(value)


def circular():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize("value", [object(), threading.Lock(), {"f": print}, iter([1]), circular(), SecretStr("x")])
async def test_a_value_that_cannot_be_stored_fails_its_step_by_name(value):
    result = await Workflow("w").map(lambda _: value, id="leaky").start()
    assert "'leaky'" in str(result.error)
    assert "cannot be stored" in str(result.error)
    with pytest.raises(ConfigError, match="Invalid input"):
        await Workflow("w").then(ask).start(value)


async def test_values_arrive_as_their_declared_types():
    def total(lines: list[Line]) -> Totals:
        return {"net": str(int(sum(line.unit_price for line in lines)))}

    assert (await Workflow("w").then(total).start([{"unitPrice": "1.5"}, {"unitPrice": 2.5}])).result == {"net": 4}


async def test_a_step_cannot_change_what_another_step_gave():
    def spoil(items: list[int]) -> int:
        items.clear()
        return 0

    given = [1, 2]
    result = await Workflow("w").map(list).parallel([spoil, step(len, id="count")]).start(given)
    assert (result.result, result.steps["list"].output, given) == ({"spoil": 0, "count": 2}, [1, 2], [1, 2])


async def test_any_callable_is_a_step():
    class Scale:
        async def __call__(self, number: "int", factor=3, context: "StepContext | None" = None) -> "int":
            return number * factor + context.iteration

    def shift(number: int, by: int) -> int:
        return number + by

    def constant() -> int:
        return 1

    flow = Workflow("w").then(constant).then(Scale()).then(functools.partial(shift, by=10)).map(str)
    result = await flow.start()
    assert (result.result, list(result.steps)) == ("14", ["constant", "Scale", "shift", "str"])


def two_inputs(a: int, b: int): ...


def takes_a_lock(lock: threading.Thread): ...


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda flow: flow.parallel([add_one, add_one]), ConfigError, "Two arms.*'add_one'"),
        (lambda flow: flow.branch([(bool, add_one), (bool, add_one)]), ConfigError, "Two arms"),
        (lambda flow: flow.branch([add_one]), OptionError, "pair"),
        (lambda flow: flow.parallel([]), ConfigError, "at least one"),
        (lambda flow: flow.then(Workflow("hollow")), ConfigError, "'hollow' has no steps"),
        (lambda flow: flow.start_sync(1), ConfigError, "'w' has no steps"),
        (lambda flow: flow.then(lambda x: x), ConfigError, "lambda has no name"),
        (lambda flow: flow.then("add_one"), OptionError, "not str"),
        (lambda flow: flow.then(two_inputs), ConfigError, "'two_inputs'.*'b'"),
        (lambda flow: flow.then(takes_a_lock), SchemaError, "'takes_a_lock'"),
        (lambda flow: flow.then(Tool(name="remote")), ConfigError, "client tool"),
        (lambda flow: flow.then(Agent(model=ScriptedModel([])).as_tool()), ConfigError, "only in an agent"),
        (lambda flow: flow.foreach(add_one, concurrency=0), ConfigError, "concurrency"),
        (lambda flow: flow.sleep(-1), ConfigError, "sleep"),
        (lambda flow: flow.sleep_until(1_800_000_000_000), ConfigError, "time"),
        (lambda flow: step(add_one, resumeSchema=int), OptionError, "resume_schema"),
        (lambda flow: flow.then(add_one).start_sync(1, initialState={}), OptionError, "state="),
    ],
)
def test_a_graph_that_cannot_run_is_refused(build, error, message):
    with pytest.raises(error, match=message):
        build(Workflow("w"))


def test_the_builder_leaves_the_original_alone():
    short = Workflow("w").then(add_one)
    longer = short.then(add_one)
    assert (short.start_sync(0).result, longer.start_sync(0).result) == (1, 2)


async def test_a_failure_is_a_status_with_its_cause():
    cause = KeyError("sku")

    def look_up(number: int):
        raise cause

    result = await Workflow("w").then(Workflow("inner").foreach(look_up)).start([1])
    with pytest.raises(WorkflowError, match=r"'inner\.look_up' failed with KeyError: 'sku'") as caught:
        result.raise_for_status()
    assert (caught.value.__cause__, caught.value.result) == (cause, result)


async def test_loops_and_foreach_refuse_what_they_cannot_do():
    endless = await Workflow("w").dowhile(add_one, lambda _: True, max_iterations=3).start(0)
    assert "max_iterations=3" in str(endless.error)
    assert "takes a list, not int" in str((await Workflow("w").then(add_one).foreach(add_one).start(1)).error)
    assert (await Workflow("w").foreach(add_one, concurrency=4).start([])).result == []


async def test_foreach_keeps_to_its_concurrency():
    running = peak = 0

    async def work(number: int, context: StepContext) -> int:
        nonlocal running, peak
        running += 1
        peak = max(peak, running)
        await asyncio.sleep(0.001)
        running -= 1
        return context.index

    assert (await Workflow("w").foreach(work, concurrency=3).start([0] * 20)).result == list(range(20))
    assert peak == 3


async def test_retries_keep_the_idempotency_key_and_drop_the_state_of_failed_attempts():
    keys = []

    @step(retries=3)
    def flaky(number: int, context: StepContext) -> int:
        keys.append(context.idempotency_key)
        context.update_state("tries", lambda tries: tries + 1, default=0)
        if len(keys) % 3:
            raise ConnectionError
        return number

    result = await Workflow("w").foreach(flaky).start([1, 2])
    assert (result.state, len(keys), len(set(keys))) == ({"tries": 2}, 6, 2)


async def test_a_fatal_error_is_not_retried():
    calls = []

    def refuse(number: int):
        calls.append(number)
        raise ToolError("no such account", fatal=True)

    assert (await Workflow("w", retries=2).then(Workflow("v", retries=2).then(refuse)).start(1)).status == "failed"
    assert calls == [1]


async def test_concurrent_steps_lose_no_state():
    def count(number: int, context: StepContext) -> None:
        context.set_state({f"saw {number}": True})
        context.update_state("count", lambda count: count + 1)
        assert context.state[f"saw {number}"]

    result = await Workflow("w").foreach(count, concurrency=50).start(list(range(200)), state={"count": 0})
    assert (result.state["count"], len(result.state)) == (200, 201)


async def test_suspend_passes_through_a_handler_and_a_task_group():
    async def careful(value, context: StepContext):
        async def inner():
            try:
                context.suspend("wait")
            except Exception:
                return

        async with asyncio.TaskGroup() as group:
            group.create_task(inner())

    assert [each.payload for each in (await Workflow("w").then(careful).start()).suspended] == ["wait"]


async def test_a_sleep_may_depend_on_the_value():
    flow = Workflow("w").sleep(lambda ms: datetime.timedelta(milliseconds=ms)).sleep_until(datetime.datetime.now())
    started = time.time()
    assert (await flow.then(add_one).start(20)).result == 21
    assert time.time() - started >= 0.02


async def test_a_stream_shows_each_step_once():
    def note(number: int, context: StepContext) -> int:
        context.emit({"seen": number})
        return number

    flow = Workflow("w").then(Workflow("inner").foreach(note)).then(ask)

    async def lines(stream):
        async with stream as run:
            events = [(event.type.removeprefix("workflow-"), *getattr(event, "path", ())) async for event in run]
            return [" ".join(event) for event in events], await run.result()

    first, paused = await lines(flow.stream([5]))
    assert first == [
        "start",
        "step-start inner",
        "step-start inner note",
        "step-start inner note",
        "step-output inner note",
        "step-result inner note",
        "step-progress inner note",
        "step-result inner note",
        "step-result inner",
        "step-start ask",
        "step-suspended ask",
        "finish",
    ]
    second, _ = await lines(flow.resume_stream(1, snapshot=paused.snapshot))
    assert second == ["start", "step-start ask", "step-result ask", "finish"]


async def test_leaving_a_stream_cancels_the_run_and_tells_a_sync_step():
    told = threading.Event()

    def long(value, context: StepContext):
        context.emit("working")
        while not context.abort_signal.aborted:
            time.sleep(0.005)
        told.set()

    tasks_before = asyncio.all_tasks()
    async with Workflow("w").then(long).then(add_one).stream() as run:
        async for event in run:
            if event.type == "workflow-step-output":
                break
    result = await run.result()
    assert {name: each.status for name, each in result.steps.items()} == {"long": "cancelled"}
    assert asyncio.all_tasks() == tasks_before
    assert await asyncio.to_thread(told.wait, 30)
    with pytest.raises(AbortError):
        result.raise_for_status()


async def test_a_time_limit_stops_a_loop_that_never_waits():
    async def spin(number: int) -> int:
        return number

    flow = Workflow("w").dowhile(spin, lambda _: True, max_iterations=10**9)
    assert (await flow.start(0, abort_signal=AbortSignal.timeout(0.02))).status == "cancelled"
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(flow.start(0), 0.02)


async def test_a_step_may_cancel_the_whole_run():
    async def stop(value, context: StepContext):
        context.abort_signal.abort()

    assert (await Workflow("w").then(Workflow("v").then(stop)).then(ask).start()).status == "cancelled"


def test_the_graph_as_data_and_as_a_diagram():
    inner = Workflow("in").then(step(ask, id='say "hi" <b>', resume_schema=bool))
    flow = Workflow("w").dountil(add_one, bool).branch([(bool, inner)]).sleep(1)
    described = json.loads(json.dumps(flow.describe()))
    assert described["input_schema"] == {"type": "integer"}
    assert [node["type"] for node in described["nodes"]] == ["dountil", "branch", "sleep"]
    assert described["nodes"][1]["steps"][0]["workflow"]["nodes"][0]["steps"][0]["resume_schema"] == {"type": "boolean"}
    assert [line.strip() for line in flow.to_mermaid().splitlines()] == [
        "flowchart TD",
        'n1(["start"])',
        'n2["add_one"]',
        "n1 --> n2",
        'n2 -->|"until bool"| n2',
        'n3{"branch"}',
        "n2 --> n3",
        'subgraph n4 ["in"]',
        'n5["say #34;hi#34; #60;b#62;"]',
        "end",
        'n3 -->|"bool"| n4',
        'n6[/"sleep_3"/]',
        "n4 --> n6",
        'n7(["end"])',
        "n6 --> n7",
    ]


async def test_stuck_sync_steps_leave_threads_for_other_work(tmp_path):
    release = threading.Event()
    begun = []

    def stuck(number: int) -> None:
        begun.append(number)
        release.wait(60)

    running = asyncio.create_task(Workflow("w").foreach(stuck, concurrency=600).start(list(range(600))))
    docs = Knowledge(f"sqlite:///{tmp_path}/docs.db", embedder=lambda texts: [[1.0]] * len(texts))
    try:
        await eventually(lambda: len(begun) >= 512, 30)
        assert (await asyncio.wait_for(docs.add("Shoes."), 20)).passages == 1
    finally:
        release.set()
        await docs.aclose()
    assert (await running).status == "success"


class Detection(BaseModel):
    cls: str
    name: str = Field(alias="title")
    title: str = Field(alias="heading")
    score: int

    def model_post_init(self, context):
        self.score *= 2


async def test_a_model_keeps_its_fields_whatever_their_names_and_aliases():
    detection = Detection(cls="cat", title="Tom", heading="Pets", score=1)
    result = await Workflow("w").map(lambda value: value).start(detection)
    assert result.result.model_dump_json() == '{"cls":"cat","name":"Tom","title":"Pets","score":2}'


async def test_options_that_are_given_before_the_agent_reach_it():
    model = ScriptedModel(["oui"])
    in_french = step(options={"instructions": "Speak French."})
    await Workflow("w").then(in_french(Agent(model=model))).start("hi")
    assert "Speak French." in repr(model.requests[0])
