"""Executing a job in this process: the one function that DBOS calls, and what that function needs."""

from __future__ import annotations

import contextvars
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Protocol, TypeVar

from dbos import DBOS
from dbos import error as dbos_error

from legato._json import to_data
from legato._tasks import in_thread, log
from legato.context import AbortSignal
from legato.durable.engine.connections import DATABASE_ERRORS, store_error
from legato.durable.engine.database import Database
from legato.durable.engine.job import JOB_NAME, Job
from legato.durable.log import STEP_NAME, CheckpointLog, StoredStep
from legato.durable.records import Failure, Header, JobFailed, parse_record
from legato.durable.relay import Relay
from legato.errors import AbortError, ConfigError, LegatoError, StoreError

T = TypeVar("T")


class _TakenOver(LegatoError):
    """Ends an execution whose job now belongs to another process."""

    def __init__(self) -> None:
        super().__init__("Another process has taken the run over.")


async def off_loop(work: Callable[..., T], /, *args: Any) -> T:
    """Do blocking work outside any job that the caller is part of. DBOS would count the work as a step of that job."""
    return await in_thread(contextvars.Context().run, work, *args)


class Host(Protocol):
    """An agent or a workflow, as far as the engine is concerned."""

    async def execute(self, job: RunningJob) -> object:
        """Take the job from its checkpoints to its output."""


@dataclass(eq=False)
class Caller:
    """A call in this process that waits for a job, and what that call has that is not stored."""

    host: Host
    request_context: Any = None
    sink: Relay[Any] | None = None
    new_key: str | None = None
    """The key of a request that this call is just starting, which therefore has no checkpoints to read."""
    has_executed: bool = False
    store_error: StoreError | None = None
    """Why a checkpoint could not be stored. The database may be unable to store this failure too."""
    has_left: bool = False


@dataclass(eq=False)
class RunningJob:
    """What a host is given."""

    stored: Job
    steps: list[StoredStep]
    log: CheckpointLog
    database: Database
    request_context: Any
    sink: Relay[Any] | None
    signal: AbortSignal = field(default_factory=AbortSignal)
    """Fires when the job is cancelled, or taken over by another process."""

    def stop(self, *, is_taken_over: bool) -> None:
        """End the execution, from any thread."""
        if is_taken_over:
            self.log.failure = _TakenOver()
        self.signal.abort("it was cancelled, or taken over")


class Executions:
    """The jobs that execute in this process, and the hosts and callers for those to come."""

    current: ClassVar[Executions]
    """DBOS calls a plain function, which finds its process's state here."""

    def __init__(self, on_end: Callable[[], None]) -> None:
        self.database: Database
        self.hosts: dict[str, Host] = {}  # a worker's, by queue
        self.callers: dict[str, Caller] = {}  # by the request's key
        self.running: dict[str, RunningJob] = {}  # by job id
        self.unconfirmed: dict[str, float] = {}
        """When each job ended here, until the database is seen to have stored that ending."""
        self._on_end = on_end

    async def execute(self, job_id: str, request: Any) -> Any:
        """Gives the job's output as JSON data, or raises `JobFailed`."""
        header = parse_record(Header, request)
        caller = self.callers.get(header.key)
        self.unconfirmed.pop(job_id, None)
        job = None
        try:
            host = self._host_for(header, caller)
            job = await self._load(job_id, request, header, caller)
            self.running[job_id] = job
            return to_data(await host.execute(job))
        except (Exception, SystemExit, KeyboardInterrupt) as error:  # On this thread, only a tool raises the last two.
            raise JobFailed(_report(error, job_id, job, caller)) from None
        finally:
            if self.running.get(job_id) is job:
                self.running.pop(job_id, None)
                self.unconfirmed[job_id] = time.monotonic()
            if caller and caller.has_left:
                self.callers.pop(header.key, None)
            self._on_end()

    def _host_for(self, header: Header, caller: Caller | None) -> Host:
        host = caller.host if caller else self.hosts.get(header.queue)
        if host is None:
            name = header.workflow or header.agent
            raise ConfigError(f"The process that took up this run has no agent or workflow {name!r}. Call again.")
        if header.needs_context and (caller is None or caller.request_context is None):
            raise ConfigError("This run has a request_context, which is never stored. Call again with it to go on.")
        return host

    async def _load(self, job_id: str, request: Any, header: Header, caller: Caller | None) -> RunningJob:
        stored = Job(job_id, "PENDING", request)
        steps: list[StoredStep] = []
        if caller and caller.new_key == header.key:
            caller.new_key = None
            caller.has_executed = True
        else:
            steps = await off_loop(self.database.steps, job_id)
            latest = await off_loop(self.database.job, job_id)
            stored = latest or stored
        # DBOS numbers steps in the order of the calls. A replay reads the log instead, and only adds steps at the end.
        for _ in range(max((step.number for step in steps), default=0)):
            DBOS.reserve_step()
        return RunningJob(
            stored=stored,
            steps=steps,
            log=CheckpointLog(steps, partial(_write_step, self.database)),
            database=self.database,
            request_context=caller.request_context if caller else None,
            sink=caller.sink if caller else None,
        )


def _report(error: BaseException, job_id: str, job: RunningJob | None, caller: Caller | None) -> Failure:
    """Tell the log and the caller what the stored failure will not."""
    cause = error.__cause__ if isinstance(error, JobFailed) else error
    has_hidden_cause = not isinstance(cause, LegatoError) or (cause.__cause__ and not isinstance(cause, AbortError))
    if has_hidden_cause:
        log.error("The durable run %s failed", job_id, exc_info=cause)
    log_failure = job.log.failure if job else None
    if caller and isinstance(log_failure, StoreError):
        caller.store_error = log_failure
    return Failure.from_error(error)


async def _write_step(database: Database, checkpoints: dict[str, Any]) -> int:
    async def output() -> dict[str, Any]:
        return checkpoints

    reservation = DBOS.reserve_step()
    try:
        await reservation.run_async({"name": STEP_NAME}, output)
    except dbos_error.DBOSWorkflowCancelledError:
        raise AbortError("it was cancelled") from None
    except dbos_error.DBOSWorkflowConflictIDError:
        raise _TakenOver() from None
    except DATABASE_ERRORS as error:
        raise store_error(database.url, error) from None
    return reservation.step_id


@DBOS.workflow(name=JOB_NAME)
async def run_job(request: Any) -> Any:
    """Every job of every kind is a call of this function."""
    return await Executions.current.execute(str(DBOS.workflow_id), request)
