"""Whatever a tool returns reaches the model whole, or the run warns."""

import asyncio
import base64
import collections
import datetime
import decimal
import enum
import io
import itertools
import json
import pickle
import sqlite3
import threading
from dataclasses import dataclass
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import Any

import httpx2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretStr, computed_field

from legato import Agent, errors, parse_messages, tool
from legato._json import dumps, loads
from legato.errors import ToolError
from legato.messages import File, Message, Source, ToolCall
from legato.testing import ScriptedModel, call
from legato.tools.results import make_result
from tests.support import python
from tests.support.provider import MODELS, calling

PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC")
SALES = pd.DataFrame({"shop": ["a", "b", "a"], "year": [1, 1, 2], "sold": [1, 20, 3]})
Point = collections.namedtuple("Point", "x y")


async def run(function, **options):
    model = ScriptedModel([call("get"), "ok"])
    return await Agent(model=model, tools=[tool(function, name="get", **options)]).generate("hi")


async def shown(value, **options):
    result = await run(lambda: value, **options)
    return result.tool_results[0], result.warnings


class Plain:
    def __init__(self):
        self.name, self._key = "Ada", "CANARY"


class Slotted:
    __slots__ = ("size", "unset")

    def __init__(self):
        self.size = 3


class Account(BaseModel):
    user_name: str = Field(serialization_alias="user")
    password: SecretStr
    extra: Any = None


@dataclass
class Report:
    title: str
    chart: Any


WHOLE = [
    (SALES[:2], [{"shop": "a", "year": 1, "sold": 1}, {"shop": "b", "year": 1, "sold": 20}]),
    (SALES.groupby("shop")["sold"].sum(), {"a": 4, "b": 20}),
    (SALES.groupby("shop")[["sold"]].sum(), [{"shop": "a", "sold": 4}, {"shop": "b", "sold": 20}]),
    (SALES.groupby(["shop", "year"])["sold"].sum()[:1], [{"shop": "a", "year": 1, "sold": 1}]),
    (SALES.groupby("shop").agg({"sold": ["min"]})[:1], [{"shop": "a", "sold / min": 1}]),
    (SALES[["sold"]][2:], [{"index": 2, "sold": 3}]),
    (pd.DataFrame([[1, 2]], columns=["id", "id"]), [{"id": 1, "id (1)": 2}]),
    (pd.Series([pd.NA, pd.NaT, np.nan, pd.Timestamp("2031-05-04")]), [None, None, None, "2031-05-04T00:00:00"]),
    ({"m": np.eye(2, dtype=int), np.int64(1): np.bool_(True)}, {"m": [[1, 0], [0, 1]], "1": True}),
    (np.array(["2031-05-04", "NaT"], "datetime64[ns]"), ["2031-05-04T00:00:00.000000000", None]),
    (np.array([(1, 0.5)], [("n", "i4"), ("p", "f8")]), [{"n": 1, "p": 0.5}]),
    ([Point(1, 2)], [{"x": 1, "y": 2}]),
    ({"tags": {"b", "a"}, "n": frozenset({10, 9})}, {"tags": ["a", "b"], "n": [9, 10]}),
    ([range(2), collections.deque([1]), {"a": 1}.keys(), iter("ab")], [[0, 1], [1], ["a"], ["a", "b"]]),
    ([PurePosixPath("/a/b"), decimal.Decimal("1.10"), enum.Enum("E", {"A": "a"}).A], ["/a/b", "1.10", "a"]),
    (["é".encode(), b"\x00\xff", io.StringIO("text")], ["é", "0x00ff", "text"]),
    ([Plain(), Slotted()], [{"name": "Ada"}, {"size": 3}]),
    (
        Account(user_name="a", password="CANARY", extra=np.arange(2)),
        {"user": "a", "password": "*" * 10, "extra": [0, 1]},
    ),
    ([2**70, 10**5000, float("inf")], [2**70, "1" + "0" * 5000, "Infinity"]),
    ({1: "a", "1": "b", (1, 2): "c", datetime.date.min: "d"}, {"1": "a", "1 (1)": "b", "1,2": "c", "0001-01-01": "d"}),
    ([[1]] * 2, [[1], [1]]),
]


@pytest.mark.parametrize("case", range(len(WHOLE)))
async def test_data_arrives_whole(case):
    value, expected = WHOLE[case]
    result, warnings = await shown(value)
    assert (json.loads(result.text), warnings) == (expected, [])


