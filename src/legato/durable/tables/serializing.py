"""The versioned JSON in which DBOS stores values, in place of pickle."""

from __future__ import annotations

import json
from typing import Any

from dbos import Serializer

from legato._json import dumps_ascii
from legato._numbers import parse_number
from legato.errors import StoreError
from legato.runs.journal import StoredError

VERSION = 3
"""In version 3, a run is in the tables of `Runs`, and DBOS has only its checkpoints. See `upgrade/` for the others."""


class StoredFailure(Exception):
    """An exception that DBOS has stored, as JSON data."""

    def __init__(self, data: dict[str, Any]) -> None:
        super().__init__(data.get("message"))
        self.data = data


class VersionedJson(Serializer):
    """The text is ASCII, so any `str` can be stored."""

    def name(self) -> str:
        return "legato_json"

    def serialize(self, data: Any) -> str:
        content = {"failure": StoredError.from_error(data)} if isinstance(data, BaseException) else {"value": data}
        return dumps_ascii({"version": VERSION, **content})

    def deserialize(self, serialized_data: str) -> Any:
        stored = parse_json(serialized_data)
        if stored["version"] > VERSION:
            raise StoreError(f"This run has format version {stored['version']}, not {VERSION}. Upgrade Legato.")
        return StoredFailure(stored["failure"]) if "failure" in stored else stored["value"]


def parse_json(text: str) -> Any:
    """Read what `dumps_ascii` wrote, with every digit of its numbers."""
    return json.loads(text, parse_float=parse_number)
