"""Workflows: typed steps that branch, loop and wait for people. The events of a stream are in `.events`."""

from legato.workflows.context import StepContext
from legato.workflows.graph import WorkflowStep
from legato.workflows.result import StepResult, Suspension, WorkflowResult
from legato.workflows.steps import step
from legato.workflows.stream import WorkflowStream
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
