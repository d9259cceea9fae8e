"""Any ordinary typed function is a tool, with its whole docstring, and arguments with one reading are converted."""

import functools
import inspect
import json
import subprocess
import sys
from typing import Annotated, Literal, NotRequired, TypedDict, Unpack

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from legato import Agent, Tool, ToolContext, tool
from legato.testing import ScriptedModel, call


async def results(tools, *calls):
    return (await Agent(model=ScriptedModel([list(calls), "ok"]), tools=tools).generate("hi")).tool_results


def documented(docstring):
    def price(sku: str, count: int = 1) -> int: ...

    price.__doc__ = docstring
    return tool(price)


REST = "Returns: in cents\n\nNote:\n    Tax is extra.\n\nExamples:\n    >>> price('A1')\n\nNever guess a SKU."


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    sku (str): On the label,\n        in capitals.\n    count: How many.",
        "Args:\nsku: On the label,\n    in capitals.\ncount: How many.",
        "Parameters\n----------\nsku : str\n    On the label,\n    in capitals.\ncount : int, optional\n    How many.",
        ":param str sku: On the label,\n    in capitals.\n:param count: How many.\n:type count: int",
    ],
)
def test_the_model_sees_all_of_a_docstring(section):
    price = documented(f"The price.\n\n{section}\n\n{REST}")
    assert price.description == f"The price.\n\n{REST}"
    assert [each["description"] for each in price.parameters["properties"].values()] == [
        "On the label,\nin capitals.",
        "How many.",
    ]


def test_with_a_schema_of_its_own_a_tool_keeps_the_entries_in_its_description():
    price = documented("The price.\n\nArgs:\n    sku: On the label.")
    assert "On the label." in Tool(execute=price.execute, parameters={"type": "object"}).description


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["", "  ", "    "]),
            st.sampled_from(["Args:", "---", "", "sku: @", "old: @", "@", ":param sku: @", "Note: @"]),
        )
    )
)
def test_no_text_of_a_docstring_is_lost(lines):
    text = "\n".join(indent + line.replace("@", f"w{number}w") for number, (indent, line) in enumerate(lines))
    price = documented(text)
    assert all(word in price.description + json.dumps(price.parameters) for word in text.split() if word[0] == "w")


def search(table: str, query: str) -> str:
    """Search a table.

    Args:
        table: Its name.
        query: Words to find.
    """
    return f"{table}:{query}"


async def test_partials_and_wrappers_have_their_own_names_and_docstrings():
    @functools.wraps(search)
    def wrapper(*args, **kwargs):
        return search(*args, **kwargs)

    books = functools.partial(search, table="books")
    films = functools.update_wrapper(functools.partial(search, "films"), search)
    for function, name in [(books, "books"), (films, "films"), (wrapper, "anything")]:
        function.__name__, function.__doc__ = name, f"Search {name}."
        assert tool(function).description == f"Search {name}."
    assert tool(films).parameters["properties"] == {"query": {"type": "string", "description": "Words to find."}}
    assert tool(functools.partial(search, "x")).description == "Search a table."
    calls = [call("books", query="a"), call("films", query="b"), call("anything", table="t", query="c")]
    assert [each.output for each in await results([books, films, wrapper], *calls)] == ["books:a", "films:b", "t:c"]


class Filters(TypedDict):
    year: int
    genre: NotRequired[str]


async def test_positional_only_and_keyword_catch_all_parameters():
    def power(base: int, exponent: int = 2, /) -> int:
        return base**exponent

    def find(title: str, **filters: Unpack[Filters]) -> object:
        return filters

    def label(**labels: int) -> object:
        return labels

    def lenient(city: str, **ignored) -> str:
        return city

    calls = [
        call("power", base=3),
        call("find", title="a", year="1999"),
        call("label", a=1),
        call("lenient", city="Oslo"),
    ]
    assert [each.output for each in await results([power, find, label, lenient], *calls)] == [
        9,
        {"year": 1999},
        {"a": 1},
        "Oslo",
    ]
    assert (tool(power)(2, 3), inspect.signature(tool(power))) == (8, inspect.signature(power))


