"""On one machine, the system tells at once that a process has died: it frees that process's lock on a file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from legato.storage import DatabaseUrl, TransientError

_LOCK_WAIT_SECONDS = 5


class FileLocks:
    """The locks of the processes that use one SQLite file. Every method blocks."""

    def __init__(self, url: DatabaseUrl) -> None:
        self._folder = Path(f"{url.address}-locks")
        self._folder.mkdir(exist_ok=True)
        self._own: FileLock | None = None

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """A block that one process at a time is in. Raises `TransientError`."""
        try:
            with FileLock(self._folder / "all", timeout=_LOCK_WAIT_SECONDS):
                yield
        except Timeout:
            raise TransientError(f"another process holds the lock in {self._folder}") from None

    def hold(self, host: str) -> None:
        """Take this process's lock, for as long as the process lives."""
        self._own = FileLock(self._folder / f"{host}.lock", thread_local=False)
        with self.exclusively():  # Otherwise another process might find the file before it is locked.
            self._own.acquire()

    def held(self) -> set[str]:
        """The hosts whose locks are held. The files of the others are deleted."""
        held = set()
        with self.exclusively():
            for path in self._folder.glob("*.lock"):
                try:
                    with FileLock(path, timeout=0):
                        pass
                except Timeout:
                    held.add(path.stem)
                else:
                    path.unlink(missing_ok=True)
        return held
