"""Which processes are alive. DBOS has no heartbeat, and resumes a process's runs only when told that it is gone."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import psycopg
from filelock import FileLock, Timeout

_LOCK = int.from_bytes(b"LgtoRuns")


class Presence(Protocol):
    """Every method blocks."""

    def exclusive(self) -> contextlib.AbstractContextManager[Any]:
        """A lock that all processes share."""

    def beat(self, executor: str, seconds: float) -> None:
        """Say that this process is alive, and will say so again within `seconds`."""

    def alive(self) -> set[str]:
        """The processes that are not known to be gone."""

    def leave(self, executor: str) -> None:
        """Say that this process is gone."""


class FileLocks:
    """On one machine: each process holds a lock, which the system frees the moment that it dies."""

    def __init__(self, database: str) -> None:
        self._folder = Path(f"{database}-locks")
        self._own: FileLock | None = None

    def exclusive(self) -> FileLock:
        """See `Presence`."""
        self._folder.mkdir(exist_ok=True)
        return FileLock(self._folder / "all")

    def beat(self, executor: str, seconds: float) -> None:
        """See `Presence`."""
        if self._own is None:
            self._own = FileLock(self._folder / f"{executor}.lock", thread_local=False)
            with self.exclusive():  # or another process might remove the file before it is locked
                self._own.acquire()

    def alive(self) -> set[str]:
        """See `Presence`."""
        held = set()
        with self.exclusive():
            for path in self._folder.glob("*.lock"):
                try:
                    with FileLock(path, timeout=0):
                        pass
                    path.unlink(missing_ok=True)
                except Timeout:
                    held.add(path.stem)
        return held

    def leave(self, executor: str) -> None:
        """See `Presence`."""
        if self._own:
            self._own.release()
            self.alive()


class Heartbeats:
    """On Postgres: a row for each process, by the database's own clock."""

    def __init__(self, url: str) -> None:
        self._url = url
        with self.exclusive() as connection:
            connection.execute(
                """CREATE TABLE IF NOT EXISTS legato_heartbeats_v1
                   (executor TEXT PRIMARY KEY, seen_at TIMESTAMPTZ NOT NULL, silence INTERVAL NOT NULL)"""
            )

    def _connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(self._url, autocommit=True, connect_timeout=10)

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[psycopg.Connection[Any]]:
        """See `Presence`."""
        with self._connect() as connection:
            connection.execute("SELECT pg_advisory_lock(%s)", [_LOCK])
            yield connection

    def beat(self, executor: str, seconds: float) -> None:
        """See `Presence`."""
        with self._connect() as connection:
            connection.execute(
                """INSERT INTO legato_heartbeats_v1 VALUES (%s, now(), make_interval(secs => %s))
                   ON CONFLICT (executor) DO UPDATE SET seen_at = now()""",
                [executor, seconds],
            )

    def alive(self) -> set[str]:
        """Nobody could beat while the database was down, so silence counts from its start."""
        with self._connect() as connection:
            connection.execute(
                "DELETE FROM legato_heartbeats_v1 WHERE greatest(seen_at, pg_postmaster_start_time()) + silence < now()"
            )
            return {executor for (executor,) in connection.execute("SELECT executor FROM legato_heartbeats_v1")}

    def leave(self, executor: str) -> None:
        """See `Presence`."""
        with self._connect() as connection:
            connection.execute("DELETE FROM legato_heartbeats_v1 WHERE executor = %s", [executor])
