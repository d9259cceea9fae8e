"""Previews of an object whose JSON is still arriving."""

from __future__ import annotations

import contextlib
import re
from typing import Any

from legato._json import jsonable, well_formed
from legato.models import TextDelta
from legato.run.contracts.events import Event, RunFinish, StepReset, StepStart
from legato.schemas import Schema

_GROWTH = 1.03  # parsing again only when the text has grown by this much keeps the total linear


class PartialObjects:
    """Follows a run's events."""

    def __init__(self, schema: Schema, nothing: Any, *, from_text: bool) -> None:
        self._schema, self._nothing, self._from_text = schema, nothing, from_text
        self._pieces: list[str] = []
        self._length = self._parsed_at = 0
        self._last = nothing

    def after(self, event: Event) -> Any:
        """The object as it now stands, or `nothing` if that is not news."""
        value = self._last
        if isinstance(event, StepStart | StepReset):
            self._pieces, self._length, self._parsed_at = [], 0, 0
        elif isinstance(event, RunFinish) and event.result.object is not None:
            value = jsonable(event.result.object)
        elif isinstance(event, TextDelta) and self._from_text:
            self._pieces.append(event.text)
            self._length += len(event.text)
            if self._length >= self._parsed_at * _GROWTH:
                self._parsed_at = self._length
                with contextlib.suppress(ValueError):
                    value = self._parse("".join(self._pieces))
        if value == self._last:
            return self._nothing
        self._last = value
        return value

    def _parse(self, text: str) -> Any:
        from pydantic_core import from_json

        start = re.search("{" if self._schema.is_object else r"[\[{]", text)
        value = from_json(well_formed(text[start.start() :]) if start else "", allow_partial="trailing-strings")
        if self._schema.is_object or not isinstance(value, dict) or value.keys() - {"value"}:
            return value
        return value.get("value", self._last)
