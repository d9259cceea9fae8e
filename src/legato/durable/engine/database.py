"""The jobs in the database, as any process may read and change them. Every method blocks."""

from __future__ import annotations

import itertools
import logging
import random
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from dbos import DBOSClient, EnqueueOptions

from legato._tasks import log
from legato.durable.engine import connections
from legato.durable.engine.connections import DATABASE_ERRORS, VersionedJson, store_error
from legato.durable.engine.job import CANCELLED, INPUTS, JOB_NAME, RETRIED_PAST, WAKINGS, Job, NewJob
from legato.durable.engine.presence import FileLocks, Heartbeats, Presence
from legato.durable.log import StoredStep
from legato.durable.records import Header, parse_record
from legato.errors import StoreError
from legato.messages.parts import new_id
from legato.storage import DEFAULT_TIMEOUT, DatabaseUrl, as_key

T = TypeVar("T")

APPLICATION = "legato"
APPLICATION_VERSION = "legato-1"
"""DBOS leaves the jobs of another version where they are. This never changes, so that new code takes up old jobs."""
SERVICE_QUEUE = "legato-service"
"""Every worker reads this queue, which has no limits. Its small tasks wake jobs and fire schedules."""
WAKE_NAME = "legato.wake"

_POOL_SIZE = 4
_PAGE_SIZE = 200
_LONGEST_BACKOFF_SECONDS = 1.0


