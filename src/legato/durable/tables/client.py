"""DBOS's tables, as any process may read and change them. Every method blocks."""

from __future__ import annotations

import contextvars
import logging
import random
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dbos import DBOS, DBOSClient, EnqueueOptions

from legato._tasks import in_thread, log
from legato.durable.adapters.contract import queue_of
from legato.durable.tables import connections
from legato.durable.tables.connections import DATABASE_ERRORS, store_error
from legato.durable.tables.serializing import VersionedJson, parse_json
from legato.errors import StoreError
from legato.runs.store.jobs import job_id
from legato.runs.store.rows import RunRow
from legato.storage import DEFAULT_TIMEOUT, DatabaseUrl

T = TypeVar("T")

APPLICATION = "legato"
APPLICATION_VERSION = "legato-1"
"""DBOS leaves the jobs of another version where they are. This never changes, so that new code takes up old jobs."""
JOB_NAME = "legato.leg"
SERVICE_QUEUE = "legato-service"
"""Every worker reads this queue, which has no limits. Its small tasks fire schedules."""

_POOL_SIZE = 4
_LONGEST_BACKOFF_SECONDS = 1.0


async def off_loop(work: Callable[..., T], /, *args: Any) -> T:
    """Do blocking work outside any job that the caller is part of. DBOS would count the work as a step of that job."""
    return await in_thread(contextvars.Context().run, work, *args)


class Client:
    """Opening it creates DBOS's tables if they are missing."""

    timeout = DEFAULT_TIMEOUT
    """How many seconds an operation waits for a database that is away or locked."""

    def __init__(self, url: DatabaseUrl) -> None:
        self.url = url
        self.is_closing = False
        if not DBOS.application_version:  # An application that has launched DBOS keeps its log as it is.
            silence_dbos()
        self.retrying(connections.create_tables, url)
        self._pool = connections.open_pool(url, _POOL_SIZE, gives_up_on_locks=True)
        self.dbos = DBOSClient(
            system_database_engine=self._pool,
            serializer=VersionedJson(),
            application_name=APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    def close(self) -> None:
        """End the waits that are under way, and close the connections."""
        self.is_closing = True
        self.dbos.destroy()
        self._pool.dispose()

    def retrying(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Do `work`, again and again for up to `timeout` seconds if the failure may pass. Raises `StoreError`."""
        deadline = time.monotonic() + self.timeout
        backoff = 0.02
        while True:
            try:
                return work(*args, **kwargs)
            except DATABASE_ERRORS as error:
                failure = store_error(self.url, error)
                if self.is_closing or not connections.is_transient(error):
                    raise failure from None
            if time.monotonic() >= deadline:
                raise StoreError(f"{failure}. It was not available within {self.timeout:g} s.")
            if backoff >= _LONGEST_BACKOFF_SECONDS:
                log.warning("Waiting for the database: %s", failure)
            time.sleep(random.uniform(backoff / 2, backoff))
            backoff = min(2 * backoff, _LONGEST_BACKOFF_SECONDS)

    def enqueue(self, run: RunRow) -> None:
        """Leave the run's job for the workers, unless DBOS has it already."""
        options: EnqueueOptions = {
            "workflow_name": JOB_NAME,
            "workflow_id": job_id(run.key, run.job),
            "queue_name": queue_of(run.kind, run.name),
            "app_version": APPLICATION_VERSION,
        }
        delay = (run.wake_at or 0) - time.time()
        if delay > 0:
            options["delay_seconds"] = delay
        self.retrying(self.dbos.enqueue, options, run.key, run.job)

    def final_checkpoints(self, job: str) -> list[dict[str, Any]]:
        """What each step of a job has stored. The job is cancelled first, so that a slow process can add nothing."""
        if not self.retrying(self.dbos.list_workflows, workflow_ids=[job], load_input=False, load_output=False):
            return []
        self.retrying(self.dbos.cancel_workflow, job)
        steps = self.retrying(self.dbos.list_workflow_steps, job)
        return [parse_json(step["output"]) for step in steps if step["output"] and not step["error"]]

    def delete(self, jobs: Sequence[str]) -> None:
        """Delete jobs, with their steps."""
        self.retrying(self.dbos.delete_workflows, list(jobs))


def silence_dbos() -> None:
    """DBOS would log each failure that Legato raises."""
    logging.getLogger("dbos").setLevel(logging.CRITICAL)
