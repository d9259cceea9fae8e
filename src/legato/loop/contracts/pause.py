"""Pausing is data: the calls that wait, the answers to them, and the state that carries them without memory."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from legato._checks import check_type
from legato._json import dumps, jsonable, loads
from legato.errors import ConfigError, MessageError, OptionError
from legato.loop.contracts.summary import Summary
from legato.messages import Message, ToolCall, ToolResult
from legato.messages.parts import Outcome
from legato.models.prices import Charge
from legato.schemas import schema_of

STATE_VERSION = 1
_MAX_STATE_DEPTH = 1000  # A state wraps tool results, which may be as deeply nested as any JSON that Legato accepts.


@dataclass(frozen=True)
class Approve:
    """Let a pending call run: with the arguments that were shown, or with `args` in their place."""

    args: Mapping[str, Any] | None = None
    by: str | None = field(default=None, kw_only=True, repr=False)
    """Who approves. The tool finds it in `ToolContext.approved_by`."""

    def __post_init__(self) -> None:
        if self.args is not None:
            check_type("Approve's args", self.args, Mapping, "a dict of the tool's arguments")


@dataclass(frozen=True)
class Deny:
    """Refuse a pending call. The model is told `reason`."""

    reason: str | None = None


@dataclass(frozen=True)
class Answer:
    """Answer a pending call that asks a question, such as a suspended workflow. `value` is any JSON value."""

    value: Any
    by: str | None = field(default=None, kw_only=True, repr=False)
    """Who answers."""


Decision = Approve | Deny | Answer
Decisions = Mapping[str, Decision]


class PendingCall(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """A call that waits: for a decision if `needs_approval` is true, and otherwise for the client to run it.

    A call with an `answer_schema` asks a question. It takes an `Answer` that fits that JSON Schema.
    """

    tool_call_id: str
    tool_name: str
    args: dict[str, Any]
    needs_approval: bool
    answer_schema: dict[str, Any] | None = None
    approver: str | None = None
    """The role of the staff who must answer. None means the user."""


class Carryover(Struct, frozen=True, omit_defaults=True):
    """What a paused run passes to the run that continues its turn."""

    agent_path: tuple[str, ...] = ()
    """The handoffs that lead to the agent that takes the next step."""
    charges: list[Charge] = []
    """The requests of the turn so far."""
    processor_states: dict[str, dict[str, Any]] = {}
    """Each processor's `turn_state`."""
    summary: Summary | None = None
    """The summary in the prompt, unless a thread holds that."""


class Pause(Struct, frozen=True, omit_defaults=True):
    """A call that has no result yet."""

    call: ToolCall
    needs_approval: bool
    inner: tuple[PendingCall, ...] = ()
    """If the tool is a sub-agent or a workflow: the calls that it waits on."""
    inner_state: str | None = None
    """If the tool is a sub-agent or a workflow: the state from which it goes on."""
    run_id: str | None = None
    agent_path: tuple[str, ...] = ()
    """The handoffs that lead to the agent that made the call."""
    carryover: Carryover | None = None
    prepared_step: int | None = None
    """If the tool came from `prepare_step`: the number of the step that made the call."""
    work_done: str | None = None
    """If the tool is a sub-agent or a workflow: what has run so far, in words that have passed the guards.

    It is empty if nothing has run, and None if that is not known.
    """
    approver: str | None = None
    """The role that must approve the call itself. Each of `inner` has its own."""

    @property
    def waits_for_staff(self) -> bool:
        """Whether the call goes on waiting when the user sends a new message."""
        return any(call.approver for call in self.pending)

    def unanswered(self, cause: str, outcome: Outcome) -> ToolResult:
        """The result of this call, if it ends without going on. `outcome` applies only if nothing has run."""
        call_id, name = self.call.tool_call_id, self.call.tool_name
        if not self.inner or self.work_done == "":
            return ToolResult(call_id, name, f"Not run: {cause}", is_error=True, outcome=outcome)
        work = self.work_done or "Some of its work may have been done."
        return ToolResult(call_id, name, f"Stopped part-way: {cause} {work}", is_error=True, outcome="unknown")

    @property
    def pending(self) -> list[PendingCall]:
        """The calls to show. An inner call is shown under the id `<this call's id>:<its own id>`."""
        call = self.call
        if not self.inner:
            return [PendingCall(call.tool_call_id, call.tool_name, call.args, self.needs_approval, None, self.approver)]
        return [replace(inner, tool_call_id=f"{call.tool_call_id}:{inner.tool_call_id}") for inner in self.inner]

    def is_decided(self, decided_ids: Iterable[str]) -> bool:
        """Whether any of these ids answers this pause."""
        return not {call.tool_call_id for call in self.pending}.isdisjoint(decided_ids)

    def inner_decisions(self, decisions: Decisions) -> dict[str, Decision]:
        """The decisions on the inner calls, under the inner calls' own ids."""
        found = {}
        for inner, shown in zip(self.inner, self.pending, strict=True):
            if shown.tool_call_id in decisions:
                found[inner.tool_call_id] = decisions[shown.tool_call_id]
        return found


