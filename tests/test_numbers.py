"""A number keeps its digits, wherever JSON is read."""

import contextlib
import copy
import json
import math
import pickle
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict

from legato import Agent, Approve, Memory, Tool, tool
from legato._json import dumps, dumps_for_wire, loads
from legato.schemas import schema_of
from legato.testing import ScriptedModel, call
from legato.workflows import StepContext, Workflow, step

DIGITS = "1.000000000000000001"
TOTAL = f'{{"total": {DIGITS}}}'


class Bill(BaseModel):
    model_config = ConfigDict(strict=True)
    total: Decimal


class Mixed(BaseModel):
    bills: list[Bill | None]
    ratio: float | str
    count: int


async def test_structured_output():
    text = f'{{"bills": [{TOTAL}], "ratio": {DIGITS}, "count": 12345678901234567891.0}}'
    found = (await Agent(model=ScriptedModel([text])).generate("Hi", structured_output={"schema": Mixed})).object
    assert (found.bills[0].total, found.ratio, found.count) == (Decimal(DIGITS), 1.0, 12345678901234567891)
    assert type(found.ratio) is float


@pytest.mark.parametrize("has_thread", [False, True])
@pytest.mark.parametrize("is_edited", [False, True])
async def test_tool_arguments_through_a_pause(has_thread, is_edited, tmp_path):
    paid = []

    @tool(requires_approval=True)
    def pay(total: Decimal) -> str:
        paid.append(total)
        return "paid"

    model = ScriptedModel([call("pay", **loads('{"total": 2}' if is_edited else TOTAL)), "Done."])
    agent = Agent(model=model, tools=[pay], memory=Memory(f"sqlite:///{tmp_path}/m.db") if has_thread else None)
    options = {"memory": {"thread": "t", "resource": "r"}} if has_thread else {}
    paused = await agent.generate("Pay.", **options)
    decisions = {paused.pending_tool_calls[0].tool_call_id: Approve(loads(TOTAL) if is_edited else None)}
    await agent.resume(decisions, **(options or {"state": paused.state}))
    assert paid == [Decimal(DIGITS)]
    assert DIGITS in dumps(model.requests[-1].messages)


async def test_a_tool_with_a_json_schema_gets_a_float_and_can_give_it_back():
    schema = loads(f'{{"type": "object", "properties": {{"total": {{"type": "number", "minimum": {DIGITS}}}}}}}')
    echo = Tool(name="echo", parameters=schema, execute=lambda total: [total, total * 2])
    result = await Agent(model=ScriptedModel([call("echo", **loads(TOTAL)), "Done."]), tools=[echo]).generate("Hi")
    assert result.tool_results[0].text == f"[{DIGITS},2.0]"


async def test_a_workflows_input_answer_and_snapshot():
    @step(resume_schema=Bill)
    def ask(untyped, context: StepContext):
        return [untyped, context.resume_data] if context.is_resumed else context.suspend()

    def add(bills: list[Bill]) -> Decimal:
        return bills[0].total + bills[1].total

    flow = Workflow("w").then(ask).then(add)
    paused = await flow.start(loads(TOTAL))
    assert (await flow.resume(loads(TOTAL), snapshot=paused.snapshot)).result == 2 * Decimal(DIGITS)


@pytest.mark.parametrize("text", ["0.1", "1.10", "1e22", "0.30000000000000004", "-0.0", "1e-99999999999999999999"])
def test_a_number_that_fits_is_a_plain_float(text):
    assert (type(loads(text)), loads(text)) == (float, float(text))


def test_copies_keep_the_digits():
    number = loads(DIGITS)
    assert dumps([copy.deepcopy(number), pickle.loads(pickle.dumps(number))]) == f"[{DIGITS},{DIGITS}]"


NUMBERS = st.from_regex(r"-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,24})?([eE][+-]?[0-9]{1,3})?", fullmatch=True)


@given(NUMBERS, st.sampled_from(["", "é", "\\ud83d"]))
def test_any_number_is_written_back_with_its_value(number, neighbour):
    value = loads(f'[{number}, "{neighbour}"]')
    if 0 < abs(float(number)) < math.inf:
        for written in (dumps(value), dumps_for_wire(value)):
            assert json.loads(written, parse_float=Decimal)[0] == Decimal(number)


@given(NUMBERS, st.sampled_from([Decimal, int, float, str, int | Decimal, float | None, list[int]]))
def test_any_number_fits_a_type_or_is_a_value_error(number, kind):
    with contextlib.suppress(ValueError):
        found = schema_of(dict[str, kind]).parse(f'{{"a": {number}}}')["a"]
        if kind is Decimal and 0 < abs(float(number)) < math.inf:
            assert found == Decimal(number)


async def test_half_of_a_surrogate_pair_beside_a_number_costs_no_digits():
    flow = Workflow("w").then(step(lambda _, context: context.suspend(), id="ask"))
    assert DIGITS in (await flow.start([loads(DIGITS), "\ud83d"])).snapshot
