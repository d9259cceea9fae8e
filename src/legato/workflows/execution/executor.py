"""The walk that runs what has no record yet."""

from __future__ import annotations

import asyncio
import dataclasses
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from legato.workflows.actions.action import Action
from legato.workflows.actions.attempt import Attempt, Refusal, StepExit
from legato.workflows.actions.functions import UserFunction
from legato.workflows.actions.run import WorkflowRun
from legato.workflows.events import StepProgress, StepWaiting
from legato.workflows.execution.observing import announce_end, announce_start, observed, output_as_json
from legato.workflows.execution.step_runner import StepRunner, ending_of, failed, retries_of, retry_delay_of
from legato.workflows.execution.times import parse_time
from legato.workflows.execution.walk import Conditions, Reader, Walk
from legato.workflows.graph.nodes import ForEach, Graph, Sleep, WorkflowStep
from legato.workflows.records.outcomes import Failed, Outcome, Pending, status_of
from legato.workflows.records.progress import Record
from legato.workflows.records.scope import Visit
from legato.workflows.values.value import Value

T = TypeVar("T")
_STEPS_BETWEEN_YIELDS = 64


class Executor(Walk):
    """Runs a graph as far as it can go."""

    runs_steps = True

    def __init__(self, run: WorkflowRun) -> None:
        super().__init__(run.progress, run.answers)
        self._run = run
        self._reader = Reader(run.progress, run.answers)
        self._steps_begun = 0

    async def do_step(self, step: WorkflowStep, visit: Visit) -> Outcome:
        assert isinstance(step.body, Action)
        self._steps_begun += 1
        if self._steps_begun % _STEPS_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)  # Async steps that never wait would keep the event loop, and a cancel, waiting.
        self._run.signal.raise_if_aborted()
        return await StepRunner(self._run, step, step.body, visit).run()

    async def do_conditions(self, conditions: Conditions, visit: Visit) -> Outcome:
        started_at = time.time()
        holding = []
        for step_id, condition in conditions:
            holds = await self._ask(condition, dataclasses.replace(visit, step_id=step_id), "condition", bool)
            if isinstance(holds, Failed):
                return await self._record_failure(visit, holds, started_at)
            if holds:
                holding.append(step_id)
        chosen = Value(holding)
        await self._run.commit(Record(visit.key, "success", started_at, output=chosen))
        return chosen

    async def _ask(self, function: UserFunction, visit: Visit, role: str, parse: Callable[[Any], T]) -> T | Failed:
        """What a condition or a sleep's function gives. Such a function may read the run, but not change it."""
        attempt = Attempt(self._run, visit)
        try:
            answer = parse(await function.call(visit.input.load(), attempt))
        except BaseException as error:
            ending = ending_of(self._run, visit, error)
            if isinstance(ending, StepExit):
                return failed(visit, Refusal(f"A {role} cannot suspend or bail. Do that in a step."))
            ending.failure = replace(ending.failure, message=f"Its {role} raised: {ending.failure.message}")
            return ending
        if attempt.state_changes:
            return failed(visit, Refusal(f"A {role} cannot change the state. Do that in a step."))
        return answer

    async def note_refusal(self, visit: Visit, outcome: Failed) -> Failed:
        return await self._record_failure(dataclasses.replace(visit, key=f"{visit.key}?"), outcome, time.time())

    async def _record_failure(self, visit: Visit, outcome: Failed, started_at: float) -> Failed:
        await self._run.commit(Record(visit.key, "failed", started_at, time.time(), failure=outcome.failure))
        return outcome

    async def do_sleep(self, node: Sleep, visit: Visit) -> Outcome:
        self._run.signal.raise_if_aborted()
        outcome = await observed(self._run, visit, partial(self._wait, node, visit), shown_input=None)
        await announce_end(self._run, visit, outcome)
        return outcome

    async def _wait(self, node: Sleep, visit: Visit) -> Outcome:
        run = self._run
        record = self.progress.records.get(visit.key)
        if record is None or record.wake_at is None:
            started_at = time.time()
            when: float | UserFunction | Failed = node.when
            if isinstance(when, UserFunction):
                when = await self._ask(when, visit, "sleep's function", partial(parse_time, node.kind))
            if isinstance(when, Failed):
                return await self._record_failure(visit, when, started_at)
            deadline = started_at + when if node.kind == "sleep" else when
            record = Record(visit.key, "sleeping", started_at, wake_at=deadline)
            await run.commit(record)
        assert record.wake_at is not None
        await run.emit(StepWaiting(visit.key, visit.path, visit.index, record.wake_at))
        if not await run.journal.sleep_until(record.wake_at):
            return Pending(wake_at=record.wake_at, is_new=True)
        await run.commit(Record(visit.key, "success", record.started_at, time.time()))
        return visit.input

    # Steps that hold other steps

    async def do_workflow(self, step: WorkflowStep, graph: Graph, visit: Visit) -> Outcome:
        async def with_retries() -> Outcome:
            outcome = await self.nested(graph, visit, is_retry=False)
            for _ in range(retries_of(step, visit)):
                if not isinstance(outcome, Failed) or outcome.failure.is_final:
                    break
                await self._run.runtime.sleep(retry_delay_of(step, visit))
                outcome = await self.nested(graph, visit, is_retry=True)
            return outcome

        return await self._group(visit, partial(self._reader.do_workflow, step, graph, visit), with_retries)

    async def do_foreach(self, node: ForEach, visit: Visit) -> Outcome:
        completed = 0

        async def report(index: int, outcome: Outcome) -> None:
            nonlocal completed
            if isinstance(outcome, Value):
                completed += 1
            event = StepProgress(
                key=visit.key,
                path=visit.path,
                index=visit.index,
                item=index,
                status=status_of(outcome),
                output=output_as_json(outcome),
                completed=completed,
                total=len(visit.input.data),
            )
            await self._run.emit(event)

        work = partial(self.items, node, visit, report if self._run.sink else None)
        return await self._group(visit, partial(self._reader.do_foreach, node, visit), work)

    async def _group(
        self, visit: Visit, read: Callable[[], Awaitable[Outcome]], work: Callable[[], Awaitable[Outcome]]
    ) -> Outcome:
        """A group has no record of its own. If nothing is left to do in it, it gives no events and no span."""
        if self.progress.has_begun(visit.key):
            outcome = await read()
            if _is_settled(outcome):
                return outcome
        await announce_start(self._run, visit)
        outcome = await observed(self._run, visit, work, shown_input=None)
        await announce_end(self._run, visit, outcome)
        return outcome


def _is_settled(outcome: Outcome) -> bool:
    if isinstance(outcome, Pending):
        return not outcome.has_work and outcome.wake_at is None
    return not isinstance(outcome, Failed)  # A nested workflow may have a retry left.
