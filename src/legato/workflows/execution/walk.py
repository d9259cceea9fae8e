"""The control flow of a graph. Every execution walks it from the top, and records say what is done already."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import cast

from legato.workflows.actions.functions import UserFunction
from legato.workflows.execution.window import in_window
from legato.workflows.graph.nodes import ForEach, Fork, Graph, Loop, Node, Sleep, Then, WorkflowStep
from legato.workflows.records.keys import escape
from legato.workflows.records.outcomes import Bailed, Failed, Outcome, Pending, decisive, output_of
from legato.workflows.records.progress import Failure, Progress
from legato.workflows.records.scope import Scope, Visit
from legato.workflows.values.value import Value, dict_of, list_of, store

Conditions = Sequence[tuple[str, UserFunction]]
"""Conditions, each with the id of the step that it decides on."""


class Walk(ABC):
    """Follows a graph. A subclass says what happens at a step, a condition and a sleep."""

    runs_steps: bool

    def __init__(self, progress: Progress, answered: Collection[str]) -> None:
        """`answered` has the ids of the suspensions that have an answer."""
        self.progress = progress
        self.answered = answered

    @abstractmethod
    async def do_step(self, step: WorkflowStep, visit: Visit) -> Outcome:
        """The outcome of a function, a tool or an agent that has no outcome yet."""

    @abstractmethod
    async def do_conditions(self, conditions: Conditions, visit: Visit) -> Outcome:
        """The list of the step ids whose condition holds."""

    @abstractmethod
    async def do_sleep(self, node: Sleep, visit: Visit) -> Outcome:
        """The outcome of a sleep that is not over."""

    async def do_workflow(self, step: WorkflowStep, graph: Graph, visit: Visit) -> Outcome:
        """The outcome of a nested workflow."""
        return await self.nested(graph, visit, is_retry=False)

    async def do_foreach(self, node: ForEach, visit: Visit) -> Outcome:
        """The outcome of all items together."""
        return await self.items(node, visit, report=None)

    async def note_refusal(self, visit: Visit, outcome: Failed) -> Failed:
        """A node cannot go on with its input."""
        return outcome

    # The control flow

    async def graph(self, graph: Graph, scope: Scope) -> Value | Failed | Pending:
        """Walk the nodes in turn."""
        value = scope.input
        for position, node in enumerate(graph.nodes):
            outcome = await self._node(node, f"{scope.prefix}{position}:", scope, value)
            if isinstance(outcome, Bailed):
                return outcome.value
            if not isinstance(outcome, Value):
                return outcome
            value = outcome
        return value

    async def nested(self, graph: Graph, visit: Visit, *, is_retry: bool) -> Outcome:
        """Walk a nested workflow once."""
        visit.inner = Scope(
            input=visit.input,
            retries=graph.retries,
            retry_delay=graph.retry_delay,
            prefix=f"{visit.key}/",
            path=visit.path,
            index=visit.index,
            iteration=visit.iteration,
            is_retry=is_retry or visit.scope.is_retry,
        )
        if graph.declared_input:
            try:
                visit.inner.input = store(graph.declared_input.validate(visit.input.load()))
            except ValueError as error:
                return await self._refuse(visit, f"The input is invalid: {error}")
        return await self.graph(graph, visit.inner)

    def _node(self, node: Node, place: str, scope: Scope, value: Value) -> Awaitable[Outcome]:
        match node:
            case Then(step):
                return self._listed_step(step, _visit(scope, step.id, place + step.escaped_id, value))
            case Fork():
                return self._fork(node, place, scope, value)
            case Loop():
                return self._loop(node, place, scope, value)
            case ForEach(step):
                visit = _visit(scope, step.id, place + step.escaped_id, value)
                return self._listed(visit, partial(self.do_foreach, node, visit))
            case Sleep():
                visit = _visit(scope, node.id, place + escape(node.id), value)
                return self._listed(visit, partial(self._sleep, node, visit))

    def _listed_step(self, step: WorkflowStep, visit: Visit) -> Awaitable[Outcome]:
        return self._listed(visit, partial(self._step, step, visit))

    async def _listed(self, visit: Visit, work: Callable[[], Awaitable[Outcome]]) -> Outcome:
        """Do the work, and note it for the run's `steps` and for `result_of`."""
        visit.scope.visits[visit.step_id] = visit
        visit.outcome = await work()
        if output := output_of(visit.outcome):
            visit.scope.results[visit.step_id] = output
        return visit.outcome

    async def _step(self, step: WorkflowStep, visit: Visit) -> Outcome:
        if isinstance(step.body, Graph):
            return await self.do_workflow(step, step.body, visit)
        return self._recorded(visit) or await self.do_step(step, visit)

    async def _sleep(self, node: Sleep, visit: Visit) -> Outcome:
        return self._recorded(visit) or await self.do_sleep(node, visit)

    async def _decide(self, conditions: Conditions, visit: Visit) -> Outcome:
        return self._recorded(visit) or await self.do_conditions(conditions, visit)

    async def _refuse(self, visit: Visit, message: str) -> Failed:
        return await self.note_refusal(visit, Failed(Failure(visit.path, "WorkflowError", message, is_final=True)))

    def _recorded(self, visit: Visit) -> Outcome | None:
        """The outcome that a record gives, or None if there is work to do."""
        record = self.progress.records.get(visit.key)
        if record is None:
            return None
        if record.status == "success":
            return record.output or visit.input  # A sleep passes its input on.
        if record.status == "bailed" and record.output:
            return Bailed(record.output)
        if record.status == "failed" and record.failure and (record.failure.is_final or not visit.scope.is_retry):
            return Failed(record.failure)
        if record.status == "suspended" and not any(wait.id in self.answered for wait in record.waits):
            return Pending(suspended=[visit.key])
        return None

    async def _fork(self, node: Fork, place: str, scope: Scope, value: Value) -> Outcome:
        steps = list(node.steps)
        if node.conditions is not None:
            conditions = [(step.id, condition) for step, condition in zip(steps, node.conditions, strict=True)]
            chosen = await self._decide(conditions, _visit(scope, "branch", f"{place}?", value))
            if not isinstance(chosen, Value):
                return chosen
            steps = [step for step in steps if step.id in chosen.data]

        outcomes: dict[str, Outcome] = {}

        async def arm(step: WorkflowStep) -> None:
            outcomes[step.id] = await self._listed_step(step, _visit(scope, step.id, place + step.escaped_id, value))

        await in_window(steps, arm, len(steps) if self.runs_steps else 1)
        in_order = {step.id: outcomes[step.id] for step in steps}
        return decisive(in_order.values()) or dict_of(cast(dict[str, Value], in_order))

    async def _loop(self, node: Loop, place: str, scope: Scope, value: Value) -> Outcome:
        step = node.step
        for iteration in range(1, node.max_iterations + 1):
            key = f"{place}{step.escaped_id}@{iteration}"
            visit = Visit(scope, step.id, key, value, scope.index, iteration)
            outcome = await self._listed_step(step, visit)
            if not isinstance(outcome, Value):
                return outcome
            value = outcome
            asked = Visit(scope, step.id, f"{key}?", value, scope.index, iteration)
            holding = await self._decide([(step.id, node.condition)], asked)
            if not isinstance(holding, Value):
                return holding
            goes_on = bool(holding.data) if node.kind == "dowhile" else not holding.data
            if not goes_on:
                return value
        message = f"The loop has not ended after max_iterations={node.max_iterations} passes."
        visit.outcome = await self._refuse(visit, message)
        return visit.outcome

    async def items(
        self, node: ForEach, visit: Visit, report: Callable[[int, Outcome], Awaitable[None]] | None
    ) -> Outcome:
        """Walk the items in a sliding window. After a failure, a bail or a new wait, no further item begins."""
        items = visit.input.items()
        if items is None:
            return await self._refuse(visit, f"foreach takes a list, not {type(visit.input.load()).__name__}.")
        outcomes: dict[int, Outcome] = {}
        width = min(node.concurrency, len(items)) if self.runs_steps else 1
        is_closed = False
        first_window = width  # This many items begin even if an earlier item has ended without ever waiting.

        async def item(index: int) -> None:
            nonlocal is_closed, first_window
            key = f"{visit.key}[{index}]"
            had_begun = self.progress.has_begun(key)
            if not had_begun:
                if is_closed and first_window <= 0:
                    return
                first_window -= 1
            item_visit = Visit(visit.scope, visit.step_id, key, items[index], index, visit.iteration)
            outcome = outcomes[index] = await self._step(node.step, item_visit)
            if self._closes_window(outcome):
                is_closed = True
                first_window = 0 if had_begun else first_window
            if report:
                await report(index, outcome)

        await in_window(range(len(items)), item, width)
        in_order = [outcomes[index] for index in sorted(outcomes)]
        return decisive(in_order) or list_of(cast(list[Value], in_order))

    def _closes_window(self, outcome: Outcome) -> bool:
        """An item that has waited since an earlier execution holds no place in the window."""
        if isinstance(outcome, Pending):
            return outcome.is_new or not self.runs_steps
        return not isinstance(outcome, Value)


class Reader(Walk):
    """A walk that runs nothing, and so finds how a run stands."""

    runs_steps = False

    async def do_step(self, step: WorkflowStep, visit: Visit) -> Outcome:
        return Pending(has_work=True)

    async def do_conditions(self, conditions: Conditions, visit: Visit) -> Outcome:
        return Pending(has_work=True)

    async def do_sleep(self, node: Sleep, visit: Visit) -> Outcome:
        record = self.progress.records.get(visit.key)
        if record is None or record.wake_at is None:
            return Pending(has_work=True)
        return Pending(wake_at=record.wake_at)


def _visit(scope: Scope, step_id: str, key: str, value: Value) -> Visit:
    return Visit(scope, step_id, key, value, scope.index, scope.iteration)
