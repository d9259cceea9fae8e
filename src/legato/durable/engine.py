"""This process's DBOS: started when a run has to execute here, watched by one thread, and stopped at exit."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import contextvars
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dbos import DBOS, SetWorkflowID, WorkflowStatus
from dbos import error as dbos_error
from dbos._dbos import _get_dbos_instance

from legato._tasks import at_exit, in_thread, log, wait_for_background
from legato.durable.database import APPLICATION, APPLICATION_VERSION, ERRORS, Database, has_ended, request_of
from legato.durable.records import VersionedJson
from legato.durable.workflow import NAME, process, run_workflow
from legato.errors import ConfigError, StoreError
from legato.messages.parts import new_id
from legato.storage import DatabaseUrl

T = TypeVar("T")
WORKER = "worker-"
_AGENT_QUEUE = "legato:"  # any other queue is one process's own, and has its executor id as its name
_SHORTEST_POLL, _LONGEST_POLL = 0.004, 0.25
_engines: list[Engine] = []


def engine_for(url: DatabaseUrl) -> Engine:
    """The process's one engine."""
    if not _engines:
        _engines.append(Engine(url))
    elif _engines[0].url != url:
        raise ConfigError(
            f"This process keeps its durable runs in {_engines[0].url!r}, and DBOS would ignore a second database. "
            f"Use another process for {url!r}."
        )
    return _engines[0]


def queue_of(agent_name: str) -> str:
    """The queue that an agent's workers read."""
    return f"{_AGENT_QUEUE}{agent_name!a}"


def _run_until_stopped(loop: asyncio.AbstractEventLoop) -> None:
    """asyncio lets a tool's `sys.exit()` end the loop. Every run here would hang, in a process that looks alive."""
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            return loop.run_forever()


