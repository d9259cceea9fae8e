"""Where in a prompt the current turn begins."""

from __future__ import annotations

from collections.abc import Sequence

from legato.loop.contracts.processor import ProcessorContext
from legato.messages import Message

SUMMARY_ID = "summary"


def latest_question(messages: Sequence[Message], context: ProcessorContext) -> Message | None:
    """The user message that the run answers.

    A summary and a request to mend a reply have the user's role too. So may a message that another processor adds at
    a later step, which is why the question of the run's first prompt is remembered.
    """
    latest = None
    for message in reversed(messages):
        if message.role != "user" or message.id == SUMMARY_ID or context.is_aside(message):
            continue
        if message.id == context.state.setdefault("question_id", message.id):
            return message
        latest = latest or message
    return latest
