"""What an agent's job stores, beside its checkpoints: its request and its result."""

from __future__ import annotations

import dataclasses
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from legato.durable.agents.files import FileReference
from legato.durable.checkpointing import Checkpoint
from legato.loop.contracts.pause import PendingCall
from legato.loop.contracts.result import FinishReason, Result, Step, Tripwire
from legato.messages import Message
from legato.models import Usage
from legato.models.prices import Charge, cost_of
from legato.runs.adapters.decisions import StoredDecision


class Request(Struct, omit_defaults=True):
    """A run to make. Its messages have passed the input guards, and `admission` is what came of those."""

    agent: str
    run_id: str
    key: str
    fingerprint: str
    """Tells whether a later call asks for the same run."""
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


class StoredResult(Struct):
    """A `Result`, with the text of its object in place of the object."""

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
    """Whether a crash interrupted a call, here or in a sub-agent, that could not be repeated."""

    @classmethod
    def from_result(cls, result: Result[Any], *, object_text: str | None, has_unknown_outcome: bool) -> StoredResult:
        """What to store. Each request keeps today's cost, since a reader may have other prices or none."""
        fields = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
        del fields["object"]
        fields["charges"] = [replace(charge, cost=cost_of(charge)) for charge in result.charges]
        return cls(**fields, object_text=object_text, has_unknown_outcome=has_unknown_outcome)

    def to_result(self, value: Any = None) -> Result[Any]:
        """The result, with `value` as its object."""
        fields = msgspec.structs.asdict(self)
        del fields["object_text"], fields["has_unknown_outcome"]
        return Result(**fields, object=value)