async def test_an_objects_credentials_stay_out():
    request = httpx2.Request("GET", "https://example.com", headers={"authorization": "CANARY"})
    client = SimpleNamespace(api_key="CANARY", headers={"Authorization": "CANARY", "Accept": "*/*"})
    value = [httpx2.Response(200, text="Hi", request=request), SimpleNamespace(client=client), {"password": "new"}]
    result, [warning] = await shown(value)
    assert (result.output[0], result.output[2]) == ({"status_code": 200, "body": "Hi"}, {"password": "new"})
    assert ("CANARY" in result.text, "*/*" in result.text, "secret" in warning) == (False, True, True)


async def test_every_row_and_cell_of_a_long_frame_arrives():
    result, _ = await shown(pd.DataFrame({"n": range(80), "note": "x" * 200}))
    assert result.output == [{"n": n, "note": "x" * 200} for n in range(80)]


async def test_polars_and_arrow():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    data = {"n": [1, None]}
    result, warnings = await shown(
        [pl.DataFrame(data), pl.LazyFrame(data), pa.table(data), pl.Series([1]), pa.array([1])]
    )
    assert (result.output, warnings) == ([[{"n": 1}, {"n": None}]] * 3 + [[1], [1]], [])


@pytest.mark.parametrize("factory", [None, sqlite3.Row])
async def test_a_cursor_gives_labelled_rows(factory):
    connections = []

    def query():
        connections.append(sqlite3.connect(":memory:", check_same_thread=False))
        connections[-1].row_factory = factory
        return connections[-1].execute("SELECT 1 AS id, 'a' AS name, 2 AS id")

    result = await run(query)
    connections[0].close()
    assert result.tool_results[0].output == [{"id": 1, "name": "a", "id (2)": 2}]


async def test_sqlalchemy_rows():
    sqlalchemy = pytest.importorskip("sqlalchemy")
    engine = sqlalchemy.create_engine("sqlite://")
    with engine.connect() as connection:
        query = sqlalchemy.text("SELECT 1 AS id")
        rows = [connection.execute(query).all(), connection.execute(query).mappings().all()]
    engine.dispose()
    assert (await shown(rows))[0].output == [[{"id": 1}]] * 2


async def test_an_async_iterator_inside_a_result_is_read():
    async def pages():
        yield Point(1, 2)

    assert (await shown({"pages": pages()}))[0].output == {"pages": [{"x": 1, "y": 2}]}


async def test_a_generators_error_and_timeout_are_the_tools():
    def failing():
        yield 1
        raise ToolError("The second page is gone.")

    async def hanging():
        yield await asyncio.Event().wait()

    assert (await run(failing)).tool_results[0].output == "The second page is gone."
    assert "timed out" in (await run(hanging, timeout=0.01)).tool_results[0].output


def circular():
    node = {"name": "root"}
    node["parent"] = node
    return node


def deep():
    return json.loads("[" * 300 + "]" * 300)


@pytest.mark.parametrize(
    "make",
    [
        circular,
        deep,
        object,
        threading.Lock,
        itertools.count,
        lambda: 1 << 10**7,
        lambda: File("image/png", "no!"),
        lambda: len,
        lambda: (1 / n for n in [0]),
    ],
)
async def test_what_cannot_be_shown_is_marked_and_warned_of(make):
    result, [warning] = await shown({"kept": 1, "lost": make()})
    assert (result.is_error, loads(dumps(result))["output"]["kept"]) == (False, 1)
    assert "[not shown: " in result.text
    assert "'get'" in warning


async def test_a_blocking_value_is_read_off_the_event_loop():
    loop, released = asyncio.get_running_loop(), threading.Event()

    def rows():
        loop.call_soon_threadsafe(released.set)
        yield released.wait(20)

    assert (await shown({"rows": rows()}))[0].output == {"rows": [True]}


@pytest.mark.parametrize("model", MODELS)
async def test_a_nested_picture_is_sent_once_and_not_as_text(provider, model):
    picture = File("image/jpeg", PNG)

    def get() -> object:
        return {
            "report": Report("Sales", picture),
            "again": Account(user_name="a", password="", extra=picture),
            "raw": PNG,
        }

    provider.script(calling(("get", {})), "ok")
    [result] = (await Agent(model=provider.model(model), tools=[get]).generate("hi")).tool_results
    assert result.output["report"] == {"title": "Sales", "chart": "[attached file 1: image/png]"}
    assert result.files == (File.from_bytes("image/png", PNG),)
    assert provider.sent().count(base64.b64encode(PNG).decode()) == 1


