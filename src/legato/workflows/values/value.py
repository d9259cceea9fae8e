"""Values between steps: JSON data, and a note of the Python types that JSON would lose.

Every value is stored as soon as it is made, and each reader loads a copy. So a step sees the same input whether or not
the run was interrupted, and no step can change what another step gave.
"""

from __future__ import annotations

import enum
import functools
import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from types import MappingProxyType
from typing import Any, NoReturn, Self
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct
from pydantic import BaseModel, TypeAdapter

from legato._json import MAX_DEPTH, dumps, jsonable, to_data
from legato._numbers import LongNumber
from legato.errors import ConfigError
from legato.workflows.values.declared import stored_name
from legato.workflows.values.instances import attributes_of, build, checksum_of, fields_of, has_set_up, set_attributes

_SCALARS = frozenset({str, int, bool, type(None), LongNumber})
_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_SPECIAL_DICTS: dict[str, Any] = {"Counter": Counter, "OrderedDict": OrderedDict}
_ATTRIBUTES = "__attributes__"  # Among the fields of an instance: whatever else the instance holds.


class Shape(Struct, frozen=True, omit_defaults=True, dict=True):
    """How to turn JSON data back into a Python value. Plain JSON has no shape."""

    kind: str
    """A collection's name, `float`, `datetime`, `dict`, `pairs` (a dict with other keys), `fields` or `whole`."""
    name: str | None = None
    """The class of `fields` and `whole`, or a `defaultdict`'s factory, as `module:name`. Or a `datetime`'s zone."""
    parts: dict[str, Shape] = {}
    """The shapes of the members that have one, by key or index."""
    each: Shape | None = None
    """In place of `parts`: the shape that all items share."""
    unset: tuple[str, ...] = ()
    """The fields of a pydantic model that were left to their defaults."""
    checksum: int | None = None
    """For `fields`: what shows whether the class has changed since."""
    inner: Shape | None = None
    """For a `Counter`, an `OrderedDict`, a `defaultdict` or a `deque`: the shape of the plain dict or list."""
    max_length: int | None = None
    """For a `deque`: its `maxlen`."""

    @property
    def named_class(self) -> Any:
        """The class that `name` stands for. JSON cannot hold it, so a shape that was read has none until `bind`."""
        return vars(self).get("class")

    def bind(self, kind: type | None) -> Self:
        """Say which class `name` stands for."""
        vars(self)["class"] = kind
        return self

    def is_same(self, other: Shape | None) -> bool:
        """Whether the shapes are equal and have the same classes. Two classes may have one name."""
        if other is None or self != other:
            return False
        pairs = zip(self.naming_classes(), other.naming_classes(), strict=True)
        return all(first.named_class is second.named_class for first, second in pairs)

    def naming_classes(self) -> Iterator[Shape]:
        """The shapes, here and inside, that name a class."""
        if self.name and self.kind != "datetime":
            yield self
        for member in (*(self.parts[key] for key in sorted(self.parts)), self.each, self.inner):
            if member:
                yield from member.naming_classes()


class Value(Struct, frozen=True, omit_defaults=True, gc=False):
    """A stored value."""

    data: Any = None
    shape: Shape | None = None

    def load(self) -> Any:
        """A new copy of the Python value. Raises `ConfigError` if the data is damaged, or its class refuses it now."""
        try:
            return _decode(self.data, self.shape)
        except Exception as error:  # Each class, and each library, has errors of its own.
            raise ConfigError(f"A stored value cannot be loaded ({type(error).__name__}: {error}).") from error

    def as_json(self) -> Any:
        """A new copy of the value as JSON data, for people and other programs."""
        return self.load() if self.shape is None else jsonable(self.load())

    def items(self) -> list[Value] | None:
        """The items of a list or a tuple, or None for any other value."""
        shape = self.shape
        if not isinstance(self.data, list) or (shape and shape.kind not in ("list", "tuple")):
            return None
        return [Value(item, _shape_of_item(shape, index)) for index, item in enumerate(self.data)]


class StateView(Mapping[str, Any]):
    """A run's state as a step reads it. This loads only the keys that are read."""

    def __init__(self, stored: Mapping[str, Value]) -> None:
        self._stored = stored

    def __getitem__(self, key: str) -> Any:
        return self._stored[key].load()

    def __setitem__(self, key: str, value: object) -> NoReturn:
        raise TypeError(f"The state is read-only. Use context.set_state({{{key!r}: ...}}).")

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)

    def __repr__(self) -> str:
        return repr(dict(self))


def store(value: object) -> Value:
    """Raises `ValueError` for a value that would not come back as it is."""
    return _encode(value, depth=0)


