"""What observers of the seam see of a workflow."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from legato.models.prices import Charge
from legato.run.contracts.operations import Operation


@dataclass(slots=True, eq=False)
class WorkflowOperation(Operation):
    """A workflow's run, from its start or a resume to where it stops. `name` is the workflow.

    `input` and `output` give JSON data when they are called, so that an observer that keeps no text pays nothing.
    """

    kind = "workflow"

    input: Callable[[], Any] | None = None
    status: str | None = None
    """Set at the end, like `output` and `error`, even if the work raises."""
    output: Callable[[], Any] | None = None
    error: BaseException | None = None


@dataclass(slots=True, eq=False)
class WorkflowStepOperation(Operation):
    """One attempt at a step, a sleep, a nested workflow or a whole `foreach`. `name` is the step's id."""

    kind = "workflow-step"

    key: str
    path: tuple[str, ...]
    index: int | None
    attempt: int = 1
    input: Callable[[], Any] | None = None
    status: str | None = None
    output: Callable[[], Any] | None = None
    error: BaseException | None = None
    charges: list[Charge] = field(default_factory=list)
