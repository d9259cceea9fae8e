"""`Engine`: what agents, workflows and batches do with jobs."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from dbos import DBOSContextSetAuth, SetWorkflowID

from legato._forks import at_fork, leave_to_parent
from legato._tasks import at_exit
from legato.durable.engine.connections import store_error
from legato.durable.engine.database import SERVICE_QUEUE, Database
from legato.durable.engine.executions import Caller, Executions, Host, off_loop, run_job
from legato.durable.engine.executor import Executor
from legato.durable.engine.job import Job, NewJob
from legato.durable.engine.takeover import WORKER
from legato.durable.engine.watcher import Watcher
from legato.errors import ConfigError, StoreError
from legato.storage import IN_MEMORY, DatabaseUrl, as_key, parse_database_url

T = TypeVar("T")
_RECHECK_SECONDS = 2  # how often a caller who waits checks that the job's process is alive
_LAST_ATTEMPT_SECONDS = 15  # how long after `Database.timeout` an attempt may still end, and name its own error


class Engine:
    """Nothing connects until it is needed. A process that only enqueues and waits never launches DBOS."""

    def __init__(self, url: DatabaseUrl) -> None:
        self.url = url
        self.silence = 20.0
        """On Postgres, others take this process's jobs once it has been silent for this many seconds."""
        self._opening = threading.RLock()
        self._database: Database | None = None
        self._executor: Executor | None = None
        self._executions = Executions(on_end=self._on_job_end)
        self._watcher = Watcher(self._executions)

    def database(self) -> Database:
        """The database, which is opened at the first call. This blocks."""
        if self._database is None:
            with self._opening:
                if self._database is None:
                    self._database = Database(self.url)
                    self._watcher.start(self._database)
                    at_exit(self.stop)
        return self._database

    async def call(self, work: Callable[..., T], /, *args: Any) -> T:
        """Call a blocking function with the database and these arguments. Raises `StoreError` if that stalls."""
        return await self._within_deadline(lambda: work(self.database(), *args))

    async def call_at_length(self, work: Callable[..., T], /, *args: Any) -> T:
        """`call` without a deadline, for work whose time grows with the database."""
        return await off_loop(lambda: work(self.database(), *args))

    async def _within_deadline(self, work: Callable[..., T], /, *args: Any) -> T:
        """A Postgres that is frozen, or whose tables are locked, gives no error. Its thread is left to finish."""
        seconds = Database.timeout + _LAST_ATTEMPT_SECONDS
        try:
            async with asyncio.timeout(seconds):
                return await off_loop(work, *args)
        except TimeoutError:
            raise StoreError(
                f"The database {self.url!r} gave no answer within {seconds:g} s. A write that had begun may still be "
                "completed, and a run that had begun goes on when the database does. Call again."
            ) from None

    # Executing in this process

    @contextmanager
    def attending(self, caller: Caller) -> Iterator[None]:
        """The block around a caller's `start_here` and `finish_here`. A cancellation leaves the job running."""
        try:
            yield
        except asyncio.CancelledError:
            caller.has_left = True
            raise
        finally:
            if not caller.has_left:
                for key, known in self._executions.callers.copy().items():
                    if known is caller:
                        self._executions.callers.pop(key, None)

    async def start_here(self, job: NewJob, caller: Caller) -> Job:
        """Start a job, and give it once it has ended or has run for a moment.

        If another caller was first, the job that is given has that caller's request.
        """
        executor = self._executor or await self._within_deadline(self._launch)
        caller.new_key = job.request["key"]
        self._executions.callers[job.request["key"]] = caller
        ended: Future[Job | BaseException] = Future()
        ended.set_running_or_notify_cancel()  # From here on, the caller's cancellation cannot reach the job.
        executor.submit(self._execute(job, ended))
        outcome = asyncio.wrap_future(ended)
        deadline = time.monotonic() + Database.timeout
        try:
            while time.monotonic() < deadline:
                await asyncio.wait([outcome], timeout=_RECHECK_SECONDS)
                ending = outcome.result() if outcome.done() else None
                if isinstance(ending, Job) and caller.has_executed:
                    self._executions.unconfirmed.pop(job.id, None)
                    return ending
                if caller.store_error:
                    raise caller.store_error
                if stored := await self.call(Database.job, job.id):
                    return stored
                if isinstance(ending, BaseException):
                    raise store_error(self.url, ending)
        finally:
            outcome.cancel()
        raise StoreError(f"The database {self.url!r} did not store the run within {Database.timeout:g} s.")

    @staticmethod
    async def _execute(job: NewJob, ended: Future[Job | BaseException]) -> None:
        owner = nullcontext() if job.resource is None else DBOSContextSetAuth(as_key(job.resource), None)
        try:
            with SetWorkflowID(job.id), owner:
                output = await run_job(job.request)
        except BaseException as error:  # DBOS's own signals are no `Exception`.
            ended.set_result(error)
        else:
            ended.set_result(Job(job.id, "SUCCESS", job.request, output))

    async def finish_here(self, job: Job, caller: Caller, *, retry: bool) -> Job:
        """Wait until a job has ended. Execute it here if it is due or no live process has it, or to `retry` it."""
        must_restart = job.is_due or (retry and job.has_failed)
        if job.has_ended and not must_restart:
            return job
        while True:
            await self.take_here(job, caller)
            latest = await self._watcher.ending(job.id, _RECHECK_SECONDS)
            if caller.store_error:
                raise caller.store_error
            job = latest or await self.existing(job.id)
            if job.has_ended:
                return job
            self._raise_if_stalled(job)

    async def take_here(self, job: Job, caller: Caller) -> None:
        """Have this process execute a job for the caller, unless a live process has the job."""
        self._executions.callers[job.header.key] = caller  # Another caller of the same job may have come and gone.
        await self._within_deadline(self._take_if_free, job)

    def _raise_if_stalled(self, job: Job) -> None:
        """DBOS waits without end to store a step. That loses nothing, but the caller has to hear of it."""
        running = self._executions.running.get(job.id)
        since = running.log.writing_since if running else None
        if since is not None and time.monotonic() - since > Database.timeout:
            raise StoreError(
                f"The database {self.url!r} did not store a checkpoint within {Database.timeout:g} s. "
                "The run goes on when it does. Call again to wait for the run."
            )

    def _take_if_free(self, job: Job) -> None:
        if not job.has_ended:
            holder = job.executor if job.is_running else job.queue
            is_held = job.state != "CANCELLED" and holder is not None
            if is_held and (holder == self._watcher.executor or holder in self.database().alive()):
                return
        self._launch().take(job)

    def _launch(self, queues: tuple[str, ...] = ()) -> Executor:
        with self._opening:
            if self._executor is None:
                self._executor = Executor(self.database(), self._executions, queues, self.silence)
                self._watcher.executor = self._executor.name
            return self._executor

    def _on_job_end(self) -> None:
        if self._watcher.is_awaited():
            self._watcher.poke()
        if self._executor:
            self._executor.poll_queues()

    # Leaving jobs to the workers

    async def enqueue(self, job: NewJob) -> Job:
        """Leave a new job for the workers. If another caller was first, the job given has that caller's request."""
        await self.call(Database.enqueue, job)
        return await self.existing(job.id)

    async def enqueue_again(self, job: Job) -> None:
        """Put a job back on its queue if it has failed, is due, or was left half moved."""
        if job.has_failed or job.is_due or job.state == "CANCELLED":
            await self.call(Database.requeue, job, job.header.queue)

    async def has_workers(self) -> bool:
        """Whether any worker is alive."""
        return any(executor.startswith(WORKER) for executor in await self.call(Database.alive))

    # Any job

    async def existing(self, job_id: str) -> Job:
        """A job that is known to have existed, whole."""
        job = await self.call(Database.job, job_id)
        if job is None:
            raise ConfigError("The run has been deleted.")
        return job

    async def ending(self, job: Job) -> Job:
        """Wait until the job has ended, wherever it executes."""
        while not job.has_ended:
            # The watcher may itself be waiting for the database, which only a call with a deadline shows.
            job = await self._watcher.ending(job.id, Database.timeout) or await self.existing(job.id)
        return job

    async def cancel(self, job: Job) -> None:
        """Stop a job for good, in whichever process."""
        await self.call(Database.cancel, job.id)
        self._watcher.poke()

    # Being a worker

    def work(self, hosts: Mapping[str, Host]) -> None:
        """Start executing the jobs on these hosts' queues. This blocks until DBOS has been launched."""
        if self._executor:
            raise ConfigError("This process has executed durable runs already, so it cannot become a worker.")
        self._executions.hosts.update(hosts)
        self._launch((*hosts, SERVICE_QUEUE))

    def stop(self, grace: int = 0) -> None:
        """Take no more jobs, give those under way `grace` seconds, and close the database. This blocks."""
        database = self._database
        if database is None or database.is_closing or self not in _engines:  # or it is a parent's engine
            return
        with self._opening:
            if self._executor:
                self._executor.stop(grace)
            database.close()