class Database:
    """DBOS's tables, and who is alive. Opening the database creates the tables if they are missing."""

    timeout = DEFAULT_TIMEOUT
    """How many seconds an operation waits for a database that is away or locked."""

    def __init__(self, url: DatabaseUrl) -> None:
        logging.getLogger("dbos").setLevel(logging.CRITICAL)  # DBOS would log each failure that Legato raises.
        self.url = url
        self.is_closing = False
        try:
            self.presence: Presence = FileLocks(url) if url.is_sqlite else Heartbeats(url)
        except OSError as error:
            raise store_error(url, error) from None
        create_tables = partial(connections.create_tables, url)
        if url.is_sqlite:
            self._exclusively(create_tables)
        else:
            self.retrying(create_tables)
        self._pool = connections.open_pool(url, _POOL_SIZE, gives_up_on_locks=True)
        self.client = DBOSClient(
            system_database_engine=self._pool,
            serializer=VersionedJson(),
            application_name=APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    def close(self) -> None:
        """End the waits that are under way, and close the connections."""
        self.is_closing = True
        self.client.destroy()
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

    def _exclusively(self, work: Callable[[], T]) -> T:
        return self.retrying(lambda: self.presence.exclusively(work))

    # Reading

    def job(self, job_id: str) -> Job | None:
        """One job, whole."""
        return self.retrying(self._read, job_id)

    def _read(self, job_id: str) -> Job | None:
        found = self.client.list_workflows(workflow_ids=[job_id])
        return Job.from_status(found[0]) if found else None

    def jobs(self, job_ids: Iterable[str], *, whole: bool) -> dict[str, Job]:
        """Those of these jobs that exist, by id."""
        found = {}
        remaining = iter(job_ids)
        while page := list(itertools.islice(remaining, _PAGE_SIZE)):
            for job in self.search(workflow_ids=page, load_input=whole, load_output=whole):
                found[job.id] = job
        return found

    def search(self, **filters: Any) -> list[Job]:
        """The jobs that match the filters of DBOS's `list_workflows`."""
        return [Job.from_status(status) for status in self.retrying(self.client.list_workflows, **filters)]

    def scan(self, id_prefix: str, **filters: Any) -> Iterator[Job]:
        """The jobs whose ids begin with this prefix, newest first, read a page at a time."""
        seen = set()
        for offset in itertools.count(0, _PAGE_SIZE):
            page = self.search(
                name=JOB_NAME, workflow_id_prefix=id_prefix, sort_desc=True, limit=_PAGE_SIZE, offset=offset, **filters
            )
            for job in page:
                # New jobs shift the pages, and SQLite matches a prefix in any letter case.
                if job.id not in seen and job.id.startswith(id_prefix):
                    seen.add(job.id)
                    yield job
            if len(page) < _PAGE_SIZE:
                return

    def steps(self, job_id: str) -> list[StoredStep]:
        """A job's steps, in order."""
        steps = []
        for step in self.retrying(self.client.list_workflow_steps, job_id):
            # When DBOS cannot store a step's output, it may store that error in the output's place.
            output = None if step["error"] else parse_record(dict[str, Any], step["output"])
            steps.append(StoredStep(step["function_id"], step["function_name"], output))
        return steps

    def alive(self) -> set[str]:
        """The processes that are not known to be gone."""
        return self.retrying(self.presence.alive)

    # Writing

    def enqueue(self, job: NewJob) -> None:
        """Leave a job for the workers, unless there is a job with its id already."""
        options: EnqueueOptions = {
            "workflow_name": JOB_NAME,
            "workflow_id": job.id,
            "queue_name": parse_record(Header, job.request).queue,
            "app_version": APPLICATION_VERSION,
        }
        if job.resource is not None:
            options["authenticated_user"] = as_key(job.resource)
        self.retrying(self.client.enqueue, options, job.request)

    def wake_later(self, job_id: str, header: Header, at: float) -> None:
        """Have a worker put the job back on its queue, if the job is due at that time or when it next stops."""
        options: EnqueueOptions = {
            "workflow_name": WAKE_NAME,
            "workflow_id": f"wake:{header.key}:{new_id()}",
            "queue_name": SERVICE_QUEUE,
            "app_version": APPLICATION_VERSION,
        }
        delay = at - time.time()
        if delay > 0:
            options["delay_seconds"] = delay
        self.retrying(self.client.enqueue, options, job_id, at)

    def add_input(self, job_id: str, input_id: str, text: str) -> Job | None:
        """Store an input for a job, unless the job has an input with this id. Gives the job as it then is."""

        def add() -> Job | None:
            job = self._read(job_id)
            if job is None or input_id in job.inputs:
                return job
            inputs = [*job.inputs.items(), (input_id, text)]
            self.client.update_workflow_attributes(job_id, {INPUTS: inputs}, merge=True)
            return self._read(job_id)

        return self._exclusively(add)

    def replace_input(self, job_id: str, old: tuple[str, str], new: tuple[str, str]) -> None:
        """Put another id and text in the place of an input, if the job still has that input."""

        def replace() -> None:
            job = self._read(job_id)
            if job is not None and old in job.inputs.items():
                inputs = [new if each == old else each for each in job.inputs.items()]
                self.client.update_workflow_attributes(job_id, {INPUTS: inputs}, merge=True)

        self._exclusively(replace)

    def cancel(self, job_id: str) -> None:
        """Stop a job for good."""

        def cancel() -> None:
            self.client.update_workflow_attributes(job_id, {CANCELLED: True}, merge=True)
            self.client.cancel_workflow(job_id)

        self._exclusively(cancel)  # Otherwise a `requeue` that is under way would undo this.

    def requeue(self, seen: Job, queue: str) -> None:
        """Put a failed, abandoned or due job on a queue with its steps, unless it has moved on since it was `seen`."""
        self._exclusively(partial(self._requeue, seen, queue))

    def _requeue(self, seen: Job, queue: str) -> None:
        job = self._read(seen.id)
        if job is None or job.was_cancelled or not _may_requeue(job, seen):
            return
        if not job.has_ended:
            self.client.cancel_workflow(job.id)  # DBOS rewinds only what has ended.
            stopped = self._read(job.id)
            if stopped is None or stopped.state != "CANCELLED":  # The job ended by itself at the last moment.
                return
        steps = self.client.list_workflow_steps(job.id, load_output=False)
        first_to_discard = max((step["function_id"] for step in steps), default=0) + 1
        if job.has_failed:
            first_to_discard = job.failure.redo_from or first_to_discard
            self.client.update_workflow_attributes(job.id, {RETRIED_PAST: first_to_discard - 1}, merge=True)
        elif job.has_output:
            self.client.update_workflow_attributes(job.id, {WAKINGS: job.attributes.get(WAKINGS, 0) + 1}, merge=True)
        self.client.rewind_workflow(job.id, start_step=first_to_discard, queue_name=queue)

    def delete(self, jobs: Iterable[Job]) -> None:
        """Delete jobs, with their steps."""
        job_ids = (job.id for job in jobs)
        while page := list(itertools.islice(job_ids, _PAGE_SIZE)):
            self.retrying(self.client.delete_workflows, page)

    def delete_wake_tasks(self, job: Job) -> None:
        """Delete what `wake_later` stored for a job."""
        self.delete(self.search(name=WAKE_NAME, workflow_id_prefix=f"wake:{job.header.key}:", load_input=False))

    def delete_fired_ticks(self, schedule_prefix: str, before: datetime) -> None:
        """Delete what DBOS stored each time that one of these schedules fired."""
        prefix = f"sched-{schedule_prefix}"
        ticks = self.search(workflow_id_prefix=prefix, status="SUCCESS", end_time=before.isoformat(), load_input=False)
        self.delete(ticks)


def _may_requeue(job: Job, seen: Job) -> bool:
    if job.has_output:
        return job.is_due
    if job.state == "CANCELLED":  # A process died half-way through moving the job.
        return True
    is_in_same_place = (job.state, job.executor, job.queue) == (seen.state, seen.executor, seen.queue)
    return is_in_same_place and job.updated_ms == seen.updated_ms
