"""What an encoder of streams is, and what it may know of a run besides the run's events."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from legato.loop.contracts.events import Event
from legato.loop.contracts.pause import Decisions
from legato.loop.contracts.result import Result
from legato.messages import Message


@dataclass(frozen=True)
class LegFacts:
    """Facts that are fixed when a leg of a run begins."""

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


class Encoder(ABC):
    """Spells one run in one kind of stream."""

    HEADERS: ClassVar[Mapping[str, str]]

    @abstractmethod
    def encode(self, event: Event) -> str:
        """The text for any event but the run's last."""

    @abstractmethod
    def finish(self, result: Result[Any], earlier: Sequence[Message]) -> str:
        """The text that ends the stream. Without a thread, `earlier` is the conversation before the run."""

    @abstractmethod
    def fail(self, message: str, result: Result[Any]) -> str:
        """The text that ends the stream of a run that raised."""

    def abort(self, result: Result[Any]) -> str:
        """The text that ends the stream of a run that was stopped."""
        return self.fail("The run was aborted.", result)

    def go_on(self, leg: LegFacts) -> None:  # noqa: B027 (most formats need not know)
        """The events of a further leg follow in the same stream."""
