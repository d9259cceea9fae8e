"""Keeping DBOS and the store of runs in step: sending jobs, noticing dead processes, and deleting what is left over."""

from __future__ import annotations

import asyncio
import math
import time
from contextlib import suppress
from functools import partial

from dbos import DBOS

from legato._tasks import log
from legato.durable.tables.client import JOB_NAME, Client, off_loop
from legato.durable.tables.locks import FileLocks
from legato.errors import StoreError
from legato.runs.store import jobs, presence, rows
from legato.runs.store.rows import RunRow
from legato.runs.upkeep import Store
from legato.storage import Database, Transaction

# The start of a process's name.
WORKER = "worker-"
CALLER = "caller-"
_LONGEST_PAUSE_SECONDS = 2.0
_JOBS_AT_A_TIME = 200


async def collect(client: Client, database: Database) -> None:
    """Delete the jobs that belong to no run any more, with their checkpoints."""
    while orphans := await database.read(partial(jobs.orphans, limit=_JOBS_AT_A_TIME)):
        await off_loop(client.delete, orphans)
        await database.write(partial(jobs.delete, ids=orphans), lock="jobs")


class Upkeep:
    """Runs on the engine's event loop. Only a worker has DBOS recover the jobs of other processes."""

    def __init__(self, store: Store, client: Client, name: str, silence: float) -> None:
        self._store = store
        self._database = store.database
        self._client = client
        self._name = name
        self._silence = silence
        self._locks = FileLocks(client.url) if client.url.is_sqlite else None
        self._last_outage = -math.inf

    async def start(self) -> None:
        """Say that this process is alive, and keep up from now on."""
        if self._locks:
            await off_loop(self._client.retrying, self._locks.hold, self._name)
        await self._database.write(partial(presence.beat, host=self._name, silence=self._silence), lock=self._name)
        self._last_look = time.monotonic()
        self._task = asyncio.create_task(self._keep_up())

    async def stop(self) -> None:
        """Say that this process is gone."""
        self._task.cancel()
        await self._database.write(partial(presence.leave, host=self._name), lock=self._name)

    async def send(self, run: RunRow) -> None:
        """Put the run's job on its queue, if it is for the workers. If this fails, the next round does it."""
        if run.host is None:
            with suppress(StoreError):
                await self._send_unsent()

    async def note_dead_processes(self) -> None:
        """Remove the hosts that have died: on one machine at once, and otherwise after their silence."""
        hosts = await self._read_hosts()
        if self._locks:
            dead = hosts.keys() - await off_loop(self._client.retrying, self._locks.held) if len(hosts) > 1 else set()
        else:
            # After an outage, the other processes get time to come back too.
            has_settled = time.monotonic() - self._last_outage > self._silence
            dead = {host for host, is_silent in hosts.items() if is_silent and has_settled}
        for host in dead - {self._name}:
            await self._database.write(partial(presence.leave, host=host), lock="hosts")

    async def _read_hosts(self) -> dict[str, bool]:
        """This process's own heartbeat shows whether the database has been taking writes."""
        hosts = await self._database.read(presence.durable_hosts)
        now = time.monotonic()
        if hosts.get(self._name, True) or now - self._last_look > self._silence:
            self._last_outage = now
        self._last_look = now
        return hosts

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(min(self._silence / 5, _LONGEST_PAUSE_SECONDS))
            try:
                await self.note_dead_processes()
                if self._name.startswith(WORKER):
                    await self._store.sweep()
                    await self._recover()
                await self._send_unsent()
                await collect(self._client, self._database)
            except StoreError as error:
                log.warning("The database does not answer: %s", error)
                self._last_outage = time.monotonic()

    async def _send_unsent(self) -> None:
        def read(db: Transaction) -> tuple[list[str], list[RunRow]]:
            unsent = jobs.unsent(db, _JOBS_AT_A_TIME)
            return [id for id, _ in unsent], rows.by_keys(db, [key for _, key in unsent])

        while True:
            ids, runs = await self._database.read(read)
            for run in runs:
                if jobs.job_id(run.key, run.job) in ids and run.ended_at is None:
                    await off_loop(self._client.enqueue, run)
            if ids:
                await self._database.write(partial(jobs.mark_sent, ids=ids), lock="jobs", synced=False)
            if len(ids) < _JOBS_AT_A_TIME:
                return

    async def _recover(self) -> None:
        """DBOS has no heartbeat, and recovers a process's jobs only when it is told that the process is gone."""
        client = self._client
        pending = partial(
            client.dbos.list_workflows, name=JOB_NAME, status="PENDING", load_input=False, load_output=False
        )
        executors = {job.executor_id for job in await off_loop(client.retrying, pending) if job.executor_id}
        gone = sorted(executors - (await self._database.read(presence.durable_hosts)).keys())
        if workers := [name for name in gone if name.startswith(WORKER)]:
            log.warning("Taking over the runs of %s.", ", ".join(workers))
            await off_loop(client.retrying, DBOS.recover_workflows, workers)