class PausedState(Struct):
    """What `Result.state` holds."""

    version: int
    messages: list[Message]
    pauses: list[Pause]


def dump_state(messages: list[Message], pauses: list[Pause]) -> str:
    """The state of a paused run, as JSON."""
    return dumps(PausedState(STATE_VERSION, messages, pauses))


def parse_state(state: object) -> PausedState:
    """Read what `dump_state` wrote, as text or already parsed."""
    try:
        data: Any = loads(state, _MAX_STATE_DEPTH) if isinstance(state, str | bytes) else state
        version = data["version"]
        if version == STATE_VERSION:
            return msgspec.convert(data, PausedState)
    except (ValueError, TypeError, KeyError) as error:
        raise ConfigError(f"state is not the .state of a paused result ({type(error).__name__}: {error}).") from None
    raise ConfigError(f"This state has version {version!r}, and this Legato reads {STATE_VERSION}. Upgrade Legato.")


def parse_decisions(decisions: object) -> dict[str, Decision]:
    """Check the first argument of `resume`."""
    if not isinstance(decisions, Mapping):
        kind = type(decisions).__name__
        raise OptionError(f"decisions must be a dict of Approve() or Deny() by call id, not {kind}.")
    for call_id, decision in decisions.items():
        check_type(f"The decision for {call_id!r}", decision, (Approve, Deny, Answer), "Approve() or Deny()")
    return dict(decisions)


def answer_value(decision: Decision) -> Any:
    """A decision as the answer to a question: `Approve()` is true, or its `args`, and `Deny()` is false."""
    if isinstance(decision, Answer):
        return jsonable(decision.value)
    if isinstance(decision, Approve):
        return True if decision.args is None else jsonable(dict(decision.args))
    return False


def check_answers(pauses: Iterable[Pause], decisions: Decisions, result_ids: Iterable[str]) -> None:
    """Refuse decisions and tool results that do not fit these pauses."""
    pauses = list(pauses)
    pending = [call for pause in pauses for call in pause.pending]
    outer_ids = [pause.call.tool_call_id for pause in pauses if pause.inner]
    check_pending_answers(pending, decisions, result_ids, outer_ids)


def check_pending_answers(
    pending: Iterable[PendingCall], decisions: Decisions, result_ids: Iterable[str], outer_ids: Collection[str] = ()
) -> None:
    """Refuse a decision on a call that does not wait for it, and a tool result in place of a decision.

    This is the one rule for whether a call may be resumed. `outer_ids` are the calls of paused sub-agents.
    """
    by_id = {call.tool_call_id: call for call in pending}
    for call_id, decision in decisions.items():
        if call_id not in by_id:
            raise MessageError(f"The call {call_id!r} is not pending: it was never made, or is answered already.")
        _check_decision(by_id[call_id], decision)
    for call_id in result_ids:
        needs_decision = call_id in outer_ids or (call_id in by_id and by_id[call_id].needs_approval)
        if needs_decision or call_id in decisions:
            raise MessageError(f"The call {call_id!r} takes Approve() or Deny() through resume(), not a result.")


def _check_decision(call: PendingCall, decision: Decision) -> None:
    if isinstance(decision, Deny):
        return
    call_id = call.tool_call_id
    if not call.needs_approval:
        raise MessageError(f"The call {call_id!r} is a client tool's. Answer it with a tool message.")
    if call.answer_schema is None:
        if isinstance(decision, Answer):
            raise MessageError(f"The call {call_id!r} asks no question. It takes Approve() or Deny().")
    elif call.answer_schema:  # The empty schema allows any answer.
        try:
            schema_of(call.answer_schema).validate(answer_value(decision))
        except ValueError as error:
            raise MessageError(f"The answer for {call_id!r} does not fit its answer_schema: {error}") from None


def latest_carryover(pauses: Iterable[Pause]) -> Carryover:
    """What the last run of a turn left. The pauses that it did not touch may hold what an earlier run left."""
    found = [pause.carryover for pause in pauses if pause.carryover]
    return max(found, key=lambda carryover: len(carryover.charges), default=Carryover())
