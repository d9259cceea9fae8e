"""JSON in and out, and the one policy on half a surrogate pair, which a `str` may hold and UTF-8 cannot.

A half is kept wherever Legato will read the text again, so that ids and file names stay exact. It becomes U+FFFD in
text for anyone else: see `well_formed`. msgspec refuses halves, so `_write` and `_read` hand such text to `json`.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from legato._frames import unique_key, unpack_frame

T = TypeVar("T")
MAX_DEPTH = 200


def _omit_exception(value: object) -> None:
    if not isinstance(value, BaseException):
        raise TypeError(f"{type(value).__name__} is not JSON")


_encode = msgspec.json.Encoder(enc_hook=_omit_exception).encode
_decode = msgspec.json.Decoder().decode


def to_data(value: object) -> Any:
    """Structs as plain dicts and lists. An exception becomes None: its text is never stored or sent."""
    return msgspec.to_builtins(value, enc_hook=_omit_exception)


def dumps(value: object) -> str:
    """Compact JSON that `loads` reads back unchanged."""
    return _write(value, _escape_halves).decode()


def dumps_for_wire(value: object) -> bytes:
    """Compact JSON in valid UTF-8, since providers refuse half a surrogate pair even when it is escaped."""
    return _write(value, well_formed)


def _write(value: object, mend: Callable[[str], str]) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return mend(json.dumps(to_data(value), ensure_ascii=False, separators=(",", ":"))).encode()


def _read(data: str | bytes, kind: Any, parse_constant: Callable[[str], object]) -> Any:
    try:
        return _decode(data) if kind is Any else msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError):
        return msgspec.convert(json.loads(data, parse_constant=parse_constant), kind)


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
    if value is None or type(value) in (str, int, bool):
        return value
    from pydantic_core import to_jsonable_python

    try:
        return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="null", fallback=_jsonable_fallback)
    except UnicodeEncodeError:  # pydantic refuses half a surrogate pair in a key
        if isinstance(value, dict):
            return {str(key): jsonable(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [jsonable(item) for item in value]
        raise


def whole_data(value: object) -> Any:
    """Like `jsonable`, but raises `ValueError` for an object that has no other form than its `repr`."""
    if isinstance(value, dict) and all(type(key) is str for key in value):  # pydantic refuses some strings as keys
        return {key: whole_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [whole_data(item) for item in value]
    if value is None or type(value) in (str, int, bool):
        return value
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="null", fallback=_refuse_repr)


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
    if type(value) in (int, float):
        digits = str(value)
        changed = change(digits)
        if changed != digits:
            return changed
    return value
