"""A workflow as the executor reads it: a sequence of nodes, which hold steps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from types import GenericAlias
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from legato.errors import ConfigError
from legato.loop.config.plan import TelemetryPlan
from legato.runlog import RunLog
from legato.workflows.actions.action import Action
from legato.workflows.actions.functions import UserFunction
from legato.workflows.records.keys import escape, parse_key
from legato.workflows.values.declared import DeclaredClasses
from legato.workflows.values.value_types import ANY, ValueType, value_type

InputT = TypeVar("InputT", contravariant=True, default=Any)
OutputT = TypeVar("OutputT", covariant=True, default=Any)


@dataclass(frozen=True, eq=False, repr=False)
class WorkflowStep(Generic[InputT, OutputT]):
    """A step with its options. `step()` makes one."""

    id: str
    body: Action | Graph
    description: str | None = None
    retries: int | None = None
    retry_delay: float | None = None
    idempotent: bool = True
    resume_type: ValueType | None = None
    approver: str | None = None

    @property
    def asks_before_it_runs(self) -> bool:
        """A step that has an approver, and no question of its own, waits for that approver first."""
        return self.approver is not None and isinstance(self.body, Action) and not self.body.asks_by_itself

    @cached_property
    def escaped_id(self) -> str:
        """The id as it stands in keys."""
        return escape(self.id)

    @property
    def class_sources(self) -> tuple[object, ...]:
        """The types and functions that name the classes of the step's values."""
        types = (self.body.input_type, self.body.output_type, self.resume_type or ANY)
        return (*(each.annotation for each in types), *self.body.class_sources)

    @cached_property
    def classes(self) -> list[DeclaredClasses]:
        """The classes that the step says it gives, and then all that it names."""
        return [DeclaredClasses([self.body.output_type.annotation]), DeclaredClasses(self.class_sources)]

    def __repr__(self) -> str:
        return f"WorkflowStep({self.id!r})"


@dataclass(frozen=True)
class Then:
    """One step."""

    step: WorkflowStep


@dataclass(frozen=True)
class Fork:
    """Steps that run at once. With conditions, only the steps whose condition holds run."""

    steps: tuple[WorkflowStep, ...]
    conditions: tuple[UserFunction, ...] | None = None


@dataclass(frozen=True)
class Loop:
    """A step that feeds its own next pass."""

    kind: Literal["dowhile", "dountil"]
    step: WorkflowStep
    condition: UserFunction
    max_iterations: int


@dataclass(frozen=True)
class ForEach:
    """A step for each item of a list."""

    step: WorkflowStep
    concurrency: int


@dataclass(frozen=True)
class Sleep:
    """A wait. `when` is a duration or a time, as `kind` says, or a function that gives one."""

    kind: Literal["sleep", "sleep_until"]
    id: str
    when: float | UserFunction


Node = Then | Fork | Loop | ForEach | Sleep


def steps_of(node: Node) -> tuple[WorkflowStep, ...]:
    """The steps that a node holds."""
    if isinstance(node, Fork):
        return node.steps
    return () if isinstance(node, Sleep) else (node.step,)


def kind_of(node: Node) -> str:
    """The builder's method that makes such a node."""
    if isinstance(node, Fork):
        return "parallel" if node.conditions is None else "branch"
    if isinstance(node, Loop | Sleep):
        return node.kind
    return "then" if isinstance(node, Then) else "foreach"


@dataclass(frozen=True, eq=False)
class Graph:
    """A workflow's nodes and settings."""

    id: str
    description: str | None = None
    nodes: tuple[Node, ...] = ()
    declared_input: ValueType | None = None
    retries: int = 0
    retry_delay: float = 0
    telemetry: TelemetryPlan | None = None
    run_logs: tuple[RunLog | None, ...] = ()
    """The workflow's own log, and that of a server."""

    kind = "workflow"

    @cached_property
    def input_type(self) -> ValueType:
        """The declared type, or else what the first step takes."""
        if self.declared_input:
            return self.declared_input
        first = next((node for node in self.nodes if not isinstance(node, Sleep)), None)
        if first is None:
            return ANY
        types = [step.body.input_type for step in steps_of(first)]
        if isinstance(first, ForEach):
            return value_type(GenericAlias(list, (types[0].annotation,)))
        return types[0] if all(other is types[0] for other in types) else ANY

    @property
    def output_type(self) -> ValueType:
        """What the last step gives, as far as it is known."""
        last = self.nodes[-1] if self.nodes else None
        return last.step.body.output_type if isinstance(last, Then | Loop) else ANY

    @cached_property
    def outline(self) -> dict[str, str]:
        """A line for each node, here and in nested workflows, by the node's place."""
        return dict(self._outline())

    def _outline(self) -> Iterator[tuple[str, str]]:
        for position, node in enumerate(self.nodes):
            names = [node.id] if isinstance(node, Sleep) else [_outline_name(step) for step in steps_of(node)]
            yield str(position), f"{kind_of(node)}({', '.join(sorted(names))})"
            for step in steps_of(node):
                if isinstance(step.body, Graph):
                    for place, line in step.body.outline.items():
                        yield f"{position}:{step.escaped_id}/{place}", line

    def step_at(self, key: str) -> WorkflowStep | None:
        """The step that a key names, if this graph has it."""
        steps = list(self._steps_to(key))
        return steps[-1] if len(steps) == key.count("/") + 1 else None

    def _steps_to(self, key: str) -> Iterator[WorkflowStep]:
        """The steps in a key, from the outermost, as far as this graph has them."""
        body: Action | Graph = self
        for part in parse_key(key):
            if not isinstance(body, Graph) or part.position >= len(body.nodes):
                return
            found = next((step for step in steps_of(body.nodes[part.position]) if step.id == part.step_id), None)
            if found is None:
                return
            yield found
            body = found.body

    @property
    def class_sources(self) -> tuple[object, ...]:
        """The types and functions that name the classes of the workflow's values."""
        of_steps = [source for node in self.nodes for step in steps_of(node) for source in step.class_sources]
        return (self.input_type.annotation, *of_steps)

    @cached_property
    def classes(self) -> DeclaredClasses:
        """The classes that any step names, here or in a nested workflow."""
        return DeclaredClasses(self.class_sources)

    @cached_property
    def input_classes(self) -> DeclaredClasses:
        """The classes in the type of the workflow's input."""
        return DeclaredClasses([self.input_type.annotation])

    def classes_around(self, key: str) -> list[DeclaredClasses]:
        """The classes of the step with this key, and of each workflow around it, from the nearest."""
        steps = list(self._steps_to(key)) if key else []
        return [*(classes for step in reversed(steps) for classes in step.classes), self.classes]

    def check_not_empty(self) -> None:
        """Refuse a workflow without steps."""
        if not self.nodes:
            raise ConfigError(
                f"The workflow {self.id!r} has no steps. Each method of the builder gives a new workflow, "
                "so keep what it returns: flow = flow.then(step)."
            )


def _outline_name(step: WorkflowStep) -> str:
    return f"workflow {step.id}" if isinstance(step.body, Graph) else step.id
