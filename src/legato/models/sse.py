"""Server-sent events: bytes in, split anywhere; each event's data out."""

from __future__ import annotations

_LINE_FEED = ord("\n")  # bytes are searched for a number several times faster than for other bytes


class EventSplitter:
    """Gathers the `data` of each event. Names and ids are dropped: every provider repeats the type in the data."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of the events that `chunk` completes."""
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        searched = max(0, len(self._pending) - 1)
        self._pending += chunk
        end = self._pending.rfind(b"\n\n", searched)
        if end < 0:
            return []
        events = bytes(self._pending[:end]).split(b"\n\n")
        del self._pending[: end + 2]
        return list(filter(None, map(_data, events)))

    def finish(self) -> bytes:
        """The data of a last event that no blank line closed. It may be cut short."""
        return _data(bytes(self._pending))


def _data(event: bytes) -> bytes:
    if event[:5] == b"data:" and _LINE_FEED not in event:
        return event[5:].strip()
    lines = event.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    return b"\n".join([line[5:].removeprefix(b" ") for line in lines if line.startswith(b"data:")]).strip()
