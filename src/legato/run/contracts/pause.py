"""Pausing is data: the calls that wait, the answers to them, and the state that carries them without memory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from legato._checks import check_type
from legato._json import dumps, loads
from legato.errors import ConfigError, MessageError
from legato.messages import Message, ToolCall

STATE_VERSION = 1


@dataclass(frozen=True)
class Approve:
    """Let a pending call run, with the arguments that were shown."""


@dataclass(frozen=True)
class Deny:
    """Refuse a pending call. The model is told `reason`."""

    reason: str | None = None


Decisions = Mapping[str, Approve | Deny]


class PendingCall(Struct, frozen=True):
    """A call that waits: for an approval, or else for the client to run it."""

    tool_call_id: str
    tool_name: str
    args: dict[str, Any]
    needs_approval: bool


class Pause(Struct, frozen=True, omit_defaults=True):
    """A call without a result yet. If it is a sub-agent's, `inner` has the calls that it waits on in turn."""

    call: ToolCall
    needs_approval: bool
    inner: tuple[PendingCall, ...] = ()
    inner_state: str | None = None
    run_id: str | None = None

    @property
    def pending(self) -> list[PendingCall]:
        """The calls to show. A sub-agent's go by `<this call's id>:<their own>`."""
        call = self.call
        inner = [msgspec.structs.replace(c, tool_call_id=f"{call.tool_call_id}:{c.tool_call_id}") for c in self.inner]
        return inner or [PendingCall(call.tool_call_id, call.tool_name, call.args, self.needs_approval)]

    def is_decided(self, decided: Iterable[str]) -> bool:
        """Whether any of these ids answers this pause."""
        return not {call.tool_call_id for call in self.pending}.isdisjoint(decided)


class PausedState(Struct):
    """What `Result.state` holds."""

    version: int
    messages: list[Message]
    pauses: list[Pause]


def write_state(messages: list[Message], pauses: list[Pause]) -> str:
    """The state of a paused run."""
    return dumps(PausedState(STATE_VERSION, messages, pauses))


def parse_state(state: object) -> PausedState:
    """Read what `write_state` wrote, as text or already parsed."""
    try:
        data: Any = loads(state, 1000) if isinstance(state, str | bytes) else state
        version = data["version"]
        if version == STATE_VERSION:
            return msgspec.convert(data, PausedState)
    except (ValueError, TypeError, KeyError) as error:
        raise ConfigError(f"state is not the .state of a paused result ({type(error).__name__}: {error}).") from None
    raise ConfigError(f"This state has version {version!r}, and this Legato reads {STATE_VERSION}. Upgrade Legato.")


def parse_decisions(decisions: object) -> dict[str, Approve | Deny]:
    """Check the first argument of `resume`."""
    check_type("decisions", decisions, Mapping, "a dict of Approve() or Deny() by call id")
    checked = dict(decisions)  # type: ignore[call-overload]
    for call_id, decision in checked.items():
        check_type(f"The decision for {call_id!r}", decision, (Approve, Deny), "Approve() or Deny()")
    return checked  # type: ignore[no-any-return]


def check_answers(pauses: Iterable[Pause], decisions: Decisions, with_results: Iterable[str]) -> None:
    """Refuse a decision on a call that is not waiting for one, and a result in place of an approval."""
    pauses = list(pauses)
    pending = {call.tool_call_id: call for pause in pauses for call in pause.pending}
    for call_id, decision in decisions.items():
        if call_id not in pending:
            raise MessageError(f"The call {call_id!r} is not pending: it was never made, or is answered already.")
        if isinstance(decision, Approve) and not pending[call_id].needs_approval:
            raise MessageError(f"The call {call_id!r} is a client tool's. Answer it with a tool message.")
    closed = {pause.call.tool_call_id for pause in pauses if pause.needs_approval} | decisions.keys()
    if forged := closed.intersection(with_results):
        raise MessageError(f"The call {min(forged)!r} takes Approve() or Deny() through resume(), not a result.")
