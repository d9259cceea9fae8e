"""Every error that Legato raises. All of them are a `LegatoError`."""

from __future__ import annotations

from typing import Any

__all__ = [
    "AbortError",
    "ConfigError",
    "CredentialsError",
    "DocumentError",
    "ForgottenError",
    "LegatoError",
    "LimitError",
    "MessageError",
    "MissingExtraError",
    "ModelError",
    "NotWaitingError",
    "OptionError",
    "ResumeError",
    "RunEndedError",
    "RunIdTakenError",
    "RunInterruptedError",
    "RunNotFoundError",
    "SchemaError",
    "ScorerError",
    "StoreError",
    "StructuredOutputError",
    "ThreadAccessError",
    "ThreadBusyError",
    "ToolError",
    "WorkflowChangedError",
    "WorkflowError",
]


class LegatoError(Exception):
    """The root of Legato's errors. `result` is the run so far as a `Result`, or None if no run had begun."""

    result: Any = None  # Not annotated as `Result`, because every other module imports this one.


class ConfigError(LegatoError, ValueError):
    """An argument cannot be used as given. `field` names the field of a request that is at fault, if one is."""

    field: str | None = None

    def __init__(self, *args: object, field: str | None = None) -> None:
        super().__init__(*args)
        self.field = field


class OptionError(ConfigError, TypeError):
    """An option has an unknown name, or a value of the wrong type."""


class MessageError(ConfigError):
    """The messages cannot be read, or do not make a conversation."""


class SchemaError(ConfigError):
    """A type or a JSON Schema cannot describe a tool's arguments or an output."""


class MissingExtraError(ConfigError):
    """A feature needs packages that are not installed."""


class ModelError(LegatoError):
    """A model call failed.

    `status` is the HTTP status, if there was one. `retryable` says whether the same request can succeed later,
    `retry_after` is the wait in seconds that the provider asked for, and `context_overflow` marks a prompt too
    long for the model. `request_id` is the provider's id for the request, which its support will ask for.
    `timed_out` says that the request was sent, and that the provider then fell silent.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retryable: bool | None = None,
        retry_after: float | None = None,
        context_overflow: bool = False,
        request_id: str | None = None,
        timed_out: bool = False,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retryable = (status in (408, 409, 429) or (status or 0) >= 500) if retryable is None else retryable
        self.retry_after = retry_after
        self.context_overflow = context_overflow
        self.request_id = request_id
        self.timed_out = timed_out


class CredentialsError(ModelError, ConfigError):
    """A model cannot be called, because its key, credentials, region or project is missing.

    The fault is in how the program is deployed, and not in the call. The next model of a list is tried.
    """


class AbortError(LegatoError):
    """The run was stopped by its abort signal, or by leaving its stream."""

    def __init__(self, reason: object = None) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return "The run was aborted." if self.reason is None else f"The run was aborted: {self.reason}"


class ToolError(LegatoError):
    """Raise this in a tool to tell the model what went wrong. With `fatal=True` the run ends instead.

    `outcome_unknown=True` says that the call may have had its effect. A workflow then retries only an idempotent tool.
    """

    outcome_unknown = False  # Also for a subclass whose own __init__ does not call this one.

    def __init__(
        self, message: str, *, fatal: bool = False, tool_name: str | None = None, outcome_unknown: bool = False
    ) -> None:
        super().__init__(message)
        self.outcome_unknown = outcome_unknown
        self.fatal = fatal
        self.tool_name = tool_name


class StructuredOutputError(LegatoError):
    """The model's answer is not a value of the schema. `text` is the answer, whole."""

    def __init__(self, message: str, *, text: str = "") -> None:
        super().__init__(message)
        self.text = text


class ScorerError(LegatoError):
    """A stage of a scorer failed. The cause is chained."""


class StoreError(LegatoError):
    """A database cannot be reached, is not Legato's, or refused an operation."""


class ForgottenError(StoreError):
    """A run has tried to write for an owner who was forgotten after the run began."""


class DocumentError(LegatoError):
    """A document cannot be added: it is missing, scanned, encrypted, damaged, too large or of an unknown kind."""


class ThreadAccessError(LegatoError):
    """The thread belongs to another resource, or the resource to another tenant."""


class WorkflowError(LegatoError):
    """A workflow's step failed. `path` has the step ids from the outermost, and `message` is the step's own text.

    `error_type` names the class of the step's exception. In the process that ran the step, that exception is chained.
    """

    def __init__(self, message: str, path: tuple[str, ...] = (), error_type: str = "WorkflowError") -> None:
        super().__init__(message, path, error_type)
        self.message = message
        self.path = path
        self.error_type = error_type

    def __str__(self) -> str:
        if not self.path:
            return self.message
        return f"The step {'.'.join(self.path)!r} failed with {self.error_type}: {self.message}"


class ResumeError(ConfigError):
    """An answer to a run that waits is ambiguous, unknown or invalid. The run is as it was."""


class NotWaitingError(ResumeError):
    """Nothing waits for an answer: it came too late, or names a wait that never was."""


class WorkflowChangedError(ConfigError):
    """A stored run does not fit the workflow as it is now."""


class RunNotFoundError(ConfigError):
    """There is no such run, or it is no longer kept."""


class RunEndedError(MessageError):
    """A message was sent to a run that is no longer under way."""


class RunIdTakenError(ConfigError):
    """A run with another owner or another input has the id."""


class RunInterruptedError(LegatoError):
    """The run's process ended before the run did. What the run had finished is stored."""

    def __str__(self) -> str:
        return "The run was interrupted, because its process ended. What it had finished is stored."


class ThreadBusyError(LegatoError):
    """The thread has a run under way."""


class LimitError(LegatoError):
    """A limit on runs or on messages has been reached. `retry_after` is how many seconds to wait."""

    def __init__(self, message: str, *, retry_after: int = 1) -> None:
        super().__init__(message)
        self.retry_after = retry_after
