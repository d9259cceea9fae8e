"""Amazon's binary event stream: bytes in, split anywhere, and each event out as JSON.

A frame is a prelude (the frame's length, the headers' length, and a CRC-32 of those two numbers), the headers,
the payload, and a CRC-32 of everything before it. Numbers are big-endian.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from zlib import crc32

from legato._json import dumps_for_wire
from legato.errors import ModelError
from legato.models.transport.failures import parse_error_body, provider_error

_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_STRING_TYPE = 7
# The size of a header's value, by type: true, false, four integers, a timestamp and a UUID.
# The two other types, bytes and strings, state their own size.
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class FrameSplitter:
    """Gives each event as `{"<event type>": <payload>}`, and raises `ModelError` for an exception frame."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """Yield the events that `chunk` completes. The events before a bad frame are yielded before the error."""
        self._pending += chunk
        while len(self._pending) >= _PRELUDE.size:
            frame_length, headers_length, checksum = _PRELUDE.unpack_from(self._pending)
            _check(self._pending[: _PRELUDE.size - _CHECKSUM_BYTES], checksum)
            payload_start = _PRELUDE.size + headers_length
            payload_end = frame_length - _CHECKSUM_BYTES
            if payload_start > payload_end:
                raise ValueError("a frame is shorter than its headers")
            if len(self._pending) < frame_length:
                return

            frame = bytes(self._pending[:frame_length])
            del self._pending[:frame_length]
            _check(frame[:payload_end], int.from_bytes(frame[payload_end:]))
            headers = _parse_headers(frame[_PRELUDE.size : payload_start])
            yield _event(headers, frame[payload_start:payload_end])

    def finish(self) -> bytes:
        """Raise `ModelError` if the stream ended inside a frame. No event is ever left over."""
        if self._pending:
            raise ModelError("the stream was cut off inside a frame, so the reply is incomplete.", retryable=True)
        return b""


def _check(data: bytes | bytearray, checksum: int) -> None:
    if crc32(data) != checksum:
        raise ModelError("a frame of the stream has a wrong checksum, so the reply is damaged.", retryable=True)


def _parse_headers(data: bytes) -> dict[str, str]:
    """The headers whose values are strings. No header of another type has a meaning here."""
    headers = {}
    position = 0
    while position < len(data):
        name_end = position + 1 + data[position]
        name = data[position + 1 : name_end].decode()
        value_type = data[name_end]
        position = name_end + 1
        size = _FIXED_SIZES.get(value_type)
        if size is None:
            size = int.from_bytes(data[position : position + 2])
            position += 2
        if value_type == _STRING_TYPE:
            headers[name] = data[position : position + size].decode()
        position += size
    return headers


def _event(headers: dict[str, str], payload: bytes) -> bytes:
    message_type = headers.get(":message-type")
    if message_type == "exception":
        raise provider_error(parse_error_body(payload), name=headers.get(":exception-type"))
    if message_type == "error":
        raise provider_error(headers.get(":error-message", ""), name=headers.get(":error-code"))
    return b"{%b:%b}" % (dumps_for_wire(headers[":event-type"]), payload or b"{}")
