"""A value reaches the next step whole, also through a snapshot, or it is refused by name."""

import threading
from collections import Counter, OrderedDict, UserDict, defaultdict, deque
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import pytest
from pydantic import BaseModel, ConfigDict, PrivateAttr, RootModel

from legato.workflows import StepContext, Workflow

T = TypeVar("T")


def wait(value: Any, context: StepContext) -> Any:
    return value if context.is_resumed else context.suspend()


async def carried(value):
    flow = Workflow("w").map(lambda _: value).then(wait)
    paused = await flow.start()
    paused.raise_for_status()
    return (await flow.resume(None, snapshot=paused.snapshot)).result


class Cart(BaseModel):
    model_config = ConfigDict(extra="allow")
    items: list[str]
    _seen: set[str] = PrivateAttr(default_factory=set)

    def model_post_init(self, context):
        self.items.append("gift")

    @cached_property
    def lock(self):
        return threading.Lock()


async def test_a_model_keeps_its_fields_and_private_attributes():
    cart = Cart(items=["pen"], _id=7)
    cart._seen.add("ink")
    cart._note = "undeclared"
    assert cart.lock
    loaded = await carried(cart)
    assert (loaded.items, loaded._seen, loaded._note) == (["pen", "gift"], {"ink"}, "undeclared")
    assert (loaded, loaded.model_dump()) == (cart, {"items": ["pen", "gift"], "_id": 7})


@dataclass
class Box(Generic[T]):
    item: T
    later: int = field(init=False, compare=False, repr=False)

    def __post_init__(self):
        self._history = [self.item]


class HasSlot:
    __slots__ = ("_count",)


@dataclass(slots=True)
class Slotted(HasSlot):
    item: int


async def test_a_dataclass_keeps_its_private_attributes():
    box, slotted = Box[int](1), Slotted(1)
    box._history.append(2)
    slotted._count = 3
    assert ((await carried(box))._history, (await carried(slotted))._count) == ([1, 2], 3)


class Doubled(NamedTuple("Doubled", [("number", int)])):
    def __new__(cls, number):
        return super().__new__(cls, 2 * number)


@pytest.mark.parametrize(
    "value",
    [
        Counter("hello"),
        Counter([(1, 2)]),
        OrderedDict(b=(1,), a=2),
        defaultdict(list, a=[{1}]),
        defaultdict(Counter, {1: Counter("a")}),
        defaultdict(None),
        deque([(1, 2)], maxlen=3),
        Doubled(1),
        RootModel[list[int]]([1]),
    ],
    ids=repr,
)
async def test_a_collection_keeps_its_class(value):
    assert repr(await carried([value, value])) == repr([value, value])


async def test_the_state_can_be_passed_on():
    assert (await Workflow("w").map(lambda _, context: context.state).start(state={"a": 1})).result == {"a": 1}


class Guarded(BaseModel):
    _lock: Any = PrivateAttr(default_factory=threading.Lock)


class Settings(dict):
    pass


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (Guarded(), "Guarded._lock"),
        (Box(threading.Lock()), "Box.item"),
        (defaultdict(lambda: 1), "its factory is a class"),
        (Settings(a=1), "type Settings"),
        (UserDict(a=1), "type UserDict"),
    ],
)
async def test_what_would_come_back_as_something_else_is_refused_by_name(value, said):
    assert said in str((await Workflow("w").map(lambda _: value).start()).error)


def billing(name, vat):
    class Invoice(BaseModel):
        net: int

        @property
        def gross(self):
            return self.net * (100 + vat) / 100

    def draft(net: int) -> Invoice:
        return Invoice(net=net)

    return Workflow(name).then(draft).map(lambda invoice: [Invoice(net=invoice.net)]).then(wait)


async def test_two_classes_of_one_name_stay_apart():
    german, swiss = billing("de", 19), billing("ch", 8.1)
    paused = [await flow.start(100) for flow in (german, swiss)]
    done = [await flow.resume(None, snapshot=run.snapshot) for flow, run in zip((german, swiss), paused, strict=True)]
    assert [run.result[0].gross for run in done] == [119.0, 108.1]


async def test_two_classes_of_one_name_stay_apart_in_one_run():
    def build():
        both = Workflow("both").parallel([billing("de", 19), billing("ch", 8.1)])
        return both.map(lambda by_country: [*by_country["de"], *by_country["ch"]])

    paused = await build().start(100)
    done = await build().resume_many({each.id: None for each in paused.suspended}, snapshot=paused.snapshot)
    assert [invoice.gross for invoice in done.result] == [119.0, 108.1]


class Page(BaseModel, Generic[T]):
    items: list[T]


async def test_a_generic_model_keeps_its_class_without_an_annotation():
    flow = Workflow("w").map(lambda _: Page[bytes](items=[b"a"])).then(wait)
    done = await flow.resume(None, snapshot=(await flow.start()).snapshot)
    assert type(done.result) is Page[bytes]


class Parsed(BaseModel):
    amount: Any

    def model_post_init(self, context):
        self.amount = int(self.amount.strip("$"))


async def test_a_model_that_cannot_be_set_up_twice_is_refused_by_name():
    failed = await Workflow("w").map(lambda _: Parsed(amount="$5")).start()
    assert "Parsed.model_post_init" in str(failed.error)
