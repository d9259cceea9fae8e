"""Previews of an object whose JSON is still arriving."""

from __future__ import annotations

import re
from typing import Any

from legato._json import jsonable, well_formed
from legato.loop.contracts.events import Event, RunFinish, StepReset, StepStart
from legato.models import TextDelta
from legato.schemas import Schema

NO_NEWS: Any = object()
"""Stands for "this event changes nothing that the reader wants", since None is a JSON value."""

_GROWTH = 1.03  # The text is parsed again only when it has grown by this factor, which keeps the total work linear.


class PartialObjects:
    """Follows a run's events. Without `from_text`, only the finished object is shown."""

    def __init__(self, schema: Schema, *, from_text: bool) -> None:
        self._schema = schema
        self._from_text = from_text
        self._last = NO_NEWS
        self._start_over()

    def after(self, event: Event) -> Any:
        """The object as it stands after `event`, or `NO_NEWS` if it has not changed."""
        value = self._last
        if isinstance(event, StepStart | StepReset):
            self._start_over()
        elif isinstance(event, RunFinish) and event.result.object is not None:
            value = jsonable(event.result.object)
        elif isinstance(event, TextDelta) and self._from_text:
            value = self._after_text(event.text)
        if value is self._last or value == self._last:  # `==` walks a list or a dict even to compare it with itself.
            return NO_NEWS
        self._last = value
        return value

    def _start_over(self) -> None:
        self._pieces: list[str] = []
        self._length = 0
        self._length_when_parsed = 0

    def _after_text(self, text: str) -> Any:
        self._pieces.append(text)
        self._length += len(text)
        if self._length < self._length_when_parsed * _GROWTH:
            return self._last
        self._length_when_parsed = self._length
        try:
            return self._parse("".join(self._pieces))
        except ValueError:
            return self._last

    def _parse(self, text: str) -> Any:
        from pydantic_core import from_json

        start = re.search("{" if self._schema.is_object else r"[\[{]", text)
        if start is None:
            return self._last
        value = from_json(well_formed(text[start.start() :]), allow_partial="trailing-strings")
        # Providers demand an object at the root, so any other kind of value arrives under the key "value".
        is_wrapped = not self._schema.is_object and isinstance(value, dict) and value.keys() <= {"value"}
        return value.get("value", self._last) if is_wrapped else value
