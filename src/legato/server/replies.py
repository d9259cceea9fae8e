"""JSON replies, and the status and the words that each failure gets."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from legato._json import dumps
from legato._tasks import log
from legato.errors import (
    AbortError,
    ConfigError,
    CredentialsError,
    LimitError,
    MessageError,
    MissingExtraError,
    ModelError,
    NotWaitingError,
    ResumeError,
    RunIdTakenError,
    RunInterruptedError,
    RunNotFoundError,
    StoreError,
    StructuredOutputError,
    ThreadAccessError,
    ThreadBusyError,
    ToolError,
)

_SEE_THE_LOG = "The server's log has the cause."
_MOST_ISSUES = 20
# pydantic puts the member of a union that it tried into an error's path.
_UNION_MEMBER = re.compile(r"str|bool|int|float|constrained-\w+|[\w-]+\[.*\]|ThreadBody|MessageId|Off")


class Json(Response):
    """A JSON reply. Unlike Starlette's own, it can carry any `str`."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return dumps(content).encode()


@dataclass(frozen=True)
class Failure:
    """What a client is told of an error."""

    status: int
    message: str
    issues: Mapping[str, str] = field(default_factory=dict)
    """For a 400: what is wrong with each field."""
    headers: Mapping[str, str] | None = None
    is_abort: bool = False

    def as_response(self, run_id: str | None = None) -> Response:
        """The reply."""
        body: dict[str, Any] = {"error": self.message}
        if self.issues:
            body["issues"] = [{"field": name, "message": problem} for name, problem in self.issues.items()]
        if run_id is not None:
            body["runId"] = run_id
        return Json(body, self.status, self.headers)


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Report whatever is refused inside the block as a fault of this field."""
    try:
        yield
    except ConfigError as error:
        error.field = field
        raise


def explain(error: BaseException, *, had_effects: bool = False, logs: bool = True) -> Failure:
    """What to tell the client. An error that is not the client's fault is logged, and its text is not passed on."""
    return _client_fault(error) or _server_fault(error, log.error if logs else log.debug, had_effects=had_effects)


def _client_fault(error: BaseException) -> Failure | None:
    match error:
        case RequestValidationError():
            return _bad_request(_validation_issues(error))
        case HTTPException(status_code=400):
            return _bad_request({"body": error.detail})
        case HTTPException():
            return Failure(error.status_code, error.detail, headers=error.headers)
        case CredentialsError() | MissingExtraError():  # These two are faults of the deployment.
            return None
        case AbortError():
            return Failure(424, "The run was aborted.", is_abort=True)
        case RunInterruptedError():
            return Failure(424, "The run was interrupted, because its server has ended.")
        case LimitError():
            return Failure(429, str(error), headers={"retry-after": str(error.retry_after)})
        case NotWaitingError() | RunNotFoundError():
            return Failure(404, str(error))
        case RunIdTakenError() | ThreadBusyError():
            return Failure(409, str(error))
        case ResumeError() if isinstance(error.__cause__, MessageError):
            return _client_fault(error.__cause__)
        case MessageError():
            return _bad_request({error.field or "messages": str(error)})
        case ConfigError():
            return _bad_request({error.field or "body": str(error)})
        case ThreadAccessError():
            return Failure(403, str(error))
        case StructuredOutputError():
            return Failure(422, str(error))
    return None


def _server_fault(error: BaseException, log_error: Callable[..., None], *, had_effects: bool) -> Failure:
    """Clients retry a 5xx, so only a failure that changed nothing, and that may pass, gets one."""
    status = 424 if had_effects else 500
    match error:
        case CredentialsError():
            log_error("The model has no credentials: %s", error)
            return Failure(status, f"The server has no credentials for its model. {_SEE_THE_LOG}")
        case ModelError():  # Its text may name the provider's address, or the account.
            log_error("The model failed: %s", error)
            return Failure(status if error.retryable else 424, f"{_describe_model_error(error)} {_SEE_THE_LOG}")
        case StoreError():
            log_error("The store failed: %s", error)
            return Failure(status, f"The store failed. {_SEE_THE_LOG}")
        case ToolError() if error.tool_name:
            log_error("A tool failed", exc_info=error)
            return Failure(424, f"The tool {error.tool_name!r} failed.")
        case ToolError():  # The error of a call names its tool, so this is from a source of tools.
            log_error("The tools could not be listed", exc_info=error)
            return Failure(status, f"The agent's tools could not be listed. {_SEE_THE_LOG}")
    log_error("A request failed", exc_info=error)
    return Failure(status, f"The server failed with {type(error).__name__}. {_SEE_THE_LOG}")


def _describe_model_error(error: ModelError) -> str:
    if error.status == 429:
        return "The model failed with HTTP 429: its provider has set a limit on requests or tokens."
    if error.status:
        return f"The model failed with HTTP {error.status}."
    if error.timed_out:
        return "The model failed: it gave no reply in time."
    if error.context_overflow:
        return "The model failed: the conversation is too long for it."
    return "The model failed: its connection failed or was cut off." if error.retryable else "The model failed."


def _bad_request(issues: Mapping[str, str]) -> Failure:
    message = "; ".join(f"{name}: {problem}" for name, problem in issues.items())
    return Failure(400, message, issues)


def _validation_issues(error: RequestValidationError) -> dict[str, str]:
    problems: dict[str, list[str]] = {}
    for found in error.errors()[:_MOST_ISSUES]:
        path = [str(step) for step in found["loc"][1:] if not _UNION_MEMBER.fullmatch(str(step))]
        problem = found["msg"]
        if found["type"] == "extra_forbidden":
            problem = "There is no such field, or a client cannot set it"
        problems.setdefault(".".join(path) or "body", []).append(problem)
    return {name: ", or: ".join(alternatives) for name, alternatives in problems.items()}
