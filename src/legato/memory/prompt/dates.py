"""Memory shows the model every time in UTC, so that times from different zones can be compared."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC

from msgspec.structs import replace

from legato.messages import Message


def in_utc(message: Message) -> Message:
    """The message with its time in UTC. A time without a zone is taken to be in UTC already."""
    created_at = message.created_at
    if created_at is not None and created_at.tzinfo is not None:
        with suppress(OverflowError):  # the first and the last day that a datetime can hold
            return replace(message, created_at=created_at.astimezone(UTC))
    return message
