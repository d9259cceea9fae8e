"""A record's key is its full path in the run, such as `2:review[7]/0:ask@3`.

Each part between slashes has the position of a node in its workflow and the id of a step. `[7]` is the index of an
item in a `foreach`, `@3` is the pass of a loop, and a closing `?` marks the decision of a condition.
"""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import unquote

_RESERVED = re.compile(r"[%/\[\]@#?]")
_PART = re.compile(r"(\d+):([^\[@?]*)(?:\[(\d+)\])?(?:@\d+)?\??")


class KeyPart(NamedTuple):
    """One level of a key."""

    position: int
    step_id: str
    item: int | None


def escape(step_id: str) -> str:
    """A step's id as it stands in a key."""
    return _RESERVED.sub(lambda match: f"%{ord(match[0]):02X}", step_id)


def parse_key(key: str) -> list[KeyPart]:
    """The levels of a key, from the outermost. Raises `ValueError`."""
    parts = []
    for text in key.split("/"):
        match = _PART.fullmatch(text)
        if not match:
            raise ValueError(f"{key!r} is not the key of a step")
        position, step_id, item = match.groups()
        parts.append(KeyPart(int(position), unquote(step_id), None if item is None else int(item)))
    return parts


def path_of(key: str) -> tuple[str, ...]:
    """The step ids in a key, from the outermost."""
    return tuple(part.step_id for part in parse_key(key))


def index_of(key: str) -> int | None:
    """The index in the nearest `foreach`."""
    items = [part.item for part in parse_key(key) if part.item is not None]
    return items[-1] if items else None


def parent_of(key: str) -> str:
    """The key of the `foreach` that this item is in, or else of the enclosing workflow. It is empty at the top."""
    return key.rpartition("[" if key.endswith("]") else "/")[0]


def suspension_id(key: str, number: int) -> str:
    """The id of the step's `number`th suspension."""
    return f"{key}#{number}"


def key_of_suspension(identifier: str) -> str:
    """The key of the step that a suspension belongs to."""
    return identifier.rpartition("#")[0]
