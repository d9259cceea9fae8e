"""Which processes are alive. DBOS has no heartbeat, and resumes a process's jobs only when told that it is gone."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypeVar

from filelock import FileLock, Timeout

from legato import storage
from legato._tasks import run_sync
from legato.messages.parts import new_id
from legato.storage import DatabaseUrl, Transaction, TransientError

T = TypeVar("T")
_LOCK_WAIT_SECONDS = 5
_LONGEST_HOLD_SECONDS = 15.0  # A process that dies with the lock holds up the others for this long.


class Presence(Protocol):
    """Every method blocks, makes one attempt, and may raise `TransientError`."""

    def exclusively(self, work: Callable[[], T]) -> T:
        """Do `work` under a lock that all processes share."""

    def beat(self, executor: str, silence: float) -> None:
        """Say that this process is alive, and will say so again within `silence` seconds."""

    def alive(self) -> set[str]:
        """The processes that are not known to be gone."""

    def leave(self, executor: str) -> None:
        """Say that this process is gone."""


class FileLocks:
    """On one machine, each process holds a lock, which the system frees the moment that the process dies."""

    def __init__(self, url: DatabaseUrl) -> None:
        self._folder = Path(f"{url.address}-locks")
        self._folder.mkdir(exist_ok=True)
        self._own_lock: FileLock | None = None

    def exclusively(self, work: Callable[[], T]) -> T:
        """See `Presence`."""
        try:
            with FileLock(self._folder / "all", timeout=_LOCK_WAIT_SECONDS):
                return work()
        except Timeout:
            raise TransientError(f"another process holds the lock in {self._folder}") from None

    def beat(self, executor: str, silence: float) -> None:
        """See `Presence`."""
        if self._own_lock is None:
            lock = FileLock(self._folder / f"{executor}.lock", thread_local=False)
            self.exclusively(lock.acquire)  # Otherwise another process might remove the file before it is locked.
            self._own_lock = lock

    def alive(self) -> set[str]:
        """See `Presence`."""
        return self.exclusively(self._remove_free_locks)

    def _remove_free_locks(self) -> set[str]:
        held = set()
        for path in self._folder.glob("*.lock"):
            try:
                with FileLock(path, timeout=0):
                    pass
            except Timeout:
                held.add(path.stem)
            else:
                path.unlink(missing_ok=True)
        return held

    def leave(self, executor: str) -> None:
        """See `Presence`."""
        if self._own_lock:
            self._own_lock.release()
            self.alive()


def _create_heartbeats(db: Transaction) -> None:
    # The first release made this table, but no table for its version.
    db.execute(
        """CREATE TABLE IF NOT EXISTS legato_heartbeats_v1
           (executor TEXT PRIMARY KEY, seen_at TIMESTAMPTZ NOT NULL, silence INTERVAL NOT NULL)"""
    )


def _create_lock(db: Transaction) -> None:
    db.execute("CREATE TABLE legato_durable_lock (holder TEXT PRIMARY KEY, expires_at TIMESTAMPTZ NOT NULL)")
    db.execute("INSERT INTO legato_durable_lock VALUES ('', '-infinity')")


HEARTBEATS = storage.Component("durable", "legato_durable_version", [_create_heartbeats, _create_lock], erase=None)


class Heartbeats:
    """On Postgres, each process has a row, whose times are by the database's own clock."""

    def __init__(self, url: DatabaseUrl) -> None:
        self._database = storage.Database(url.address, HEARTBEATS, pool_size=3)
        self._turn = threading.Lock()  # The shared lock is the process's, so its threads take turns.
        self._holder = new_id()
        run_sync(self._database.migrate())

    def exclusively(self, work: Callable[[], T]) -> T:
        """See `Presence`."""
        if not self._turn.acquire(timeout=_LOCK_WAIT_SECONDS):
            raise TransientError("another thread holds the lock")
        try:
            if not self._database.transact(self._take_lock, "durable:lock"):
                raise TransientError("another process holds the lock")
            try:
                return work()
            finally:
                with suppress(TransientError):  # The lock then runs out by itself.
                    self._database.transact(self._release_lock, "durable:lock")
        finally:
            self._turn.release()

    def _take_lock(self, db: Transaction) -> bool:
        """The lock is a row. An open transaction would keep one of a pooler's connections from `work`."""
        sql = """UPDATE legato_durable_lock SET holder = $1, expires_at = now() + make_interval(secs => $2)
                 WHERE holder = $1 OR expires_at < now()"""
        return db.execute(sql, self._holder, _LONGEST_HOLD_SECONDS).rowcount == 1

    def _release_lock(self, db: Transaction) -> None:
        db.execute("UPDATE legato_durable_lock SET expires_at = '-infinity' WHERE holder = $1", self._holder)

    def beat(self, executor: str, silence: float) -> None:
        """See `Presence`."""
        sql = """INSERT INTO legato_heartbeats_v1 VALUES ($1, now(), make_interval(secs => $2))
                 ON CONFLICT (executor) DO UPDATE SET seen_at = now()"""
        self._database.transact(lambda db: db.execute(sql, executor, silence), f"durable:{executor}")

    def alive(self) -> set[str]:
        """No process could beat while the database was down, so silence counts from the database's start."""

        def remove_silent(db: Transaction) -> set[str]:
            db.execute(
                "DELETE FROM legato_heartbeats_v1 WHERE greatest(seen_at, pg_postmaster_start_time()) + silence < now()"
            )
            return {executor for (executor,) in db.rows("SELECT executor FROM legato_heartbeats_v1")}

        return self._database.transact(remove_silent, "durable:heartbeats")

    def leave(self, executor: str) -> None:
        """See `Presence`."""
        sql = "DELETE FROM legato_heartbeats_v1 WHERE executor = $1"
        self._database.transact(lambda db: db.execute(sql, executor), f"durable:{executor}")
