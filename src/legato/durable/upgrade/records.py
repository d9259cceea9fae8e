"""What versions 1 and 2 stored of a run: one DBOS workflow, or for an agent one for each pause, with all in it."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from legato.durable.adapters.files import FileReference
from legato.durable.checkpoints.checkpointing import Checkpoint
from legato.loop.contracts.pause import PendingCall
from legato.loop.contracts.result import FinishReason, Result, Step, Tripwire
from legato.messages import Message
from legato.models import Usage
from legato.models.prices import Charge
from legato.runs.adapters.decisions import StoredDecision
from legato.runs.journal import Ending, Opening, Question
from legato.runs.store.rows import RunRow, Texts
from legato.runs.store.waits import StoredAnswer


class OldStep(NamedTuple):
    """One write. In version 2, its output is a dict of checkpoints by key."""

    number: int
    name: str
    output: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class OldJob:
    """One DBOS workflow."""

    id: str
    request: dict[str, Any]
    steps: list[OldStep]
    output: Any
    """None unless the job ended without an error."""
    failure: dict[str, Any] | None
    attributes: dict[str, Any]
    was_queued: bool
    created_at: float
    updated_at: float

    @property
    def was_cancelled(self) -> bool:
        """Whether the user asked to stop the job. The job may have finished first."""
        return bool(self.attributes.get("cancelled"))


class OldRequest(Struct):
    """What an agent's job was started with."""

    agent: str
    run_id: str
    key: str
    fingerprint: str
    is_legacy: bool
    options: dict[str, Any]
    messages: list[Message]
    context: list[Message]
    admission: Checkpoint
    needs_context: bool = False
    files: list[FileReference] = []
    decisions: dict[str, StoredDecision] = {}
    state: str | None = None
    agent_path: tuple[str, ...] = ()
    resource: str | None = None


class OldResult(Struct):
    """What an agent's job gave."""

    text: str
    finish_reason: FinishReason
    steps: list[Step]
    messages: list[Message]
    pending_tool_calls: list[PendingCall]
    usage: Usage
    warnings: list[str]
    tripwire: Tripwire | None
    used_fallback_value: bool
    run_id: str
    state: str | None
    object_text: str | None
    # Version 1 has none of the fields below.
    agent_name: str | None = None
    charges: list[Charge] | None = None
    has_unknown_outcome: bool | None = None

    def to_result(self) -> Result[Any]:
        """The result, without its object."""
        fields = msgspec.structs.asdict(self)
        del fields["object_text"], fields["has_unknown_outcome"]
        return Result(**fields, object=None)


class ImportedLeg(Struct, kw_only=True):
    """One leg in today's form. Without an `ending`, it has yet to end."""

    answers: dict[str, StoredAnswer] = {}
    """What the leg goes on from, by call id."""
    opening: Opening = Opening()
    events: list[Any] = []
    records: list[Any] = []
    questions: list[Question] = []
    ending: Ending | None = None


class ImportedRun(Struct, kw_only=True):
    """A run in today's form."""

    row: RunRow
    texts: Texts
    legs: list[ImportedLeg]
    checkpoints: dict[str, Any] = {}
    """Those of a last leg that has not ended, or has failed."""
