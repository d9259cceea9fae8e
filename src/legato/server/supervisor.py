"""`legato serve --workers`: several processes on one socket, and the process that keeps them running.

Any worker may get any request. They share nothing but the store of runs.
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
from multiprocessing.process import BaseProcess

from legato._tasks import log
from legato.server import process

_POLL_SECONDS = 0.2
_RESTART_SECONDS = 1.0  # A worker that fails as it starts must not be started in a tight loop.
_SECONDS_TO_STORE = 100  # After the grace: the store's default timeout of 60 s, and 30 s for scorers, with a margin.


def supervise(listener: socket.socket, settings: process.Settings, count: int) -> None:
    """Keep `count` workers running until SIGTERM or SIGINT, and then wait for them to end."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())

    def start_worker() -> BaseProcess:
        # Spawned, not forked: the user's module may have opened connections or started threads.
        worker = multiprocessing.get_context("spawn").Process(target=_work, args=(listener, settings))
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
            time.sleep(_RESTART_SECONDS)
            workers += [start_worker() for _ in ended]
    finally:
        listener.close()  # Otherwise new connections would queue here, and never be answered.
        _stop(workers, settings.grace + _SECONDS_TO_STORE)


def _stop(workers: list[BaseProcess], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join(max(0, deadline - time.monotonic()))
        if worker.is_alive():
            log.error("Worker %s had not ended after %d s, and is killed", worker.pid, seconds)
            worker.kill()


def _work(listener: socket.socket, settings: process.Settings) -> None:
    threading.Thread(target=_stop_with_supervisor, name="legato-supervisor-watch", daemon=True).start()
    with suppress(KeyboardInterrupt):  # Ctrl-C reaches every process of the terminal's job.
        process.serve(process.prepare(settings), listener, settings)


def _stop_with_supervisor() -> None:
    """A supervisor that is killed cannot tell its workers, which would otherwise hold the port for ever."""
    supervisor = multiprocessing.parent_process()
    assert supervisor
    supervisor.join()
    os.kill(os.getpid(), signal.SIGTERM)
