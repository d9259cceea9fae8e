"""Where a walk is: in which workflow, and at which step."""

from __future__ import annotations

from dataclasses import dataclass, field

from legato.workflows.records.outcomes import Outcome
from legato.workflows.values.value import Value


@dataclass(slots=True, eq=False)
class Scope:
    """One pass through one workflow. Steps of different scopes cannot read each other's results."""

    input: Value
    retries: int
    """For the steps that set none, like `retry_delay`."""
    retry_delay: float
    prefix: str = ""
    path: tuple[str, ...] = ()
    index: int | None = None
    iteration: int = 1
    is_retry: bool = False
    """Whether this workflow, or one around it, is being tried again. Its failed steps then run again."""
    results: dict[str, Value] = field(default_factory=dict)
    visits: dict[str, Visit] = field(default_factory=dict)
    """The latest visit of each step, by its id."""


@dataclass(slots=True, eq=False)
class Visit:
    """One step at one place in the run, with its input."""

    scope: Scope
    step_id: str
    key: str
    input: Value
    index: int | None
    iteration: int
    outcome: Outcome | None = None
    inner: Scope | None = None
    """The scope of a nested workflow."""

    @property
    def path(self) -> tuple[str, ...]:
        """The step ids from the outermost."""
        return (*self.scope.path, self.step_id)
