"""Server-sent events."""

from __future__ import annotations

from legato._json import dumps

EVENT_STREAM = {"content-type": "text/event-stream; charset=utf-8"}
DONE = "data: [DONE]\n\n"


def server_sent(data: object) -> str:
    """One event. JSON has no line break, so no text can start another event."""
    return f"data: {dumps(data)}\n\n"
