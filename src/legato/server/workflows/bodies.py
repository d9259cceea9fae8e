"""What a client may send to a workflow, and which suspension a resume means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from legato._json import jsonable
from legato.errors import ResumeError
from legato.loop.contracts.answers import parse_answer
from legato.loop.contracts.pause import Decision
from legato.server.bodies import Id
from legato.server.data import Data
from legato.server.replies import blaming
from legato.workflows import Suspension

_MOST_LISTED = 10


class WorkflowBody(BaseModel):
    """Unlike an agent's body, this may hold long lists, since a workflow's input is often a list of items."""

    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, validate_by_name=True)

    request_context: Data | None = None
    resource_id: Id | None = None
    tenant_id: Id | None = None
    # Mastra's client may send these. They change nothing, and running one step at a time is not offered.
    tracing_options: Any = None
    close_on_suspend: bool | None = None
    disable_scorers: bool | None = None
    per_step: Literal[False] | None = None


class StartWorkflowBody(WorkflowBody):
    """A run's input."""

    input_data: Any = None
    initial_state: Data | None = None


class ResumeWorkflowBody(WorkflowBody):
    """An answer. `at` is a suspension's id. `step` and `forEachIndex` must together match exactly one suspension."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"resumeData": True}]})

    resume_data: Any = None
    at: str | None = None
    step: str | Annotated[list[str], Field(max_length=200)] | None = None
    for_each_index: int | None = None

    def find(self, suspended: Sequence[Suspension]) -> Suspension:
        """The suspension that is meant. Raises `ResumeError`."""
        found = [suspension for suspension in suspended if self._means(suspension)]
        if len(found) == 1:
            return found[0]
        listed = ", ".join(_address(suspension) for suspension in (found or suspended)[:_MOST_LISTED])
        if found:
            raise ResumeError(
                f"{len(found)} steps are suspended. Name one by step and forEachIndex, or by at: {listed}."
            )
        raise ResumeError(f"That workflow step was not suspended. These steps are suspended: {listed}.")

    def answer_to(self, suspension: Suspension) -> Decision:
        """What `resumeData` says to this suspension."""
        shown_args = jsonable(suspension.payload).get("args") if suspension.kind == "approval" else None
        with blaming("resumeData"):
            return parse_answer(self.resume_data, is_question=suspension.kind == "question", shown_args=shown_args)

    def _means(self, suspension: Suspension) -> bool:
        """A step may be named by its whole path, or by the workflows that it is nested in."""
        named = self.step if isinstance(self.step, str) else ".".join(self.step or ())
        if named and not f"{'.'.join(suspension.path)}.".startswith(f"{named}."):
            return False
        return self.at in (None, suspension.id) and self.for_each_index in (None, suspension.index)


def _address(suspension: Suspension) -> str:
    item = "" if suspension.index is None else f"[{suspension.index}]"
    return f"{'.'.join(suspension.path)}{item} (at {suspension.id!r})"
