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


async def test_a_model_is_set_up_once_and_keeps_its_private_attributes():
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
