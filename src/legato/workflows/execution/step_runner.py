"""One step that is a function, a tool or an agent: its answers, its attempts and its records."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from legato._json import jsonable
from legato.agent.runner import Enclosure, enclosure
from legato.errors import ToolError, WorkflowChangedError
from legato.loop.contracts.operations import StepEffectOperation
from legato.loop.contracts.processor import Trip
from legato.loop.contracts.runtime import Runtime
from legato.workflows.actions.action import Action
from legato.workflows.actions.attempt import Attempt, Bail, Question, Refusal, StepExit, Suspend, store_or_refuse
from legato.workflows.actions.run import WorkflowRun
from legato.workflows.execution.observing import announce_end, announce_start, observed
from legato.workflows.graph.nodes import WorkflowStep
from legato.workflows.records.keys import suspension_id
from legato.workflows.records.outcomes import Bailed, Failed, Outcome, Pending
from legato.workflows.records.progress import Answered, Failure, Record, Wait
from legato.workflows.records.scope import Visit
from legato.workflows.values.value import Value, store
from legato.workflows.values.value_types import ANY

_INTERRUPTED = "The step was interrupted, so it may or may not have had its effect. Approving runs it again."

_Ending = Value | StepExit | Failed


class StepRunner:
    """Takes a step from its latest record to its next outcome."""

    __slots__ = ("_action", "_record", "_run", "_step", "_visit")

    def __init__(self, run: WorkflowRun, step: WorkflowStep, action: Action, visit: Visit) -> None:
        self._run = run
        self._step = step
        self._action = action
        self._visit = visit
        self._record = run.progress.records.get(visit.key) or Record(visit.key, "retrying", time.time())

    async def run(self) -> Outcome:
        """Run the step until it succeeds, waits, or has no retry left."""
        run, visit = self._run, self._visit
        answers = self._new_answers() if self._record.waits else ()
        if run.sink:
            await announce_start(run, visit, answers)
        outcome = await self._settle_interruption(answers) or await self._attempt_with_retries()
        if run.sink:
            await announce_end(run, visit, outcome)
        return outcome

    def _new_answers(self) -> tuple[Answered, ...]:
        answers = self._run.answers
        over = [replace(wait, answer_schema=None, parameters=None) for wait in self._record.waits if wait.id in answers]
        return tuple(Answered(wait, answers[wait.id], time.time()) for wait in over)

    async def _settle_interruption(self, answers: tuple[Answered, ...]) -> Outcome | None:
        """Deal with a crash in a step that is not idempotent. Otherwise, hand the answers to the step."""
        was_asked = bool(answers) and answers[0].wait.kind == "interrupted"
        may_have_begun = self._record.status == "started" or self._run.journal.may_have_begun(self._step.id)
        if may_have_begun and not was_asked and not self._step.idempotent:
            return await self._finish(Suspend([self._question_after_crash()]), self._new_attempt())
        if was_asked:
            answer = answers[0].answer
            if answer.verdict == "deny":
                refusal = Refusal(
                    f"The step was interrupted, and running it again was denied. {answer.value.data or ''}"
                )
                return await self._finish(failed(self._visit, refusal), self._new_attempt())
        elif answers:
            self._record = replace(self._record, answered=answers)
        return None

    def _question_after_crash(self) -> Question:
        """Staff also see the step's input, as they did when they approved it. An end user may not see that."""
        payload = {"message": _INTERRUPTED, "step": self._step.id}
        if self._step.approver:
            payload["input"] = jsonable(self._visit.input.load())
        return Question("interrupted", store(payload))

    async def _attempt_with_retries(self) -> Outcome:
        run, step, visit = self._run, self._step, self._visit
        while True:
            # An agent's step has its effects in its tools.
            if type(run.runtime) is not Runtime and self._action.kind != "agent":
                outcome = await run.runtime.perform(run, StepEffectOperation(step.id), self._attempt_once)
            else:
                outcome = await self._attempt_once()
            if self._record.status != "retrying":
                return outcome
            await run.runtime.sleep(retry_delay_of(step, visit))
            run.signal.raise_if_aborted()

    async def _attempt_once(self) -> Outcome:
        run, visit = self._run, self._visit
        if run.journal.is_durable and not self._step.idempotent:
            await self._commit(replace(self._record, status="started", waits=()))
        attempt = self._new_attempt()
        shown_input = None if self._action.kind == "agent" else visit.input  # An agent's guards have not seen it.
        work = partial(self._attempt, attempt)
        return await observed(run, visit, work, shown_input, self._record.retries + 1, attempt.charges)

    def _new_attempt(self) -> Attempt:
        record = self._record
        return Attempt(self._run, self._visit, number=record.attempts + 1, answered=record.answered, agent=record.agent)

    async def _attempt(self, attempt: Attempt) -> Outcome:
        outer_step = enclosure.set(Enclosure(attempt.origin(), self._run.runtime_in_functions))
        try:
            ending = await self._call(attempt)
        except BaseException:
            self._run.progress.charges += attempt.charges  # A cancelled step has no record, but it has had its cost.
            raise
        finally:
            attempt.is_over = True
            enclosure.reset(outer_step)
        if not attempt.state_changes or isinstance(ending, Failed):
            return await self._finish(ending, attempt)
        async with self._run.state_lock:
            try:
                state = attempt.changed_state()
            except Exception as error:
                return await self._finish(failed(self._visit, error), attempt)
            return await self._finish(ending, attempt, state)

    async def _call(self, attempt: Attempt) -> _Ending:
        """Validate the input, do the work and validate the output. Only a stop of the run is raised."""
        action, visit = self._action, self._visit
        try:
            value = action.input_type.validate(visit.input.load())
        except Exception as error:
            # A step that has suspended took the same input before.
            if self._record.suspensions or self._run.journal.has_new_input_type(self._step.id):
                path = ".".join(visit.path)
                raise WorkflowChangedError(f"The step {path!r} no longer takes its stored input: {error}") from None
            return failed(visit, Refusal(f"The input is invalid: {error}"))
        try:
            if self._step.asks_before_it_runs:
                _check_approved(attempt)
            returned = await action.run(value, attempt)
        except BaseException as error:
            ending = ending_of(self._run, visit, error)
            if isinstance(ending, Failed) and _may_have_had_effect(error) and not self._step.idempotent:
                ending.failure = replace(ending.failure, is_final=True)
            return ending
        try:
            return store_or_refuse("The output", action.output_type.validate(returned))
        except Refusal as refusal:
            return failed(visit, refusal)
        except Exception as error:
            return failed(visit, Refusal(f"The output is invalid: {error}"))

    async def _finish(self, ending: _Ending, attempt: Attempt, state: dict[str, Value] | None = None) -> Outcome:
        """Record how an attempt ended."""
        earlier = self._record
        record = Record(
            key=earlier.key,
            status="success",
            started_at=earlier.started_at,
            ended_at=time.time(),
            answered=tuple(each for each in earlier.answered if each.wait.id not in attempt.refusals),
            suspensions=earlier.suspensions,
            attempts=attempt.number,
            state=state or {},
            charges=tuple(attempt.charges),
            warnings=tuple(attempt.warnings),
            sources=tuple(attempt.sources),
        )
        outcome: Outcome
        if isinstance(ending, Value):
            outcome = record.output = ending
        elif isinstance(ending, Bail):
            record.status = "bailed"
            record.output = ending.value
            outcome = Bailed(ending.value)
        elif isinstance(ending, Suspend):
            record.status = "suspended"
            record.agent = attempt.agent
            self._run.take_back(attempt.refusals)
            self._add_waits(record, ending.questions)
            outcome = Pending(suspended=[record.key], is_new=True)
        else:
            assert isinstance(ending, Failed)
            self._add_failure(record, ending.failure)
            record.agent = attempt.agent
            outcome = ending
        await self._commit(record)
        return outcome

    def _add_waits(self, record: Record, questions: Sequence[Question]) -> None:
        """A call of an agent that still waits keeps its id, so that an answer on its way still reaches it."""
        unanswered = [wait for wait in self._record.waits if wait.id not in self._run.answers]
        still_waiting = {wait.call_id: wait for wait in unanswered}
        resume_type = self._step.resume_type or ANY
        waits = []
        for kind, payload, call_id, answer_schema, parameters, approver in questions:
            if call_id in still_waiting:
                waits.append(still_waiting[call_id])
                continue
            if kind == "question" and answer_schema is None:
                answer_schema = resume_type.json_schema
            record.suspensions += 1
            wait_id = suspension_id(record.key, record.suspensions)
            waits.append(
                Wait(wait_id, kind, payload, call_id, answer_schema, parameters, approver or self._step.approver)
            )
        record.waits = tuple(waits)

    def _add_failure(self, record: Record, failure: Failure) -> None:
        record.failure = failure
        if failure.is_final or self._record.retries >= retries_of(self._step, self._visit):
            record.status = "failed"
        else:
            record.status = "retrying"
            record.retries = self._record.retries + 1

    async def _commit(self, record: Record) -> None:
        await self._run.commit(record)
        self._record = self._run.progress.records[record.key]  # The record without what the run has taken in.


