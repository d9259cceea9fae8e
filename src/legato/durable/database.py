"""The database of runs, as any process may read and change it. Every method blocks."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
import psycopg
import sqlalchemy.exc
from dbos import DBOS, DBOSClient, WorkflowStatus
from dbos import error as dbos_error

from legato._tasks import log
from legato.durable import workflow
from legato.durable.presence import FileLocks, Heartbeats, Presence
from legato.durable.records import Failed, Request, StoredResult, VersionedJson
from legato.errors import StoreError
from legato.storage import DatabaseUrl, as_key

T = TypeVar("T")
APPLICATION = "legato"
# DBOS leaves the runs of another version where they are. This names the format, so new code takes up old runs.
APPLICATION_VERSION = "legato-1"
CANCELLED = "cancelled"  # an attribute: by the user, and not for a moment so that the run can be moved
_UNDER_WAY = ("PENDING", "ENQUEUED", "DELAYED")
ERRORS = (sqlalchemy.exc.SQLAlchemyError, psycopg.Error, dbos_error.DBOSException, OSError)


class Database:
    """DBOS's tables, and who is alive."""

    def __init__(self, url: DatabaseUrl) -> None:
        self.url = url
        self.address = f"sqlite:///{quote(url.address)}" if url.is_sqlite else url.address
        self.is_closing = False
        try:
            self.presence: Presence = FileLocks(url.address) if url.is_sqlite else Heartbeats(url.address)
            with self.presence.exclusive() if url.is_sqlite else contextlib.nullcontext():
                DBOS.migrate(self.address)
            self.client = DBOSClient(
                system_database_url=self.address,
                serializer=VersionedJson(),
                application_name=APPLICATION,
                retry_connection_errors=False,
            )
        except ERRORS as error:
            raise self._error(error) from None

    def _error(self, error: Exception) -> StoreError:
        return StoreError(f"The database {self.url!r} failed: {self.url.scrub(getattr(error, 'orig', error))}")

    def patiently(self, work: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        """Do `work`, waiting out a Postgres that has gone away or a SQLite file that is locked."""
        while True:
            try:
                return work(*args, **kwargs)
            except ERRORS as error:
                cause = getattr(error, "orig", error)
                passing = isinstance(cause, psycopg.OperationalError | sqlalchemy.exc.TimeoutError) or "locked" in str(
                    cause
                )
                if not passing or self.is_closing:
                    raise self._error(error) from None
                log.warning("Waiting for the database: %s", self._error(error))
                time.sleep(1)

    def statuses(self, workflow_ids: Iterable[str], *, whole: bool = False) -> dict[str, WorkflowStatus]:
        """Those of these workflows that exist; with `whole`, with their requests and endings."""
        ids, found = list(workflow_ids), []
        for start in range(0, len(ids), 500):
            some = ids[start : start + 500]
            found += self.patiently(self.client.list_workflows, workflow_ids=some, load_input=whole, load_output=whole)
        return {status.workflow_id: status for status in found}

    def chain(self, run_id: str) -> list[WorkflowStatus]:
        """A run's workflows, whole: its first, and a continuation for each pause that was answered."""
        chain: list[WorkflowStatus] = []
        while not chain or is_paused(chain[-1]):
            if not (found := self.statuses([workflow_id_of(run_id, len(chain))], whole=True)):
                break
            chain += found.values()
        return chain

    def purge(self, agent_name: str, before: datetime) -> int:
        """Delete the agent's runs whose last workflow ended before then, unless it paused."""
        count = kept = 0
        first = {"name": workflow.NAME, "workflow_id_prefix": "0:", "end_time": before.isoformat(), "limit": 200}
        while page := self.patiently(self.client.list_workflows, **first, offset=kept, load_output=False):
            for request in map(request_of, page):
                last = (chain := self.chain(request.run_id))[-1] if request.agent == agent_name else None
                if (
                    last
                    and has_ended(last)
                    and (is_cancelled(last) or not is_paused(last))
                    and (last.updated_at or 0) <= before.timestamp() * 1000
                ):
                    self.patiently(self.client.delete_workflows, [status.workflow_id for status in chain])
                    count += 1
                else:
                    kept += 1
        return count

    def _step_numbers(self, workflow_id: str) -> set[int]:
        return {
            step["function_id"]
            for step in self.patiently(self.client.list_workflow_steps, workflow_id, load_output=False)
        }

    def stored_steps(self, workflow_id: str) -> tuple[set[int], int]:
        """The numbers of a workflow's stored steps, and of its last when it was retried."""
        if not (done := self._step_numbers(workflow_id)):
            return done, 0
        return done, (self.statuses([workflow_id])[workflow_id].attributes or {}).get(workflow.RETRIED_PAST, 0)

    def cancel(self, workflow_id: str) -> None:
        """Stop a workflow for good."""
        self.patiently(self._cancel, workflow_id)

    def _cancel(self, workflow_id: str) -> None:
        with self.presence.exclusive():  # or a revival that is under way would undo it
            self.client.update_workflow_attributes(workflow_id, {CANCELLED: True}, merge=True)
            self.client.cancel_workflow(workflow_id)

    def revive(self, seen: WorkflowStatus, queue: str) -> None:
        """Put a failed or abandoned workflow on a queue with its good steps, unless it has moved on since `seen`."""
        self.patiently(self._revive, seen, queue)

    def _revive(self, seen: WorkflowStatus, queue: str) -> None:
        workflow_id = seen.workflow_id
        with self.presence.exclusive():
            now = self.statuses([workflow_id], whole=True).get(workflow_id)
            if not now or is_cancelled(now) or (now.status != "CANCELLED" and now.updated_at != seen.updated_at):
                return
            if now.status == "SUCCESS" or (now.status, now.executor_id) != (seen.status, seen.executor_id):
                return
            if now.status in ("PENDING", "ENQUEUED"):
                self.client.cancel_workflow(workflow_id)  # only an ended workflow can be rewound
            redo_from = now.error.failure.redo_from if isinstance(now.error, Failed) else None
            start = redo_from or max(self._step_numbers(workflow_id), default=0) + 1
            if now.status == "ERROR":
                self.client.update_workflow_attributes(workflow_id, {workflow.RETRIED_PAST: start - 1}, merge=True)
            self.client.rewind_workflow(workflow_id, start_step=start, queue_name=queue)


def is_cancelled(status: WorkflowStatus) -> bool:
    """Whether the user stopped it, or gave it up when it had failed or paused."""
    if not (status.attributes or {}).get(CANCELLED):
        return False
    return is_paused(status) if status.status == "SUCCESS" else status.status not in _UNDER_WAY


def has_ended(status: WorkflowStatus) -> bool:
    """Whether it will not go on by itself."""
    return status.status not in (*_UNDER_WAY, "CANCELLED") or is_cancelled(status)


def is_paused(status: WorkflowStatus) -> bool:
    """Whether it ended to wait for an approval, or for the client."""
    return status.status == "SUCCESS" and read_output(status).finish_reason == "tool-calls"


def workflow_id_of(run_id: str, number: int) -> str:
    """The id of a run's first workflow, or of its nth continuation."""
    return f"{number}:{as_key(run_id)}"


def request_of(status: WorkflowStatus) -> Request:
    """What it was started with."""
    return _read(Request, status.input["args"][0] if isinstance(status.input, dict) else None)


def read_output(status: WorkflowStatus) -> StoredResult:
    """What it gave."""
    return _read(StoredResult, status.output)


def _read(kind: type[T], data: Any) -> T:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError:
        raise StoreError("A stored run cannot be read: it is damaged, or from a newer Legato.") from None
