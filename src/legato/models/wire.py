"""Small tools for writing a request's JSON and reading a reply's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

Json = dict[str, Any]


def put(body: Json, path: str, value: object) -> None:
    """Set a dotted path. The dicts on the way are copied, since they may be the user's."""
    key, _, rest = path.partition(".")
    if rest:
        body[key] = dict(body.get(key) or {})
        put(body[key], rest, value)
    else:
        body[key] = value


def deep_merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Json:
    """`base` with `changes` on top. Where both have a dict under one key, the two dicts are merged too."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = deep_merge(merged[key], value)
        else:
            merged[key] = value
    return merged


def respell(value: Any, spell: Callable[[str], str]) -> Any:
    """An option with every key inside it spelled as the wire wants it."""
    if isinstance(value, Mapping):
        return {spell(key): respell(item, spell) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [respell(item, spell) for item in value]
    return value


def to_wire_names(args: Json, wire_names: Mapping[str, str]) -> Json:
    """A call's arguments as a provider gets them. `wire_names` has the names that differ, by the tool's own."""
    return {wire_names.get(name, name): value for name, value in args.items()}


def from_wire_names(args: Json, wire_names: Mapping[str, str]) -> Json:
    """The opposite of `to_wire_names`."""
    return to_wire_names(args, {wire_name: own_name for own_name, wire_name in wire_names.items()})


def merge_turns(turns: Iterable[Json], content_key: str) -> list[Json]:
    """Join neighbouring turns of one role. The given turns are not changed, since later requests reuse them."""
    merged: list[Json] = []
    last_role = None
    for turn in turns:
        if turn["role"] == last_role:
            merged[-1] = {"role": last_role, content_key: merged[-1][content_key] + turn[content_key]}
        else:
            merged.append(turn)
            last_role = turn["role"]
    return merged


def text_of(value: object) -> str:
    """A reply's field that must be text, or absent."""
    if type(value) is str:
        return value
    if value is None:
        return ""
    raise TypeError(f"expected text, found {type(value).__name__}")


def check_opaque(piece: Json, *id_keys: str) -> None:
    """Refuse a piece that is kept as it is, if its type or its ids would break each later request that holds it."""
    text_of(piece["type"])
    for key in id_keys:
        text_of(piece.get(key))


def count_of(usage: Mapping[str, Any] | None, key: str) -> int:
    """A token count in a reply, which may be null or absent."""
    if not usage:
        return 0
    return int(usage.get(key) or 0)
