"""How much of a run its thread has stored."""

from __future__ import annotations

from collections.abc import Sequence

from legato.loop.contracts.memory import Turn
from legato.messages import Message


class OpenThread:
    """A run's turn in its thread. It sees to it that no message is handed to memory twice."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.turn_number: int | None = None
        """Memory gives a turn its number at the first write. A resumed run has the number from the start."""
        self.has_saved = False
        self._saved_messages = 0

    def unsaved(self, new_input: Sequence[Message], messages: Sequence[Message]) -> list[Message]:
        """What the thread lacks of the run's input and of the run's own messages."""
        if self.has_saved:
            return list(messages[self._saved_messages :])
        return [*new_input, *messages]

    def mark_saved(self, message_count: int, turn_number: int | None) -> None:
        """Note that the thread has the input, and this many of the run's own messages."""
        self.has_saved = True
        self._saved_messages = message_count
        self.turn_number = turn_number

    def mark_unsaved(self) -> None:
        """Note that the thread no longer has the input, which was all that it had of the run."""
        self.has_saved = False
        self.turn_number = None
