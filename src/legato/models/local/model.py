"""Loading a GGUF file into llama.cpp, and talking to it."""

from __future__ import annotations

import asyncio
import concurrent.futures
import dataclasses
import json
import os
import secrets
import threading
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from legato._checks import needs_extra, suggest
from legato.errors import ConfigError, MessageError
from legato.messages import File
from legato.messages.parts import file_text
from legato.models.adapter import HttpModel
from legato.models.connection import Connection
from legato.models.contract import ModelEvent, ModelRequest
from legato.models.http import Limits
from legato.models.local.prompted_tools import respond_with_prompted_tools
from legato.models.local.weights import BUILT_IN, gguf_path
from legato.models.providers import Provider

_LLAMA_CPP = Provider("local", wire_names={"top_k": "top_k"}, schemas="any", one_system_message=True)
_CONTEXT_TOKENS = 8192
_DEFAULTS = {"temperature": 0, "max_output_tokens": 1024}  # a small model may never stop by itself
_engines: dict[str, concurrent.futures.Future[_Engine]] = {}
_lock = threading.Lock()


class _Engine:
    """llama.cpp's server, in this process. It listens on loopback only, behind a random key.

    Requests go through that port because closing a connection is what stops a generation.
    """

    def __init__(self, source: str) -> None:
        from urllib.request import ProxyHandler, Request, build_opener

        with needs_extra("local"):
            import xllamacpp

        self.key = secrets.token_hex(16)
        params = xllamacpp.CommonParams()
        params.model.path = str(gguf_path(source) if source in BUILT_IN else source)
        params.n_ctx, params.n_parallel = int(os.environ.get("LEGATO_CONTEXT_TOKENS") or _CONTEXT_TOKENS), 1
        params.verbosity, params.ui, params.offline = 0, False, True
        params.hostnames, params.api_keys = ["127.0.0.1"], [self.key]
        # llama.cpp slows tenfold when its threads have to share cores.
        threads = int(os.environ.get("LEGATO_THREADS") or max(1, (os.cpu_count() or 2) // 2))
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
        try:
            self._server = xllamacpp.Server(params)
        except RuntimeError as error:
            raise ConfigError(f"llama.cpp cannot load {params.model.path}: {error}. Is the file whole?") from error
        self.address: str = self._server.listening_address
        request = Request(f"{self.address}/props", headers={"authorization": f"Bearer {self.key}"})
        with build_opener(ProxyHandler({})).open(request) as reply:
            self.knows_tools: bool = json.load(reply).get("chat_template_caps", {}).get("supports_tools", False)


async def _engine(source: str) -> _Engine:
    """One engine for each file, loaded in a daemon thread so that Ctrl-C need not wait for a download."""

    def load(future: concurrent.futures.Future[_Engine]) -> None:
        try:
            future.set_result(_Engine(source))
        except Exception as error:
            del _engines[source]
            future.set_exception(error)

    with _lock:
        if (future := _engines.get(source)) is None:
            future = _engines[source] = concurrent.futures.Future()
            future.set_running_or_notify_cancel()  # one caller's cancellation is not the others'
            threading.Thread(target=load, args=[future], name="legato-local", daemon=True).start()
    return await asyncio.wrap_future(future)


class LocalModel:
    """A built-in model by name, or any GGUF file by path."""

    def __init__(self, name: str, timeout: float, limits: Limits) -> None:
        self._source = name.lower().rstrip("/") or "smollm2-1.7b"
        if self._source not in BUILT_IN:
            if not self._source.endswith(".gguf"):
                raise ConfigError(
                    f"Unknown local model {name!r}. {suggest(name, BUILT_IN)} Or give a .gguf file's path."
                )
            self._source = _find_gguf(name)
        self.name = f"local/{Path(self._source).name}"
        self._timeout, self._limits = timeout, limits

    def __repr__(self) -> str:
        return f"get_model({self.name!r})"

    async def respond(self, request: ModelRequest) -> AsyncGenerator[ModelEvent]:
        """Load the model if need be, and yield its reply."""
        engine = await _engine(self._source)
        connection = Connection(
            _LLAMA_CPP, f"{engine.address}/v1", engine.key, None, self._timeout, self._limits, direct=True
        )
        chat = HttpModel(self.name.partition("/")[2], connection)
        if any(type(p) is File and file_text(p) is None for m in request.messages for p in m.parts):
            raise MessageError("The embedded model reads only text. Use a model that takes images and files.")
        # llama.cpp would read "<|im_end|>" and its like, in anyone's text, as control tokens.
        messages = [message.map_text(lambda text: text.replace("<|", "<\u200b|")) for message in request.messages]
        request = dataclasses.replace(
            request, messages=messages, settings={**_DEFAULTS, **request.settings}, headers={}
        )
        reply = chat.respond(request) if engine.knows_tools else respond_with_prompted_tools(chat, request)
        async with aclosing(reply) as events:
            async for event in events:
                yield event


def _find_gguf(name: str) -> str:
    # "local/tmp/a.gguf" is as natural a way to write an absolute path as "local//tmp/a.gguf".
    path = next((path for path in (Path(name).expanduser(), Path("/", name)) if path.is_file()), None)
    if path is None:
        raise ConfigError(f"There is no model file at {name}.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ConfigError(f"{path} is not a GGUF file.")
    return str(path.resolve())
