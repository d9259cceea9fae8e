"""The limits on time and memory, which a reading process sets on itself. They hold even if its parent has died."""

from __future__ import annotations

import faulthandler
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Limits:
    """The limits for one file."""

    def __init__(self, seconds: float, memory: int) -> None:
        self._deadline = time.monotonic()
        self._memory = memory
        self.add_time(seconds)
        _limit_memory(memory)

    def add_time(self, seconds: float) -> None:
        """Move the deadline."""
        self._deadline += seconds
        # This watchdog is a native thread, so it ends the process even in the middle of a library's native code.
        faulthandler.dump_traceback_later(max(self._deadline - time.monotonic(), 0.001), exit=True)

    def allow_extra_memory(self, size: int) -> None:
        """Allow this much besides the file's own memory."""
        _limit_memory(self._memory + size)


@contextmanager
def limited(seconds: float, memory: int) -> Iterator[Limits]:
    """Past the time, the process ends. Past the memory, allocations fail."""
    try:
        yield Limits(seconds, memory)
    finally:
        faulthandler.cancel_dump_traceback_later()
        _limit_memory(sys.maxsize)


def _limit_memory(size: int) -> None:
    if sys.platform == "linux":  # Other systems do not count mapped memory against this limit.
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (size if most == resource.RLIM_INFINITY else min(size, most), most))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A crash leaves no copy of the file on the disk.
