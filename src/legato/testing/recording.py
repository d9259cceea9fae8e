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
from legato.models.resolve import OneModel, name_of, parse_models
from legato.testing.scripted import as_events

_FORMAT, _VERSION = "legato-recording", 1
_ERROR_FIELDS = ("status", "retryable", "retry_after", "context_overflow")
_SECRET = re.compile(r"authorization|headers|secret|password|api[_-]?key|token$", re.IGNORECASE)


def record(path: str | os.PathLike[str], model: OneModel) -> Recording:
    """A model that replays the file at `path`, or if there is none, calls `model` and writes it.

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
        self._path, self._model = path, model
        self._replaying = path.exists()
        self._exchanges: list[dict[str, Any]] = _read(path) if self._replaying else []

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    async def respond(self, request: ModelRequest) -> AsyncIterator[ModelEvent]:
        """Yield the recorded reply, or the real one."""
        asked = _describe(request)
        if self._replaying:
            exchange = self._take(asked)
            if error := exchange.get("error"):
                failure = ModelError(error["message"], **{name: error[name] for name in _ERROR_FIELDS})
                failure.add_note(f"This error is replayed from {self._path}. Delete it to record again.")
                raise failure
            for event in as_events(msgspec.convert(exchange["response"], ModelResponse), stream=request.stream):
                yield event
            return
        try:
            async with aclosing(self._model.respond(request)) as events:  # type: ignore[type-var]
                async for event in events:
                    if isinstance(event, ModelResponse):
                        self._write(asked, response=to_data(msgspec.structs.replace(event, request_body=None)))
                    yield event
        except ModelError as error:
            self._write(asked, error={"message": str(error), **{name: getattr(error, name) for name in _ERROR_FIELDS}})
            raise

    def _take(self, asked: dict[str, Any]) -> dict[str, Any]:
        """The first unused exchange with this request: concurrent runs may come in any order."""
        for index, exchange in enumerate(self._exchanges):
            if exchange["request"] == asked:
                return self._exchanges.pop(index)
        recorded = _lines(self._exchanges[0]["request"]) if self._exchanges else []
        diff = "\n".join(difflib.unified_diff(recorded, _lines(asked), "recorded", "now", lineterm=""))
        raise AssertionError(f"{self._path} does not hold this request. Delete it to record again.\n{diff}")

    def _write(self, asked: dict[str, Any], **outcome: Any) -> None:
        self._exchanges.append({"request": asked, **outcome})
        document = {"format": _FORMAT, "version": _VERSION, "model": self.name, "exchanges": self._exchanges}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        partial = self._path.with_name(f"{self._path.name}.partial")
        partial.write_bytes(msgspec.json.format(dumps_for_wire(document)) + b"\n")
        partial.replace(self._path)


def _read(path: Path) -> list[dict[str, Any]]:
    try:
        document = json.loads(path.read_bytes())
        kind, version, exchanges = document["format"], document["version"], document["exchanges"]
        for exchange in exchanges if (kind, version) == (_FORMAT, _VERSION) else ():
            if exchange["request"] and "error" not in exchange:
                msgspec.convert(exchange["response"], ModelResponse)
            elif absent := {"message", *_ERROR_FIELDS} - set(exchange["error"]):
                raise KeyError(min(absent))
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise ConfigError(f"{path} is not a Legato recording ({error!r}). Delete it to record again.") from None
    if (kind, version) != (_FORMAT, _VERSION):
        raise ConfigError(f"{path} is {kind} version {version!r}; this Legato reads {_FORMAT} version {_VERSION}.")
    return list(exchanges)


def _describe(request: ModelRequest) -> dict[str, Any]:
    """What a request means. Call ids become their numbers, since some are made anew in every run."""
    numbers: dict[str, int] = {}
    messages = [{"role": message.role, "parts": to_data(message.parts)} for message in request.messages]
    for part in (part for message in messages for part in message["parts"] if "tool_call_id" in part):
        part["tool_call_id"] = numbers.setdefault(part["tool_call_id"], len(numbers) + 1)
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


def _without_secrets(value: Any) -> Any:
    """Options and provider tools may hold credentials, such as a remote MCP server's."""
    if isinstance(value, Mapping):
        return {key: "[redacted]" if _SECRET.search(str(key)) else _without_secrets(v) for key, v in value.items()}
    return [_without_secrets(item) for item in value] if isinstance(value, list | tuple) else value


def _lines(request: dict[str, Any]) -> list[str]:
    return json.dumps(request, indent=2, ensure_ascii=False).splitlines()
