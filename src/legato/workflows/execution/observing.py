"""Telling a stream's reader, and the observers of the seam, what a step does."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence

from legato.loop.contracts.operations import WorkflowOperation, WorkflowStepOperation
from legato.loop.contracts.runtime import Runtime
from legato.models.prices import Charge
from legato.workflows.actions.run import WorkflowRun
from legato.workflows.events import StepFinished, StepStarted, StepSuspended
from legato.workflows.records.outcomes import Failed, Outcome, Pending, output_of, status_of
from legato.workflows.records.progress import Answered
from legato.workflows.records.result import suspensions_of
from legato.workflows.records.scope import Visit
from legato.workflows.values.value import Value


async def announce_start(run: WorkflowRun, visit: Visit, answers: Sequence[Answered] = ()) -> None:
    """Send the event for a step that begins."""
    if run.sink:
        resume_data = answers[-1].answer.value.as_json() if answers else None
        await run.emit(
            StepStarted(visit.key, visit.path, visit.index, visit.input.as_json(), bool(answers), resume_data)
        )


async def announce_end(run: WorkflowRun, visit: Visit, outcome: Outcome) -> None:
    """Send the event for a step that has ended, or that waits for answers."""
    if not run.sink:
        return
    place = (visit.key, visit.path, visit.index)
    if not isinstance(outcome, Pending):
        error = outcome.error() if isinstance(outcome, Failed) else None
        await run.emit(StepFinished(*place, status_of(outcome), output_as_json(outcome), error))
    elif outcome.suspended:
        await run.emit(StepSuspended(*place, suspensions_of(outcome, run.progress)))


def output_as_json(outcome: Outcome) -> object:
    """The value of a success as JSON data, or else None."""
    output = output_of(outcome)
    return output.as_json() if output else None


def observed(
    run: WorkflowRun,
    visit: Visit,
    work: Callable[[], Awaitable[Outcome]],
    shown_input: Value | None,
    attempt: int = 1,
    charges: list[Charge] | None = None,
) -> Awaitable[Outcome]:
    """Do a step's work through the seam."""
    if type(run.runtime) is Runtime:  # Nothing observes the run.
        return work()
    operation = WorkflowStepOperation(
        visit.step_id,
        key=visit.key,
        path=visit.path,
        index=visit.index,
        attempt=attempt,
        input=shown_input.as_json if shown_input else None,
        charges=[] if charges is None else charges,
    )

    async def noted() -> Outcome:
        operation.status = "cancelled"
        outcome = await work()
        note_outcome(operation, outcome)
        return outcome

    return run.runtime.perform(run, operation, noted)


def note_outcome(operation: WorkflowOperation | WorkflowStepOperation, outcome: Outcome) -> None:
    """Put an outcome where observers read it."""
    operation.status = status_of(outcome)
    if output := output_of(outcome):
        operation.output = output.as_json
    if isinstance(outcome, Failed):
        operation.error = outcome.cause or outcome.error()
