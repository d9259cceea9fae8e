"""`Database`: transactions off the event loop, retried within a deadline."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeVar

from legato._checks import check_number
from legato.context import AbortSignal
from legato.errors import StoreError
from legato.storage.deadline import GRACE_SECONDS, Deadline
from legato.storage.driver import Transaction, TransientError
from legato.storage.migrations import Component, stored_version, upgrade
from legato.storage.owners import OWNERS
from legato.storage.pools import pool_for
from legato.storage.url import IN_MEMORY, DatabaseUrl, parse_database_url
from legato.storage.workers import Job

T = TypeVar("T")

DEFAULT_POOL_SIZE = 10
DEFAULT_TIMEOUT = 60.0
_CHECK_SECONDS = 0.25  # how often a slow attempt's deadline is looked at
_FIRST_BACKOFF_SECONDS = 0.01
_LONGEST_BACKOFF_SECONDS = 0.5
_MIGRATION_LOCK = "migrations"  # shared by all components


class Database:
    """One component's tables in one database. Any thread, event loop or forked child may use it.

    Nothing connects until the first operation, which also creates or upgrades the tables. An operation is a plain
    function of a `Transaction`. It runs on one of the database's own threads, so it costs one thread hop however
    many statements it has.

    After a failure that may pass, the function is run again, for up to `timeout` seconds. It can even run again after
    it has committed, if the connection was lost before the commit was confirmed. Write it so that a repeat is harmless.
    """

    def __init__(
        self,
        url: str | DatabaseUrl,
        component: Component,
        *,
        pool_size: int = DEFAULT_POOL_SIZE,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        check_number("pool_size", pool_size, 1, 1000, whole=True)
        check_number("timeout", timeout, 0.001)
        self.url = parse_database_url(url)
        self._component = component
        self._timeout = timeout
        self._pool = pool_for(self.url, pool_size, component)
        self._driver = self._pool.driver
        self._is_migrated = False

    def is_same_as(self, other: Database) -> bool:
        """Whether the two see the same tables. Each database in memory is one of its own."""
        return self is other or (self.url == other.url and self.url.address != IN_MEMORY)

    async def read(self, work: Callable[[Transaction], T], *, lane: str | None = None, long: bool = False) -> T:
        """Run `work` in a transaction that sees the database at one moment.

        Reads of the same `lane` take turns in this process, which can guard a cache that they update. With `long`,
        the timeout does not interrupt `work` once it has begun.
        """
        deadline = Deadline(self._timeout, abort_signal=None, defers_cancellation=False)
        lane_name = None if lane is None else ("read", lane)
        await self._ensure_migrated(deadline)
        return await self._retry(partial(self.transact, work, None), lane_name, deadline, long=long)

    async def write(
        self,
        work: Callable[[Transaction], T],
        *,
        lock: str = "",
        abort_signal: AbortSignal | None = None,
        long: bool = False,
        synced: bool = True,
    ) -> T:
        """Run `work`, all or nothing. Writes with the same `lock` take turns, whichever process makes them.

        An abort or a cancellation does not stop the write, but shortens its wait for a stalled database.
        `long` means the same as for `read`.

        Without `synced`, SQLite does not wait for the disk. Every process sees the write, and it outlasts a process
        that is killed. But a crash of the whole machine may undo it, unless a synced write has followed.
        """
        deadline = Deadline(self._timeout, abort_signal=abort_signal, defers_cancellation=True)
        lock = f"{self._component.name}:{lock}"
        lane_name = "write" if self.url.is_sqlite else ("write", lock)
        try:
            await self._ensure_migrated(deadline)
            result = await self._retry(partial(self.transact, work, lock, synced), lane_name, deadline, long=long)
            self._pool.commits += 1
            return result
        finally:
            if deadline.cancellation is not None:
                raise deadline.cancellation

    async def migrate(self) -> int:
        """Create or upgrade the component's tables now. Returns the version that they had before, or 0."""
        deadline = Deadline(self._timeout, abort_signal=None, defers_cancellation=False)
        return await self._retry(self._migrate, _MIGRATION_LOCK, deadline, long=True)

    async def scrub(self) -> None:
        """Remove deleted rows from the database's own files, as far as a client can."""
        for step in (self._driver.rewrite, self._driver.empty_log):
            deadline = Deadline(self._timeout, abort_signal=None, defers_cancellation=False)
            await self._retry(step, None, deadline, long=True)

    async def ping(self, timeout: float = 2.0) -> None:
        """Raise `StoreError` unless the tables can be read within `timeout` seconds. This reads a single row."""
        try:
            async with asyncio.timeout(timeout):
                await self.read(partial(stored_version, component=self._component, url=self.url))
        except TimeoutError:
            raise StoreError(f"The database {self.url!r} did not answer within {timeout:g} s.") from None

    async def aclose(self) -> None:
        """Close the connections. New connections are opened if the database is used again."""
        self._is_migrated = False
        closing = self._start(self._driver.close, lane=None)
        while not closing.is_done:
            await closing.wait(_CHECK_SECONDS)
        closing.result()

    def transact(self, work: Callable[[Transaction], T], lock: str | None, synced: bool = True) -> T:
        """Make one attempt, on the calling thread. Every transaction passes through here."""
        try:
            return self._driver.transact(work, lock, synced)
        except StopIteration as error:  # a coroutine cannot raise this exception
            raise RuntimeError("A transaction raised StopIteration.") from error

    async def _ensure_migrated(self, deadline: Deadline) -> None:
        if not self._is_migrated:
            await self._retry(self._migrate, _MIGRATION_LOCK, deadline, long=True)

    def _migrate(self) -> int:
        if self._is_migrated:
            return self._component.version
        if self._pool.is_shared:  # The file may have been replaced since another component opened it.
            self._driver.close()
        version = self._upgrade(self._component)
        if self._component.erase:
            self._upgrade(OWNERS)
        self._is_migrated = True
        return version

    def _upgrade(self, component: Component) -> int:
        # Look first, so that a role that cannot create tables can use tables that are up to date.
        version = self.transact(partial(stored_version, component=component, url=self.url), None)
        if version < component.version:
            version = self.transact(partial(upgrade, component=component, url=self.url), _MIGRATION_LOCK)
        return version

    def _start(self, function: Callable[[], T], lane: Hashable | None) -> Job[T]:
        job = Job(function, lane)
        self._pool.workers.add(job)
        return job

    async def _retry(self, function: Callable[[], T], lane: Hashable | None, deadline: Deadline, *, long: bool) -> T:
        backoff = _FIRST_BACKOFF_SECONDS
        failure: TransientError | None = None
        while True:
            attempt = self._start(function, lane)
            try:
                if not await self._wait_for(attempt, deadline, long=long, is_first=failure is None):
                    break
                return attempt.result()
            except TransientError as error:
                failure = error
            finally:
                attempt.withdraw()
            if deadline.has_passed or deadline.grace_has_passed():
                break
            await deadline.wait(asyncio.sleep(random.uniform(backoff / 2, backoff)))
            backoff = min(backoff * 2, _LONGEST_BACKOFF_SECONDS)
        raise self._timeout_error(deadline, failure)

    async def _wait_for(self, attempt: Job[T], deadline: Deadline, *, long: bool, is_first: bool) -> bool:
        """Returns False if the time ran out first."""
        while True:
            commits_before = self._pool.commits
            await deadline.wait(attempt.wait(_CHECK_SECONDS))
            if attempt.is_done:
                return True
            if is_first and self._pool.commits != commits_before:
                # The database is only busy, as when a shutdown aborts many runs and all of them save at once.
                deadline.renew_grace()
            if deadline.grace_has_passed():
                return False
            if deadline.has_passed and not (long and attempt.has_started):
                return False

    def _timeout_error(self, deadline: Deadline, failure: TransientError | None) -> StoreError:
        if deadline.has_passed:
            limit = f"its timeout of {self._timeout:g} s"
        else:
            limit = f"{GRACE_SECONDS:g} s of the caller's abort"
        cause = failure or "it gave no answer, so a write that had begun may still be completed"
        return StoreError(f"The database {self.url!r} was not available within {limit}: {cause}")
