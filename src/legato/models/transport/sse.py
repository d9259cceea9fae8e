"""Server-sent events: bytes in, split anywhere, and the data of each event out."""

from __future__ import annotations

from collections.abc import Iterator

_LINE_FEED = ord("\n")  # bytes are searched for a number several times faster than for other bytes
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class EventSplitter:
    """Gathers the `data` of each event. Names and ids are dropped: every provider repeats the type in the data."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._after_carriage_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of the events that `chunk` completes."""
        if self._after_carriage_return:  # the chunks may have been split inside "\r\n"
            chunk = chunk.removeprefix(b"\n")
        self._after_carriage_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

        already_searched = max(0, len(self._pending) - 1)
        self._pending += chunk
        end = self._pending.rfind(b"\n\n", already_searched)
        if end < 0:
            return []
        events = bytes(self._pending[:end])
        del self._pending[: end + 2]
        return list(filter(None, _split_data(events)))

    def finish(self) -> bytes:
        """The data of a last event that no blank line closed. The data may be cut short."""
        return _parse_data(bytes(self._pending))


def _split_data(events: bytes) -> Iterator[bytes]:
    """The data of each event. If every event is a single `data` line, as is usual, one split finds it all."""
    if events.startswith(b"data:"):
        values = events.removeprefix(b"data:").split(b"\n\ndata:")
        if events.count(b"\n") == 2 * (len(values) - 1):
            return map(bytes.strip, values)
    return map(_parse_data, events.split(b"\n\n"))


def _parse_data(event: bytes) -> bytes:
    if event[:5] == b"data:" and _LINE_FEED not in event:
        return event[5:].strip()
    lines = event.removeprefix(_BYTE_ORDER_MARK).split(b"\n")
    values = [line[5:].removeprefix(b" ") for line in lines if line.startswith(b"data:")]
    return b"\n".join(values).strip()
