"""`legato serve --workers`: several processes on one socket, and the process that keeps them running.

Any worker may get any request. So the supervisor holds what one process would hold for itself: the pauses of runs
without a thread, and each resource's quota. Workers reach both through `multiprocessing`'s proxies, over a private
socket. A call takes a fraction of a millisecond, and most requests make none.
"""

from __future__ import annotations

import multiprocessing
import multiprocessing.connection
import os
import signal
import socket
import threading
import time
from contextlib import suppress
from multiprocessing.managers import BaseManager
from multiprocessing.process import BaseProcess
from typing import Any

from fastapi import FastAPI

from legato._tasks import log
from legato.server import process
from legato.server.host import Host
from legato.server.pauses import PauseStore, pause_stores
from legato.workflows import Workflow

_POLL_SECONDS = 0.2
_RESTART_SECONDS = 1.0  # A worker that fails as it starts must not be started in a tight loop.
_SECONDS_TO_STORE = 100  # After the grace: the store's default timeout of 60 s, and 30 s for scorers, with a margin.


class _SharedState(BaseManager):
    """Gives the supervisor's objects by name."""


def supervise(app: FastAPI, listener: socket.socket, settings: process.Settings, count: int) -> None:
    """Keep `count` workers running until SIGTERM or SIGINT, and then wait for them to end."""
    host: Host = app.state.host
    for name, workflow in host.workflows.items():
        if isinstance(workflow, Workflow):
            log.warning("Each worker knows only its own runs of the workflow %r. Serve a DurableWorkflow.", name)
    address = _share_state(host)
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())

    def start_worker() -> BaseProcess:
        # Spawned, not forked: the user's module may have opened connections or started threads.
        worker = multiprocessing.get_context("spawn").Process(target=_work, args=(listener, settings, address))
        worker.start()
        return worker

    workers = [start_worker() for _ in range(count)]
    try:
        while not stopping.is_set():
            multiprocessing.connection.wait([worker.sentinel for worker in workers], _POLL_SECONDS)
            ended = [worker for worker in workers if not worker.is_alive()]
            if not ended or stopping.is_set():
                continue
            for worker in ended:
                log.warning("Worker %s ended with status %s, and is replaced", worker.pid, worker.exitcode)
                workers.remove(worker)
            if host.limits.quotas:
                host.limits.quotas.keep_only({worker.pid for worker in workers if worker.pid})
            time.sleep(_RESTART_SECONDS)
            workers += [start_worker() for _ in ended]
    finally:
        listener.close()  # Otherwise new connections would queue here, and never be answered.
        _stop(workers, settings.grace + _SECONDS_TO_STORE)


def _share_state(host: Host) -> Any:
    """Serve the shared objects from a thread, and give their address."""
    stores = {name: PauseStore() for name in host.agents}
    _SharedState.register("pauses", stores.__getitem__)
    _SharedState.register("quotas", lambda: host.limits.quotas)
    server = _SharedState().get_server()
    threading.Thread(target=server.serve_forever, name="legato-shared-state", daemon=True).start()
    return server.address


def _stop(workers: list[BaseProcess], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join(max(0, deadline - time.monotonic()))
        if worker.is_alive():
            log.error("Worker %s had not ended after %d s, and is killed", worker.pid, seconds)
            worker.kill()


def _work(listener: socket.socket, settings: process.Settings, address: Any) -> None:
    threading.Thread(target=_stop_with_supervisor, name="legato-supervisor-watch", daemon=True).start()
    with suppress(KeyboardInterrupt):  # Ctrl-C reaches every process of the terminal's job.
        app = process.prepare(settings)
        _use_shared_state(app.state.host, address)
        process.serve(app, listener, settings)


def _use_shared_state(host: Host, address: Any) -> None:
    _SharedState.register("pauses")
    _SharedState.register("quotas")
    shared: Any = _SharedState(address)
    shared.connect()
    for name, agent in host.agents.items():
        pause_stores[agent] = shared.pauses(name)
    if host.limits.quotas:
        host.limits.quotas = shared.quotas()


def _stop_with_supervisor() -> None:
    """A supervisor that is killed cannot tell its workers, which would otherwise hold the port for ever."""
    supervisor = multiprocessing.parent_process()
    assert supervisor
    supervisor.join()
    os.kill(os.getpid(), signal.SIGTERM)
