"""`WorkflowExecution`: the one way to run a workflow. `Workflow`, durable runs and the server all use it."""

from __future__ import annotations

import asyncio
import contextvars
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any

from legato._checks import check_type
from legato.context import AbortSignal, FollowingSignal, RequestContext, run_began_at
from legato.errors import AbortError, ConfigError, ResumeError
from legato.loop.contracts.memory import parse_owner
from legato.loop.contracts.operations import WorkflowOperation
from legato.loop.contracts.runtime import Runtime, current_runtime
from legato.loop.parts.ledger import Ledger
from legato.loop.state import current_run
from legato.loop.steps.call import RunningCall, current_call
from legato.messages.parts import new_id
from legato.workflows.actions.run import WorkflowRun
from legato.workflows.events import WorkflowFinished, WorkflowSink, WorkflowStarted
from legato.workflows.execution.answers import invalid_answer
from legato.workflows.execution.executor import Executor
from legato.workflows.execution.observing import note_outcome
from legato.workflows.execution.surroundings import surroundings_here
from legato.workflows.execution.walk import Reader
from legato.workflows.graph.changes import check_fit, fits
from legato.workflows.graph.loading import bind_classes
from legato.workflows.graph.nodes import Graph
from legato.workflows.graph.steps import check_id
from legato.workflows.records.journal import Journal
from legato.workflows.records.keys import key_of_suspension
from legato.workflows.records.outcomes import Outcome, Pending
from legato.workflows.records.progress import SNAPSHOT_VERSION, Progress, Start, StepAnswer
from legato.workflows.records.result import WorkflowResult
from legato.workflows.records.scope import Scope
from legato.workflows.values.value import Value, store


def new_start(
    graph: Graph,
    input: object,
    *,
    state: Mapping[str, Any] | None = None,
    run_id: str | None = None,
    resource: str | None = None,
    tenant: str | None = None,
) -> Start:
    """Check what a run is started with. Raises `ConfigError`."""
    graph.check_not_empty()
    if run_id is not None:
        check_id("run_id", run_id)
    try:
        stored_input = store(graph.input_type.validate(input))
    except ValueError as error:
        raise ConfigError(f"Invalid input data for the workflow {graph.id!r}: {error}", field="inputData") from None
    return Start(
        version=SNAPSHOT_VERSION,
        workflow_id=graph.id,
        run_id=run_id or current_runtime().new_id(),
        input=stored_input,
        state=_parse_state({} if state is None else state),
        outline=graph.outline,
        resource=parse_owner("resource", resource),
        tenant=parse_owner("tenant", tenant),
    )


def _parse_state(state: Mapping[str, Any]) -> dict[str, Value]:
    check_type("state", state, Mapping, "a dict")
    stored = {}
    for key, value in state.items():
        check_type("A key of the state", key, str, "a string")
        try:
            stored[key] = store(value)
        except ValueError as error:
            raise ConfigError(f"The state's key {key!r} cannot be stored: {error}.") from None
    return stored


async def read_result(
    graph: Graph | None, progress: Progress, answered: Collection[str] = (), ended: Outcome | None = None
) -> WorkflowResult[Any]:
    """How a run stands, by its records. Nothing is run. The suspensions with an id in `answered` count as running.

    `ended` is where the run was last seen to stop. It holds even if the graph has changed since, or is not at hand.
    The result then lists only the steps that still fit.
    """
    scope = Scope(progress.start.input, 0, 0)
    suspended = [key for key, record in progress.records.items() if record.status == "suspended"]
    outcome: Outcome = Pending(suspended, has_work=not suspended)
    if graph and fits(graph, progress):
        bind_classes(graph, progress)
        scope = _top_scope(graph, progress)
        outcome = await Reader(progress, answered).graph(graph, scope)
    if ended is not None and type(ended) is not type(outcome):
        outcome = ended
    return WorkflowResult(outcome, scope, progress)


async def report_cancel(graph: Graph, start: Start, *, resource: str | None, key: str | None = None) -> None:
    """Tell the run log and telemetry of a run that was cancelled while nothing executed it, as in a suspension."""

    async def report() -> None:
        progress = Progress(start)
        progress.is_cancelled = True
        progress.outline = graph.outline
        execution = WorkflowExecution(graph, progress, resource=resource)
        execution.view.key = key or execution.view.key
        execution.view.continued_run_id = start.run_id
        await execution.run()

    # In a context of its own, the run does not count as a part of the tool call or the step that cancels it.
    await asyncio.create_task(report(), context=contextvars.Context())


def _top_scope(graph: Graph, progress: Progress) -> Scope:
    return Scope(progress.start.input, graph.retries, graph.retry_delay)


def _kept_owner(start: Start, what: str, stored: str | None, option: object) -> str | None:
    """A run goes on for the resource, or the tenant, that it was started for."""
    given = parse_owner(what, option)
    if stored is not None and given not in (None, stored):
        raise ResumeError(f"The run {start.run_id!r} belongs to another {what} than {given!r}.")
    return stored or given


