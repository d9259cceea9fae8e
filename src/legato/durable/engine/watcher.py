"""One thread that polls the database for all who wait, and for the jobs that execute in this process."""

from __future__ import annotations

import asyncio
import threading
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from legato._tasks import log
from legato.durable.engine.database import Database
from legato.durable.engine.executions import Executions
from legato.durable.engine.job import Job
from legato.errors import StoreError

_SHORTEST_POLL_SECONDS = 0.004
_LONGEST_POLL_SECONDS = 0.25
_ENDING_GRACE_SECONDS = 5  # how long DBOS may take to store the ending of a job that has returned

Waiters = dict["Future[Job | None]", str]


class Watcher:
    """It polls quickly after something has happened here, and then more and more slowly."""

    def __init__(self, executions: Executions) -> None:
        self.executor: str | None = None
        """This process's name, once it executes jobs."""
        self._executions = executions
        self._waiters: Waiters = {}
        self._poked = threading.Event()

    def start(self, database: Database) -> None:
        """Watch until the database is closed."""
        threading.Thread(target=self._watch, args=[database], name="legato-durable", daemon=True).start()

    def poke(self) -> None:
        """Poll soon."""
        self._poked.set()

    def is_awaited(self) -> bool:
        """Whether anyone waits for a job."""
        return bool(self._waiters)

    async def ending(self, job_id: str, seconds: float) -> Job | None:
        """Wait until the job has ended, and give it whole. Gives None after `seconds`, or if the job is gone."""
        future: Future[Job | None] = Future()
        self._waiters[future] = job_id
        self.poke()
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.wrap_future(future)
        except TimeoutError:
            return None
        finally:
            del self._waiters[future]

    def _watch(self, database: Database) -> None:
        pause = _LONGEST_POLL_SECONDS
        while not database.is_closing:
            if self._poked.wait(pause):
                self._poked.clear()
                pause = _SHORTEST_POLL_SECONDS
                time.sleep(pause)  # DBOS stores an ending just after the job returns.
            pause = min(2 * pause, _LONGEST_POLL_SECONDS)
            waiters = self._waiters.copy()
            try:
                self._poll(database, waiters)
            except StoreError as error:
                for future in waiters:
                    with suppress(InvalidStateError):
                        future.set_exception(error)

    def _poll(self, database: Database, waiters: Waiters) -> None:
        running = self._executions.running.copy()
        unconfirmed = self._executions.unconfirmed.copy()
        jobs = database.jobs({*waiters.values(), *running, *unconfirmed}, whole=False)
        _answer(database, waiters, jobs)
        for job_id, execution in running.items():
            job = jobs.get(job_id)
            if not self._is_ours(job):
                execution.stop(is_taken_over=job is not None and not job.has_ended)
        for job_id, ended_at in unconfirmed.items():
            job = jobs.get(job_id)
            if job and self._is_ours(job):
                if time.monotonic() - ended_at < _ENDING_GRACE_SECONDS:
                    continue
                _give_up(database, job)
            if self._executions.unconfirmed.get(job_id) == ended_at:
                self._executions.unconfirmed.pop(job_id, None)

    def _is_ours(self, job: Job | None) -> bool:
        return job is not None and job.is_running and job.executor == self.executor


def _answer(database: Database, waiters: Waiters, jobs: dict[str, Job]) -> None:
    ended_ids = {job_id for job_id in waiters.values() if job_id in jobs and jobs[job_id].has_ended}
    ended = database.jobs(ended_ids, whole=True)
    for future, job_id in waiters.items():
        job = ended.get(job_id)
        if job_id not in jobs or (job and job.has_ended):
            with suppress(InvalidStateError):
                future.set_result(job)


def _give_up(database: Database, job: Job) -> None:
    """The job's ending was not stored. Others would wait for ever, since this process is alive and seems to have it."""
    if whole := database.job(job.id):
        database.requeue(job, whole.header.queue)
        log.warning("The end of the durable run %s could not be stored, so the run is queued again.", job.id)
