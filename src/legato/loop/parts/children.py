"""The sub-agents that a run has started in the background, and not yet recorded."""

from __future__ import annotations

import asyncio
from typing import NamedTuple, Protocol

from legato.loop.contracts.operations import CallOutcome
from legato.messages import ToolCall


class CallUnderWay(Protocol):
    """See `legato.loop.steps.call.RunningCall`."""

    call: ToolCall
    outcome: CallOutcome
    is_finished: bool

    async def perform(self) -> CallOutcome:
        """Make the call."""

    def give_up(self) -> None:
        """Give the call a result that says how far it came."""


class BackgroundCall(NamedTuple):
    """A call, and the task that makes it."""

    call: CallUnderWay
    task: asyncio.Task[CallOutcome]


class Children:
    """At most `limit` of them work at once."""

    def __init__(self, limit: int) -> None:
        self.running: dict[str, BackgroundCall] = {}
        """By call id, in the order in which they began."""
        self._limit = limit
        self._places: asyncio.Semaphore | None = None

    def start(self, call: CallUnderWay) -> None:
        """Make the call in a task of its own."""
        places = self._places = self._places or asyncio.Semaphore(self._limit)

        async def in_turn() -> CallOutcome:
            async with places:
                return await call.perform()

        self.running[call.call.tool_call_id] = BackgroundCall(call, asyncio.create_task(in_turn()))
