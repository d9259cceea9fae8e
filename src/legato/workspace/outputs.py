"""What commands print: collected within a bound, cut for the model, and kept for a while so that it can read on."""

from __future__ import annotations

import uuid
from collections import deque

from legato.errors import ToolError

OUTPUT_PREFIX = "command-output:"
_KEPT_OUTPUTS = 16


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

    def text(self) -> str:
        """What was kept, with a note where bytes were dropped."""
        note = f"\n[{self._dropped:,} bytes of output were not kept.]\n" if self._dropped else ""
        return (self._head + note.encode() + self._tail).decode(errors="backslashreplace")


class Outputs:
    """The latest outputs that were too long to show, under names that `read_file` accepts."""

    def __init__(self, max_chars: int) -> None:
        self._max_chars = max_chars
        self._kept: deque[tuple[str, str]] = deque(maxlen=_KEPT_OUTPUTS)

    def shorten(self, output: str) -> str:
        """`output` if it fits. Otherwise its start and its end, with a note on how to read the middle."""
        if len(output) <= self._max_chars:
            return output
        name = f"{OUTPUT_PREFIX}{uuid.uuid4().hex}"
        self._kept.append((name, output))
        half = self._max_chars // 2
        head = output[:half]
        line = head.count("\n") + 1
        note = (
            f"[Cut: {len(output) - 2 * half:,} characters are left out here. "
            f'To read on, call read_file with path="{name}", offset={line}.]'
        )
        return f"{head}\n{note}\n{output[-half:]}"

    def get(self, name: str) -> str:
        """The whole output that `shorten` kept under `name`."""
        output = dict(self._kept.copy()).get(name)
        if output is None:
            raise ToolError(f"{name!r} is no longer kept. Only the latest {_KEPT_OUTPUTS} long outputs are.")
        return output
