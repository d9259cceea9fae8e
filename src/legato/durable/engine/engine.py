"""`Engine`: this process's part in the durable runs of one database."""

from __future__ import annotations

import asyncio
import math
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, TypeVar

from dbos import DBOS, SetWorkflowID

from legato._forks import at_fork, leave_to_parent
from legato._tasks import at_exit, log, run_sync, wait_for_background
from legato.durable.adapters.contract import DurableAdapter
from legato.durable.engine import claims
from legato.durable.engine.jobs import Assignment, JobExecution
from legato.durable.engine.launch import Launch
from legato.durable.engine.upkeep import CALLER, WORKER, Upkeep
from legato.durable.tables.client import JOB_NAME, SERVICE_QUEUE, Client, off_loop
from legato.durable.tables.connections import store_error
from legato.durable.upgrade.jobs import import_old_runs
from legato.errors import ConfigError, StoreError
from legato.messages.parts import new_id
from legato.runs.host.execution import Terms
from legato.runs.host.host import Host
from legato.runs.host.places import Places
from legato.runs.service import DEFAULT_KEEP_SECONDS, log_hidden_cause
from legato.runs.store import presence, rows
from legato.runs.store.jobs import job_id
from legato.runs.store.rows import RunRow
from legato.runs.store.schema import RUNS
from legato.runs.upkeep import Store
from legato.storage import IN_MEMORY, Database, DatabaseUrl, parse_database_url

T = TypeVar("T")
_POOL_SIZE = 4
_LAST_ATTEMPT_SECONDS = 15  # how long after `Client.timeout` an attempt may still end, and name its own error
_BACKGROUND_GRACE_SECONDS = 30
_SECONDS_TO_HAND_ON = 2
_SECONDS_TO_FLUSH = 1
_POLL_SECONDS = 0.2
_LONGEST_ATTENDED_SLEEP_SECONDS = 60


