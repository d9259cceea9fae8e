"""How many legs a process executes at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from legato.errors import LimitError


class Place:
    """The room for one leg. Any thread may give it back."""

    def __init__(self, taken: set[Place]) -> None:
        self.is_kept = False
        """Set by the leg that the place is for, which then gives it back itself."""
        self._taken = taken
        taken.add(self)

    def give_back(self) -> None:
        """Calling this again does nothing."""
        self._taken.discard(self)


class Places:
    """Counts legs from their start until they end or wait."""

    def __init__(self, limit: int | None = None) -> None:
        self.limit = limit
        self._taken: set[Place] = set()

    @contextmanager
    def taken(self) -> Iterator[Place]:
        """A place, which is given back after the block unless it is kept. Raises `LimitError`."""
        if self.limit is not None and len(self._taken) >= self.limit:
            raise LimitError(f"The server is at its limit of {self.limit} runs.")
        place = self.force()
        try:
            yield place
        finally:
            if not place.is_kept:
                place.give_back()

    def force(self) -> Place:
        """A place for work that has been accepted already, even past the limit."""
        return Place(self._taken)
