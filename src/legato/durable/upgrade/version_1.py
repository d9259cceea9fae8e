"""Reading what version 1 stored: a numbered step for each operation, and no note of which calls had begun."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from legato.durable.checkpoints.checkpointing import STARTED, Checkpoint, call_key, sequence_key, start_key, upkeep_key
from legato.durable.checkpoints.log import parse_record
from legato.durable.upgrade.records import OldRequest, OldResult, OldStep
from legato.loop.contracts.operations import CallOutcome, Reply
from legato.models.prices import Charge

_KEYED_STEP = "checkpoints"
_DECISIONS_STEP = "input:'decisions'"


def checkpoints_of(steps: Sequence[OldStep], request: OldRequest) -> dict[str, Any]:
    """The checkpoints of a job, by key. Steps of version 2 may follow those of version 1."""
    checkpoints: dict[str, Any] = {}
    position = 0
    due_calls: list[str] = []  # the calls that were free to start once the latest step had been stored
    for step in steps:
        if step.name == _KEYED_STEP:
            break
        if step.name == _DECISIONS_STEP:
            due_calls = _decided_calls(request) if request.state else []
            continue
        checkpoint = parse_record(Checkpoint, step.output)
        if step.name.startswith("tool:"):
            call_id = _call_id(parse_record(CallOutcome, checkpoint.value))
            due_calls = [due for due in due_calls if due != call_id]
            key = call_key("", call_id)
        elif step.name == "memory:'finish'":
            key = upkeep_key("")
        else:
            due_calls = _calls_after(step.name, checkpoint, request)
            key = sequence_key("", position)
            position += 1
        checkpoints[key] = {**step.output, "name": step.name}
    # Only a limit in the stored options is known to have held then. The agent's own may have changed since.
    for call_id in due_calls[: request.options.get("tool_concurrency")]:
        checkpoints[start_key("", call_id)] = STARTED
    for step in steps:
        if step.name == _KEYED_STEP:
            checkpoints.update(step.output)
    return checkpoints


def _calls_after(step_name: str, checkpoint: Checkpoint, request: OldRequest) -> list[str]:
    if step_name == "memory:'load'":
        return _decided_calls(request)
    if step_name.startswith("reply:") and not checkpoint.tripwire:
        return [call.tool_call_id for call in parse_record(Reply, checkpoint.value).message.tool_calls]
    return []


def _decided_calls(request: OldRequest) -> list[str]:
    """A decision on a sub-agent's call has the id `<the outer call's id>:<its own id>`."""
    outer_ids = [call_id.partition(":")[0] for call_id in request.decisions]
    return list(dict.fromkeys([*outer_ids, *request.decisions]))


def _call_id(outcome: CallOutcome) -> str:
    if outcome.pause:
        return outcome.pause.call.tool_call_id
    assert outcome.result
    return outcome.result.tool_call_id


def upgrade_result(stored: OldResult, request: OldRequest) -> OldResult:
    """Fill in the fields that version 1 did not have."""
    charges = [Charge(step.model, step.usage) for step in stored.steps]
    if sum(charge.usage.total_tokens for charge in charges) != stored.usage.total_tokens:
        # Guards or sub-agents made requests too, of which only the sums are known.
        charges = [Charge(model, usage) for model, usage in stored.usage.by_model.items()]
    has_unknown_outcome = any("its outcome is unknown" in warning for warning in stored.warnings)
    return replace(stored, agent_name=request.agent, charges=charges, has_unknown_outcome=has_unknown_outcome)
