"""Where in a prompt the turn under way begins."""

from __future__ import annotations

from collections.abc import Sequence

from legato.messages import Message
from legato.run.contracts.processor import ProcessorContext

SUMMARY_ID = "summary"


def latest_question(messages: Sequence[Message], context: ProcessorContext) -> Message | None:
    """The user message that the run answers. A summary, or a request to mend a reply, has its role but is not it."""
    asked = [message for message in reversed(messages) if message.role == "user" and message.id != SUMMARY_ID]
    if not asked:
        return None
    first_seen = context.state.setdefault("question", asked[0].id)  # a run's first prompt has no such request
    return next((message for message in asked if message.id == first_seen), asked[0])
