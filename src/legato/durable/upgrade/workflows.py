"""A workflow's one job as a run. Its records make a first leg, and the answers that they lack make a second."""

from __future__ import annotations

import json
from typing import Any

from msgspec.structs import replace

from legato._json import dumps, to_data
from legato.durable.adapters.contract import ENGINE_KEY
from legato.durable.adapters.workflows import DurableStart
from legato.durable.checkpoints.journal import stored_records
from legato.durable.checkpoints.log import parse_record
from legato.durable.tables.serializing import parse_json
from legato.durable.upgrade.records import ImportedLeg, ImportedRun, OldJob
from legato.runs.adapters.workflows import Stop, fingerprint_of_start, question_of
from legato.runs.info import RunStatus
from legato.runs.journal import Ending, Question
from legato.runs.store.rows import RunRow, Texts
from legato.runs.store.waits import StoredAnswer
from legato.workflows.events import WorkflowStarted
from legato.workflows.execution.answers import open_waits
from legato.workflows.records.outcomes import Pending
from legato.workflows.records.progress import Progress, StepAnswer
from legato.workflows.records.result import suspensions_of

_STATUSES: dict[str, RunStatus] = {"success": "finished", "tripwire": "finished", "failed": "failed"}


def workflow_run(job: OldJob) -> ImportedRun:
    """The run of this job. A run that was under way, asleep or unable to go on is queued."""
    request = job.request
    start = parse_record(DurableStart, request["start"])
    start = replace(start, resource=request.get("resource"), needs_context=request.get("needs_context", False))
    checkpoints = {key: data for step in job.steps for key, data in step.output.items()}
    records = stored_records(checkpoints)
    progress = Progress(start)
    for record in records:
        progress.apply(record)

    answers = _answers(job)
    suspended = [key for key, record in progress.records.items() if record.status == "suspended"]
    asked = {each.id: question_of(each) for each in suspensions_of(Pending(suspended), progress)}
    unused = answers.keys() & open_waits(progress).keys()
    output = job.output or {}
    status = _STATUSES.get(output.get("status", ""), "queued")
    if status == "queued" and job.was_cancelled:
        status = "stopped"
    elif output.get("status") == "suspended" and not unused:
        status = "waiting"

    failure = next((record.failure for record in reversed(records) if record.status == "failed"), None)
    stop = Stop(
        failure=failure if output.get("status") in ("failed", "tripwire") else None, warnings=output.get("warnings", [])
    )
    first = ImportedLeg(events=[WorkflowStarted(start.workflow_id, start.run_id)], records=list(records))
    first.questions = [*(Question(id, "question") for id in answers if id not in asked), *asked.values()]
    legs = [first]
    if answers:
        first.ending = Ending("waiting")
        legs.append(ImportedLeg(answers=answers, events=first.events))
    if status in ("waiting", "finished", "failed"):
        legs[-1].ending = Ending(status, stop)
    row = RunRow(
        key=request["key"],
        id=start.run_id,
        name=start.workflow_id,
        kind="workflow",
        status=status,
        resource=start.resource,
        is_tripped=output.get("status") == "tripwire",
        wake_at=output.get("wake_at") if status in ("queued", "waiting") and not unused else None,
        fingerprint=fingerprint_of_start(start)(request["key"]),
    )
    if status == "queued" and row.wake_at:
        row = replace(row, status="running")
    inside_steps = {key: data for key, data in checkpoints.items() if key.startswith("step:")}
    kept = {ENGINE_KEY: request["key"], **inside_steps} if status == "queued" else {}
    return ImportedRun(row=row, texts=Texts(request=dumps(start)), legs=legs, checkpoints=kept)


def _answers(job: OldJob) -> dict[str, StoredAnswer]:
    """The answers were a list among the job's attributes, with a note in the place of each that was refused."""
    answers = {}
    for name, text in job.attributes.get("inputs", ()):
        if not name.startswith("refused:"):
            answer = parse_record(StepAnswer, parse_json(text)["value"])
            word: Any = {"approve": "approved", "deny": "denied", None: "answered"}[answer.verdict]
            answers[json.loads(name)] = StoredAnswer(word, to_data(answer))
    return answers
