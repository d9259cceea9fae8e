"""One process of `legato serve`: its log, its limit on open files, its socket, and uvicorn."""

from __future__ import annotations

import gc
import logging
import math
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import FrameType

import uvicorn
from fastapi import FastAPI

from legato._tasks import log
from legato.runs.host.places import Places
from legato.server.logs import LogFormatter, RepeatFilter
from legato.server.serving import Serving

_BACKLOG = 2048
_SECONDS_OF_ONE_SIGNAL = 0.5
_WANTED_OPEN_FILES = 65536
_FILES_PER_RUN = 4  # Its client and its model, and as many again for idle connections and for refusing others.


@dataclass(frozen=True)
class Settings:
    """What a process needs in order to serve. It can be pickled, for a worker."""

    make_app: Callable[[], FastAPI]
    grace: int
    logs_json: bool
    log_level: str


def prepare(settings: Settings) -> FastAPI:
    """Load the application, and set this process up for it."""
    app = settings.make_app()
    _configure_logging(settings)  # After the user's module, which may have called `logging.basicConfig`.
    _fit_open_files(app.state.host.serving.service.places)
    return app


def _configure_logging(settings: Settings) -> None:
    """Replace every handler that writes to standard error by one. The user's other handlers stay."""
    root = logging.getLogger()
    for logger in (root, log):
        for old in list(logger.handlers):
            if isinstance(old, logging.StreamHandler) and old.stream is sys.stderr:
                logger.removeHandler(old)
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter(json=settings.logs_json))
    handler.addFilter(RepeatFilter())
    root.addHandler(handler)
    log.setLevel(settings.log_level.upper())


def announce(message: str) -> None:
    """Log a line, whatever the level of the log."""
    log.handle(log.makeRecord(log.name, logging.INFO, __file__, 0, message, (), None))


def _fit_open_files(places: Places) -> None:
    """Raise the soft limit on open files. If the hard limit is too low for `max_runs`, take fewer runs."""
    if sys.platform == "win32" or places.limit is None:
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return
    wanted = max(soft, _WANTED_OPEN_FILES, places.limit * _FILES_PER_RUN)
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    with suppress(ValueError, OSError):  # macOS has a lower ceiling than the hard limit that it reports.
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        soft = wanted
    most_runs = max(1, soft // _FILES_PER_RUN)
    if most_runs < places.limit:
        log.warning("Only %d files can be open (ulimit -n), so --max-runs is lowered to %d", soft, most_runs)
        places.limit = most_runs


def listen(host: str, port: int, *, send_timeout: float) -> socket.socket:
    """The listening socket. Connections inherit its options."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # A stalled client's run ends at the send timeout. This has Linux drop the connection soon after.
        milliseconds = min(int(2 * send_timeout * 1000), 2**31 - 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    return listener


class _Server(uvicorn.Server):
    """ASGI tells an application of a shutdown only after the grace. This server tells the host before the grace."""

    def __init__(self, config: uvicorn.Config, serving: Serving, grace: int) -> None:
        super().__init__(config)
        self._serving = serving
        self._grace = grace
        self._signalled_at = -math.inf

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A second signal skips the grace. But one Ctrl-C comes twice: from the terminal, and from a parent process."""
        now = time.monotonic()
        if now - self._signalled_at > _SECONDS_OF_ONE_SIGNAL:
            self._signalled_at = now
            super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._serving.begin_shutdown(self._grace)
        await super().shutdown(sockets)


def serve(app: FastAPI, listener: socket.socket, settings: Settings) -> None:
    """Serve until a signal comes, and then until the runs have ended or the grace is over."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises the signal again once it has drained.
    config = uvicorn.Config(
        app, log_config=None, log_level="warning", access_log=False, timeout_graceful_shutdown=settings.grace
    )
    gc.collect()
    gc.freeze()  # What is loaded by now stays, so a full collection need not stall the loop to look at it.
    _Server(config, app.state.host.serving, settings.grace).run([listener])
