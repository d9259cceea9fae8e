"""What compaction leaves of a conversation's early steps."""

from __future__ import annotations

from msgspec import Struct


class Summary(Struct, frozen=True):
    """What stands in a prompt for the early part of a conversation. A step is named by the id of its first message."""

    text: str
    through: str
    """The last step that the summary stands for."""
    kept: tuple[str, ...] = ()
    """The steps before that which stay in the prompt, word for word."""
