"""This process's DBOS, and the event loop on which jobs execute."""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, ClassVar, TypeVar

from dbos import DBOS

from legato._forks import at_fork
from legato._tasks import wait_for_background
from legato.durable.engine import connections
from legato.durable.engine.connections import DATABASE_ERRORS, VersionedJson, store_error
from legato.durable.engine.database import APPLICATION, APPLICATION_VERSION, Database
from legato.durable.engine.executions import Executions
from legato.durable.engine.job import Job
from legato.durable.engine.takeover import CALLER, WORKER, Heartbeat, drop_dead_queues
from legato.errors import ConfigError, StoreError
from legato.messages.parts import new_id

T = TypeVar("T")
_POOL_SIZE = 8
_BACKGROUND_GRACE_SECONDS = 30


class Executor:
    """Executes jobs: as a worker of `queues`, or else only those that are started or taken up in this process."""

    _has_launched: ClassVar[bool] = False
    _has_parents_dbos: ClassVar[bool] = False

    def __init__(self, database: Database, executions: Executions, queues: Sequence[str], silence: float) -> None:
        self.name = f"{WORKER if queues else CALLER}{new_id()}"
        self._database = database
        self._executions = executions
        self._queues = queues
        self._pool = connections.open_pool(database.url, _POOL_SIZE, gives_up_on_locks=False)
        self._configure()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run_loop, name="legato-runs", daemon=True).start()
        try:
            self._heartbeat = Heartbeat(database, self.name, silence)
            self._register_own_queue()
            executions.database = database
            Executions.current = executions
            self.submit(self._launch()).result()
        except (StoreError, *DATABASE_ERRORS) as error:
            DBOS.destroy()
            self._loop.call_soon_threadsafe(self._loop.stop)
            raise error if isinstance(error, StoreError) else store_error(database.url, error) from None
        self._heartbeat.start()
        with suppress(StoreError):
            drop_dead_queues(database)

    def _configure(self) -> None:
        if Executor._has_parents_dbos:
            DBOS.destroy()  # A forked child has its parent's DBOS, without the threads.
        DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": connections.dbos_url(self._database.url),
                "system_database_engine": self._pool,
                "application_version": APPLICATION_VERSION,
                "executor_id": self.name,
                "serializer": VersionedJson(),
                "run_migrations": False,
                "use_listen_notify": False,  # Nothing here waits for a notification, and a pooler cannot listen.
                "notification_listener_polling_interval_sec": 0.1,  # An exit waits for this idle thread.
                "enable_otlp": False,
                "log_level": "CRITICAL",
            }
        )
        if DBOS.executor_id != self.name:  # DBOS ignores a second configuration.
            raise ConfigError("This process has a DBOS of its own, whose settings would replace Legato's.")
        Executor._has_launched = True
        Executor._has_parents_dbos = False

    @classmethod
    def note_fork(cls) -> None:
        """Called in a forked child."""
        cls._has_parents_dbos = cls._has_launched

    async def _launch(self) -> None:
        """DBOS executes jobs on the loop that launches it."""
        DBOS.listen_queues([*self._queues, self.name])
        DBOS.launch()

    def _run_loop(self) -> None:
        """A tool's `sys.exit()` ends an asyncio loop. Every job would hang, in a process that looks alive."""
        while True:
            with suppress(SystemExit, KeyboardInterrupt):
                return self._loop.run_forever()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Start work on the jobs' loop, without the caller's context variables."""
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self._loop)

    def _register_own_queue(self) -> None:
        self._database.retrying(self._database.client.register_queue, self.name, on_conflict="never_update")

    def take(self, job: Job) -> None:
        """Put a job on this process's own queue."""
        self._register_own_queue()  # Others delete the queue if they believe that this process is gone.
        self._database.requeue(job, self.name)
        DBOS.wake_queue(self.name)

    def poll_queues(self) -> None:
        """Look for queued jobs now, because a slot is free."""
        for queue in self._queues:
            with suppress(*DATABASE_ERRORS):  # DBOS is shutting down.
                DBOS.wake_queue(queue)

    def stop(self, grace: int) -> None:
        """Take no more jobs, give those under way `grace` seconds, and leave the rest for another process."""
        connections.stop_retries_after(self._pool, grace + self._database.timeout)
        drains = bool(grace and self._executions.running)
        if drains:
            DBOS.destroy(workflow_completion_timeout_sec=grace)
            self._loop.set_default_executor(ThreadPoolExecutor())  # DBOS has shut its own down.
        if not (drains and self._executions.running):  # A job must not go on without its checkpoints.
            with suppress(TimeoutError):
                self.submit(wait_for_background()).result(_BACKGROUND_GRACE_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)
        if not drains:
            DBOS.destroy()
        self._heartbeat.stop()
        self._pool.dispose()


at_fork(after_in_child=Executor.note_fork)