def list_of(items: Sequence[Value], kind: str = "list") -> Value:
    """The list of these values."""
    data = [item.data for item in items]
    parts = {str(index): item.shape for index, item in enumerate(items) if item.shape}
    if not parts:
        return Value(data, None if kind == "list" else Shape(kind))
    first = items[0].shape
    if first and all(first.is_same(item.shape) for item in items[1:]):
        return Value(data, Shape(kind, each=first))
    return Value(data, Shape(kind, parts=parts))


def dict_of(members: Mapping[str, Value]) -> Value:
    """The dict of these values."""
    parts = {key: member.shape for key, member in members.items() if member.shape}
    data = {key: member.data for key, member in members.items()}
    return Value(data, Shape("dict", parts=parts) if parts else None)


# Storing


class _MemberError(ValueError):
    """Names the innermost field or attribute that cannot be stored."""


def _encode(value: Any, depth: int) -> Value:
    kind = type(value)
    if kind in _SCALARS:
        return Value(value)
    if depth > MAX_DEPTH:
        raise ValueError(f"it contains itself, or is nested deeper than {MAX_DEPTH} levels")
    if kind is list and _is_flat_json(value):
        return Value(value.copy())
    if kind in (list, tuple):
        return list_of([_encode(item, depth + 1) for item in value], kind.__name__)
    if kind in (set, frozenset):  # A set's own order differs between processes, which compare stored inputs.
        members = [_encode(member, depth + 1) for member in value]
        return list_of(sorted(members, key=dumps), kind.__name__)
    if kind is deque:
        plain = _encode(list(value), depth)
        return Value(plain.data, Shape("deque", inner=plain.shape, max_length=value.maxlen))
    if isinstance(value, enum.Enum):
        return _encode_whole(value)
    if isinstance(value, float):
        return Value(float(value)) if math.isfinite(value) else Value(str(float(value)), Shape("float"))
    if kind is datetime:
        zone = value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
        return Value(value.isoformat(), Shape("datetime", zone))
    if kind in (dict, MappingProxyType, StateView):  # A read-only view stands for the dict that it shows.
        return _encode_mapping(value, depth)
    if kind in (Counter, OrderedDict, defaultdict):
        plain = _encode_mapping(value, depth)
        factory = _factory_of(value)
        shape = Shape(kind.__name__, factory and stored_name(factory), inner=plain.shape)
        return Value(plain.data, shape.bind(factory))
    fields = fields_of(value)
    if fields is None:
        return _encode_whole(value)
    try:
        return _encode_fields(value, fields, depth)
    except ValueError:
        if isinstance(value, BaseModel):  # The model may have a serializer of its own for the field.
            with suppress(ValueError):
                return _encode_whole(value)
        raise


def _is_flat_json(items: list[Any]) -> bool:
    """A long list of numbers, such as an embedding, is spared a walk in Python."""
    kinds = set(map(type, items))
    return kinds <= _SCALARS or (kinds == {float} and all(map(math.isfinite, items)))


def _encode_mapping(mapping: Mapping[Any, Any], depth: int) -> Value:
    if all(type(key) is str for key in mapping):
        return dict_of({key: _encode(member, depth + 1) for key, member in mapping.items()})
    return list_of([_encode([key, member], depth) for key, member in mapping.items()], "pairs")


def _factory_of(mapping: Mapping[Any, Any]) -> Any:
    factory = getattr(mapping, "default_factory", None)
    if factory is not None and not isinstance(factory, type):
        raise ValueError("a defaultdict comes back only if its factory is a class, such as list or int")
    return factory


def _encode_fields(value: Any, fields: Mapping[str, Any], depth: int) -> Value:
    """Field by field, so that loading runs no validator a second time, and a field keeps its own class."""
    kind: Any = type(value)
    encoded = _encode_members(kind, fields, depth)
    if attributes := attributes_of(value, fields):
        encoded[_ATTRIBUTES] = dict_of(_encode_members(kind, attributes, depth))
    members = dict_of(encoded)
    unset: tuple[str, ...] = ()
    if isinstance(value, BaseModel):
        unset = tuple(name for name in fields if name not in value.model_fields_set)
    parts = members.shape.parts if members.shape else {}
    shape = Shape("fields", stored_name(kind), parts, unset=unset, checksum=checksum_of(kind)).bind(kind)
    if has_set_up(kind):
        _check_set_up(members.data, shape)
    return Value(members.data, shape)


def _check_set_up(data: Any, shape: Shape) -> None:
    try:
        _decode(data, shape)
    except Exception as error:
        name = shape.named_class.__name__
        raise _MemberError(f"{name}.model_post_init raises {type(error).__name__} on the model's own fields") from None


