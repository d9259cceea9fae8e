"""llama.cpp's server, running in this process."""

from __future__ import annotations

import asyncio
import concurrent.futures
import json
import os
import secrets
import threading

from legato._checks import needs_extra
from legato.errors import ConfigError
from legato.models.local.weights import BUILT_IN, gguf_path

_CONTEXT_TOKENS = 8192
_engines: dict[str, concurrent.futures.Future[Engine]] = {}
_engines_lock = threading.Lock()


class Engine:
    """One loaded model. It listens on loopback only, behind a random key.

    Requests go through that port because closing a connection is what stops a generation.
    """

    def __init__(self, source: str) -> None:
        with needs_extra("local"):
            import xllamacpp

        self.key = secrets.token_hex(16)
        params = xllamacpp.CommonParams()
        params.model.path = str(gguf_path(source)) if source in BUILT_IN else source
        params.n_ctx = int(os.environ.get("LEGATO_CONTEXT_TOKENS") or _CONTEXT_TOKENS)
        params.n_parallel = 1
        params.verbosity = 0
        params.ui = False
        params.offline = True
        params.hostnames = ["127.0.0.1"]
        params.api_keys = [self.key]
        params.cpuparams.n_threads = _thread_count()
        params.cpuparams_batch.n_threads = _thread_count()
        try:
            self._server = xllamacpp.Server(params)
        except RuntimeError as error:
            raise ConfigError(f"llama.cpp cannot load {params.model.path}: {error}. Is the file whole?") from error
        self.address: str = self._server.listening_address
        self.knows_tools = self._template_knows_tools()

    def _template_knows_tools(self) -> bool:
        from urllib.request import ProxyHandler, Request, build_opener

        request = Request(f"{self.address}/props", headers={"authorization": f"Bearer {self.key}"})
        without_proxy = build_opener(ProxyHandler({}))
        with without_proxy.open(request) as reply:
            properties = json.load(reply)
        return bool(properties.get("chat_template_caps", {}).get("supports_tools"))


async def get_engine(source: str) -> Engine:
    """The engine for a built-in model's name or a file's path. Each is loaded once."""
    with _engines_lock:
        future = _engines.get(source)
        if future is None:
            future = _engines[source] = concurrent.futures.Future()
            future.set_running_or_notify_cancel()  # so that one caller's cancellation does not reach the others
            # A daemon thread, so that Ctrl-C need not wait for a download.
            threading.Thread(target=_load, args=[source, future], name="legato-local", daemon=True).start()
    return await asyncio.wrap_future(future)


def _load(source: str, future: concurrent.futures.Future[Engine]) -> None:
    try:
        future.set_result(Engine(source))
    except Exception as error:
        del _engines[source]  # The next request tries again.
        future.set_exception(error)


def _thread_count() -> int:
    """By default half the cores, since llama.cpp slows tenfold when its threads have to share cores."""
    half_the_cores = max(1, (os.cpu_count() or 2) // 2)
    return int(os.environ.get("LEGATO_THREADS") or half_the_cores)
