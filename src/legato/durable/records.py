"""What a durable run stores: its request, a checkpoint for each step, and its ending. All is versioned JSON."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

import msgspec
from dbos import Serializer
from msgspec import Struct

from legato import errors
from legato._json import to_data
from legato.messages import Message
from legato.models import Usage
from legato.models.prices import Charge
from legato.run.contracts.pause import PendingCall
from legato.run.contracts.result import FinishReason, Result, Step, Tripwire
from legato.run.execution import Execution

VERSION = 1


class Checkpoint(Struct, omit_defaults=True):
    """What an operation gave, or the tripwire that it met, and what the run spent and noted since the last."""

    value: Any = None
    tripwire: Tripwire | None = None
    charges: list[tuple[str, Usage]] = []
    warnings: list[str] = []


class Request(Struct, omit_defaults=True):
    """A run to make. Its messages have passed the input guards, and `admission` is what came of those."""

    agent: str
    run_id: str
    key: str
    fingerprint: str
    is_legacy: bool
    options: dict[str, Any]
    messages: list[Message]
    context: list[Message]
    admission: Checkpoint
    needs_context: bool = False  # the caller gave a request context, which is never stored
    files: list[tuple[int, int, str, str]] = []  # parts stored without their data: message, part, path, SHA-256
    decisions: dict[str, str | bool | None] = {}  # True approves; anything else denies, and is the reason
    state: str | None = None
    agent_path: tuple[str, ...] = ()
    is_continuation: bool = False


class StoredResult(Struct):
    """A `Result`, with the text of its object."""

    text: str
    finish_reason: FinishReason
    steps: list[Step]
    messages: list[Message]
    pending_tool_calls: list[PendingCall]
    usage: Usage
    warnings: list[str]
    tripwire: Tripwire | None
    used_fallback_value: bool
    run_id: str
    state: str | None
    object_text: str | None
    agent_name: str = "agent"
    charges: list[Charge] = []

    @classmethod
    def of(cls, run: Execution, result: Result[Any]) -> StoredResult:
        """What to store of a run's result."""
        names = [field.name for field in dataclasses.fields(result) if field.name != "object"]
        return cls(**{name: getattr(result, name) for name in names}, object_text=run.object_text)

    def result(self, value: Any = None) -> Result[Any]:
        """The result, with `value` as its object."""
        fields = msgspec.structs.asdict(self)
        del fields["object_text"]
        return Result(**fields, object=value)


class Failure(Struct, omit_defaults=True):
    """An error, and how to go on: from step `redo_from`, or else after the last one stored."""

    kind: str
    message: str
    details: dict[str, Any] = {}
    result: StoredResult | None = None
    redo_from: int | None = None

    @classmethod
    def of(cls, error: BaseException, run: Execution | None = None) -> Failure:
        """Of another program's error only the type is kept: its text may hold secrets."""
        if isinstance(error, Failed):
            return error.failure
        if not isinstance(error, errors.LegatoError):
            return cls(
                "LegatoError", f"The run failed with {type(error).__name__}. The log of its process has the cause."
            )
        # A user's subclass comes back as the nearest of ours, without what is not plain data.
        kind = next(base.__name__ for base in type(error).__mro__ if base.__module__ == errors.__name__)
        details = {name: value for name, value in vars(error).items() if isinstance(value, str | int | float | None)}
        message = str(error)
        if isinstance(error, errors.ToolError) and error.__cause__:
            message = f"The tool {error.tool_name!r} raised {type(error.__cause__).__name__}."
        return cls(kind, message, details, StoredResult.of(run, error.result) if run and error.result else None)

    def error(self) -> errors.LegatoError:
        """The error again."""
        error: errors.LegatoError = getattr(errors, self.kind, errors.LegatoError)(self.message)
        vars(error).update(self.details, result=self.result and self.result.result())
        return error


class Failed(Exception):
    """How a `Failure` passes through DBOS."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class VersionedJson(Serializer):
    """In place of DBOS's pickle."""

    def name(self) -> str:
        return "legato_json"

    def serialize(self, data: Any) -> str:
        held = {"failure": Failure.of(data)} if isinstance(data, BaseException) else {"value": data}
        return json.dumps({"version": VERSION, **to_data(held)}, separators=(",", ":"))  # ASCII, so any `str` fits

    def deserialize(self, serialized_data: str) -> Any:
        stored = json.loads(serialized_data)
        if stored["version"] != VERSION:
            raise errors.StoreError(f"This run has format version {stored['version']}, not {VERSION}. Upgrade Legato.")
        return Failed(msgspec.convert(stored["failure"], Failure)) if "failure" in stored else stored["value"]