def _encode_members(kind: type, members: Mapping[str, Any], depth: int) -> dict[str, Value]:
    encoded = {}
    for name, member in members.items():
        try:
            encoded[name] = _encode(member, depth + 1)
        except _MemberError:
            raise
        except ValueError as error:
            raise _MemberError(f"in {kind.__name__}.{name}, {error}") from None
    return encoded


def _encode_whole(value: Any) -> Value:
    """A date, a decimal, an enum, a message or the like, in the form that its library gives it."""
    kind: Any = type(value)
    try:
        if isinstance(value, Struct):
            data = to_data(value)
        else:
            data = _adapter(kind).dump_python(value, mode="json", round_trip=True)
        comes_back = _is_same(_decode_whole(kind, data), value)
    except Exception:  # Pydantic has many errors for a class that it does not know.
        comes_back = False
    if not comes_back:
        raise ValueError(f"a value of type {kind.__name__} cannot be written as JSON and read back")
    return Value(data, Shape("whole", stored_name(kind)).bind(kind))


def _is_same(loaded: Any, value: Any) -> bool:
    if isinstance(value, BaseModel):  # Pydantic's own comparison leaves out the attributes that are not declared.
        fields = type(value).model_fields
        if attributes_of(loaded, fields) != attributes_of(value, fields):
            return False
    return type(loaded) is type(value) and bool(loaded == value)


@functools.lru_cache(maxsize=512)
def _adapter(kind: Any) -> TypeAdapter[Any]:
    if kind is bytes:
        return TypeAdapter(bytes, config={"ser_json_bytes": "base64", "val_json_bytes": "base64"})
    return TypeAdapter(kind)


# Loading


def _decode(data: Any, shape: Shape | None) -> Any:
    if shape is None:
        return _copy(data)
    if shape.kind == "float":
        return float(data)
    if shape.kind == "datetime":
        moment = datetime.fromisoformat(data)
        return moment.astimezone(ZoneInfo(shape.name)) if shape.name else moment
    if shape.kind == "dict":
        return _decode_members(data, shape)
    if shape.kind == "pairs":
        return dict(_decode_items(data, shape))
    if shape.kind in _COLLECTIONS:
        return _COLLECTIONS[shape.kind](_decode_items(data, shape))
    if shape.kind in _SPECIAL_DICTS:
        return _SPECIAL_DICTS[shape.kind](_decode(data, shape.inner))
    if shape.kind == "defaultdict":
        return defaultdict(shape.named_class, _decode(data, shape.inner))
    if shape.kind == "deque":
        return deque(_decode(data, shape.inner), shape.max_length)

    # A class that is gone leaves plain data, which the next step's own type then validates.
    kind = shape.named_class
    if shape.kind == "whole":
        return _decode_whole(kind, data) if kind else _copy(data)
    fields = _decode_members(data, shape)
    attributes = fields.pop(_ATTRIBUTES, {})
    return _build(kind, fields, attributes, shape) if kind else fields


def _copy(data: Any) -> Any:
    if type(data) is list:
        is_flat = {list, dict}.isdisjoint(map(type, data))
        return data.copy() if is_flat else [_copy(item) for item in data]
    if type(data) is dict:
        return {key: _copy(member) for key, member in data.items()}
    return data


def _decode_members(data: Mapping[str, Any], shape: Shape) -> dict[str, Any]:
    return {key: _decode(member, shape.parts.get(key)) for key, member in data.items()}


def _decode_items(data: Iterable[Any], shape: Shape) -> list[Any]:
    return [_decode(item, _shape_of_item(shape, index)) for index, item in enumerate(data)]


def _shape_of_item(shape: Shape | None, index: int) -> Shape | None:
    if shape is None:
        return None
    return shape.each or shape.parts.get(str(index))


def _decode_whole(kind: Any, data: Any) -> Any:
    if issubclass(kind, Struct):
        return msgspec.convert(data, kind)
    return _adapter(kind).validate_json(dumps(data), by_name=True)


def _build(kind: Any, fields: dict[str, Any], attributes: dict[str, Any], shape: Shape) -> Any:
    """An instance with these fields. If the class has changed, they are validated, or else given as a dict."""
    if shape.checksum == checksum_of(kind):
        instance = build(kind, fields, shape.unset)
        set_attributes(instance, attributes)
        return instance
    try:
        instance = _adapter(kind).validate_python(fields, by_name=True)
        declared = fields_of(instance) or ()
        set_attributes(instance, {name: member for name, member in attributes.items() if name not in declared})
    except (ValueError, TypeError, AttributeError):
        return fields
    return instance