def _check_approved(attempt: Attempt) -> None:
    """An answer that the user gave before the step had an approver is no approval."""
    name = attempt.visit.step_id
    if not attempt.answered or attempt.answered[-1].wait.approver is None:
        given = attempt.visit.input.as_json()
        arguments = given if isinstance(given, dict) else {"input": given}
        raise Suspend([Question("approval", store({"tool_name": name, "args": arguments}))])
    answer = attempt.answered[-1].answer
    if answer.verdict == "deny":
        raise Refusal(f"The step {name!r} was denied. {answer.value.data or ''}")


def retries_of(step: WorkflowStep, visit: Visit) -> int:
    """The step's own retries, or else its workflow's."""
    return visit.scope.retries if step.retries is None else step.retries


def retry_delay_of(step: WorkflowStep, visit: Visit) -> float:
    """The step's own delay, or else its workflow's."""
    return visit.scope.retry_delay if step.retry_delay is None else step.retry_delay


def ending_of(run: WorkflowRun, visit: Visit, error: BaseException) -> StepExit | Failed:
    """What an exception of a user's code means for its step. A stop of the run is raised again."""
    while isinstance(error, BaseExceptionGroup) and (exits := error.subgroup(StepExit)):
        error = exits.exceptions[0]  # The step suspended or bailed inside a TaskGroup.
    if isinstance(error, StepExit):
        return error
    task = asyncio.current_task()
    if task and task.cancelling() and _stems_from_cancellation(error):
        raise asyncio.CancelledError from None
    if not isinstance(error, Exception | asyncio.CancelledError | Trip):
        raise error
    run.signal.raise_if_aborted()
    return failed(visit, error)


def _may_have_had_effect(error: BaseException) -> bool:
    return isinstance(error, ToolError) and error.outcome_unknown


def _stems_from_cancellation(error: BaseException | None) -> bool:
    """Cleanup that fails hides the cancellation that caused it."""
    while error and not isinstance(error, asyncio.CancelledError):
        error = error.__context__
    return error is not None


def failed(visit: Visit, error: BaseException) -> Failed:
    """An exception as the failure of this step."""
    if isinstance(error, Trip):
        tripwire = error.tripwire
        message = f"{tripwire.processor_id} stopped the agent: {tripwire.reason}"
        return Failed(Failure(visit.path, "Tripwire", message, is_final=True, tripwire=tripwire))
    if isinstance(error, Refusal):
        return Failed(Failure(visit.path, "WorkflowError", str(error).rstrip(), is_final=True))
    is_final = isinstance(error, ToolError) and error.fatal
    return Failed(Failure(visit.path, type(error).__name__, str(error), is_final=is_final), error)