async def test_a_typed_star_parameter_is_a_list():
    def total(*numbers: float) -> float:
        """Add numbers.

        Args:
            *numbers: What to add.
        """
        return sum(numbers)

    async def join(context: ToolContext, first: str, separator: str = "-", *rest: "str", upper: bool = False) -> str:
        assert context.run_id
        joined = separator.join([first, *rest])
        return joined.upper() if upper else joined

    def move(*point: *tuple[int, str]) -> object:
        return point

    def lenient(*ignored, city: str) -> str:
        return city

    class Shop:
        @tool
        def count(self, *items: str) -> int:
            return len(items)

    calls = [
        call("total", numbers=[1, "2.5"]),
        call("total"),
        call("join", first="a", rest=["b", "c"], upper=True),
        call("move", point=[1, "a"]),
        call("count", items=["tea", "cup"]),
        call("lenient", city="Oslo"),
    ]
    outputs = [each.output for each in await results([total, join, move, Shop().count, lenient], *calls)]
    assert outputs == [3.5, 0, "A-B-C", [1, "a"], 2, "Oslo"]
    numbers = {"type": "array", "items": {"type": "number"}, "description": "What to add.", "default": []}
    assert tool(total).parameters["properties"] == {"numbers": numbers}
    assert (tool(total)(1, 2), Shop().count("tea"), Shop().count()) == (3, 1, 0)
    with pytest.raises(TypeError, match="first"):
        tool(join)(context=None)


class Stop(BaseModel):
    city: str
    nights: int


def plan(stops: list[Stop], note: str = "", unit: Literal["km", "mi"] = "km", days: int | None = 1) -> object:
    return [stops, note, unit, days]


@pytest.mark.parametrize("planner", [plan, Tool(execute=plan, parameters=tool(plan).parameters)])
async def test_an_argument_with_one_clear_reading_is_converted(planner):
    stop = {"city": "Oslo", "nights": 2}
    good, nested, *refused = await results(
        [planner],
        call("plan", stops=json.dumps([stop]), note='["as sent"]', unit="MI", days="null"),
        call("plan", stops=[json.dumps(stop | {"nights": "2"})], note=12),
        call("plan", stops='[{"city": "Oslo"'),
        call("plan", stops=[], days="2.5"),
        call("plan", stops=[], note=1.10),
    )
    assert (good.output, nested.output) == ([[stop], '["as sent"]', "mi", None], [[stop], "12", "km", 1])
    assert [each.is_error for each in refused] == [True] * 3


class Walk(BaseModel):
    kind: Literal["walk"] = "walk"
    km: float = 1


class Ride(BaseModel):
    kind: Literal["ride"] = "ride"
    line: str = "A"


@pytest.mark.parametrize("leg", [Walk | Ride, Annotated[Walk | Ride, Field(discriminator="kind")]])
@pytest.mark.parametrize("answer", [{"kind": None, "line": None}, {"kind": "ride", "line": None}, {"line": "A"}])
async def test_a_union_member_without_its_tag_is_known_by_its_fields(leg, answer):
    model = ScriptedModel([json.dumps({"value": [answer]})])
    assert (await Agent(model=model).generate("hi", structured_output={"schema": list[leg]})).object == [Ride()]


TYPED = """
from typing import assert_type
from legato import Agent, Tool, tool

def plain(city: str) -> str: return city

@tool(timeout=1)
def decorated(count: int) -> float: return count

class Shop:
    @tool
    def stock(self, sku: str) -> int: return 1

tools = [plain, decorated]
Agent(model="a/b", tools=tools)
named = {"a": plain, "b": decorated}
Agent(model="a/b", tools=named)
bare: list[Tool] = [decorated, Shop().stock, Tool(name="client")]
assert isinstance(decorated, Tool)
assert_type(decorated(1), float)
assert_type(Shop().stock(sku="a"), int)
decorated("one")  # type: ignore[arg-type]
"""


@pytest.mark.slow
def test_ordinary_code_passes_mypy():
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", "--follow-imports=silent", "-c", TYPED]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
