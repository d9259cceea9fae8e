"""What a workflow's job stores, beside the records of its steps."""

from __future__ import annotations

import json
from typing import Literal, cast
from urllib.parse import quote

from msgspec import Struct

from legato._json import to_data
from legato.durable.engine import Job, NewJob
from legato.durable.records import Standby, decode, encode, parse_record
from legato.messages.parts import new_id
from legato.storage import as_key
from legato.workflows.records.progress import Start, StepAnswer

Status = Literal["queued", "running", "waiting", "suspended", "success", "failed", "tripwire", "cancelled"]
UNSETTLED = ("queued", "running", "waiting")
"""A run with one of these statuses goes on without anyone's help."""
_REFUSED = "refused:"


class Request(Struct, omit_defaults=True):
    """A run to make."""

    workflow: str
    key: str
    start: Start
    resource: str | None = None
    needs_context: bool = False

    @classmethod
    def new(cls, start: Start, *, resource: str | None = None, needs_context: bool = False) -> Request:
        """The request for a run that begins so."""
        return cls(start.workflow_id, new_id(), start, resource, needs_context)

    def to_job(self) -> NewJob:
        """The job to store."""
        return NewJob(job_id_of(self.workflow, self.start.run_id), to_data(self), self.resource)

    def matches(self, other: Request) -> bool:
        """Whether two requests ask for the same run."""
        mine = [self.start.input, self.start.state, self.resource, self.start.tenant]
        return is_same_data(mine, [other.start.input, other.start.state, other.resource, other.start.tenant])


class Output(Standby, kw_only=True):
    """Where a job stopped. The rest of a result is read from the records."""

    status: str
    warnings: list[str]


def is_same_data(first: object, second: object) -> bool:
    """Compare as JSON, in which true is not 1, and a tuple is a list."""
    return json.dumps(to_data(first), sort_keys=True) == json.dumps(to_data(second), sort_keys=True)


def job_prefix(workflow_id: str) -> str:
    """What the ids of all of a workflow's jobs begin with. Each workflow has its own run ids."""
    return f"flow:{quote(as_key(workflow_id), safe='')}:"


def job_id_of(workflow_id: str, run_id: str) -> str:
    """The id of a run's job."""
    return job_prefix(workflow_id) + as_key(run_id)


def request_of(job: Job) -> Request:
    """What the job was started with."""
    return parse_record(Request, job.request)


def output_of(job: Job) -> Output:
    """Where a job that has an output stopped."""
    return parse_record(Output, job.output)


def answers_of(job: Job) -> dict[str, StepAnswer]:
    """Every answer that the run was given, by the id of its suspension, oldest first."""
    return {answer_id: parse_record(StepAnswer, decode(text)) for answer_id, text in _by_suspension(job)}


def input_id_of(suspension_id: str) -> str:
    """A suspension's id as text that a job's attributes can hold."""
    return json.dumps(suspension_id)


def _by_suspension(job: Job) -> list[tuple[str, str]]:
    answers = [(input_id, text) for input_id, text in job.inputs.items() if not input_id.startswith(_REFUSED)]
    return [(json.loads(input_id), text) for input_id, text in answers]


def position_of(job: Job, suspension_id: str) -> int:
    """The place of a suspension's answer among the job's inputs."""
    return list(job.inputs).index(input_id_of(suspension_id))


def refusal_input(position: int, reason: str) -> tuple[str, str]:
    """The id and the text that take the place of a refused answer. Inputs are counted, so none is ever removed."""
    return f"{_REFUSED}{position}", encode(reason)


def refusal_at(job: Job, position: int) -> str | None:
    """Why the answer that had this place was refused, or None if it was not."""
    text = job.inputs.get(f"{_REFUSED}{position}")
    return None if text is None else str(decode(text))


def status_of(job: Job) -> Status:
    """The status of the job's run."""
    if not job.has_ended:
        return "running" if job.is_running else "queued"
    if not job.has_output:
        return "cancelled" if job.was_cancelled else "failed"
    output = output_of(job)
    if output.is_open and job.was_cancelled:
        return "cancelled"
    if output.is_open and len(job.inputs) > output.inputs_seen:
        return "queued"
    return cast(Status, output.status)
