"""A job as the database has it. DBOS calls a job a workflow."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from dbos import WorkflowStatus

from legato.durable.records import Failure, Header, JobFailed, Standby, parse_record

JOB_NAME = "legato.run"

# A job's attributes.
CANCELLED = "cancelled"  # by the user, and not for a moment so that the job can be moved
RETRIED_PAST = "retried_past"  # the job's last step when it was last retried
WAKINGS = "wakings"  # how often the job has been continued after it stopped to wait
INPUTS = "inputs"  # what was sent to the job after its start, as a list of [id, text]


class NewJob(NamedTuple):
    """A job to store. `request` is JSON data that includes the fields of a `Header`."""

    id: str
    request: dict[str, Any]
    resource: str | None = None


@dataclass(frozen=True)
class Job:
    """A job at one moment. `request`, `output` and `error` are set only if the job was read whole."""

    id: str
    state: str
    """DBOS's status, such as `PENDING` for a job that a process has taken."""
    request: Any = None
    output: Any = None
    error: object = None
    executor: str | None = None
    queue: str | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    created_ms: int = 0
    updated_ms: int = 0

    @classmethod
    def from_status(cls, status: WorkflowStatus) -> Job:
        """The job that DBOS describes."""
        return cls(
            id=status.workflow_id,
            state=status.status,
            request=status.input["args"][0] if isinstance(status.input, dict) else None,
            output=status.output,
            error=status.error,
            executor=status.executor_id,
            queue=status.queue_name,
            attributes=status.attributes or {},
            created_ms=status.created_at or 0,
            updated_ms=status.updated_at or 0,
        )

    @property
    def header(self) -> Header:
        """What the engine knows of the request."""
        return parse_record(Header, self.request)

    @property
    def created_at(self) -> datetime:
        """When the job was stored."""
        return datetime.fromtimestamp(self.created_ms / 1000, UTC)

    @property
    def updated_at(self) -> datetime:
        """When the job's state last changed."""
        return datetime.fromtimestamp(self.updated_ms / 1000, UTC)

    @property
    def is_running(self) -> bool:
        """Whether a process has taken the job. That process may have died since."""
        return self.state == "PENDING"

    @property
    def has_output(self) -> bool:
        """Whether the job ended without an error."""
        return self.state == "SUCCESS"

    @property
    def was_cancelled(self) -> bool:
        """Whether the user asked to stop the job. The job may have finished first."""
        return bool(self.attributes.get(CANCELLED))

    @property
    def has_ended(self) -> bool:
        """Whether the job will not go on by itself."""
        if self.state == "CANCELLED":
            return self.was_cancelled
        return self.state not in ("PENDING", "ENQUEUED", "DELAYED")

    @property
    def has_failed(self) -> bool:
        """Whether the job ended with an error, and may be retried."""
        return self.has_ended and not self.has_output and not self.was_cancelled

    @property
    def failure(self) -> Failure:
        """Why a failed job failed."""
        if isinstance(self.error, JobFailed):
            return self.error.failure
        return Failure("LegatoError", f"The run failed: {self.error or self.state}.")

    @property
    def inputs(self) -> dict[str, str]:
        """What was sent to the job after its start, by id, oldest first."""
        return dict(self.attributes.get(INPUTS, ()))

    @property
    def standby(self) -> Standby:
        """What the job waits for, if it has stopped only to wait."""
        if not self.has_output or self.was_cancelled:
            return Standby()
        return parse_record(Standby, self.output)

    @property
    def is_due(self) -> bool:
        """Whether the job stopped to wait for an input or a time, which has now come."""
        standby = self.standby
        if not standby.is_open:
            return False
        has_new_input = len(self.inputs) > standby.inputs_seen
        return has_new_input or (standby.wake_at is not None and standby.wake_at <= time.time())
