"""A durable workflow, as `Runs` and the engine use it."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from legato._json import decode_as, dumps
from legato.durable.adapters.contexts import check_given_again, is_own_context
from legato.durable.adapters.contract import (
    ENGINE_KEY,
    DurableCall,
    LetGo,
    NeedsContext,
    Work,
    handed_on,
    handed_on_after,
)
from legato.durable.checkpoints.catchup import Catchup
from legato.durable.checkpoints.checkpointing import AgentChanged, journal_for
from legato.durable.checkpoints.journal import stored_records
from legato.durable.checkpoints.spending import CountingEarlierTries
from legato.errors import OptionError, StoreError, WorkflowChangedError
from legato.loop.contracts.runtime import Runtime
from legato.runs.adapters.contract import Checked, Extras, Finish, JobHost, Stored
from legato.runs.adapters.workflows import WorkflowAdapter, WorkflowJob, progress_of, step_answers
from legato.runs.journal import HandOn
from legato.runs.store.rows import RunRow, Texts
from legato.workflows.events import StepFinished, WorkflowEvent, WorkflowStarted
from legato.workflows.graph.changes import check_fit
from legato.workflows.graph.nodes import Graph, WorkflowStep, steps_of
from legato.workflows.records.keys import index_of, path_of
from legato.workflows.records.progress import Progress, Record, Start

LONG_SLEEP_SECONDS = 1.0


class DurableStart(Start, frozen=True):
    """What a durable run was started with."""

    needs_context: bool = False
    input_types: dict[str, str] = msgspec.field(default_factory=dict)
    """A hash of each step's input type, by the step's id. It shows later whether the code has changed."""


class DurableWorkflowAdapter(WorkflowAdapter):
    """See `DurableAdapter`."""

    is_durable = True

    @cached_property
    def notes(self) -> list[str]:
        """The steps that this code repeats after a crash, and so does not record the start of."""
        return sorted({step.id for step in _steps_in(self.graph) if step.idempotent})

    @cached_property
    def input_types(self) -> dict[str, str]:
        """See `DurableStart`."""
        schemas = {step.id: dumps(step.body.input_type.json_schema) for step in _steps_in(self.graph)}
        return {step_id: hashlib.sha256(schema.encode()).hexdigest()[:12] for step_id, schema in schemas.items()}

    def call(self, input: Any, options: Mapping[str, Any]) -> DurableCall:
        """See `Adapter`."""
        if options.get("abort_signal") is not None:
            raise OptionError("abort_signal cannot be stored for a durable run. Stop the run by its id.")
        plain = super().call(input, options)
        context = options.get("request_context")
        needs_context = is_own_context(context, None)
        start = decode_as(DurableStart, plain.texts.request or "")
        texts = Texts(request=dumps(replace(start, needs_context=needs_context, input_types=self.input_types)))

        async def admit() -> Texts:
            return texts

        fields: dict[str, Any] = msgspec.structs.asdict(plain) | {"job": None, "texts": texts}
        return DurableCall(**fields, admit=admit, extras=Extras(request_context=context))

    async def admit_answers(self, stored: Stored, checked: Checked) -> Checked:
        """See `DurableAdapter`."""
        check_given_again(checked.extras.request_context, is_needed=_start_of(stored).needs_context)
        return checked

    def job(self, work: Work) -> DurableWorkflowJob:
        """See `DurableAdapter`."""
        start = _start_of(work.stored)
        if start.needs_context and work.extras.request_context is None:
            raise NeedsContext
        progress = progress_of(work.stored)
        missing = [record for record in stored_records(work.log.entries) if not progress.has_record(record.number)]
        for record in missing:
            progress.apply(record)
        check_fit(self.graph, progress)
        changed = {step_id for step_id, now in self.input_types.items() if start.input_types.get(step_id) != now}
        return DurableWorkflowJob(self.graph, progress, work, missing, changed)


def _start_of(stored: Stored) -> DurableStart:
    return decode_as(DurableStart, stored.texts.request or "")


def _steps_in(graph: Graph) -> Iterator[WorkflowStep]:
    for node in graph.nodes:
        for step in steps_of(node):
            yield from _steps_in(step.body) if isinstance(step.body, Graph) else [step]


class DurableWorkflowJob(WorkflowJob):
    """A workflow's leg, whose records are checkpoints before they go to the journal.

    `missing` are the records that a crash kept from the journal. `changed` are the steps with a new input type.
    """

    is_durable = True

    def __init__(self, graph: Graph, progress: Progress, work: Work, missing: list[Record], changed: set[str]) -> None:
        super().__init__(graph, progress, step_answers(work.answers), work.extras.request_context, None)
        self._work = work
        self._log = work.log
        self._missing = missing
        self._changed = changed
        self._suspects = {step_id for notes in work.notes_at_crash for step_id in notes}
        self._checkpoints = journal_for(self._log, job_key=self._log.entries.get(ENGINE_KEY) or work.stored.run.key)

    def let_go(self) -> None:
        """See `Job`."""
        self._log.failure = self._log.failure or LetGo()

    async def execute(self, host: JobHost) -> Finish:
        """See `Job`."""
        self._catchup = Catchup(self._work.events, host.put)
        of_steps = [charge for record in stored_records(self._log.entries) for charge in record.charges]
        self._counting = CountingEarlierTries(host.runtime(), self._log, self._work.spent, of_finished_steps=of_steps)
        for record in self._missing:
            host.record(dumps(record))
        try:
            finish = await super().execute(host)
        except (LetGo, AgentChanged, WorkflowChangedError, StoreError) as error:
            self._log.failure = self._log.failure or error
        if self._log.failure:
            finish = handed_on_after(self._log.failure)
        elif finish.ending.status == "running":
            finish = handed_on(HandOn(wake_at=finish.wake_at, is_asleep=True))
        return replace(finish, charges=self._counting.for_next_try)

    def _runtime(self) -> Runtime:
        return self._counting

    def _key_for(self, run: RunRow) -> str:
        """A replay keeps the key, so that observers record it once."""
        return f"{run.key}-{self._work.first_job}"

    def put(self, event: WorkflowEvent) -> bool:
        """See `WorkflowSink`. What follows from a lost log is no part of the run."""
        if self._log.failure:
            return False
        is_behind = super().put(event)
        if isinstance(event, WorkflowStarted):
            self._show_unreported_results()
        return is_behind

    def _emit(self, event: WorkflowEvent) -> bool:
        return self._catchup.put(event)

    def _show_unreported_results(self) -> None:
        """A step's record is stored before its event, so a crash can come between the two."""
        for record in stored_records(self._log.entries):
            is_step = not record.key.endswith("?")
            if record.status == "success" and is_step and not self._catchup.has(StepFinished.type, record.key):
                output = record.output.as_json() if record.output else None
                self._emit(StepFinished(record.key, path_of(record.key), index_of(record.key), "success", output))

    # The rest is for the workflow, as its `Journal`.

    async def save(self, record: Record) -> None:
        """See `Journal`."""
        await self._checkpoints.save(record)
        await super().save(record)
        if record.status != "started":  # What starts from here on follows from this job's own work.
            self._suspects = set()

    def runtime_for(self, attempt_key: str, runtime: Runtime) -> Runtime:
        """See `Journal`."""
        return self._checkpoints.runtime_for(attempt_key, runtime)

    def may_have_begun(self, step_id: str) -> bool:
        """See `Journal`."""
        return step_id in self._suspects

    def has_new_input_type(self, step_id: str) -> bool:
        """See `Journal`."""
        return step_id in self._changed

    async def sleep_until(self, deadline: float) -> bool:
        """See `Journal`. A long sleep ends the job, which frees its worker."""
        return deadline - time.time() <= LONG_SLEEP_SECONDS and await super().sleep_until(deadline)
