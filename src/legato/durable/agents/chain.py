"""A run's jobs: the first, and a continuation for each pause that was answered."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from legato.durable.agents.records import Request, StoredResult
from legato.durable.agents.upgrade import upgrade_result
from legato.durable.calls import RunSummary
from legato.durable.engine import Database, Job
from legato.durable.records import parse_record
from legato.storage import as_key

Status = Literal["queued", "running", "paused", "finished", "failed", "cancelled"]
FIRST_JOB = "0:"


def job_id_of(run_id: str, number: int) -> str:
    """The id of a run's first job, or of its nth continuation."""
    return f"{number}:{as_key(run_id)}"


def request_of(job: Job) -> Request:
    """What the job was started with."""
    return parse_record(Request, job.request)


def parse_result(job: Job, data: Any) -> StoredResult:
    """The job's output, or the result that its failure carries."""
    stored = parse_record(StoredResult, data)
    return stored if stored.charges is not None else upgrade_result(stored, request_of(job))


def is_paused(job: Job) -> bool:
    """Whether the job ended to wait for a decision, or for the client."""
    return job.has_output and isinstance(job.output, dict) and job.output.get("finish_reason") == "tool-calls"


def is_refused(job: Job) -> bool:
    """Whether the job is a continuation whose answer was refused. The run is then still paused."""
    return job.has_failed and job.failure.is_refusal


def status_of(job: Job) -> Status:
    """The status of a run whose latest job this is."""
    if job.has_output and not is_paused(job):
        return "finished"
    if not job.has_ended:
        return "running" if job.is_running else "queued"
    if job.was_cancelled:
        return "cancelled"
    return "paused" if is_paused(job) or is_refused(job) else "failed"


def read_chain(database: Database, run_id: str) -> list[Job]:
    """A run's jobs, whole. The list is empty for a run that is not known."""
    first = database.job(job_id_of(run_id, 0))
    return _chain_from(database, first, run_id) if first else []


def _chain_from(database: Database, first: Job, run_id: str) -> list[Job]:
    chain = [first]
    while is_paused(chain[-1]):
        continuation = database.job(job_id_of(run_id, len(chain)))
        if continuation is None:
            break
        chain.append(continuation)
    return chain


def _chains(database: Database, agent_name: str, **filters: Any) -> Iterator[tuple[Request, list[Job]]]:
    for first in database.scan(FIRST_JOB, **filters):
        if first.header.agent == agent_name:
            request = request_of(first)
            yield request, _chain_from(database, first, request.run_id)


def list_runs(
    database: Database, agent_name: str, status: str | None, resource: str | None, limit: int
) -> list[RunSummary]:
    """An agent's runs, newest first."""
    summaries = (
        RunSummary(request.run_id, status_of(chain[-1]), request.resource, chain[0].created_at, chain[-1].updated_at)
        for request, chain in _chains(database, agent_name, user=None if resource is None else as_key(resource))
    )
    matching = (summary for summary in summaries if status in (None, summary.status))
    return list(itertools.islice(matching, limit))


def purge_runs(database: Database, agent_name: str, before: datetime) -> int:
    """Delete an agent's runs that ended before that time. Gives how many."""

    def is_old(chain: list[Job]) -> bool:
        return status_of(chain[-1]) in ("finished", "failed", "cancelled") and chain[-1].updated_at <= before

    # Deleting during the scan would shift its pages.
    chains = _chains(database, agent_name, end_time=before.isoformat())
    run_ids = [request.run_id for request, chain in chains if is_old(chain)]
    count = 0
    for run_id in run_ids:
        chain = read_chain(database, run_id)
        if chain and is_old(chain):
            database.delete(chain)
            count += 1
    return count
