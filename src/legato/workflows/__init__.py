"""Workflows: typed steps that branch, loop and wait for people. The events of a stream are in `.events`."""

from legato.workflows.actions.context import StepContext
from legato.workflows.execution.stream import WorkflowStream
from legato.workflows.graph.nodes import WorkflowStep
from legato.workflows.graph.steps import step
from legato.workflows.records.result import StepResult, Suspension, WorkflowResult
from legato.workflows.workflow import Workflow

__all__ = [
    "StepContext",
    "StepResult",
    "Suspension",
    "Workflow",
    "WorkflowResult",
    "WorkflowStep",
    "WorkflowStream",
    "step",
]
