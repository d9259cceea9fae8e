"""The events of a durable run, which may execute here, in another process, or have ended long ago."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from legato.durable.relay import Relay
from legato.errors import ConfigError
from legato.loop.config.plan import Plan
from legato.loop.contracts.events import ApprovalRequest, Event, RunFinish, RunStart, Sink, StepFinish, StepStart
from legato.loop.contracts.result import FinishReason, Result
from legato.messages import Message
from legato.models import ReasoningDelta, TextDelta


def show_text(message: Message, sink: Sink) -> None:
    """Send a stored reply's reasoning and text, each in one piece."""
    if message.reasoning:
        sink.put(ReasoningDelta(message.reasoning))
    if message.text:
        sink.put(TextDelta(message.text))


class StreamedRun:
    """What `Stream` reads. The steps that this process does not execute are shown from the stored result."""

    def __init__(self, plan: Plan, run_id: str, run: Callable[[Relay[Event]], Awaitable[Result[Any]]]) -> None:
        self.plan = plan
        self.run_id = run_id
        self._run = run
        self._steps_shown = 0
        self._approvals_shown: set[str] = set()

    async def run(self, sink: Sink) -> Result[Any]:
        """Wait for the end of the run. The last event comes only once the result is stored."""
        relay = Relay[Event](lambda event: self._pass_on(event, sink))
        sink.put(RunStart(self.run_id))
        try:
            result = await self._run(relay)
        finally:
            relay.close()
        self._show_the_rest(result, sink)
        sink.put(RunFinish(result))
        return result

    async def send(self, messages: Sequence[Message]) -> None:
        """See `Streamable`."""
        raise ConfigError("A durable run takes no messages while it is under way.")

    def result_so_far(self, finish_reason: FinishReason) -> None:
        """A durable run goes on when its reader leaves, so there is no such result."""

    def _pass_on(self, event: Event, sink: Sink) -> None:
        if isinstance(event, StepFinish):
            self._steps_shown = event.step.number
        elif isinstance(event, ApprovalRequest):
            self._approvals_shown.add(event.call.tool_call_id)
        if not isinstance(event, RunStart | RunFinish):
            sink.put(event)

    def _show_the_rest(self, result: Result[Any], sink: Sink) -> None:
        for step in result.steps[self._steps_shown :]:
            sink.put(StepStart(step.number))
            show_text(step.message, sink)
            for call in step.tool_calls:
                sink.put(call)
            for tool_result in step.tool_results:
                sink.put(tool_result)
            sink.put(StepFinish(step))
        for pending in result.pending_tool_calls:
            if pending.needs_approval and pending.tool_call_id not in self._approvals_shown:
                sink.put(ApprovalRequest(pending))
