"""A process's heartbeat, and taking over the jobs of processes whose heartbeat has stopped."""

from __future__ import annotations

import threading
import time
from contextlib import suppress

from dbos import DBOS

from legato._tasks import log
from legato.durable.engine.connections import DATABASE_ERRORS
from legato.durable.engine.database import Database
from legato.durable.engine.job import JOB_NAME
from legato.errors import StoreError

# The start of a process's name. Each process has a queue of the same name, since only a queue can restart a job.
WORKER = "worker-"
CALLER = "caller-"
_LONGEST_BEAT_SECONDS = 2


class Heartbeat:
    """Says that this process is alive. In a worker, it also looks for processes that are gone."""

    def __init__(self, database: Database, executor: str, silence: float) -> None:
        self._database = database
        self._executor = executor
        self._silence = silence
        self._stopped = threading.Event()
        self._beating = threading.Lock()
        self._in_touch_since = time.monotonic()
        database.retrying(database.presence.beat, executor, silence)

    def start(self) -> None:
        """Keep beating until `stop`."""
        threading.Thread(target=self._keep_beating, name="legato-heartbeat", daemon=True).start()
        if self._executor.startswith(WORKER):  # A long takeover must not hold up the beats.
            threading.Thread(target=self._keep_taking_over, name="legato-takeover", daemon=True).start()

    def stop(self) -> None:
        """Say that this process is gone."""
        self._stopped.set()
        with self._beating, suppress(StoreError, *DATABASE_ERRORS):
            self._database.presence.leave(self._executor)

    def _wait(self) -> bool:
        return not self._stopped.wait(min(self._silence / 5, _LONGEST_BEAT_SECONDS))

    def _keep_beating(self) -> None:
        while self._wait():
            try:
                with self._beating:
                    if not self._stopped.is_set():
                        self._database.presence.beat(self._executor, self._silence)
            except (StoreError, *DATABASE_ERRORS) as error:
                log.warning("The database does not answer: %s", self._database.url.scrub(error))
                self._in_touch_since = time.monotonic()

    def _keep_taking_over(self) -> None:
        while self._wait():
            # After an outage, the other processes get time to come back too.
            has_settled = time.monotonic() - self._in_touch_since > self._silence
            if has_settled or self._database.url.is_sqlite:
                with suppress(StoreError, *DATABASE_ERRORS):  # The next round tries again.
                    _take_over(self._database)
                    drop_dead_queues(self._database)


def _take_over(database: Database) -> None:
    running = database.search(status="PENDING", load_input=False, load_output=False)
    gone = {job.executor for job in running if job.executor} - database.alive()
    if not gone:
        return
    log.warning("Taking over the runs of %s.", ", ".join(sorted(gone)))
    # DBOS would give a caller's job to any process, with or without its agent.
    for job in database.search(name=JOB_NAME, status="PENDING", executor_id=list(gone), load_output=False):
        with suppress(StoreError):  # One damaged job must not hold up the others.
            if job.queue != job.header.queue:
                database.requeue(job, job.header.queue)
    DBOS.recover_workflows(list(gone))


def drop_dead_queues(database: Database) -> None:
    """Delete the queues of processes that are gone, and leave their jobs to the workers."""
    queues = database.retrying(database.client.list_queues)
    own_queues = {queue.name for queue in queues if queue.name.startswith((WORKER, CALLER))}
    for name in own_queues - database.alive():
        for job in database.search(status="ENQUEUED", queue_name=name, load_output=False):
            database.requeue(job, job.header.queue)
        database.retrying(database.client.delete_queue, name)