class Engine:
    """Nothing connects until it is needed. A process that only enqueues and waits never launches DBOS."""

    def __init__(self, url: DatabaseUrl) -> None:
        self.url = url
        self.silence = presence.SILENCE_SECONDS
        """Others take this process's runs once it has been silent for this many seconds."""
        self.store = Store(Database(url, RUNS, pool_size=_POOL_SIZE), DEFAULT_KEEP_SECONDS)
        self.assignments: set[Assignment] = set()
        self._opening = threading.RLock()
        self._client: Client | None = None
        self._launch: Launch | None = None
        self._direct: dict[str, tuple[RunRow, Assignment]] = {}  # by job id
        self._workers_adapters: dict[tuple[str, str], DurableAdapter] = {}
        self._is_draining = False
        self._shares_database = False

    def client(self) -> Client:
        """DBOS's tables. The first call opens them, and takes over the runs of earlier releases. This blocks."""
        with self._opening:
            if self._client is None:
                client = Client(self.url)
                try:
                    run_sync(import_old_runs(client, self.store.database))
                except BaseException:
                    client.close()
                    raise
                self._client = client
                at_exit(self.stop)
            return self._client

    async def open(self) -> None:
        """Make the database ready."""
        if self._client is None:
            await self._within_deadline(self.client)

    async def call(self, work: Callable[..., T], /, *args: Any) -> T:
        """Call a blocking function with the client and these arguments. Raises `StoreError` if that stalls."""
        return await self._within_deadline(lambda: work(self._client or self.client(), *args))

    async def _within_deadline(self, work: Callable[[], T]) -> T:
        """A Postgres that is frozen, or whose tables are locked, gives no error. Its thread is left to finish."""
        seconds = Client.timeout + _LAST_ATTEMPT_SECONDS
        try:
            async with asyncio.timeout(seconds):
                return await off_loop(work)
        except TimeoutError:
            raise StoreError(
                f"The database {self.url!r} gave no answer within {seconds:g} s. A write that had begun may still be "
                "completed, and a run that had begun goes on when the database does. Call again."
            ) from None

    # Launching

    async def host_id(self) -> str:
        """This process's name as the host of durable runs."""
        if self._launch is None:
            await self._within_deadline(self._ensure_launched)
        return self._host.id

    def work(self, adapters: Mapping[str, DurableAdapter]) -> None:
        """Start executing the jobs on these adapters' queues. This blocks until DBOS has been launched."""
        if self._launch:
            raise ConfigError("This process has executed durable runs already, so it cannot become a worker.")
        self._workers_adapters = {(adapter.kind, adapter.name): adapter for adapter in adapters.values()}
        self.store.adapters.update(self._workers_adapters)
        self._ensure_launched((*adapters, SERVICE_QUEUE))

    def _ensure_launched(self, queues: tuple[str, ...] = ()) -> None:
        with self._opening:
            if self._launch is None:
                name = f"{WORKER if queues else CALLER}{new_id()}"
                client = self.client()
                launch = Launch(self.url, name, queues)
                launch.submit(self._become_host(client, name)).result()
                self._started = launch
                launch.start()
                self._launch = launch

    async def _become_host(self, client: Client, name: str) -> None:
        self._open_client = client
        self._suspects = asyncio.Lock()
        self._host = self.store.hosts[asyncio.get_running_loop()] = Host(self.store, name, self.silence)
        self._upkeep = Upkeep(self.store, client, name, self.silence)
        await self._upkeep.start()
        self._presence = ExitStack()
        self._presence.enter_context(self._host.being_relied_on())

    # Executing

    def attend(self, run: RunRow, assignment: Assignment, *, has_job: bool, has_caller: bool) -> Future[None]:
        """See to a run in this process until it ends or waits. `has_job` says that its job was made for this call."""
        assert self._launch
        done = self._launch.submit(self._attend(run, assignment, has_job=has_job, has_caller=has_caller))
        done.add_done_callback(lambda _: assignment.accept(None))
        return done

    async def _attend(self, run: RunRow | None, assignment: Assignment, *, has_job: bool, has_caller: bool) -> None:
        adapter = assignment.adapter
        self.store.adapters.setdefault((adapter.kind, adapter.name), adapter)
        self.assignments.add(assignment)
        assignment.is_draining = assignment.is_draining or self._is_draining
        try:
            if run and has_job:
                run = await self._execute_directly(run, assignment)
            while run and (run.is_active or claims.is_free(run)) and not assignment.is_draining:
                if assignment.obstacle:
                    raise assignment.obstacle
                sleep = (run.wake_at or 0) - time.time()
                if sleep > _LONGEST_ATTENDED_SLEEP_SECONDS and not (has_caller or assignment.extras.request_context):
                    return
                run = await self._take_or_wait(run, assignment, sleep)
        finally:
            self.assignments.discard(assignment)
            if assignment.place:
                assignment.place.give_back()

    async def _take_or_wait(self, run: RunRow, assignment: Assignment, sleep: float) -> RunRow | None:
        if run.host not in (None, self._host.id):
            await self._upkeep.note_dead_processes()
        if run.host is None and not claims.is_free(run):
            await asyncio.sleep(min(sleep, 1))
        elif run.host is None or run.is_abandoned:
            take = partial(claims.take, key=run.key, host=self._host.id, keep=self.store.keep)
            if taken := await self.store.change(run, take):
                return await self._execute_directly(taken, assignment)
        else:
            await asyncio.sleep(_POLL_SECONDS / 4 if self.url.is_sqlite else _POLL_SECONDS)
        return await self.store.database.read(partial(rows.by_key, key=run.key))

    async def _execute_directly(self, run: RunRow, assignment: Assignment) -> RunRow | None:
        id = job_id(run.key, run.job)
        self._direct[id] = (run, assignment)
        assignment.has_begun = False
        try:
            with SetWorkflowID(id):
                await run_job(run.key, run.job)
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # DBOS's own signals are no `Exception`.
            if not assignment.has_begun:
                assignment.obstacle = error if isinstance(error, ConfigError) else store_error(self.url, error)
                give_up = partial(claims.give_up, key=run.key, number=run.job, host=self._host.id, wake_at=None)
                return await self.store.change(run, give_up)
        finally:
            self._direct.pop(id)
        return assignment.left

    async def execute(self, key: str, number: int) -> None:
        """Execute a job that DBOS has started, directly or from a queue."""
        id = job_id(key, number)
        run, assignment = self._direct.get(id) or await self._assign_to_worker(key)
        if run is None or assignment is None:
            return
        await self._check_database(id)
        self.assignments.add(assignment)
        try:
            left = await JobExecution(self._host, self._open_client, run, assignment, self._suspects).execute(number)
        finally:
            if id not in self._direct:
                self.assignments.discard(assignment)
        assignment.left = left
        assignment.has_begun = True
        if left and left.job > number:
            await self._upkeep.send(left)
        self._started.poll_queues()

    async def _assign_to_worker(self, key: str) -> tuple[RunRow | None, Assignment | None]:
        run = await self.store.database.read(partial(rows.by_key, key=key))
        adapter = self._workers_adapters.get((run.kind, run.name)) if run else None
        terms = Terms(places=Places(), on_end=log_hidden_cause)
        return run, Assignment(adapter, terms, is_draining=self._is_draining) if adapter else None

    async def _check_database(self, id: str) -> None:
        """Checkpoints in another database would be missed after a crash, and their effects repeated."""
        if self._started.is_applications and not self._shares_database:
            client = self._open_client
            find = partial(client.dbos.list_workflows, workflow_ids=[id], load_input=False, load_output=False)
            if not await off_loop(client.retrying, find):
                raise ConfigError(f"The application's DBOS has another system database than {self.url!r}. Use one.")
            self._shares_database = True

    async def flush(self, key: str) -> bool:
        """See `Host.flush`. A tool may block the jobs' loop, and its run must still be readable and stoppable."""
        leg = self._host.legs.get(key) if self._launch else None
        if self._launch is None or leg is None or not leg.recorder.has_news:
            return False
        flushed = asyncio.wrap_future(self._launch.submit(self._host.flush(key)))
        try:
            return await asyncio.wait_for(flushed, _SECONDS_TO_FLUSH)
        except TimeoutError:
            return False

    def is_own_loop(self) -> bool:
        """Whether the current event loop is the one that executes this engine's jobs."""
        return hasattr(self, "_started") and asyncio.get_running_loop() is self._started.loop

    # The end

    async def hand_on(self, is_meant: Callable[[Assignment], bool], grace: float | None) -> None:
        """Let these runs finish what is under way within `grace` seconds, and leave the rest to other processes."""
        if self._launch:
            await asyncio.wrap_future(self._launch.submit(self._hand_on(is_meant, grace)))

    async def _hand_on(self, is_meant: Callable[[Assignment], bool], grace: float | None) -> None:
        async def wait(seconds: float) -> None:
            deadline = time.monotonic() + seconds
            while any(map(is_meant, self.assignments)) and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.02)

        for assignment in filter(is_meant, list(self.assignments)):
            assignment.drain()
        await wait(math.inf if grace is None else grace)
        attendances = [assignment.attendance for assignment in self.assignments if is_meant(assignment)]
        for leg in list(self._host.legs.values()):
            if leg.attendance in attendances:
                leg.interrupt()
        await wait(_SECONDS_TO_HAND_ON)

    def stop(self, grace: int = 0) -> None:
        """Take no more jobs, hand on those under way within `grace` seconds, and close the database. This blocks."""
        client, launch = self._client, self._launch
        if client is None or client.is_closing or self not in _engines:  # or it is a parent's engine
            return
        if launch:
            self._is_draining = True
            handing_on = launch.submit(self._hand_on(lambda _: True, grace))
            if not self._workers_adapters:  # A worker has to stop reading its queues at once.
                handing_on.result()
            launch.stop_dbos(grace + _SECONDS_TO_HAND_ON if self.assignments else 0)
            handing_on.result()
            with suppress(TimeoutError):
                launch.submit(wait_for_background()).result(0 if self.assignments else _BACKGROUND_GRACE_SECONDS)
            try:
                launch.submit(self._leave()).result(_SECONDS_TO_HAND_ON)
            except (TimeoutError, StoreError):
                log.warning("The database did not answer, so others take this process's runs only after its silence.")
            launch.stop_loop()
        client.close()

    async def _leave(self) -> None:
        self._presence.close()
        await self._host.aclose()
        await self._upkeep.stop()


@DBOS.workflow(name=JOB_NAME, max_recovery_attempts=None)
async def run_job(key: str, number: int) -> None:
    """Every job is a call of this function. An application's own DBOS may recover a job, which Legato does itself."""
    if _engines and _engines[0].is_own_loop():
        await _engines[0].execute(key, number)


_engines: list[Engine] = []
_choosing = threading.Lock()


def parse_durable_url(url: object) -> DatabaseUrl:
    """Check the URL of a database for durable runs, and make it this process's database."""
    parsed = parse_database_url(url)
    if parsed.address == IN_MEMORY:
        raise ConfigError("A database in memory would not survive a crash. Give it a path: sqlite:///runs.db.")
    return engine_for(parsed).url


def chosen_url() -> DatabaseUrl | None:
    """The URL of this process's database for durable runs, or None if nothing has named a database yet."""
    return _engines[0].url if _engines else None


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
