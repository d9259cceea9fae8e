"""The dicts in which processors keep their own state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from legato._json import jsonable
from legato.loop.contracts.processor import id_of


class ProcessorStates:
    """Each processor has one dict for the run, and one for the turn, which is stored when the run pauses."""

    def __init__(self) -> None:
        self._for_run: dict[int, dict[str, Any]] = {}
        self._for_turn: dict[str, dict[str, Any]] = {}

    def for_run(self, processor: object) -> dict[str, Any]:
        """The processor's `state`."""
        return self._for_run.setdefault(id(processor), {})

    def for_turn(self, processor: object, all_processors: Sequence[object]) -> dict[str, Any]:
        """The processor's `turn_state`. Its key has to mean the same processor in another process."""
        name = id_of(processor)
        namesakes = [other for other in all_processors if id_of(other) == name]
        position = next((index for index, other in enumerate(namesakes) if other is processor), 0)
        return self._for_turn.setdefault(f"{name}#{position}", {})

    def dump(self) -> dict[str, dict[str, Any]]:
        """The turn's states, as JSON data."""
        return {key: jsonable(state) for key, state in self._for_turn.items() if state}

    def restore(self, stored: dict[str, dict[str, Any]]) -> None:
        """Take up the states that a paused run left. What this run has set already is kept."""
        for key, state in stored.items():
            current = self._for_turn.setdefault(key, {})
            current.update({**state, **current})

    def forget_turn(self) -> None:
        """Drop the turn's states."""
        self._for_turn.clear()
