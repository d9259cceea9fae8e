"""JSON in and out, and the one policy on half a surrogate pair, which a `str` may hold and UTF-8 cannot.

A half is kept wherever Legato will read the text again, so that ids and file names stay exact. It becomes U+FFFD in
text for anyone else: see `well_formed`. msgspec refuses halves, so `_write` and `_read` hand such text to `json`.
"""

from __future__ import annotations

import functools
import json
import math
import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from legato._frames import unique_key, unpack_frame
from legato._numbers import LongNumber, parse_number

T = TypeVar("T")
MAX_DEPTH = 200
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
_PLAIN = frozenset({str, int, bool, type(None), LongNumber})


def _omit_exception(value: object) -> None:
    if not isinstance(value, BaseException):
        raise TypeError(f"{type(value).__name__} is not JSON")


def _write_other(value: object) -> msgspec.Raw | None:
    if type(value) is LongNumber:
        return msgspec.Raw(repr(value))
    _omit_exception(value)
    return None


@functools.cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, float_hook=parse_number)


_encode = msgspec.json.Encoder(enc_hook=_write_other).encode


def to_data(value: object) -> Any:
    """Structs as plain dicts and lists. An exception becomes None: its text is never stored or sent."""
    return msgspec.to_builtins(value, builtin_types=(LongNumber,), enc_hook=_omit_exception)


def dumps(value: object) -> str:
    """Compact JSON that `loads` reads back unchanged."""
    return _write(value, _escape_halves).decode()


def dumps_ascii(value: object) -> str:
    """Like `dumps`, with all other characters escaped, for a terminal or a database of any encoding."""
    text = dumps(value)
    return text if text.isascii() else _BEYOND_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], text)


def dumps_for_wire(value: object) -> bytes:
    """Compact JSON in valid UTF-8, since providers refuse half a surrogate pair even when it is escaped."""
    return _write(value, well_formed)


def _write(value: object, mend: Callable[[str], str]) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return mend(_write_with_halves(value)).encode()


def _write_with_halves(value: object) -> str:
    """`json` would round a long number, so each passes through it as a marked string."""
    mark = os.urandom(16).hex()

    def mark_number(other: object) -> str | None:
        if type(other) is LongNumber:
            return f"{mark}{other!r}"
        _omit_exception(other)
        return None

    text = json.dumps(msgspec.to_builtins(value, enc_hook=mark_number), ensure_ascii=False, separators=(",", ":"))
    return re.sub(f'"{mark}([^"]*)"', r"\1", text) if mark in text else text


def _read(data: str | bytes, kind: Any, parse_constant: Callable[[str], object]) -> Any:
    try:
        return _decoder(kind).decode(data)
    except (msgspec.DecodeError, UnicodeError):
        return msgspec.convert(json.loads(data, parse_float=parse_number, parse_constant=parse_constant), kind)


def _escape_halves(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def well_formed(text: str) -> str:
    """`text` with its surrogate pairs joined, and U+FFFD for any half that is left."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def loads(data: str | bytes, max_depth: int = MAX_DEPTH) -> Any:
    """Parse JSON. Raises `ValueError` if it is malformed or nested deeper than `max_depth`."""
    try:
        value = _read(data, Any, _refuse_constant)
    except RecursionError:
        raise ValueError(f"JSON is nested deeper than {max_depth} levels") from None
    # Text that is short, or has few brackets, cannot be too deep, and is spared the walk.
    if len(data) > 2 * max_depth and _count_opening_brackets(data) > max_depth:
        check_depth(value, max_depth)
    return value


def json_or_text(text: str) -> Any:
    """The value that `text` spells, or `text` itself if it is not JSON."""
    try:
        return loads(text)
    except ValueError:
        return text


def _count_opening_brackets(data: str | bytes) -> int:
    if isinstance(data, str):
        return data.count("[") + data.count("{")
    return data.count(b"[") + data.count(b"{")


def decode_as(kind: type[T], text: str | bytes) -> T:
    """Read back what `dumps` wrote of a value of this type."""
    value: T = _read(text, kind, float)
    return value


def check_depth(value: object, max_depth: int = MAX_DEPTH) -> None:
    """Raise `ValueError` if lists and dicts are nested deeper than `max_depth`."""
    level: list[Any] = [[value]]
    for _ in range(max_depth + 1):
        deeper = []
        for container in level:
            for item in container.values() if type(container) is dict else container:
                if type(item) is dict or type(item) is list:
                    deeper.append(item)
        level = deeper
        if not level:
            return
    raise ValueError(f"JSON is nested deeper than {max_depth} levels")


def jsonable(value: object) -> Any:
    """A user's value as JSON data: models and dataclasses as dicts, dates as text, anything unknown as its `str`."""
    return _as_data(value, _jsonable_fallback, depth=0)


def whole_data(value: object) -> Any:
    """Like `jsonable`, but raises `ValueError` for an object that has no other form than its `repr`."""
    return _as_data(value, _refuse_repr, depth=0)


def _as_data(value: Any, fallback: Callable[[object], Any], depth: int) -> Any:
    """Plain JSON is copied here, because pydantic rounds a long number and refuses half a surrogate pair in a key."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if depth < MAX_DEPTH and isinstance(value, list | tuple):
        return [_as_data(item, fallback, depth + 1) for item in value]
    if depth < MAX_DEPTH and isinstance(value, dict) and all(type(key) is str for key in value):
        return {key: _as_data(item, fallback, depth + 1) for key, item in value.items()}
    if kind is float:
        return value if math.isfinite(value) else None
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="null", fallback=fallback)


def _refuse_repr(value: object) -> Any:
    data = jsonable(value)
    if data == repr(value):
        raise ValueError(f"it holds a value of type {type(value).__name__}.")
    return data


def _jsonable_fallback(value: object) -> Any:
    if isinstance(value, msgspec.Struct):
        return to_data(value)
    unpacked = unpack_frame(value)
    return str(value) if unpacked is value else unpacked


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """JSON data with `change` applied to every string, key and number. An unchanged number stays a number."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        mapped: dict[str, Any] = {}
        for key, item in value.items():
            new_key = unique_key(change(str(key)), mapped)  # two keys may be changed to the same text
            mapped[new_key] = map_strings(item, change)
        return mapped
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    if type(value) in (int, float, LongNumber):
        digits = str(value)
        changed = change(digits)
        if changed != digits:
            return changed
    return value
