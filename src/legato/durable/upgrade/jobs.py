"""Moving the runs of versions 1 and 2 into the tables of `Runs`. Any number of processes may do this at once."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial

from dbos import WorkflowStatus
from msgspec.structs import replace

from legato._json import dumps, dumps_ascii
from legato._tasks import log
from legato.durable.tables.client import Client, off_loop
from legato.durable.tables.serializing import StoredFailure
from legato.durable.upgrade.agents import agent_run
from legato.durable.upgrade.records import ImportedLeg, ImportedRun, OldJob, OldStep
from legato.durable.upgrade.workflows import workflow_run
from legato.errors import StoreError
from legato.runs.adapters.events import store_event
from legato.runs.journal import Batch
from legato.runs.store import batches, jobs, lifecycle, waits
from legato.runs.store.rows import RunRow
from legato.storage import Database, Transaction

_JOB_NAME = "legato.run"
_WAKE_NAME = "legato.wake"
_PAGE_SIZE = 200


async def import_old_runs(client: Client, database: Database) -> None:
    """Store each old run in today's form, and then delete its old jobs. A run that cannot be read stays as it is."""
    unreadable = 0
    while ids := await off_loop(_first_jobs, client, unreadable):
        for first in ids:
            try:
                chain: list[OldJob] = await off_loop(list, _chain_from(client, first))
                run = _converted(chain) if chain else None
            except (StoreError, KeyError, TypeError, ValueError) as error:
                log.error("The durable run %s of an earlier release cannot be read: %s", first, error)
                unreadable += 1
                continue
            if run:
                await database.write(partial(_store, run=run), lock=run.row.lock)
            await off_loop(client.delete, [job.id for job in chain])
    await off_loop(_delete_wake_tasks, client)


def _first_jobs(client: Client, offset: int) -> list[str]:
    search = partial(client.dbos.list_workflows, name=_JOB_NAME, load_input=False, load_output=False)
    found = client.retrying(search, workflow_id_prefix=["0:", "flow:"], limit=_PAGE_SIZE, offset=offset)
    return [job.workflow_id for job in found]


def _delete_wake_tasks(client: Client) -> None:
    search = partial(client.dbos.list_workflows, name=_WAKE_NAME, load_input=False, load_output=False)
    while found := client.retrying(search, limit=_PAGE_SIZE):
        client.delete([task.workflow_id for task in found])


def _chain_from(client: Client, first: str) -> Iterator[OldJob]:
    """A workflow had one job. An agent's run had another for each pause that was answered."""
    later = (f"{number}:{first.removeprefix('0:')}" for number in itertools.count(1))
    for id in itertools.chain([first], later if first.startswith("0:") else ()):
        found = client.retrying(client.dbos.list_workflows, workflow_ids=[id])
        if not found:
            return
        if found[0].status == "PENDING":  # A process of the earlier release can then add nothing that would be missed.
            client.retrying(client.dbos.cancel_workflow, id)
        yield _old_job(client, found[0])


def _old_job(client: Client, job: WorkflowStatus) -> OldJob:
    steps = client.retrying(client.dbos.list_workflow_steps, job.workflow_id)
    failure = None
    if job.status == "ERROR":
        other = {"kind": "LegatoError", "message": f"The run failed: {job.error}."}
        failure = job.error.data if isinstance(job.error, StoredFailure) else other
    return OldJob(
        id=job.workflow_id,
        request=job.input["args"][0] if isinstance(job.input, dict) else {},
        steps=[
            OldStep(s["function_id"], s["function_name"], s["output"]) for s in steps if s["output"] and not s["error"]
        ],
        output=job.output if job.status == "SUCCESS" else None,
        failure=failure,
        attributes=job.attributes or {},
        was_queued=(job.queue_name or "").startswith("legato"),
        created_at=(job.created_at or 0) / 1000,
        updated_at=(job.updated_at or 0) / 1000,
    )


def _converted(chain: list[OldJob]) -> ImportedRun:
    run = workflow_run(chain[0]) if "workflow" in chain[0].request else agent_run(chain)
    has_ended = not run.row.is_active and run.row.status != "waiting"
    run.row = replace(
        run.row,
        is_durable=True,
        is_for_workers=chain[-1].was_queued,
        created_at=chain[0].created_at,
        updated_at=chain[-1].updated_at,
        ended_at=chain[-1].updated_at if has_ended else None,
    )
    return run


def _store(db: Transaction, run: ImportedRun) -> None:
    row = run.row
    if not lifecycle.insert(db, row, run.texts):  # Another process was first.
        return
    for number, leg in enumerate(run.legs, start=1):
        row = _store_leg(db, replace(row, leg=number), leg)
    if row.ended_at is not None and not row.is_retryable:
        waits.withdraw_all_but(db, row.key, ())
    sql = """UPDATE legato_hosted_runs SET leg = $2, events = $3, batches = $4, state = $5, is_retryable = $6,
             is_tripped = $7, attempt = 1, wake_at = $8, updated_at = $9, ended_at = $10 WHERE key = $1"""
    flags = (int(row.is_retryable), int(row.is_tripped))
    times = (row.wake_at, row.updated_at, row.ended_at)
    db.execute(sql, row.key, row.leg, row.events, row.batches, run.texts.state, *flags, *times)
    if run.checkpoints:
        jobs.add(db, replace(row, job=0, host="earlier"), dumps_ascii(run.checkpoints))
    if row.is_active or row.wake_at:
        jobs.add(db, row)


def _store_leg(db: Transaction, row: RunRow, leg: ImportedLeg) -> RunRow:
    open_waits = waits.open_by_name(db, row.key, list(leg.answers))
    answers = {open_waits[call_id].id: answer for call_id, answer in leg.answers.items() if call_id in open_waits}
    waits.answer(db, row.key, answers, by=None, ticket="imported")
    waits.take_answers(db, row.key, row.leg)
    waits.ask(db, row, leg.questions)
    if not leg.events and leg.ending is None:
        return row
    last = row.events + len(leg.events) + (leg.ending is not None and leg.ending.error is None)
    batch = Batch(
        number=row.batches + 1,
        leg=row.leg,
        first=row.events + 1,
        last=last,
        events=dumps([[row.updated_at] * len(leg.events), [store_event(event) for event in leg.events]]),
        opening=dumps(leg.opening),
        records=dumps(leg.records) if leg.records else None,
        ending=dumps(leg.ending) if leg.ending else None,
    )
    batches.add(db, row.key, [batch])
    return replace(row, events=last, batches=batch.number)
