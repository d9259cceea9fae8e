"""What commands print: collected within a bound, cut for the model, and kept for a while so that it can read on."""

from __future__ import annotations

import uuid
from collections import deque

from legato.errors import ToolError

OUTPUT_PREFIX = "command-output:"
_KEPT_OUTPUTS = 16
_MAX_BYTES_PER_CHAR = 4


class OutputBuffer:
    """The start and the end of a stream of bytes, `max_bytes` in all."""

    def __init__(self, max_bytes: int) -> None:
        self._half = max(1, max_bytes // 2)
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        """Append `chunk`, dropping from the middle what does not fit."""
        room = self._half - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        excess = max(0, len(self._tail) - self._half)
        del self._tail[:excess]
        self._dropped += excess

    def take(self) -> bytes:
        """What was kept, with a note where bytes were dropped. The buffer is then empty."""
        note = f"\n[{self._dropped:,} bytes of output were not kept.]\n" if self._dropped else ""
        kept = b"".join([self._head, note.encode(), self._tail])
        self._head.clear()
        self._tail.clear()
        self._dropped = 0
        return kept


class Outputs:
    """The latest outputs that were too long to show, under names that `read_file` accepts.

    They stay bytes, because binary data is slow to decode, and takes many times the room as text.
    """

    def __init__(self, max_chars: int) -> None:
        self._max_chars = max_chars
        self._kept: deque[tuple[str, bytes]] = deque(maxlen=_KEPT_OUTPUTS)

    def shorten(self, output: bytes) -> str:
        """`output` as text, if it fits. Otherwise its start and its end, with a note on how to read the middle."""
        enough = (self._max_chars + 1) * _MAX_BYTES_PER_CHAR
        start = output[:enough].decode(errors="backslashreplace")
        if len(start) <= self._max_chars:
            return start
        name = f"{OUTPUT_PREFIX}{uuid.uuid4().hex}"
        self._kept.append((name, output))
        half = self._max_chars // 2
        head = start[:half]
        tail = output[-enough:].decode(errors="backslashreplace")[-half:]
        line = head.count("\n") + 1
        note = (
            f"[Cut: the middle of {len(output):,} bytes is left out here. "
            f'To read on, call read_file with path="{name}", offset={line}.]'
        )
        return f"{head}\n{note}\n{tail}"

    def get(self, name: str) -> str:
        """The whole output that `shorten` kept under `name`."""
        output = dict(self._kept.copy()).get(name)
        if output is None:
            raise ToolError(f"{name!r} is no longer kept. Only the latest {_KEPT_OUTPUTS} long outputs are.")
        return output.decode(errors="replace")
