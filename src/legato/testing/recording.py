"""Recording a model once, and replaying it offline."""

from __future__ import annotations

import difflib
import json
import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any

import msgspec

from legato._json import dumps_for_wire, loads, to_data
from legato.errors import ConfigError, ModelError
from legato.models import Model, ModelEvent, ModelRequest, ModelResponse
from legato.models.contract import name_of
from legato.models.resolve import OneModel, parse_models
from legato.testing.scripted import as_events

Request = dict[str, Any]

_FORMAT = "legato-recording"
_VERSION = 1
# Goes up when a release builds another prompt for the same program. A file without the key has revision 1.
_PROMPT_REVISION = 2
_ERROR_FIELDS = ("status", "retryable", "retry_after", "context_overflow")
_SECRET = re.compile(r"authorization|headers|secret|password|api[_-]?key|token$", re.IGNORECASE)
_RECALLED_DATE = re.compile(r'(?<=^\{"date":")[^"]*', re.MULTILINE)


def record(path: str | os.PathLike[str], model: OneModel) -> Recording:
    """A model that replays the file at `path`, or if there is no file, calls `model` and writes it.

    The file is JSON, and holds no header and no key. A request that is not in it fails with an `AssertionError` that
    shows a diff. To record again, delete the file.
    """
    first, *others = parse_models(model)
    if others:
        raise ConfigError("record() takes one model. Give each model of a list a file of its own.")
    return Recording(Path(path), first)


class Recording:
    """What `record` gives: an adapter. As a context manager it gives itself."""

    def __init__(self, path: Path, model: Model) -> None:
        self.name = name_of(model)
        self._path = path
        self._model = model
        self._is_replaying = path.exists()
        self._exchanges: list[dict[str, Any]] = []
        self._has_older_prompts = False
        if self._is_replaying:
            document = _load(path)
            self._exchanges = document["exchanges"]
            self._has_older_prompts = document.get("prompt_revision") != _PROMPT_REVISION

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    async def respond(self, request: ModelRequest) -> AsyncIterator[ModelEvent]:
        """Yield the recorded reply, or the real one."""
        asked = _describe(request)
        if self._is_replaying:
            for event in as_events(self._replay(asked), stream=request.stream):
                yield event
            return
        try:
            async with aclosing(self._model.respond(request)) as events:  # type: ignore[type-var]
                async for event in events:
                    if isinstance(event, ModelResponse):
                        self._write(asked, response=to_data(msgspec.structs.replace(event, request_body=None)))
                    yield event
        except ModelError as error:
            fields = {name: getattr(error, name) for name in _ERROR_FIELDS}
            self._write(asked, error={"message": str(error), **fields})
            raise

    def _replay(self, asked: Request) -> ModelResponse:
        """The recorded reply to a request. Raises the recorded error, if the request failed."""
        exchange = self._exchanges.pop(self._find(asked))
        if "error" in exchange:
            recorded = exchange["error"]
            error = ModelError(recorded["message"], **{name: recorded[name] for name in _ERROR_FIELDS})
            error.add_note(f"This error is replayed from {self._path}. Delete it to record again.")
            raise error
        response = msgspec.convert(exchange["response"], ModelResponse)
        if exchange["request"] == asked:
            return response
        warning = (
            f"{self._path.name} was recorded by an earlier Legato, which built other prompts, so its replies are "
            "given in order without comparing the requests. Delete the file to record again."
        )
        return msgspec.structs.replace(response, warnings=(*response.warnings, warning))

    def _find(self, asked: Request) -> int:
        """The index of the first unused exchange that fits: concurrent runs may come in any order."""
        requests = [exchange["request"] for exchange in self._exchanges]
        if asked in requests:
            return requests.index(asked)
        if requests and self._has_older_prompts:
            return 0
        recorded = _lines(requests[0]) if requests else []
        diff = "\n".join(difflib.unified_diff(recorded, _lines(asked), "recorded", "now", lineterm=""))
        raise AssertionError(f"{self._path} does not hold this request. Delete it to record again.\n{diff}")

    def _write(self, asked: Request, **outcome: Any) -> None:
        self._exchanges.append({"request": asked, **outcome})
        document = {
            "format": _FORMAT,
            "version": _VERSION,
            "prompt_revision": _PROMPT_REVISION,
            "model": self.name,
            "exchanges": self._exchanges,
        }
        self._path.parent.mkdir(parents=True, exist_ok=True)
        partial = self._path.with_name(f"{self._path.name}.partial")
        partial.write_bytes(msgspec.json.format(dumps_for_wire(document)) + b"\n")
        partial.replace(self._path)


def _load(path: Path) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(path.read_bytes())
        kind = document["format"]
        version = document["version"]
        is_readable = kind == _FORMAT and version == _VERSION
        if is_readable:
            for exchange in document["exchanges"]:
                _check_exchange(exchange)
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise ConfigError(f"{path} is not a Legato recording ({error!r}). Delete it to record again.") from None
    if not is_readable:
        raise ConfigError(f"{path} is {kind} version {version!r}; this Legato reads {_FORMAT} version {_VERSION}.")
    return document


def _check_exchange(exchange: dict[str, Any]) -> None:
    if not isinstance(exchange["request"], dict):
        raise TypeError("a request is not an object")
    if "error" not in exchange:
        msgspec.convert(exchange["response"], ModelResponse)
        return
    for name in ("message", *_ERROR_FIELDS):
        if name not in exchange["error"]:
            raise KeyError(name)


def _describe(request: ModelRequest) -> Request:
    """What a request means, without what is new in every run: call ids become numbers, and recall loses its dates."""
    call_numbers: dict[str, int] = {}
    messages = []
    for message in request.messages:
        parts = to_data(message.parts)
        for part in parts:
            if "tool_call_id" in part:
                part["tool_call_id"] = call_numbers.setdefault(part["tool_call_id"], len(call_numbers) + 1)
            if _is_recall(part):
                part["text"] = _RECALLED_DATE.sub("", part["text"])
        messages.append({"role": message.role, "parts": parts})
    described = {
        "messages": messages,
        "tools": [
            {"name": tool.name, "description": tool.description_with_examples, "parameters": tool.parameters}
            for tool in request.tools
        ],
        "provider_tools": _without_secrets(to_data(request.provider_tools)),
        "tool_choice": request.required_tool or request.tool_choice,
        "settings": request.settings,
        "provider_options": _without_secrets(request.provider_options),
        "output": request.output and request.output.json,
    }
    return dict(loads(dumps_for_wire({key: value for key, value in described.items() if value})))


def _is_recall(part: dict[str, Any]) -> bool:
    return part["type"] == "text" and "<recalled>" in part["text"] and part["text"].endswith("</recalled>")


def _without_secrets(value: Any) -> Any:
    """Options and provider tools may hold credentials, such as a remote MCP server's."""
    if isinstance(value, Mapping):
        cleaned = {}
        for key, item in value.items():
            cleaned[key] = "[redacted]" if _SECRET.search(str(key)) else _without_secrets(item)
        return cleaned
    if isinstance(value, list | tuple):
        return [_without_secrets(item) for item in value]
    return value


def _lines(request: Request) -> list[str]:
    return json.dumps(request, indent=2, ensure_ascii=False).splitlines()
