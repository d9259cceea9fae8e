"""What a run asks of whoever owns it and stores it, as `Runs` does. A direct call has no host."""

from __future__ import annotations

from typing import Protocol

from legato.loop.config.request import Admission
from legato.loop.parts.inbox import Inbox


class RunHost(Protocol):
    """A hosted run keeps promise 9: its thread gets the input at once, and each step and each started call at once."""

    key: str
    """The key that the run is to have."""
    inbox: Inbox
    is_streamed: bool
    """Whether the model is asked for its replies piece by piece. The run has events either way."""

    async def accept(self, admission: Admission) -> bool:
        """The input has passed its guards. Wait for the run's turn, and give whether the thread may have changed."""

    async def open(self, *, is_input_kept: bool) -> None:
        """Nothing can refuse the request any more. This may be called twice."""
