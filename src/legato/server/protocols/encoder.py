"""What an encoder of streams is, and what it may know of a run besides the run's events."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from legato.loop.contracts.events import Event
from legato.loop.contracts.pause import Decisions
from legato.loop.contracts.result import Result
from legato.messages import Message

Data = dict[str, Any]


@dataclass(frozen=True)
class RunInfo:
    """Facts that are fixed when a run starts."""

    run_id: str
    message_id: str
    """The id of the run's first message."""
    agent_name: str
    """The agent that was called."""
    decisions: Decisions
    keeps_requests: bool
    has_thread: bool
    """Without a thread the client keeps the conversation, so it has to be given all that the next prompt needs."""
    may_reset_steps: bool
    """Whether a step's text may be taken back, and asked for again."""


class Encoder(Protocol):
    """Spells one run in one kind of stream."""

    HEADERS: ClassVar[Mapping[str, str]]

    def encode(self, event: Event) -> str:
        """The text for any event but the run's last."""

    def finish(self, result: Result[Any], earlier: Sequence[Message]) -> str:
        """The text that ends the stream. Without a thread, `earlier` is the conversation before the run."""

    def fail(self, message: str, result: Result[Any]) -> str:
        """The text that ends the stream of a run that raised."""