class Engine:
    """Nothing connects until it is needed. A process that only enqueues and waits never launches DBOS."""

    def __init__(self, url: DatabaseUrl) -> None:
        self.url = url
        self._queues: Sequence[str] = ()
        self.executor: str | None = None
        self._database: Database | None = None
        self._lock, self._poked = threading.RLock(), threading.Event()
        self._waiters: dict[concurrent.futures.Future[WorkflowStatus | None], str] = {}
        self._silence, self._in_touch_since = 20.0, 0.0

    async def call(self, work: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        """Do blocking work on the database, outside any workflow that the caller may be a step of."""
        return await in_thread(contextvars.Context().run, lambda: work(self.database(), *args, **kwargs))

    def database(self) -> Database:
        """Connects and migrates at first use."""
        with self._lock:
            if self._database is None:
                logging.getLogger("dbos").setLevel(logging.CRITICAL)  # it would log each failure that we raise
                self._database = Database(self.url)
                threading.Thread(target=self._watch, name="legato-durable", daemon=True).start()
                at_exit(self.stop)
            return self._database

    def launch(self, queues: Sequence[str] = (), silence: float | None = None) -> None:
        """Start executing: as a worker of `queues`, or else only the runs that are started or revived here."""
        database = self.database()
        with self._lock:
            if self.executor:
                return
            with contextlib.suppress(dbos_error.DBOSException):
                _get_dbos_instance()
                raise ConfigError("This process has a DBOS of its own, whose settings would replace Legato's.")
            executor, self._silence = f"{WORKER if queues else 'caller-'}{new_id()}", silence or self._silence
            database.patiently(database.presence.beat, executor, self._silence)
            process.stored_steps, process.on_end = database.stored_steps, self._poked.set
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=_run_until_stopped, args=[self._loop], name="legato-runs", daemon=True).start()

            async def launch() -> None:  # DBOS runs workflows on the loop that launches it
                DBOS(
                    config={
                        "name": APPLICATION,
                        "system_database_url": database.address,
                        "application_version": APPLICATION_VERSION,
                        "executor_id": executor,
                        "serializer": VersionedJson(),
                        "enable_otlp": False,
                        "log_level": "CRITICAL",
                        "sys_db_pool_size": 8,
                    }
                )
                # Only a queue can restart a workflow. This one is in memory, so a crash leaves nothing of it behind.
                _get_dbos_instance()._registry._register_internal_queue(executor)
                DBOS.listen_queues([*queues, executor])
                DBOS.launch()

            asyncio.run_coroutine_threadsafe(launch(), self._loop).result()
            self.executor, self._queues, self._in_touch_since = executor, queues, time.monotonic()
            threading.Thread(target=self._keep_in_touch, name="legato-heartbeat", daemon=True).start()

    def start(self, database: Database, workflow_id: str, request: Any, queue: str | None) -> WorkflowStatus:
        """Put a new workflow on a queue, or without one execute it here. Another caller may have been first."""

        async def start() -> None:
            with SetWorkflowID(workflow_id):
                await DBOS.start_workflow_async(run_workflow, request)

        def start_here() -> None:
            started = asyncio.run_coroutine_threadsafe(start(), self._loop)
            while not concurrent.futures.wait([started], _LONGEST_POLL).done:
                if database.is_closing:  # the loop has stopped, and the program cannot exit until this thread does
                    raise StoreError("The program is ending.")
            started.result()

        if queue:
            options: Any = {"workflow_name": NAME, "queue_name": queue, "workflow_id": workflow_id}
            database.patiently(database.client.enqueue, options | {"app_version": APPLICATION_VERSION}, request)
        else:
            self.launch()
            database.patiently(start_here)
        return database.statuses([workflow_id], whole=True)[workflow_id]

    def revive(self, database: Database, status: WorkflowStatus, queue: str | None) -> None:
        """Put a workflow back on a queue, or without one take it up here."""
        if queue:
            database.revive(status, queue)
            return
        self.launch()
        assert self.executor
        database.revive(status, self.executor)
        DBOS.wake_queue(self.executor)

    def take_up_if_abandoned(self, database: Database, status: WorkflowStatus) -> None:
        """Execute a workflow here, unless a process that is alive has it."""
        holder = {"PENDING": status.executor_id, "ENQUEUED": status.queue_name}.get(status.status)
        if has_ended(status) or (holder and holder == self.executor):
            return
        if holder not in database.patiently(database.presence.alive):
            self.revive(database, status, None)

    def has_workers(self, database: Database) -> bool:
        """Whether any worker is alive."""
        return any(executor.startswith(WORKER) for executor in database.patiently(database.presence.alive))

    async def ending(self, workflow_id: str, seconds: float) -> WorkflowStatus | None:
        """Wait until the workflow has ended, and give it whole. None if it has not after `seconds`, or is gone."""
        future: concurrent.futures.Future[WorkflowStatus | None] = concurrent.futures.Future()
        self._waiters[future] = workflow_id
        self._poked.set()
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.wrap_future(future)
        except TimeoutError:
            return None
        finally:
            del self._waiters[future]

    def _watch(self) -> None:
        """One query serves all who wait, and finds the runs here that were cancelled or taken over."""
        database, pause = self.database(), _LONGEST_POLL
        while not database.is_closing:
            if self._poked.wait(pause):
                self._poked.clear()
                time.sleep(pause := _SHORTEST_POLL)  # DBOS stores an ending just after the workflow returns
            pause = min(2 * pause, _LONGEST_POLL)
            waiters, running = self._waiters.copy(), process.running.copy()
            try:
                found = database.statuses({*waiters.values(), *running})
                ended = database.statuses(
                    {key for key in waiters.values() if key in found and has_ended(found[key])}, whole=True
                )
            except StoreError as error:
                for future in waiters:
                    with contextlib.suppress(concurrent.futures.InvalidStateError):
                        future.set_exception(error)
                continue
            for future, workflow_id in waiters.items():
                if workflow_id not in found or (workflow_id in ended and has_ended(ended[workflow_id])):
                    with contextlib.suppress(concurrent.futures.InvalidStateError):
                        future.set_result(ended.get(workflow_id))
            for workflow_id, (signal, runtime) in running.items():
                status = found.get(workflow_id)
                if not status or (status.status, status.executor_id) != ("PENDING", self.executor):
                    runtime.is_disowned = bool(status and not has_ended(status))
                    signal.abort("it was cancelled, or taken over")
            for queue in self._queues if pause < 4 * _SHORTEST_POLL else ():
                DBOS.wake_queue(queue)  # a slot is free

    def _keep_in_touch(self) -> None:
        database, queues = self.database(), self._queues
        assert self.executor
        while True:
            try:
                with self._lock:
                    if database.is_closing:
                        return
                    database.presence.beat(self.executor, self._silence)
                if queues and (self.url.is_sqlite or time.monotonic() - self._in_touch_since > self._silence):
                    self._take_over(database)
            except ERRORS as error:  # the others may have been cut off too, so they get time to come back
                log.warning("The database does not answer: %s", self.url.scrub(getattr(error, "orig", error)))
                self._in_touch_since = time.monotonic()
            time.sleep(min(self._silence / 5, 2))

    def _take_over(self, database: Database) -> None:
        pending = database.client.list_workflows(status="PENDING", name=NAME, load_input=False, load_output=False)
        if gone := {status.executor_id for status in pending if status.executor_id} - database.presence.alive():
            log.warning("Taking over the runs of %s.", ", ".join(sorted(gone)))
            for status in pending:  # DBOS would give a caller's run to any process, with or without its agent
                if status.executor_id in gone and not (status.queue_name or "").startswith(_AGENT_QUEUE):
                    with contextlib.suppress(StoreError):
                        for whole in database.statuses([status.workflow_id], whole=True).values():
                            database.revive(status, queue_of(request_of(whole).agent))
            DBOS.recover_workflows(list(gone))

    def stop(self, grace: int = 0) -> None:
        """Take no more work, give the runs under way `grace` seconds, and leave the rest for another process."""
        database = self.database()
        if database.is_closing:
            return
        if self.executor:
            if drains := bool(grace and process.running):  # first, so that these runs' scorers are waited for too
                DBOS.destroy(workflow_completion_timeout_sec=grace)
                self._loop.set_default_executor(concurrent.futures.ThreadPoolExecutor())  # DBOS shut its own down
            if not (drains and process.running):  # a run must not go on without its checkpoints
                with contextlib.suppress(TimeoutError):
                    asyncio.run_coroutine_threadsafe(wait_for_background(), self._loop).result(30)
            self._loop.call_soon_threadsafe(self._loop.stop)
            if not drains:
                DBOS.destroy()
        with self._lock, contextlib.suppress(*ERRORS):
            database.is_closing = True
            database.client.destroy()
            if self.executor:
                database.presence.leave(self.executor)