class WorkflowExecution:
    """Takes a run from its records as far as it can go. Answers to suspensions that no longer wait are ignored."""

    def __init__(
        self,
        graph: Graph,
        progress: Progress,
        *,
        answers: Iterable[StepAnswer] = (),
        journal: Journal | None = None,
        request_context: Any = None,
        abort_signal: AbortSignal | None = None,
        resource: str | None = None,
        tenant: str | None = None,
        is_evaluation: bool = False,
        runtime: Runtime | None = None,
        caller: RunningCall | None = None,
    ) -> None:
        if abort_signal is not None:
            check_type("abort_signal", abort_signal, AbortSignal, "an AbortSignal")
        start = progress.start
        resource = _kept_owner(start, "resource", start.resource, resource)
        tenant = _kept_owner(start, "tenant", start.tenant, tenant)
        surroundings = surroundings_here(graph, runtime, caller, resource, tenant)
        began_at = time.time()
        if outer := surroundings.origin.inside:
            resource = resource or outer.resource
            tenant = tenant or outer.tenant
            is_evaluation = is_evaluation or outer.is_evaluation
            began_at = outer.began_at
        self._graph = graph
        self.outcome: Outcome = Pending()
        """Where the run has stopped."""
        self.run_id = progress.start.run_id
        self.view = WorkflowRun(
            progress=progress,
            answers={answer.id: answer for answer in answers},
            journal=journal or Journal(),
            runtime=surroundings.runtime,
            runtime_in_functions=surroundings.runtime_in_functions,
            ledger=Ledger(surroundings.origin.ledger),
            may_show_text=surroundings.may_show_text,
            request_context=RequestContext() if request_context is None else request_context,
            resource=resource,
            tenant=tenant,
            began_at=began_at,
            is_evaluation=is_evaluation,
            caller=caller,
            signal=FollowingSignal(abort_signal),
            run_id=self.run_id,
            key=new_id(),
            continued_run_id=self.run_id if progress.records else None,
        )

    def cancel(self, reason: object = None) -> None:
        """Stop the run, from any thread. It ends with the status `cancelled`."""
        self.view.signal.abort(reason)

    async def run(self, sink: WorkflowSink | None = None) -> WorkflowResult[Any]:
        """Run until the workflow ends or waits. With a `sink`, the run's events go there."""
        run, graph = self.view, self._graph
        run.sink = sink
        run.loop = asyncio.get_running_loop()
        run.thread = threading.get_ident()
        for record in sorted(await run.journal.load(), key=lambda record: record.number):
            run.progress.apply(record)
        check_fit(graph, run.progress)
        bind_classes(graph, run.progress, run.answers.values())
        if run.progress.outline != graph.outline:
            run.new_outline = graph.outline

        await run.emit(WorkflowStarted(graph.id, run.run_id))
        operation = WorkflowOperation(graph.id, input=run.progress.start.input.as_json)
        result = await run.runtime.perform(run, operation, partial(self._walk, operation))
        self._check_result(result)
        await run.emit(WorkflowFinished(result))
        return result

    def _check_result(self, result: WorkflowResult[Any]) -> None:
        """A subclass may raise in place of giving this result."""

    async def _walk(self, operation: WorkflowOperation) -> WorkflowResult[Any]:
        run = self.view
        scope = _top_scope(self._graph, run.progress)
        operation.status = "cancelled"
        if run.progress.is_cancelled:
            return await read_result(self._graph, run.progress)
        outer_call = current_call.set(None)  # An agent in a step pays the step, which pays that call.
        outer_run = current_run.set(None)
        outer_beginning = run_began_at.set(run.began_at)
        try:
            with run.signal.interrupting():
                self.outcome = await Executor(run).graph(self._graph, scope)
                run.signal.raise_if_aborted()
        except AbortError as error:
            run.signal.abort(error.reason)  # This tells the sync steps that are still running.
            run.progress.is_cancelled = True
        except BaseException as error:
            run.signal.abort("the run ended")
            if isinstance(error, Exception):
                operation.status = "failed"
                operation.error = error
            raise
        else:
            note_outcome(operation, self.outcome)
        finally:
            current_call.reset(outer_call)
            current_run.reset(outer_run)
            run_began_at.reset(outer_beginning)
        return WorkflowResult(self.outcome, scope, run.progress, run.warnings)


class Resumption(WorkflowExecution):
    """An execution for a caller who holds the snapshot. A guard or a sub-agent can refuse an answer only as it runs."""

    def __init__(self, graph: Graph, progress: Progress, *, answers: Iterable[StepAnswer], **options: Any) -> None:
        super().__init__(graph, progress, answers=answers, **options)
        self._earlier_records = dict(progress.records)

    def _check_result(self, result: WorkflowResult[Any]) -> None:
        """Raise for a refused answer, unless other work was done. The caller's snapshot would repeat that work."""
        run = self.view
        if not run.refusals or run.answers or result.status != "suspended":
            return
        changed = {key for key, record in run.progress.records.items() if record is not self._earlier_records.get(key)}
        if changed == {key_of_suspension(suspension_id) for suspension_id in run.refusals}:
            raise invalid_answer(*next(iter(run.refusals.items())))