_engines: list[Engine] = []
_choosing = threading.Lock()


def parse_durable_url(url: object) -> DatabaseUrl:
    """Check the URL of a database for durable runs, and make it this process's database."""
    parsed = parse_database_url(url)
    if parsed.address == IN_MEMORY:
        raise ConfigError("A database in memory would not survive a crash. Give it a path: sqlite:///runs.db.")
    return engine_for(parsed).url


def chosen_url() -> str | None:
    """The URL of this process's database for durable runs, or None if nothing has named a database yet."""
    if not _engines:
        return None
    url = _engines[0].url
    return f"sqlite:///{url.address}" if url.is_sqlite else url.address


def engine_for(url: DatabaseUrl) -> Engine:
    """The process's one engine. Do not keep it across a fork, after which the child has an engine of its own."""
    with _choosing:
        if not _engines:
            _engines.append(Engine(url))
        engine = _engines[0]
    if engine.url != url:
        raise ConfigError(
            f"This process keeps its durable runs in {engine.url!r}, and DBOS would ignore a second database. "
            f"Use another process for {url!r}."
        )
    return engine


def current_engine() -> Engine:
    """The engine of a process that is executing jobs."""
    return _engines[0]


def _forget_engine() -> None:
    leave_to_parent(*_engines)
    _engines.clear()
    _choosing.release()


at_fork(before=_choosing.acquire, after_in_parent=_choosing.release, after_in_child=_forget_engine)
