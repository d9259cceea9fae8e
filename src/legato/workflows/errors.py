"""The errors of workflows."""

from __future__ import annotations

from legato.errors import ConfigError, LegatoError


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
    """An answer to a suspended workflow is ambiguous, unknown or invalid. The run is as it was."""


class WorkflowChangedError(ConfigError):
    """A stored run does not fit the workflow as it is now."""
