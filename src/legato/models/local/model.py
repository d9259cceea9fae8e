"""The adapter for a model that runs in this process."""

from __future__ import annotations

import dataclasses
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from legato._checks import suggest
from legato.errors import ConfigError
from legato.models.adapter import HttpModel
from legato.models.contract import ModelEvent, ModelRequest
from legato.models.local.engine import get_engine
from legato.models.local.prompted_tools import respond_with_prompted_tools
from legato.models.local.weights import BUILT_IN
from legato.models.providers import Provider
from legato.models.transport.connection import Connection
from legato.models.transport.limits import Limits

_LLAMA_CPP = Provider("local", wire_names={"top_k": "top_k"}, schemas="any", one_system_message=True)
_DEFAULT_MODEL = "smollm2-1.7b"
_DEFAULT_SETTINGS = {"temperature": 0, "max_output_tokens": 1024}  # A small model may never stop by itself.


class LocalModel:
    """A built-in model by name, or any GGUF file by path."""

    def __init__(self, name: str, timeout: float, limits: Limits) -> None:
        self._source = _parse_source(name)
        self._model = Path(self._source).name
        self._timeout = timeout
        self._limits = limits
        self.name = f"local/{self._model}"

    def __repr__(self) -> str:
        return f"get_model({self.name!r})"

    async def respond(self, request: ModelRequest) -> AsyncGenerator[ModelEvent]:
        """Load the model if need be, and yield its reply."""
        engine = await get_engine(self._source)
        connection = Connection(
            _LLAMA_CPP,
            base_url=f"{engine.address}/v1",
            api_key=engine.key,
            headers=None,
            timeout=self._timeout,
            limits=self._limits,
            direct=True,
        )
        chat = HttpModel(self._model, connection)
        request = dataclasses.replace(
            request,
            messages=[message.map_text(_break_control_tokens) for message in request.messages],
            settings={**_DEFAULT_SETTINGS, **request.settings},
            headers={},
        )
        reply = chat.respond(request) if engine.knows_tools else respond_with_prompted_tools(chat, request)
        async with aclosing(reply) as events:
            async for event in events:
                yield event


def _break_control_tokens(text: str) -> str:
    """llama.cpp would read `<|im_end|>` and its like, in anyone's text, as control tokens."""
    return text.replace("<|", "<\u200b|")


def _parse_source(name: str) -> str:
    """A built-in model's name, or the absolute path of a GGUF file."""
    source = name.lower().rstrip("/") or _DEFAULT_MODEL
    if source in BUILT_IN:
        return source
    if not source.endswith(".gguf"):
        raise ConfigError(f"Unknown local model {name!r}. {suggest(name, BUILT_IN)} Or give a .gguf file's path.")
    path = Path(name).expanduser()
    if not path.is_file():
        path = Path("/", name)  # "local/tmp/a.gguf" is as natural a spelling as "local//tmp/a.gguf".
    if not path.is_file():
        raise ConfigError(f"There is no model file at {name}.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ConfigError(f"{path} is not a GGUF file.")
    return str(path.resolve())
