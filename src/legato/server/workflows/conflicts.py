"""The refusals of a request that a run's state does not allow."""

from __future__ import annotations

from starlette.exceptions import HTTPException
from starlette.responses import Response

from legato.server.replies import Json


class Conflict(HTTPException):
    """`code` is Mastra's name for the run's state."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(409, message)
        self.code = code

    def as_response(self) -> Response:
        """A 409 with Mastra's code."""
        return Json({"error": self.detail, "code": self.code}, self.status_code)


def already_started(run_id: str) -> Conflict:
    """The refusal of a second start."""
    return Conflict(f"The run {run_id!r} was started or cancelled already.", "WORKFLOW_RUN_ALREADY_STARTED")


def not_restartable() -> Conflict:
    """The refusal of a restart."""
    return Conflict("Only a durable run that is under way can be restarted.", "WORKFLOW_RUN_NOT_ACTIVE")


def not_suspended() -> Conflict:
    """The refusal of a resume."""
    return Conflict("This workflow run was not suspended", "WORKFLOW_RUN_NOT_SUSPENDED")
