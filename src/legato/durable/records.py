"""What every kind of job stores in the same way: its header, its failure, and the versioned JSON around any value."""

from __future__ import annotations

import json
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from legato import errors
from legato._json import dumps_ascii
from legato._numbers import parse_number

T = TypeVar("T")

VERSION = 2
"""Version 1 numbered an agent's checkpoints in order. Version 2 gives each checkpoint a key."""


def parse_record(kind: type[T], data: object) -> T:
    """Stored data as its type."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError:
        raise errors.StoreError("A stored run cannot be read: it is damaged, or from a newer Legato.") from None


def agent_queue(name: str) -> str:
    """The queue that the workers of this agent read."""
    return f"legato:{name!a}"


def workflow_queue(name: str) -> str:
    """The queue that the workers of this workflow read."""
    return f"legato-workflow:{name!a}"


class Header(Struct):
    """The fields of a request that the engine reads. A request names an agent or a workflow."""

    key: str
    """Different for every request, even if a run's id is used again."""
    agent: str = ""
    workflow: str | None = None
    needs_context: bool = False
    """Whether the caller gave a request context, which is never stored."""

    @property
    def queue(self) -> str:
        """The queue whose workers can execute the request."""
        return agent_queue(self.agent) if self.workflow is None else workflow_queue(self.workflow)


class Standby(Struct):
    """The fields of a job's output that the engine reads. They say whether the job will be executed again."""

    is_open: bool = False
    """Whether the job stopped only to wait, for an input or for a time."""
    wake_at: float | None = None
    inputs_seen: int = 0


class Failure(Struct, omit_defaults=True):
    """An error that ended a job."""

    kind: str
    message: str
    details: dict[str, Any] = {}
    result: Any = None
    """The run so far, as data."""
    redo_from: int | None = None
    """The first step to discard when the job is retried. By default every step is kept."""
    is_refusal: bool = False
    """Whether the job refused its request before it did anything, so that another request may take its place."""

    @classmethod
    def from_error(cls, error: BaseException) -> Failure:
        """Of an error that is not Legato's, only the type is kept, because its text may hold secrets."""
        if isinstance(error, JobFailed):
            return error.failure
        if not isinstance(error, errors.LegatoError):
            message = f"The run failed with {type(error).__name__}. The log of its process has the cause."
            return cls("LegatoError", message)
        # A user's subclass comes back as the nearest of Legato's classes, with the attributes that are plain data.
        kind = next(base.__name__ for base in type(error).__mro__ if base.__module__ == errors.__name__)
        details = {name: value for name, value in vars(error).items() if isinstance(value, str | int | float | None)}
        message = str(error)
        if isinstance(error, errors.ToolError) and error.__cause__:
            message = f"The tool {error.tool_name!r} raised {type(error.__cause__).__name__}."
        return cls(kind, message, details)

    def to_error(self) -> errors.LegatoError:
        """The error again, without its `result`."""
        kind: type[errors.LegatoError] = getattr(errors, self.kind, errors.LegatoError)
        error = kind.__new__(kind, self.message)  # Each class's __init__ takes other arguments.
        vars(error).update(self.details)
        return error


class JobFailed(Exception):
    """Carries a `Failure` through DBOS."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


def encode(value: object) -> str:
    """A value or an exception as versioned JSON. The text is ASCII, so any `str` can be stored."""
    content = {"failure": Failure.from_error(value)} if isinstance(value, BaseException) else {"value": value}
    return dumps_ascii({"version": VERSION, **content})


def decode(text: str) -> Any:
    """Read what `encode` wrote, in this version or an older one."""
    stored = json.loads(text, parse_float=parse_number)
    if stored["version"] > VERSION:
        raise errors.StoreError(f"This run has format version {stored['version']}, not {VERSION}. Upgrade Legato.")
    if "failure" in stored:
        return JobFailed(parse_record(Failure, stored["failure"]))
    return stored["value"]
