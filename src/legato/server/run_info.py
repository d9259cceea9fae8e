"""What an encoder may know of a run besides its events and its result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from legato.messages import Message
from legato.run.config.request import ResumedRun, RunRequest
from legato.run.contracts.pause import Decisions
from legato.run.execution import Execution


@dataclass(frozen=True)
class RunInfo:
    """Facts that are fixed when a run starts."""

    run_id: str
    message_id: str
    """The id of the run's first message."""
    decisions: Decisions
    keeps_requests: bool
    earlier_messages: Callable[[], Sequence[Message]]
    """For a run that has ended and has no thread: the guarded conversation before it, for the client to keep."""

    @classmethod
    def of(cls, request: RunRequest, execution: Execution) -> RunInfo:
        """The facts about this execution of this request."""
        plan = request.plan

        def earlier_messages() -> Sequence[Message]:
            if plan.uses_thread:
                return []
            context_ids = {message.id for message in plan.context}  # By id, since a guard may have edited the text.
            return [message for message in execution.opening if message.id not in context_ids]

        return cls(
            run_id=execution.run_id,
            message_id=execution.first_message_id,
            decisions=request.decisions if isinstance(request, ResumedRun) else {},
            keeps_requests=plan.keep_requests,
            earlier_messages=earlier_messages,
        )
