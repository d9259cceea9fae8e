"""Moved to `legato.models.transport`."""

from legato.models.transport.sse import EventSplitter

__all__ = ["EventSplitter"]
