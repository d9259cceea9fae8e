"""`Workflow`: the builder, and the ways to start and resume a run."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Generic, Self, TypedDict, TypeVar, Unpack, overload

from legato._checks import check_keywords, check_number, check_type
from legato._tasks import run_sync
from legato.agent import Agent
from legato.context import AbortSignal
from legato.errors import ConfigError, OptionError
from legato.loop.config.options import Telemetry
from legato.loop.config.plan import TelemetryPlan
from legato.loop.config.values import parse_telemetry
from legato.messages import Message
from legato.observing.log.log import check_run_log
from legato.runlog import RunLog
from legato.tools import Tool
from legato.tools.tool import name_for_delegate
from legato.workflows.actions.action import FunctionAction
from legato.workflows.actions.context import StepContext
from legato.workflows.actions.functions import UserFunction
from legato.workflows.as_tool import workflow_tool
from legato.workflows.execution.answers import check_answers
from legato.workflows.execution.execution import Resumption, WorkflowExecution, new_start
from legato.workflows.execution.stream import WorkflowStream
from legato.workflows.execution.times import parse_time
from legato.workflows.graph.description import describe, to_mermaid
from legato.workflows.graph.nodes import ForEach, Fork, Graph, InputT, Loop, Node, OutputT, Sleep, Then, WorkflowStep
from legato.workflows.graph.steps import Function, HasStep, check_id, check_retries
from legato.workflows.graph.steps import step as make_step
from legato.workflows.records.progress import Progress, parse_snapshot
from legato.workflows.records.result import Suspension, WorkflowResult
from legato.workflows.values.value_types import value_type

A = TypeVar("A")
B = TypeVar("B")
Item = TypeVar("Item")

Prompt = str | Message | Sequence[Message] | Mapping[str, Any]
AsyncStep = Function[A, Awaitable[B]] | WorkflowStep[A, B] | HasStep[A, B]
AnyStep = Function[A, object] | WorkflowStep[A, object] | HasStep[A, object] | Agent[Any] | Tool

DEFAULT_MAX_ITERATIONS = 1000


class NoSteps:
    """For type checkers: the input and output of a workflow that has no steps yet."""


class RunOptions(TypedDict, total=False):
    """What every start and resume takes."""

    request_context: Any
    """For the steps, and for their agents and tools. It is never stored, so pass it again to `resume`."""
    abort_signal: AbortSignal | None
    """Cancels the run."""
    resource: str | None
    """Whom the run acts for. A resumed run keeps the resource that it was started with."""
    tenant: str | None
    """The organisation that the run acts for. A resumed run keeps that too."""


class StartOptions(RunOptions, total=False):
    """What `start` and `stream` take."""

    state: Mapping[str, Any] | None
    """The state at the start."""
    run_id: str | None
    """By default, a new id."""


class Workflow(Generic[InputT, OutputT]):
    """Steps in a fixed order. Each method of the builder gives a new workflow, and leaves this workflow as it is.

    A workflow holds no run state, so one instance serves any number of runs. Its input has the type that its first
    step takes, unless `input_schema` gives one. `retries` and `retry_delay` are for the steps that set none.
    """

    def __init__(
        self: Workflow[NoSteps, NoSteps],
        id: str,
        *,
        description: str | None = None,
        input_schema: Any = None,
        retries: int = 0,
        retry_delay: float = 0,
        telemetry: Telemetry | None = None,
        run_log: RunLog | None = None,
    ) -> None:
        check_id("A workflow's id", id)
        check_retries(retries, retry_delay)
        self.graph: Graph = Graph(
            id=id,
            description=description,
            declared_input=None if input_schema is None else value_type(input_schema),
            retries=retries,
            retry_delay=retry_delay,
            telemetry=None if telemetry is None else TelemetryPlan(**parse_telemetry(telemetry)),
            run_logs=(check_run_log(run_log),),
        )

    @property
    def id(self) -> str:
        """The workflow's name."""
        return self.graph.id

    @property
    def description(self) -> str | None:
        """What the workflow is for."""
        return self.graph.description

    def __repr__(self) -> str:
        return f"Workflow({self.id!r})"

    # Building

    @overload
    def then(self: Workflow[NoSteps, NoSteps], step: Agent[B]) -> Workflow[str, B]: ...
    @overload
    def then(self: Workflow[NoSteps, NoSteps], step: Tool) -> Workflow[Any, Any]: ...
    @overload
    def then(self: Workflow[NoSteps, NoSteps], step: AsyncStep[A, B]) -> Workflow[A, B]: ...
    @overload
    def then(self: Workflow[NoSteps, NoSteps], step: Function[A, B]) -> Workflow[A, B]: ...
    @overload
    def then(self: Workflow[A, Prompt], step: Agent[B]) -> Workflow[A, B]: ...
    @overload
    def then(self, step: Tool) -> Workflow[InputT, Any]: ...
    @overload
    def then(self, step: AsyncStep[OutputT, B]) -> Workflow[InputT, B]: ...
    @overload
    def then(self, step: Function[OutputT, B]) -> Workflow[InputT, B]: ...
    def then(self, step: Any) -> Any:
        """Run a step on the previous output."""
        return self._with(Then(_parse_step(step)))

    @overload
    def map(
        self: Workflow[NoSteps, NoSteps], function: Function[Any, Awaitable[B]], *, id: str | None = None
    ) -> Workflow[Any, B]: ...
    @overload
    def map(
        self: Workflow[NoSteps, NoSteps], function: Function[Any, B], *, id: str | None = None
    ) -> Workflow[Any, B]: ...
    @overload
    def map(self, function: Callable[[OutputT], Awaitable[B]], *, id: str | None = None) -> Workflow[InputT, B]: ...
    @overload
    def map(self, function: Callable[[OutputT], B], *, id: str | None = None) -> Workflow[InputT, B]: ...
    @overload
    def map(
        self, function: Callable[[OutputT, StepContext], Awaitable[B]], *, id: str | None = None
    ) -> Workflow[InputT, B]: ...
    @overload
    def map(self, function: Callable[[OutputT, StepContext], B], *, id: str | None = None) -> Workflow[InputT, B]: ...
    def map(self, function: Any, *, id: str | None = None) -> Any:
        """Reshape the previous output. The function may be a lambda. It runs on the event loop, so keep it quick."""
        action = FunctionAction(function, kind="map")
        step_id = self._id_or_default(id, action.name, "map")
        return self._with(Then(WorkflowStep(step_id, action, action.description)))

    @overload
    def parallel(self: Workflow[NoSteps, NoSteps], steps: Sequence[object]) -> Workflow[Any, dict[str, Any]]: ...
    @overload
    def parallel(self, steps: Sequence[AnyStep[OutputT]]) -> Workflow[InputT, dict[str, Any]]: ...
    def parallel(self, steps: Any) -> Any:
        """Run the steps at once on the previous output, and give a dict of their outputs by step id."""
        return self._with(Fork(self._parse_arms("parallel", steps)))

    @overload
    def branch(
        self: Workflow[NoSteps, NoSteps], arms: Sequence[tuple[Function[Any, object], object]]
    ) -> Workflow[Any, dict[str, Any]]: ...
    @overload
    def branch(
        self, arms: Sequence[tuple[Function[OutputT, object], AnyStep[OutputT]]]
    ) -> Workflow[InputT, dict[str, Any]]: ...
    def branch(self, arms: Any) -> Any:
        """Run every step whose condition holds, all at once, and give a dict of their outputs by step id."""
        check_type("branch's argument", arms, (list, tuple), "a list of (condition, step) pairs")
        if not all(isinstance(arm, list | tuple) and len(arm) == 2 for arm in arms):
            raise OptionError("Each arm of a branch is a pair: (condition, step).")
        conditions = tuple(UserFunction(condition, "condition") for condition, _ in arms)
        return self._with(Fork(self._parse_arms("branch", [step for _, step in arms]), conditions))

    @overload
    def dowhile(
        self: Workflow[NoSteps, NoSteps], step: object, condition: Function[Any, object], *, max_iterations: int = ...
    ) -> Workflow[Any, Any]: ...
    @overload
    def dowhile(
        self, step: Agent[Any] | Tool, condition: Function[Any, object], *, max_iterations: int = ...
    ) -> Workflow[InputT, Any]: ...
    @overload
    def dowhile(
        self, step: AsyncStep[OutputT, B], condition: Function[OutputT, object], *, max_iterations: int = ...
    ) -> Workflow[InputT, B]: ...
    @overload
    def dowhile(
        self, step: Function[OutputT, B], condition: Function[OutputT, object], *, max_iterations: int = ...
    ) -> Workflow[InputT, B]: ...
    def dowhile(self, step: Any, condition: Any, *, max_iterations: int = DEFAULT_MAX_ITERATIONS) -> Any:
        """Run a step, and run it again on its own output while the condition holds for that output."""
        return self._with_loop("dowhile", step, condition, max_iterations)

    @overload
    def dountil(
        self: Workflow[NoSteps, NoSteps], step: object, condition: Function[Any, object], *, max_iterations: int = ...
    ) -> Workflow[Any, Any]: ...
    @overload
    def dountil(
        self, step: Agent[Any] | Tool, condition: Function[Any, object], *, max_iterations: int = ...
    ) -> Workflow[InputT, Any]: ...
    @overload
    def dountil(
        self, step: AsyncStep[OutputT, B], condition: Function[OutputT, object], *, max_iterations: int = ...
    ) -> Workflow[InputT, B]: ...
    @overload
    def dountil(
        self, step: Function[OutputT, B], condition: Function[OutputT, object], *, max_iterations: int = ...
    ) -> Workflow[InputT, B]: ...
    def dountil(self, step: Any, condition: Any, *, max_iterations: int = DEFAULT_MAX_ITERATIONS) -> Any:
        """Run a step, and run it again on its own output until the condition holds for that output."""
        return self._with_loop("dountil", step, condition, max_iterations)

    @overload
    def foreach(
        self: Workflow[NoSteps, NoSteps], step: Agent[Any] | Tool, *, concurrency: int = 1
    ) -> Workflow[Sequence[Any], list[Any]]: ...
    @overload
    def foreach(
        self: Workflow[NoSteps, NoSteps], step: AsyncStep[A, B], *, concurrency: int = 1
    ) -> Workflow[Sequence[A], list[B]]: ...
    @overload
    def foreach(
        self: Workflow[NoSteps, NoSteps], step: Function[A, B], *, concurrency: int = 1
    ) -> Workflow[Sequence[A], list[B]]: ...
    @overload
    def foreach(
        self: Workflow[A, Sequence[Prompt]], step: Agent[B], *, concurrency: int = 1
    ) -> Workflow[A, list[B]]: ...
    @overload
    def foreach(self: Workflow[A, Sequence[Any]], step: Tool, *, concurrency: int = 1) -> Workflow[A, list[Any]]: ...
    @overload
    def foreach(
        self: Workflow[A, Sequence[Item]], step: AsyncStep[Item, B], *, concurrency: int = 1
    ) -> Workflow[A, list[B]]: ...
    @overload
    def foreach(
        self: Workflow[A, Sequence[Item]], step: Function[Item, B], *, concurrency: int = 1
    ) -> Workflow[A, list[B]]: ...
    def foreach(self, step: Any, *, concurrency: int = 1) -> Any:
        """Run a step on each item of the previous output, `concurrency` at a time, and give a list in their order."""
        check_number("concurrency", concurrency, 1, whole=True)
        return self._with(ForEach(_parse_step(step), concurrency))

    def sleep(self, seconds: float | timedelta | Function[OutputT, object], *, id: str | None = None) -> Self:
        """Wait, and pass the previous output on. `seconds` may be a function of that output."""
        return self._with_sleep("sleep", seconds, id)

    def sleep_until(self, when: datetime | float | Function[OutputT, object], *, id: str | None = None) -> Self:
        """Wait until a time, and pass the previous output on. `when` may be a function of that output."""
        return self._with_sleep("sleep_until", when, id)

    def _with(self, node: Node) -> Self:
        longer = copy.copy(self)
        longer.graph = dataclasses.replace(self.graph, nodes=(*self.graph.nodes, node))
        return longer

    def _with_loop(self, kind: Any, step: Any, condition: Any, max_iterations: int) -> Self:
        check_number("max_iterations", max_iterations, 1, whole=True)
        return self._with(Loop(kind, _parse_step(step), UserFunction(condition, "condition"), max_iterations))

    def _with_sleep(self, kind: Any, when: Any, id: str | None) -> Self:
        parsed = UserFunction(when, "sleep's function") if callable(when) else parse_time(kind, when)
        return self._with(Sleep(kind, self._id_or_default(id, None, kind), parsed))

    def _id_or_default(self, id: str | None, name: str | None, kind: str) -> str:
        if id is not None:
            check_id("A step's id", id)
        return id or name or f"{kind}_{len(self.graph.nodes) + 1}"

    def _parse_arms(self, method: str, given: Any) -> tuple[WorkflowStep, ...]:
        check_type(f"{method}'s argument", given, (list, tuple), "a list of steps")
        if not given:
            raise ConfigError(f"{method}() in the workflow {self.id!r} needs at least one step.")
        steps: dict[str, WorkflowStep] = {}
        for arm in map(_parse_step, given):
            if arm.id in steps:
                raise ConfigError(
                    f"Two arms of {method}() in the workflow {self.id!r} have the id {arm.id!r}. "
                    "Rename one with step(..., id='name')."
                )
            steps[arm.id] = arm
        return tuple(steps.values())

    # Running

    async def start(self, input: InputT | None = None, **options: Unpack[StartOptions]) -> WorkflowResult[OutputT]:
        """Run until the workflow ends or is suspended. Invalid input raises; a step's failure is a status."""
        return await self._starting("start", input, options).run()

    def start_sync(self, input: InputT | None = None, **options: Unpack[StartOptions]) -> WorkflowResult[OutputT]:
        """`start` for sync code."""
        return run_sync(self.start(input, **options))

    def stream(self, input: InputT | None = None, **options: Unpack[StartOptions]) -> WorkflowStream[OutputT]:
        """`start`, with events: `async with flow.stream(input) as run:`."""
        return WorkflowStream(self._starting("stream", input, options))

    async def resume(
        self, data: object, *, snapshot: str, at: str | Suspension | None = None, **options: Unpack[RunOptions]
    ) -> WorkflowResult[OutputT]:
        """Answer the suspension `at`, and go on. `at` may be left out if only one step waits."""
        return await self._resuming("resume", [(at, data)], snapshot, options).run()

    async def resume_many(
        self, answers: Mapping[str, object], *, snapshot: str, **options: Unpack[RunOptions]
    ) -> WorkflowResult[OutputT]:
        """Answer several suspensions, each under its id, and go on. If any answer is invalid, none takes effect."""
        check_type("answers", answers, Mapping, "a dict by suspension id")
        return await self._resuming("resume_many", list(answers.items()), snapshot, options).run()

    def resume_sync(
        self, data: object, *, snapshot: str, at: str | Suspension | None = None, **options: Unpack[RunOptions]
    ) -> WorkflowResult[OutputT]:
        """`resume` for sync code."""
        return run_sync(self.resume(data, snapshot=snapshot, at=at, **options))

    def resume_stream(
        self, data: object, *, snapshot: str, at: str | Suspension | None = None, **options: Unpack[RunOptions]
    ) -> WorkflowStream[OutputT]:
        """`resume`, with events."""
        return WorkflowStream(self._resuming("resume_stream", [(at, data)], snapshot, options))

    def _starting(self, method: str, input: object, options: Mapping[str, Any]) -> WorkflowExecution:
        check_keywords(method, options, StartOptions.__annotations__, {"initial_state": "Use state=."})
        rest = dict(options)
        start = new_start(
            self.graph,
            input,
            state=rest.pop("state", None),
            run_id=rest.pop("run_id", None),
            resource=rest.pop("resource", None),
            tenant=rest.pop("tenant", None),
        )
        return WorkflowExecution(self.graph, Progress(start), **rest)

    def _resuming(
        self, method: str, given: Sequence[tuple[object, object]], snapshot: object, options: Mapping[str, Any]
    ) -> WorkflowExecution:
        check_keywords(method, options, RunOptions.__annotations__, {"step": "Use at=, with a suspension's id."})
        progress = parse_snapshot(snapshot)
        return Resumption(self.graph, progress, answers=check_answers(self.graph, progress, given), **options)

    # Other forms

    def as_step(self) -> WorkflowStep[InputT, OutputT]:
        """This workflow as a step of another workflow. The builder's methods call this by themselves."""
        self.graph.check_not_empty()
        return WorkflowStep(self.id, self.graph, self.description)

    def as_tool(self, *, name: str | None = None, description: str | None = None) -> Tool:
        """This workflow as an agent's tool, named `workflow-<id>`. A suspension pauses the agent."""
        description = description or self.description or f"Workflow: {self.id}"
        return workflow_tool(self.graph, name=name or name_for_delegate("workflow-", self.id), description=description)

    def describe(self) -> dict[str, Any]:
        """The graph as JSON data, with the schemas of inputs, outputs and answers."""
        return describe(self.graph)

    def to_mermaid(self) -> str:
        """The graph as a Mermaid flowchart."""
        return to_mermaid(self.graph)


def logged_to(flow: Workflow[A, B], run_log: RunLog | None) -> Workflow[A, B]:
    """A copy of the workflow that also writes to this log."""
    logged = copy.copy(flow)
    logged.graph = dataclasses.replace(flow.graph, run_logs=(*flow.graph.run_logs, run_log))
    return logged


def _parse_step(given: Any) -> WorkflowStep:
    if given is None:
        raise OptionError("A step is a function, a Tool, an Agent or a Workflow, not None.")
    parsed: WorkflowStep = make_step(given)
    return parsed
