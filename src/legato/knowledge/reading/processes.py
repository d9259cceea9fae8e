"""Reading files in child processes, so that no file can hang this program, crash it, or take its memory.

There is at most one process for each core. A process is kept for a few seconds after a file, for the next one.
"""

from __future__ import annotations

import asyncio
import atexit
import functools
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from legato._checks import needs_extra
from legato._tasks import wait_until_done
from legato.errors import DocumentError
from legato.knowledge.reading.protocol import MissingModule, Read, Refused, Reply, Request, receive, send

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_IDLE_SECONDS = 10
# The two outer packages are entered without being run: they import all of Legato, which costs more than most files do.
_PROGRAM = """
import importlib.util, sys
for name in "legato", "legato.knowledge":
    sys.modules[name] = importlib.util.module_from_spec(importlib.util.find_spec(name))
from legato.knowledge.reading.child import serve
serve()
"""


class _Process:
    """A reading process. One thread uses it at a time, and any thread may kill it."""

    def __init__(self) -> None:
        self.popen = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the program, which then cancels the reading.
        )

    def ask(self, request: Request) -> Reply:
        assert self.popen.stdin is not None
        assert self.popen.stdout is not None
        send(self.popen.stdin, request)
        return receive(self.popen.stdout, Reply)

    def end(self) -> None:
        with suppress(OSError), self.popen:  # This closes the pipes, and waits.
            self.popen.kill()
        self.popen.wait()


class _Pool:
    """The idle processes, and a thread for each process that may be at work."""

    def __init__(self) -> None:
        self.threads = ThreadPoolExecutor(CORES, "legato-reading")
        self._idle: dict[_Process, threading.Timer] = {}
        self._lock = threading.Lock()

    def take(self) -> _Process:
        with self._lock:
            while self._idle:
                process, timer = self._idle.popitem()
                timer.cancel()
                if process.popen.poll() is None:
                    return process
                process.end()
        return _Process()

    def keep(self, process: _Process) -> None:
        timer = threading.Timer(_IDLE_SECONDS, self._end_if_idle, [process])
        timer.daemon = True
        with self._lock:
            self._idle[process] = timer
        timer.start()

    def end_idle(self) -> None:
        for process in list(self._idle):
            self._end_if_idle(process)

    def _end_if_idle(self, process: _Process) -> None:
        with self._lock:
            timer = self._idle.pop(process, None)
        if timer is not None:
            timer.cancel()
            process.end()


@functools.cache
def _pool_of(process_id: int) -> _Pool:
    """A forked program must not share its parent's processes, so it gets a pool of its own."""
    return _Pool()


class _Errand:
    """One file's way through a process."""

    def __init__(self, pool: _Pool, request: Request) -> None:
        self._pool = pool
        self._request = request
        self._process: _Process | None = None
        self._is_cancelled = False
        self._lock = threading.Lock()

    def run(self) -> Read | Refused | MissingModule:
        started = time.monotonic()
        with self._lock:
            if self._is_cancelled:
                return Refused("was not read: the call was cancelled.")
            process = self._process = self._pool.take()
        try:
            outcome = process.ask(self._request).outcome
        except (EOFError, OSError):
            outcome = self._explain_death(time.monotonic() - started)
        with self._lock:
            self._process = None
        if isinstance(outcome, Read) and not self._is_cancelled:
            self._pool.keep(process)
        else:  # A file that failed may have left a library in any state.
            process.end()
        return outcome

    def cancel(self) -> None:
        with self._lock:
            self._is_cancelled = True
            if self._process is not None:
                self._process.popen.kill()

    def _explain_death(self, seconds: float) -> Refused:
        settings = self._request.settings
        if seconds >= settings.read_timeout:
            return Refused(f"takes too long to read: read_timeout is {settings.read_timeout:g} seconds.")
        return Refused(
            f"is damaged, or needs too much memory: its reader crashed, and read_memory is {settings.read_memory:,}."
        )


async def read(name: str, request: Request) -> Read:
    """The text of the file with this name. Raises `DocumentError`. A cancel ends the process that reads the file."""
    pool = _pool_of(os.getpid())
    errand = _Errand(pool, request)
    work = pool.threads.submit(errand.run)
    result = asyncio.wrap_future(work)
    try:
        outcome = await asyncio.shield(result)
    except asyncio.CancelledError:
        work.cancel()
        errand.cancel()
        await wait_until_done(result)
        raise
    except OSError as error:
        raise DocumentError(f"{name} was not read, because no process could be started: {error.strerror}.") from error
    if isinstance(outcome, MissingModule):
        with needs_extra("knowledge"):
            raise ModuleNotFoundError(name=outcome.name)
    if isinstance(outcome, Refused):
        raise DocumentError(f"{name} {outcome.reason}")
    return outcome


@atexit.register
def end_idle_processes() -> None:
    """End the processes that are waiting for another file. This blocks."""
    _pool_of(os.getpid()).end_idle()
