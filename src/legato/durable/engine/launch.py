"""This process's DBOS, and the event loop on which jobs execute."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, ClassVar, TypeVar

from dbos import DBOS

from legato._forks import at_fork
from legato._tasks import start_loop
from legato.durable.tables import connections
from legato.durable.tables.client import APPLICATION, APPLICATION_VERSION, silence_dbos
from legato.durable.tables.connections import DATABASE_ERRORS, store_error
from legato.durable.tables.serializing import VersionedJson
from legato.errors import ConfigError
from legato.storage import DatabaseUrl

T = TypeVar("T")
_POOL_SIZE = 8


class Launch:
    """Launches DBOS under the executor id `name`, unless the application has launched a DBOS of its own."""

    _has_launched: ClassVar[bool] = False
    _has_parents_dbos: ClassVar[bool] = False

    def __init__(self, url: DatabaseUrl, name: str, queues: Sequence[str]) -> None:
        self._url = url
        self._queues = queues
        self._pool = connections.open_pool(url, _POOL_SIZE, gives_up_on_locks=False)
        if Launch._has_parents_dbos:
            DBOS.destroy()  # A forked child has its parent's DBOS, without the threads.
        self.is_applications = bool(DBOS.application_version) and not Launch._has_launched
        if self.is_applications and queues:
            raise ConfigError("A worker needs a DBOS of its own. Do not launch DBOS when its module is imported.")
        if not self.is_applications:
            self._configure(name)
        self.loop = start_loop("legato-runs")

    def _configure(self, name: str) -> None:
        silence_dbos()
        DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": connections.dbos_url(self._url),
                "system_database_engine": self._pool,
                "application_version": APPLICATION_VERSION,
                "executor_id": name,
                "serializer": VersionedJson(),
                "run_migrations": False,
                "use_listen_notify": False,  # Nothing here waits for a notification, and a pooler cannot listen.
                "notification_listener_polling_interval_sec": 0.1,  # An exit waits for this idle thread.
                "enable_otlp": False,
                "log_level": "CRITICAL",
            }
        )
        if DBOS.executor_id != name:  # DBOS ignores a second configuration.
            raise ConfigError("This process has a DBOS of its own. Call DBOS.launch() before the first durable run.")
        Launch._has_launched = True
        Launch._has_parents_dbos = False

    @classmethod
    def note_fork(cls) -> None:
        """Called in a forked child."""
        cls._has_parents_dbos = cls._has_launched

    def start(self) -> None:
        """Let DBOS execute jobs. This blocks."""

        async def launch() -> None:
            DBOS.listen_queues(list(self._queues))
            DBOS.launch()  # DBOS executes jobs on the loop that launches it.

        if self.is_applications:
            return
        try:
            self.submit(launch()).result()
        except DATABASE_ERRORS as error:
            self.stop_loop()
            DBOS.destroy()
            raise store_error(self._url, error) from None

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Start work on the jobs' loop, without the caller's context variables."""
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self.loop)

    def poll_queues(self) -> None:
        """Look for queued jobs now, because a slot is free."""
        for queue in self._queues:
            with suppress(*DATABASE_ERRORS):  # DBOS is shutting down.
                DBOS.wake_queue(queue)

    def stop_dbos(self, grace: int) -> None:
        """Take no more jobs, and give those under way `grace` seconds. This blocks."""
        if self.is_applications:
            return
        connections.stop_retries_after(self._pool, grace)
        DBOS.destroy(workflow_completion_timeout_sec=grace)
        self.loop.set_default_executor(ThreadPoolExecutor())  # DBOS has shut its own down.
        self._pool.dispose()

    def stop_loop(self) -> None:
        """Execute nothing more."""
        self.loop.call_soon_threadsafe(self.loop.stop)


at_fork(after_in_child=Launch.note_fork)