async def test_to_model_output_chooses_the_nested_files():
    value = {"png": PNG, "pdf": b"%PDF-1.7 \xff"}
    result, _ = await shown(value, to_model_output=lambda whole: {"preview": whole["png"]})
    assert (result.model_output, len(result.files)) == ({"preview": "[attached file 1: image/png]"}, 1)
    assert base64.b64decode(result.output["pdf"]["data"]) == value["pdf"]


async def test_a_pillow_image_is_a_file():
    image = pytest.importorskip("PIL.Image").new("CMYK", (2, 2))
    assert [file.media_type for file in (await shown(image))[0].files] == ["image/png"]


async def test_sources_are_collected_and_guarded():
    source = Source("https://example.com/CANARY", "CANARY")
    run_result = await run(lambda: [Report("a", source), {"again": source}])
    [result] = run_result.tool_results
    assert result.sources == (source,) == tuple(run_result.sources)
    assert "CANARY" not in repr(Message("tool", (result,)).map_text(lambda text: text.replace("CANARY", "x")))


def test_no_data_library_is_imported():
    program = """
import legato, sys
from legato.testing import ScriptedModel, call
legato.Agent(model=ScriptedModel([call("get"), "ok"]), tools={"get": lambda: [{1}, object()]}).generate_sync("hi")
print({"numpy", "pandas", "polars", "pyarrow", "PIL"} & sys.modules.keys())
"""
    assert python(program).stdout == "set()\n"


scalars = st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.dates() | st.fractions() | st.uuids()


@given(
    st.recursive(
        scalars | st.frozensets(scalars), lambda inner: st.lists(inner) | st.dictionaries(scalars, inner), max_leaves=12
    )
)
async def test_any_value_becomes_data_that_survives_json(value):
    result = await make_result(ToolCall("c", "get", {}), value, lambda _: None)
    assert loads(dumps(result.output)) == result.output


@pytest.mark.parametrize(
    "value",
    [
        {"type": "text", "value": "Hello"},
        {"type": "execution-denied"},
        None,
        [File("text/plain", ""), Source("https://a.example")],
    ],
)
async def test_a_result_survives_json(value):
    result = await run(lambda: value)
    assert parse_messages(json.loads(json.dumps(result.to_dict()))["messages"]) == result.messages


class Declined(Exception):
    def __init__(self, code, *, retry):
        super().__init__(f"declined with {code}")
        self.code, self.lock = code, threading.Lock()


@pytest.mark.parametrize("error", [Declined(51, retry=False), ToolError("No."), FileNotFoundError(2, "Gone", "a.txt")])
async def test_a_result_with_an_exception_survives_pickle(error):
    def fail():
        raise error

    result = await run(fail)
    copy = pickle.loads(pickle.dumps(result))
    restored = copy.tool_results[0].error
    assert (copy, type(restored), str(restored)) == (result, type(error), str(error))
    with pytest.raises(ToolError) as caught:
        await Agent(model=ScriptedModel([call("fail")]), tools=[fail]).generate_legacy("hi")
    assert pickle.loads(pickle.dumps(caught.value)).result == caught.value.result


@pytest.mark.parametrize("name", errors.__all__)
def test_legatos_errors_survive_pickle(name):
    error = getattr(errors, name)("Why.", **({"status": 429, "retry_after": 2} if name == "ModelError" else {}))
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


@pytest.mark.parametrize(("count", "needs_thread"), [(3, False), (5000, True)])
async def test_nested_models_go_to_a_thread_only_when_they_are_large(count, needs_thread):
    threads = set()

    class Line(BaseModel):
        sku: str

    class Order(BaseModel):
        lines: list[Line]

        @computed_field
        def size(self) -> int:
            threads.add(threading.current_thread())
            return len(self.lines)

    order = Order(lines=[Line(sku="A1")] * count)
    result = await make_result(ToolCall("1", "get", {}), order, pytest.fail)
    assert result.output == {"lines": [{"sku": "A1"}] * count, "size": count}
    assert (threading.current_thread() not in threads) == needs_thread
